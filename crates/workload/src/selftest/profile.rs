//! Has a worker do known work under the tracer, and holds the profile against it.

use std::time::Duration;

use accelkit_compute::{Gemm, Size, Target};
use accelkit_model::{Code, Device, Problem, Vendor, Verdict};
use accelkit_profile::Recording;
use accelkit_report::profile::Profile;

use super::backends::{DeviceChecks, Proven};
use super::protocol::{Ended, Step, TRACED_TICKS};
use super::supervisor::Worker;

/// Many times the period at which a tracer delivers its records.
const DELIVERY: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(100);
/// A kernel lies within the time that its own runtime measured around it, but for the clocks' steps.
const CLOCK_SLACK: f64 = 1.05;

fn skipped(problem: &Problem) -> Ended {
    Ended { detail: problem.to_string(), ..Ended::default() }
}

/// `judge` is given the profile and how the step ended. It is asked until it is content, or the records
/// are overdue.
fn traced(
    checks: &DeviceChecks<'_>,
    devices: &[Device],
    (target, step): (&Target, &Step),
    judge: impl Fn(&Profile, &Ended) -> Result<String, String>,
) -> Result<Ended, Problem> {
    let (recording, mut placement) =
        (Recording::new(devices)?, checks.placement.with_target(target.clone()));
    placement.environment.set.extend(recording.environment().set);
    let mut worker = Worker::new(checks.supervisor, placement);
    let ended = worker.take(step);
    if !ended.has_passed() {
        return Ok(ended);
    }
    let mut cause = String::new();
    for _ in 0..DELIVERY.div_duration_f64(TICK) as u32 {
        std::thread::sleep(TICK);
        let profile = recording.read(devices)?;
        let is_lacking = |it: &&Problem| [Code::NoTracer, Code::TracerInUse].contains(&it.code);
        match (judge(&profile, &ended), profile.problems.iter().find(is_lacking)) {
            (Ok(detail), _) => {
                return Ok(Ended::pass(format!("{}: {detail}", profile.tracers.join(" and "))));
            }
            (Err(_), Some(problem)) if profile.tracers.is_empty() => return Ok(skipped(problem)),
            (Err(_), _) if profile.tracers.is_empty() && checks.id.vendor != Vendor::Nvidia => {
                return Ok(Ended {
                    detail: "its runtime loaded no tracer".to_owned(),
                    ..Ended::default()
                });
            }
            (Err(wrong), _) => cause = wrong,
        }
    }
    Ok(Ended::new(Verdict::Fail, cause))
}

/// The CPU has no tracer. Of Intel's two, only oneDNN's products pass through Level Zero's.
pub(super) fn check(
    checks: &DeviceChecks<'_>,
    devices: &[Device],
    proven: &[Proven],
) -> Vec<Ended> {
    let id = checks.id.to_string();
    let own_kernels = |profile: &Profile, ended: &Ended| {
        let row = |name| profile.kernels.iter().find(|row| row.name == name && row.device == id);
        let calls = ["tick", "triad"].map(|name| row(name).map_or(0, |row| row.calls));
        if calls != [TRACED_TICKS as u64, 1] {
            let [ticks, triads] = calls;
            return Err(format!(
                "of {TRACED_TICKS} ticks and a triad, the profile has {ticks} and {triads} on {id}"
            ));
        }
        let (traced, own) =
            (row("triad").map_or(0.0, |row| row.total_seconds), f64::from(ended.seconds));
        let detail =
            format!("a triad took {:.0} µs, and {:.0} µs by its runtime", 1e6 * traced, 1e6 * own);
        if traced > 0.0 && traced <= CLOCK_SLACK * own { Ok(detail) } else { Err(detail) }
    };
    let library_kernels = |profile: &Profile, _: &Ended| {
        let calls: u64 =
            profile.kernels.iter().filter(|row| row.device == id).map(|row| row.calls).sum();
        if calls > 0 {
            Ok(format!("{calls} kernels of oneDNN"))
        } else {
            Err("the profile has no kernel of oneDNN".into())
        }
    };
    let mut all =
        vec![traced(checks, devices, (&checks.placement.target, &Step::Traced), own_kernels)];
    all.extend(proven.iter().find(|it| it.engine == "onednn").map(|it| {
        let gemm = Gemm { precision: it.precision, size: Size::square(256) };
        let step = Step::Speed { gemm, engine: it.engine.clone(), pace: it.pace };
        traced(checks, devices, (&it.target, &step), library_kernels)
    }));
    all.into_iter().map(|ended| ended.unwrap_or_else(|problem| skipped(&problem))).collect()
}
