//! Tells the user where a run left a device's matrix units idle, and why.

use std::collections::BTreeMap;

use accelkit_compute::{Engine, Precision};
use accelkit_model::{Code, Problem};

use crate::burn::plan::{DevicePlan, Plan};
use crate::runner::supervised::Supervised;

fn engines<'a>(worker: &'a Supervised<'_>) -> impl Iterator<Item = (Precision, &'a Engine)> {
    worker
        .reports()
        .filter_map(|(task, stats)| Some((task.steady_gemm()?.precision, stats.engine.as_ref()?)))
}

/// Devices of which the same is said share one problem, whose message starts with their ids.
fn gathered(
    code: Code,
    plan: &Plan,
    workers: &[Supervised<'_>],
    say: impl Fn(&DevicePlan, &Supervised<'_>) -> Option<(String, String)>,
) -> Vec<Problem> {
    let mut all = BTreeMap::<_, Vec<String>>::new();
    for (own, worker) in plan.devices.iter().zip(workers) {
        if let Some(said) = say(own, worker) {
            all.entry(said).or_default().push(own.device.id.to_string());
        }
    }
    let problem = |((what, remedy), ids): ((String, String), Vec<String>)| {
        Problem::new(code, format!("{} {what}", ids.join(", ")), remedy)
    };
    all.into_iter().map(problem).collect()
}

pub(super) fn warnings(plan: &Plan, workers: &[Supervised<'_>]) -> Vec<Problem> {
    gathered(Code::PortableKernel, plan, workers, |_, worker| {
        let portable: Vec<_> =
            engines(worker).filter(|(_, engine)| engine.portable.is_some()).collect();
        let advice = portable.first()?.1.portable.clone()?;
        let mut what = if engines(worker).any(|(_, engine)| engine.matrix_units) {
            let names: Vec<_> = portable.iter().map(|(precision, _)| precision.name()).collect();
            format!("ran the portable kernel for {}, below full speed", names.join(", "))
        } else {
            "ran the portable kernel, so matrix units were not tested".to_owned()
        };
        // For the wider types, a missing library is the whole story.
        let narrow = portable.iter().find(|(precision, _)| precision.input().bytes() <= 2);
        if let Some((_, engine)) = narrow.filter(|(_, engine)| !engine.passed_over.is_empty()) {
            what += &format!(" ({})", engine.passed_over.join("; "));
        }
        Some((what, advice))
    })
}

pub(super) fn notes(plan: &Plan, workers: &[Supervised<'_>]) -> Vec<Problem> {
    gathered(Code::MatrixUnitsIdle, plan, workers, |own, worker| {
        let is_concerned = plan.request.is_plain() && own.has_matrix_units;
        let what = match engines(worker).next().filter(|_| is_concerned)?.1.matrix_units {
            true => "ran fp32, which leaves most of the matrix units idle",
            false => "ran fp32, which leaves the matrix units idle",
        };
        Some((what.to_owned(), "Pass -p fastest to load them.".to_owned()))
    })
}
