//! `check`: whether a node is still the one that was accepted.
//!
//! Every level reads the node and holds it against the site's specification. The two higher ones
//! then run a burn on the devices that are free. All of it becomes findings, the site's overrides are
//! applied to those, and the worst that is left is the verdict.

mod deadline;
mod findings;
mod inspection;
mod learn;
mod load;
mod overrides;
mod request;

use accelkit_device::Settings;
use accelkit_model::{
    Check, CheckFinding, Code, DeviceRecord, Level, Problem, Run, RunSettings, Verdict,
};
use accelkit_os::this_host;
use accelkit_report::spec::{Match, Spec};
use deadline::Deadline;
use inspection::Inspection;
pub use learn::{Learnt, learn};
use overrides::Overrides;
pub use request::CheckRequest;

/// Ends by the request's deadline, or at a signal. An error means that the request is at fault.
pub fn run(request: &CheckRequest, spec: &Spec, settings: &Settings) -> Result<Check, Problem> {
    let mut check = begin(request.level);
    let (overrides, deadline) =
        (Overrides::of(spec, &check.run), Deadline::start(request, settings));
    let mut inspection = Inspection::of(request, settings)?;
    if settings.signals.interruption().is_none() {
        let (kind, found) = inspection.against(spec, &check.run.host);
        // A signal cuts a reading short, which says nothing about the node.
        if settings.signals.interruption().is_none() {
            check.devices = inspection.chosen().map(DeviceRecord::from).collect();
            (check.node, check.findings) = (kind.name.clone(), found);
            add_load(&mut check, (request, &overrides), (&inspection, &kind), settings)?;
        }
    }
    if let Some((cause, problem)) = deadline.cut_short(settings) {
        check
            .findings
            .retain(|it| ![Code::Unfinished, Code::Interrupted].contains(&it.problem.code));
        check.findings.insert(0, CheckFinding::new(problem, Verdict::Inconclusive));
        check.run.interrupted_by = Some(cause);
    }
    overrides.apply(&mut check.findings);
    Ok(concluded(check))
}

/// What stands in for a check that could not be made, so that no earlier pass does.
pub fn unmade(level: Level, problem: Problem) -> Check {
    let findings = vec![CheckFinding::new(problem, Verdict::Inconclusive)];
    concluded(Check { findings, ..begin(level) })
}

fn begin(level: Level) -> Check {
    let run = Run::begin("check", this_host(), RunSettings::default());
    Check { run, level, node: None, devices: Vec::new(), findings: Vec::new() }
}

fn add_load(
    check: &mut Check,
    (request, overrides): (&CheckRequest, &Overrides),
    (inspection, kind): (&Inspection, &Match<'_>),
    settings: &Settings,
) -> Result<(), Problem> {
    if request.level == Level::Passive {
        return Ok(());
    }
    let (free, left_out) = load::free_devices(inspection);
    check.findings.extend(left_out);
    if free.is_empty() {
        return Ok(());
    }
    match load::run(request, &free, overrides.allowed(), settings)? {
        Ok(run) => {
            let found = findings::of_run(&run, request.level, |code| overrides.raises(code));
            found.into_iter().for_each(|finding| findings::merge(&mut check.findings, finding));
            check.findings.extend(
                (request.level == Level::Full).then(|| kind.floors(&run)).into_iter().flatten(),
            );
            check.run = run;
        }
        Err(untested) => check.findings.push(CheckFinding::new(untested, Verdict::Inconclusive)),
    }
    Ok(())
}

/// Orders the findings, and gives the run the check's verdict and whatever its results do not show.
fn concluded(mut check: Check) -> Check {
    let Check { run, findings, .. } = &mut check;
    findings.sort_by_key(|it| (std::cmp::Reverse(it.verdict), it.waived));
    (run.failures, run.problems, run.warnings) = Default::default();
    for CheckFinding { problem, device, verdict, .. } in findings.iter() {
        let is_in_a_result = run.results.iter().any(|result| {
            let mut codes = result.faults.iter().map(|fault| fault.code).chain([result.code]);
            Some(result.device.id) == *device
                && result.verdict == *verdict
                && codes.any(|it| it == Some(problem.code))
        });
        let list = match verdict {
            Verdict::Fail => &mut run.failures,
            Verdict::Inconclusive => &mut run.problems,
            Verdict::Pass => &mut run.warnings,
        };
        list.extend((!is_in_a_result).then(|| problem.clone()));
    }
    run.finish();
    run.verdict = findings.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Pass);
    check
}
