//! Huge pages, and memfds, which have no name to leak and ignore the size of `/dev/shm`.

mod fd_store;
mod leases;
mod mapping;
mod pages;
mod untrusted;

pub use fd_store::{Kept, Whereabouts};
pub use leases::Leases;
pub(crate) use mapping::create_read_only;
pub use mapping::{Mapping, create};
pub use pages::{HUGE_PAGE, Pages};
pub use rustix::param::page_size;
pub use untrusted::check_untrusted;
