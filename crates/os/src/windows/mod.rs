//! Windows. It has the names of `linux`, and refuses with a reason what it cannot do.

mod affinity;
mod cpu;
pub mod descriptor;
pub(crate) mod display;
mod escrow;
mod exit;
pub mod files;
mod foreground;
pub mod futex;
mod handles;
mod host;
mod job;
pub(crate) mod kernel_files;
mod limits;
pub mod loader;
pub(crate) mod memory;
mod object;
mod output;
pub mod packet;
mod pipe;
pub mod poll;
mod private;
pub(crate) mod process;
mod process_id;
pub mod process_tree;
mod rank_processes;
mod readiness;
mod resident;
pub mod sandbox;
mod signals;
mod spawn;
pub(crate) mod start;

pub use affinity::{allowed_among, keep_to};
pub use cpu::{l2_cache_kib, processor, request_amx, usage};
pub use exit::segfault;
pub use foreground::ForegroundChild;
pub use host::{kernel_release, memory_domain, monotonic_nanos, node_name, user_name};
pub use limits::{Limit, has_free_descriptors};
pub use output::{Interruptible, STALL_GRACE, has_room};
pub(crate) use private::at_fork;
pub use private::{Private, disown_private};
pub use process_id::ProcessId;
pub use rank_processes::{Front, RankProcesses, Reach, keep};
pub use resident::Resident;
pub use signals::{Interruption, JobSignal, SIGNAL_SPREAD, Signals, hold_job_signals};

pub const HAS_POWERSHELL: bool = true;

#[macro_export]
macro_rules! system_log {
    () => {
        "Event Viewer's System log"
    };
}
