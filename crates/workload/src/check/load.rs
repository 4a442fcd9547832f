//! The burn of the short and the full level.

use accelkit_device::Settings;
use accelkit_model::{
    CheckFinding, Code, Device, DeviceId, Problem, Run, State, Verdict, format_bytes,
};

use super::inspection::Inspection;
use super::request::CheckRequest;
use crate::{Failure, ResultFiles, ResultPaths, burn};

/// An idle driver holds less than the greater of these.
const IDLE_BYTES: u64 = 2 << 30;
const IDLE_SHARE: u64 = 20;

/// A container may not be shown the processes of others, but it is shown their memory.
fn user(device: &Device, own_pids: &[u32]) -> Option<String> {
    let readings = &device.readings;
    let mut processes =
        readings.processes.iter().flatten().filter(|it| !own_pids.contains(&it.pid));
    let working = processes.find(|it| it.is_working());
    let idle = IDLE_BYTES.max(readings.memory_total_bytes.unwrap_or(0) / IDLE_SHARE);
    let used =
        readings.memory_used_bytes.ok().filter(|used| *used > idle && !device.unified_memory);
    let process = working.map(|process| format!("process {} uses it", process.pid));
    process.or(used.map(|used| format!("{} of its memory is in use", format_bytes(used))))
}

/// Those that can be loaded, and why each of the others is not.
pub(super) fn free_devices(inspection: &Inspection) -> (Vec<DeviceId>, Vec<CheckFinding>) {
    let (mut free, mut left_out) = (Vec::new(), Vec::new());
    // A management library may hold some of a card's memory itself.
    let own_pids = inspection.inventory.probe_pids();
    // One that does not answer has its finding already.
    for device in inspection.chosen().filter(|device| device.state == State::Ok) {
        match user(device, &own_pids).filter(|_| device.gpu) {
            None => free.push(device.id),
            Some(user) => {
                let message = format!("{} was not loaded, because {user}", device.id);
                let problem =
                    Problem::new(Code::DeviceBusy, message, "Check it again when it is free.");
                left_out.push(CheckFinding::new(problem, Verdict::Inconclusive));
            }
        }
    }
    (free, left_out)
}

/// The inner error says why nothing was tested, and the outer one that the request is at fault.
pub(super) fn run(
    request: &CheckRequest,
    devices: &[DeviceId],
    allow: Vec<Code>,
    settings: &Settings,
) -> Result<Result<Run, Problem>, Problem> {
    let mut burn = request.load(devices);
    burn.policy.allow.extend(allow);
    let paths = ResultPaths { json: request.drafts.as_deref(), ..ResultPaths::default() };
    match burn::run(burn, &mut ResultFiles::new(paths)?, settings, |_, _, _| {}) {
        Err(Failure::Request(problem)) if problem.code == Code::Usage => Err(problem),
        other => Ok(other.map_err(|failure| failure.problem())),
    }
}
