//! Memory that is mapped directly: private pages, and memfds that pass between processes.
//!
//! A memfd has no name to leak and ignores the size of `/dev/shm`, and the kernel frees it when the last
//! process lets go, however that process ends.

mod fd_store;
mod fork;
mod leases;
mod mapping;
mod pages;
mod shared;
mod untrusted;

pub use fd_store::{Descriptor, Kept, Whereabouts};
pub use fork::{ForkMutex, Global};
pub use leases::Leases;
pub use mapping::{Mapping, create};
pub use pages::{HUGE_PAGE, Pages};
pub use rustix::param::page_size;
pub use shared::Shared;
pub use untrusted::check_untrusted;
