//! What the judges of a burn say about faults.

use accelkit_model::{Fault, FaultKind};
use accelkit_os::system_log;

use crate::runner::stats::JobStats;

pub(super) const BAD_MEMORY: &str = "Data changed in the device's memory or on the way to it. Do not use the \
     device: remove any overclock, reseat it, and replace it if this happens again.";

/// The fault that ended a worker's job, if one did.
pub(super) fn fatal(stats: &JobStats) -> Option<&Fault> {
    stats
        .faults
        .iter()
        .find(|fault| !matches!(fault.kind, FaultKind::WrongValue | FaultKind::Memory))
}

pub(super) fn were(count: u64) -> &'static str {
    if count == 1 { "was" } else { "were" }
}

pub(super) fn advice(fault: Option<&Fault>) -> &'static str {
    match fault.map(|fault| (fault.kind, fault.repeats, fault.signal.as_deref())) {
        Some((FaultKind::Memory, ..)) => BAD_MEMORY,
        Some((FaultKind::WrongValue, Some(true), _)) => {
            "The device computes the same product wrongly every time. Do not use it. If another \
             driver version gives the same result, replace the device."
        }
        Some((FaultKind::WrongValue | FaultKind::Health | FaultKind::Slow, ..)) | None => {
            "The device sometimes computes wrongly under load. Do not use it: check its cooling and \
             power, remove any overclock, and replace it if this happens again."
        }
        Some((FaultKind::Crash, _, Some("SIGKILL"))) => {
            "Something outside ended the worker, often the kernel when memory runs out. See `dmesg`."
        }
        Some((FaultKind::Crash, ..)) => {
            concat!(
                "See ",
                system_log!(),
                " for driver or hardware errors. If it happens again with another driver \
             version, suspect the device."
            )
        }
        Some((FaultKind::Hang, ..)) => {
            concat!(
                "See ",
                system_log!(),
                " for driver errors. If the device is only very slow, raise --stall-timeout."
            )
        }
        Some((FaultKind::Lost, ..)) => {
            concat!(
                "See ",
                system_log!(),
                " for a reset or a device that left the bus, and check its power and seating."
            )
        }
    }
}
