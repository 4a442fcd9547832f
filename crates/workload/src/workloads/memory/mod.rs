//! The memory test: patterns that the device writes over all of the memory, and then checks.

mod job;
mod judge;
mod slabs;
mod sweeps;
#[cfg(test)]
mod tests;
mod wrong;

use std::time::Duration;

use job::Job;

use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::workload::{Blocked, Case, Evidence, Judged, Planned, Planning, Workload};

/// Under `--full`, unless that is more than a tenth of the test's time.
const USUAL_RETENTION: Duration = Duration::from_secs(60);

pub(super) struct Memory;

impl Workload for Memory {
    fn name(&self) -> &'static str {
        "memory"
    }

    fn command(&self) -> Command {
        Command::Burn
    }

    fn plan(&self, &Planning { request, budget, duration, inject, .. }: &Planning<'_>) -> Planned {
        let (bytes, slab_bytes) = budget.for_patterns(request.memory);
        let usual = duration.filter(|_| request.full).map(|time| (time / 10).min(USUAL_RETENTION));
        let job = Job {
            bytes,
            slab_bytes,
            seed: request.seed(),
            passes: request.iterations,
            duration,
            retention: request.retention.or(usual).filter(|time| !time.is_zero()),
            inject,
        };
        let checked = budget.check_resident().and_then(|()| budget.check_asked(request.memory));
        let job = checked.map(|()| Encoded::of(&job));
        let planned_bytes = if job.is_ok() { bytes } else { 0 };
        Planned {
            cases: vec![Case { planned_bytes, ..Case::new(&[], job.map_err(Blocked::Untested)) }],
            warnings: Vec::from_iter(budget.doubt(request.memory)),
        }
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        let backend = running.device.pattern_backend(running.reporter)?;
        sweeps::run(backend, &job.decode(), running.reporter, running.turn)
    }

    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        judge::judge(evidence)
    }
}
