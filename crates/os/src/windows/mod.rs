//! Windows. It has the names that the command needs, and not yet those of the Python package.

mod affinity;
mod cpu;
mod exit;
pub mod files;
mod foreground;
mod handles;
mod host;
mod job;
pub(crate) mod kernel_files;
mod limits;
pub mod loader;
pub mod memory;
mod output;
mod pipe;
pub mod poll;
pub(crate) mod process;
mod process_id;
pub mod process_tree;
mod rank_processes;
mod signals;
pub(crate) mod start;

pub use affinity::{allowed_among, keep_to};
pub use cpu::{l2_cache_kib, processor, request_amx, usage};
pub use exit::{Exit, segfault};
pub use foreground::{Farewell, ForegroundChild};
pub use host::{kernel_release, monotonic_nanos, node_name, user_name};
pub use limits::{Limit, has_free_descriptors};
pub use output::{Interruptible, STALL_GRACE, has_room};
pub use process_id::{ProcessId, StopSignal};
pub use rank_processes::{Front, RankProcesses, Reach, keep};
pub use signals::{Interruption, JobSignal, SIGNAL_SPREAD, Signals, hold_job_signals};

pub const LISTS_BUS: bool = false;
pub const GPU_TESTS_LACKING: Option<&str> = Some(
    "GPUs cannot be tested on Windows yet, since its reset of a long kernel or its paging of the \
     card's memory would give a false verdict",
);
