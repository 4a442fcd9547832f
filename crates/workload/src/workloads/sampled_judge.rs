//! Judges a benchmark's case. It gives a figure only to those that were checked to their end.

use accelkit_model::{Better, Code, FaultKind, Measurement, Outcome, Problem, Verdict};
use accelkit_os::system_log;
use accelkit_report::{interval_of_median, median, three_digits};

use super::sampling::Sampling;
use crate::workload::{Evidence, Judged, Scale};

/// Healthy cards have reached 1.16 of their datasheet's figure.
const MAX_OF_PEAK: f64 = 1.5;

pub(super) fn judge(evidence @ &Evidence { device, task, stats, .. }: &Evidence<'_>) -> Judged {
    let measured = measure(evidence);
    let (verdict, reason, remedy) = match (stats.faults.first(), &measured) {
        (Some(fault), _) => (Verdict::Fail, fault.message.clone(), Some(remedy(fault.kind))),
        (None, Err(doubt)) => (Verdict::Inconclusive, doubt.message.clone(), Some(&*doubt.remedy)),
        (None, Ok(_)) => (Verdict::Pass, format!("all {} rounds were right", stats.checked), None),
    };
    let plain = stats.outcome(device, task.workload.name(), verdict, reason);
    let mut outcome = Outcome {
        remedy: remedy.map(str::to_owned),
        engine: plain.engine.clone().or(stats.microbench.clone()),
        algorithm: plain.algorithm.clone().or(stats.route.clone()),
        params: task.case.params.clone(),
        wrong: stats.faults.iter().filter(|fault| fault.kind == FaultKind::WrongValue).count()
            as u64,
        ..plain
    };
    if let Some(problem) = measured.as_ref().err().filter(|it| it.triage().is_some()) {
        outcome.doubt(problem.clone());
    }
    let portable =
        stats.engine.iter().filter_map(|engine| engine.portable.as_ref()).map(|advice| {
            let message =
                format!("{} ran the portable kernel, which uses no matrix units", device.id);
            Problem::new(Code::PortableKernel, message, advice)
        });
    let measurement = measured.ok().filter(|_| verdict == Verdict::Pass);
    Judged { outcome, measurement, warnings: portable.collect() }
}

pub(crate) fn remedy(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::WrongValue | FaultKind::Memory => {
            "Do not use the device. `accelkit burn --full` locates such faults."
        }
        _ => concat!("See ", system_log!(), ", and test the device with `accelkit burn`."),
    }
}

fn measure(
    &Evidence { request, device, task, stats, unfinished }: &Evidence<'_>,
) -> Result<Measurement, Problem> {
    let case = &task.case;
    let (unit, better, figure): (_, _, &dyn Fn(f64) -> f64) = match case.scale {
        Scale::Flops(flops) => ("TFLOP/s", Better::Higher, &move |seconds| flops / seconds / 1e12),
        Scale::Bytes(bytes) => {
            ("GB/s", Better::Higher, &move |seconds| bytes as f64 / seconds / 1e9)
        }
        Scale::Time => ("us", Better::Lower, &|seconds| seconds * 1e6),
    };
    let samples: Vec<f64> = stats.samples.iter().map(|&seconds| figure(seconds)).collect();
    let value = median(samples.clone()).filter(|_| stats.completed && stats.problem.is_none());
    let value = value.ok_or_else(|| {
        stats
            .problem
            .clone()
            .unwrap_or_else(|| Problem::new(Code::Interrupted, unfinished, "Run it again."))
    })?;

    let by_engine = stats.engine.as_ref().map(|engine| engine.ceiling_flops / 1e12);
    let by_peak = case.peak.filter(|_| task.exceeds_caches).map(|it| it.value * MAX_OF_PEAK);
    let ceiling = by_engine.into_iter().chain(by_peak).fold(f64::MAX, f64::min);
    if value > ceiling || !samples.iter().all(|sample| sample.is_finite()) {
        return Err(Problem::new(
            Code::ImplausibleSpeed,
            format!(
                "the timing gave {} {unit}, which this device cannot reach",
                three_digits(value)
            ),
            "Its driver reports work as finished too early. Update the driver.",
        ));
    }
    Ok(Measurement {
        interval: interval_of_median(&samples),
        stable: Some(Sampling::new(request.quick).is_stable(&stats.samples)),
        peak: case.peak.map(|peak| peak.value),
        peak_percent: case.peak.map(|peak| 100.0 * value / peak.value),
        peak_source: case.peak.map(|peak| peak.source.to_owned()),
        samples,
        ..Measurement::new(
            task.workload.name(),
            device.id,
            case.params.clone(),
            (value, unit, better),
        )
    })
}

#[cfg(test)]
mod tests {
    use accelkit_model::{Device, DeviceId, Fault};

    use super::*;
    use crate::runner::stats::JobStats;
    use crate::workload::{Blocked, Case, Task};
    use crate::workloads::latency::Latency;

    fn judged(stats: &JobStats) -> (Verdict, Option<String>, Option<f64>) {
        let task = Task::new(&Latency, Case::new(&[], Err(Blocked::Unsupported(String::new()))));
        let (request, device) =
            (&Default::default(), &Device::new(DeviceId::CPU, Default::default()));
        let Judged { outcome, measurement, .. } =
            judge(&Evidence { request, device, task: &task, stats, unfinished: "" });
        (outcome.verdict, outcome.remedy, measurement.map(|it| it.value))
    }

    #[test]
    fn samples_give_a_figure_only_if_their_case_ended_well() {
        let earned = JobStats { samples: vec![0.5; 8], completed: true, ..JobStats::default() };
        assert_eq!(judged(&earned), (Verdict::Pass, None, Some(5e5)));

        let (problem, fault) =
            (Problem::new(Code::Usage, "", "Mend it."), Fault::new(FaultKind::WrongValue, ""));
        for (stats, verdict, advice) in [
            (JobStats { completed: false, ..earned.clone() }, Verdict::Inconclusive, "again"),
            (JobStats { problem: Some(problem), ..earned.clone() }, Verdict::Inconclusive, "Mend"),
            (JobStats { faults: vec![fault], ..earned }, Verdict::Fail, "Do not use"),
        ] {
            let (found, remedy, figure) = judged(&stats);
            assert_eq!((found, figure), (verdict, None));
            assert!(remedy.unwrap().contains(advice), "{advice}");
        }
    }
}
