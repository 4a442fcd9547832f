//! Every call to the operating system: processes, signals, memory, sockets, files and the loader.
//!
//! Children start by exec, because vendor libraries break under `fork`, and cannot outlive their
//! parent. Supervision uses no threads: the parent sleeps in [`wait`] and then asks each [`Child`] for
//! its events. A child's standard output and error are captured, so a library's banner never lands in
//! our results.
#![allow(unsafe_code)]

mod adapters;
mod arrival;
mod child;
mod endings;
mod identity;
mod invocation;
mod launcher;
#[cfg(target_os = "linux")]
mod linux;
pub mod log;
pub mod memory;
mod parent;
mod paths;
mod processor;
pub mod recording;
mod sandbox_policy;
mod stopwatch;
pub mod sysroot;
#[cfg(windows)]
mod windows;
mod yielding;

pub use child::{Child, Event, Silence, wait};
pub use endings::{Exit, Farewell, StopSignal};
pub use identity::{host_name, job_id, personal_names, this_host};
pub use invocation::Invocation;
pub use launcher::Launcher;
#[cfg(target_os = "linux")]
use linux as system;
pub use parent::Parent;
pub use processor::{Processor, Usage};
pub use stopwatch::Stopwatch;
pub use system::*;
#[cfg(windows)]
use windows as system;
pub use yielding::yield_briefly;

/// GPUs under Windows' display driver model.
pub mod display {
    pub use crate::adapters::{Budget, BusDevice, DisplayAdapter, DriverState};
    pub use crate::system::display::{VideoMemory, WDDM, adapters, bus_devices};
}
