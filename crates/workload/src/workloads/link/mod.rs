//! The link test: copies between the host and each device and between every two devices, each
//! checked where it lands.

mod blame;
mod conduct;
mod crew;
mod damage;
mod endpoint;
mod findings;
mod judge;
mod protocol;
mod record;
mod rounds;
mod sites;
mod speed;
mod steps;
#[cfg(test)]
mod tests;
mod worker;

use accelkit_compute::GRANULE;
use accelkit_model::{Amount, Code, DeviceId, Problem};

use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::team::{Team, TeamTest};
use crate::workload::{Blocked, Case, Evidence, Judged, Planned, Planning, Workload};

/// Any link is at its full speed long before this.
const LARGEST_COPY: u64 = 256 << 20;

pub(super) struct Link;

impl Workload for Link {
    fn name(&self) -> &'static str {
        protocol::TEST
    }

    fn command(&self) -> Command {
        Command::Burn
    }

    /// The job is the largest copy that the device has room for. All will use the least of these.
    fn plan(&self, &Planning { request, device, target, budget, .. }: &Planning<'_>) -> Planned {
        let [rows, columns, _] = request.size_on(device, target).sides();
        let wanted = (4 * rows as u64 * columns as u64).min(LARGEST_COPY);
        // Unified memory holds the host's buffers too.
        let sharers = if device.unified_memory { 2 } else { 1 };
        let room = budget.for_arrays(Amount::Bytes(sharers * wanted)) / sharers;
        let bytes = (room / GRANULE as u64).max(1) * GRANULE as u64;
        let case = match device.id {
            DeviceId::CPU => {
                let (message, remedy) = ("the CPU has no link", "Name a GPU or an OpenCL device.");
                Case::new(
                    &[],
                    Err(Blocked::Untested(Problem::new(Code::NotApplicable, message, remedy))),
                )
            }
            _ => Case { planned_bytes: 3 * bytes, ..Case::new(&[], Ok(Encoded::of(&bytes))) },
        };
        [case].into_iter().collect()
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        worker::serve(&job.decode(), running)
    }

    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        judge::judge(evidence)
    }
}

impl TeamTest for Link {
    fn conduct(&self, team: &mut Team<'_, '_>) {
        conduct::conduct(team);
    }
}
