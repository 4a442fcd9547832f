//! The pulse test: all devices step between idle and their hottest load together, at each period of
//! a sweep. It is the matrix test with another load, so its products are proved and checked alike.

mod conduct;
mod power;
mod sweep;
pub(crate) mod train;

use accelkit_compute::{Arch, Gemm, Precision, Size};
use accelkit_model::Outcome;

use super::gemm::{self, GemmBurn};
use crate::Wanted;
use crate::request::Command;
use crate::runner::encoded::Encoded;
use crate::runner::job_error::JobError;
use crate::runner::running::Running;
use crate::team::{Team, TeamTest};
use crate::workload::{Evidence, Judged, Planned, Planning, Workload};

const SIDES: [usize; 6] = [4096, 3072, 2048, 1536, 1024, 512];
/// At a usual clock and the architecture's peak. In practice it then fits half a millisecond.
const LONGEST_PRODUCT_CYCLES: f64 = 0.35e-3 * 1.5e9;

pub(super) struct Pulse;

impl Workload for Pulse {
    fn name(&self) -> &'static str {
        conduct::TEST
    }

    fn command(&self) -> Command {
        Command::Burn
    }

    fn plan(&self, planning: &Planning<'_>) -> Planned {
        let (request, capabilities) = (planning.request, planning.capabilities);
        let named = Wanted::on(request.precisions.as_deref().unwrap_or_default(), capabilities);
        let precision = named.first().copied().unwrap_or(capabilities.fastest());
        let size =
            request.sizes.first().copied().unwrap_or(Size::square(side(planning, precision)));
        [gemm::pulsed_case(planning, Gemm { precision, size })].into_iter().collect()
    }

    fn run(&self, job: &Encoded, running: &mut Running<'_>) -> Result<(), JobError> {
        GemmBurn.run(job, running)
    }

    /// Speeds under pulses are held to nothing, so they are left out.
    fn judge(&self, evidence: &Evidence<'_>) -> Judged {
        let outcome = Outcome {
            precision: None,
            tflops: None,
            sustained_tflops: None,
            check_percent: None,
            ..GemmBurn.judge(evidence).outcome
        };
        Judged { outcome, measurement: None, warnings: Vec::new() }
    }

    fn compute_shared(&self, recipe: &Encoded, go_on: &(dyn Fn() -> bool + Sync)) -> Encoded {
        GemmBurn.compute_shared(recipe, go_on)
    }
}

impl TeamTest for Pulse {
    fn conduct(&self, team: &mut Team<'_, '_>) {
        conduct::conduct(team);
    }

    fn exchanges_data(&self) -> bool {
        false
    }
}

/// The largest, and so the hottest, product that fits into the shortest pulse.
fn side(&Planning { device, capabilities, .. }: &Planning<'_>, precision: Precision) -> usize {
    let arch = device.readings.architecture.as_deref().ok().and_then(Arch::named);
    let rate = arch.and_then(|arch| arch.flops_per_cycle(precision));
    let has_units = capabilities.offer(precision).is_some_and(|offer| offer.matrix_units);
    match rate.zip(capabilities.compute_units) {
        _ if !device.gpu => 256,
        None if has_units => 2048,
        None => 1024,
        Some((each, units)) => {
            let most = each * f64::from(units) * LONGEST_PRODUCT_CYCLES;
            let fits = |&side: &usize| Gemm::square(precision, side).flops() <= most;
            SIDES.into_iter().find(fits).unwrap_or(256)
        }
    }
}
