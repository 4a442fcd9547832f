//! Linux. Another system provides the same names from a folder beside this one.

mod affinity;
mod at_fork;
mod cpu;
pub mod descriptor;
pub(crate) mod display;
mod exit;
pub mod files;
mod foreground;
mod forwarding;
pub mod futex;
mod host;
mod job_signals;
pub(crate) mod kernel_files;
mod lifeline;
mod limits;
pub mod loader;
pub(crate) mod memory;
mod output;
pub mod packet;
pub mod poll;
mod private;
pub(crate) mod process;
mod process_id;
pub mod process_tree;
mod rank_processes;
mod resident;
pub mod sandbox;
mod signals;
pub(crate) mod start;
mod supervisor;

pub use affinity::{allowed_among, keep_to};
pub(crate) use at_fork::at_fork;
pub use cpu::*;
pub use foreground::ForegroundChild;
pub use forwarding::SIGNAL_SPREAD;
pub use host::{kernel_release, memory_domain, monotonic_nanos, node_name, user_name};
pub use job_signals::{JobSignal, hold_job_signals};
pub use limits::{Limit, has_free_descriptors};
pub use output::{Interruptible, STALL_GRACE, has_room};
pub use private::{Private, disown_private};
pub use process_id::ProcessId;
pub use rank_processes::{RankProcesses, Reach};
pub use resident::Resident;
pub use signals::{Interruption, Signals, segfault};
pub use supervisor::{Front, keep};

/// Whether users' shell is PowerShell, unless they say otherwise.
pub const HAS_POWERSHELL: bool = false;

/// Where to look for the kernel's messages, as a literal for `concat!`.
#[macro_export]
macro_rules! system_log {
    () => {
        "`dmesg`"
    };
}
