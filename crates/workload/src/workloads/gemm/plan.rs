//! The precisions and sizes that a device will run, and the memory of each.

use std::time::Duration;

use accelkit_compute::{Gemm, Precision, Size, Target};
use accelkit_model::{Amount, Code, Problem};

use super::job::{Benchmark, Burn, Job, Load};
use super::layout::Layout;
use super::result_fields;
use crate::Wanted;
use crate::runner::encoded::Encoded;
use crate::workload::{Blocked, Case, Planned, Planning, Scale};
use crate::workloads::peaks;
use crate::workloads::sampling::Sampling;

const DENSE_PHASE: Duration = Duration::from_secs(4);

fn case(gemm: Gemm, job: Result<Encoded, Blocked>) -> Case {
    let (params, scale) = (result_fields::params(gemm), Scale::Flops(gemm.flops()));
    Case { params, gemm: Some(gemm), scale, ..Case::new(&[], job) }
}

fn whole_precision(precision: Precision, why: Blocked) -> Case {
    Case::new(&[("precision", precision.name().into())], Err(why))
}

pub(super) fn burn(planning: &Planning<'_>) -> Planned {
    let &Planning { request, capabilities, budget, duration, inject, .. } = planning;
    let size = request.size_on(planning.device, planning.target);
    let named = request.wanted().map(|wanted| Wanted::on(wanted, capabilities));
    let precisions = named.as_deref().unwrap_or(&Precision::ALL).iter();
    let gemms = precisions.map(|&precision| Gemm { precision, size });
    let runnable: Vec<Gemm> =
        gemms.clone().filter(|gemm| capabilities.lacks(gemm.precision).is_none()).collect();
    let too_large = budget.check(&runnable, request.memory).err();
    let mut layouts = layouts(planning, &runnable).into_iter();
    let load = Load::Burn(Burn {
        warmup: request.warmup,
        iterations: request.iterations,
        duration,
        dense_phase: duration.map_or(DENSE_PHASE, |time| DENSE_PHASE.min(time / 4)),
        inject,
    });
    let plan = |gemm: Gemm| match (capabilities.lacks(gemm.precision), &too_large) {
        (Some(reason), _) if named.is_none() => {
            Some(whole_precision(gemm.precision, Blocked::Unsupported(reason.to_owned())))
        }
        (Some(reason), _) => {
            let remedy = "Pass -p all to run just the precisions that each device has.";
            let problem = Problem::new(Code::UnsupportedPrecision, reason, remedy);
            Some(case(gemm, Err(Blocked::Untested(problem))))
        }
        (None, Some(too_large)) => Some(case(gemm, Err(Blocked::Untested(too_large.clone())))),
        (None, None) => layouts.next().map(|layout| {
            let job = Job {
                layout,
                seed: request.seed(),
                autotune: request.autotune,
                load: load.clone(),
            };
            Case {
                planned_bytes: layout.bytes() + budget.workspace_bytes(gemm),
                ahead_bytes: Some(layout.proof_bytes() + budget.workspace_bytes(gemm)),
                ..case(gemm, Ok(Encoded::of(&job)))
            }
        }),
    };
    let warnings = Vec::from_iter(budget.excess(&runnable, request.memory));
    Planned { cases: gemms.filter_map(plan).collect(), warnings }
}

pub(crate) fn pulsed_case(planning: &Planning<'_>, gemm: Gemm) -> Case {
    let &Planning { request, capabilities, budget, inject, .. } = planning;
    let lacking = capabilities.lacks(gemm.precision).map(|reason| {
        Problem::new(Code::UnsupportedPrecision, reason, "Put one that it has first in -p.")
    });
    if let Some(problem) = lacking.or_else(|| budget.check(&[gemm], None).err()) {
        return case(gemm, Err(Blocked::Untested(problem)));
    }
    let (layout, load) = (budget.layout(gemm, None), Load::Pulses(inject));
    let job = Job { layout, seed: request.seed(), autotune: request.autotune, load };
    let planned_bytes = layout.bytes() + budget.workspace_bytes(gemm);
    Case { planned_bytes, ..case(gemm, Ok(Encoded::of(&job))) }
}

