//! Matrix products at one precision: prove some, then repeat them as a load or as a benchmark.

mod answers;
mod buffers;
mod context;
mod dense;
mod diagnosis;
mod exact;
mod fit;
mod integers;
mod job;
pub(crate) mod judge;
mod layout;
mod operand;
mod parallel;
mod plan;
mod proof;
mod pulsed;
mod result_fields;
mod run;
mod sampled;
mod set;
#[cfg(test)]
mod tests;
mod timed;

pub(crate) use answers::Answers;
#[cfg(test)]
pub(crate) use answers::Recipe;
pub(crate) use plan::pulsed_case;

use super::sampled_judge;
use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::workload::{Evidence, Judged, Planned, Planning, Workload};

pub(crate) struct GemmBurn;
pub(crate) struct GemmBench;

impl Workload for GemmBurn {
    fn name(&self) -> &'static str {
        "gemm"
    }

    fn command(&self) -> Command {
        Command::Burn
    }

    fn plan(&self, planning: &Planning<'_>) -> Planned {
        plan::burn(planning)
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        let Running { reporter, turn, ask, has_twins, .. } = *running;
        let parent = run::Parent { ask, shares_answers: has_twins };
        run::run(running.device.backend(reporter)?, &job.decode(), reporter, turn, parent)
    }

    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        judge::judge(evidence)
    }

    fn compute_shared(&self, recipe: &Encoded, go_on: &(dyn Fn() -> bool + Sync)) -> Encoded {
        Encoded::of(&Answers::compute(recipe.decode(), go_on))
    }
}

impl Workload for GemmBench {
    fn name(&self) -> &'static str {
        "gemm"
    }

    fn command(&self) -> Command {
        Command::Bench
    }

    fn plan(&self, planning: &Planning<'_>) -> Planned {
        plan::bench(planning)
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        GemmBurn.run(job, running)
    }

    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        let mut judged = sampled_judge::judge(evidence);
        let precision = evidence.task.case.params.get("precision").and_then(|name| name.as_str());
        judged.outcome.precision = precision.map(str::to_owned);
        if let Some(gemm) = evidence.task.case.gemm {
            judged.outcome = result_fields::of_product(gemm, judged.outcome);
            judged.outcome.tflops = judged.measurement.as_ref().map(|figure| figure.value);
        }
        judged
    }
}
