//! Linux. Another system provides the same names from a folder beside this one.

mod affinity;
mod child;
mod cpu;
mod exit;
pub mod files;
mod foreground;
mod forwarding;
pub mod futex;
mod host;
mod job_signals;
mod launcher;
mod lifeline;
mod limits;
pub mod loader;
pub mod memory;
mod output;
pub mod packet;
mod parent;
pub mod poll;
mod private;
mod process_id;
pub mod process_tree;
mod rank_processes;
mod resident;
pub mod sandbox;
mod signals;
mod supervisor;
pub mod sysroot;
mod yielding;

pub use affinity::{allowed_among, keep_to};
pub use child::{Child, Event, Silence, wait};
pub use cpu::*;
pub use exit::Exit;
pub use foreground::{Farewell, ForegroundChild};
pub use forwarding::SIGNAL_SPREAD;
pub use host::{
    host_name, job_id, kernel_release, memory_domain, monotonic_nanos, node_name, personal_names,
    this_host, user_name,
};
pub use job_signals::{JobSignal, hold_job_signals};
pub use launcher::Launcher;
pub use limits::{Limit, has_free_descriptors};
pub use output::{Interruptible, STALL_GRACE, has_room};
pub use parent::Parent;
pub use private::{Private, disown_private};
pub use process_id::{ProcessId, StopSignal};
pub use rank_processes::{RankProcesses, Reach};
pub use resident::Resident;
pub use signals::{Interruption, Signals, segfault};
pub use supervisor::{Front, keep};
pub use yielding::yield_briefly;