/// Unless the amount was named, a precision on a GPU gives up as much as half of its memory so that
/// the next can be prepared beside it. That one's matrices are checked in the memory instead.
fn layouts(
    &Planning { request, device, budget, .. }: &Planning<'_>,
    gemms: &[Gemm],
) -> Vec<Layout> {
    let asked = request.memory.or(request.full.then(|| budget.most()));
    let mut layouts: Vec<Layout> = gemms.iter().map(|&gemm| budget.layout(gemm, asked)).collect();
    for at in (1..layouts.len()).rev().filter(|_| device.gpu && request.memory.is_none()) {
        let (own, next) = (layouts[at - 1], layouts[at]);
        let left = budget
            .for_two_cases()
            .saturating_sub(next.proof_bytes() + budget.workspace_bytes(next.gemm));
        let fits = |layout: Layout| layout.bytes() + budget.workspace_bytes(own.gemm) <= left;
        let smaller = budget.layout(own.gemm, Some(Amount::Bytes(left)));
        if !fits(own) && fits(smaller) && 2 * smaller.bytes() >= own.bytes() {
            layouts[at - 1] = smaller;
        }
    }
    layouts
}

pub(super) fn bench(planning: &Planning<'_>) -> Planned {
    let named = Wanted::on(
        planning.request.precisions.as_deref().unwrap_or_default(),
        planning.capabilities,
    );
    let of_precision = |precision: Precision| match planning.capabilities.lacks(precision) {
        None => bench_sizes(planning)
            .iter()
            .map(|&size| bench_case(planning, Gemm { precision, size }))
            .collect(),
        Some(reason) if named.is_empty() => {
            vec![whole_precision(precision, Blocked::Unsupported(reason.to_owned()))]
        }
        Some(reason) => {
            let remedy = "Leave out -p to run just the precisions that each device has.";
            let problem = Problem::new(Code::UnsupportedPrecision, reason, remedy);
            vec![whole_precision(precision, Blocked::Untested(problem))]
        }
    };
    let wanted = Precision::ALL.into_iter().filter(|one| named.is_empty() || named.contains(one));
    wanted.flat_map(of_precision).collect()
}

/// Every default has 1024, so that any two devices can be compared.
fn bench_sizes(&Planning { request, device, target, .. }: &Planning<'_>) -> Vec<Size> {
    let sides: &[usize] = match (device.gpu, request.quick, target) {
        _ if !request.sizes.is_empty() => return request.sizes.clone(),
        (true, true, _) => &[1024, 4096],
        (true, false, _) => &[1024, 2048, 4096, 8192],
        (false, true, _) => &[512, 1024],
        (false, false, Target::Cpu { threads: 17.., .. }) => &[512, 1024, 2048, 4096],
        (false, false, _) => &[512, 1024, 2048],
    };
    sides.iter().copied().map(Size::square).collect()
}

fn bench_case(
    &Planning { request, device, budget, array_bytes, .. }: &Planning<'_>,
    gemm: Gemm,
) -> Case {
    let layout = budget.layout(gemm, None);
    let working_bytes = budget.left_beside(layout).min(array_bytes as u64) as usize;
    let load = Load::Benchmark(Benchmark { sampling: Sampling::new(request.quick), working_bytes });
    let job = match budget.check(&[gemm], None) {
        Ok(()) => {
            Ok(Encoded::of(&Job { layout, seed: request.seed(), autotune: request.autotune, load }))
        }
        Err(too_large) if request.sizes.is_empty() => Err(Blocked::Unsupported(too_large.message)),
        Err(too_large) => Err(Blocked::Untested(too_large)),
    };
    Case { peak: peaks::of(device, gemm.precision.name()), ..case(gemm, job) }
}
