//! Memory that is mapped directly: private pages, and memory that passes between processes.
//!
//! The latter is a memfd on Linux and a section on Windows. Neither is a file on a disk, and the system
//! frees it when the last process lets go, however that process ends.

mod descriptor;
mod fork;
mod shared;

pub use descriptor::Descriptor;
pub use fork::{ForkMutex, Global};
pub use shared::Shared;

pub use crate::system::memory::{
    HUGE_PAGE, Kept, Leases, Mapping, Pages, Whereabouts, check_untrusted, create, page_size,
};

/// What [`Whereabouts`] converts to and from. The numbers mean something only on their own system.
pub type WhereaboutsFields = (u32, u32, i32, u64);
