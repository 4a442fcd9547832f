//! Adds a task's result to a run, in the same way for every workload.

use accelkit_model::{
    Action, Code, Device, Outcome, Owner, Problem, Run, Skipped, Verdict, planted,
};

use super::attribution::attribute;
use super::stats::JobStats;
use crate::Request;
use crate::request::Command;
use crate::workload::{Blocked, Evidence, Judged, Task};

/// `reported` is what its worker said, and `twins` what identical devices' workers said of the same
/// case. Returns the result, unless the task was skipped.
pub(crate) fn add<'a>(
    run: &'a mut Run,
    request: &Request,
    device: &Device,
    task: &Task,
    reported: Option<&JobStats>,
    twins: &[&JobStats],
) -> Option<&'a mut Outcome> {
    let skip = |reason: &str| Skipped {
        device: device.id,
        test: task.workload.name().to_owned(),
        precision: task
            .case
            .params
            .get("precision")
            .and_then(|name| name.as_str())
            .map(str::to_owned),
        params: task.case.params.clone(),
        reason: reason.to_owned(),
    };
    let stats = match &task.case.job {
        Ok(_) => reported.map(|own| attribute(own, twins).into_owned()).unwrap_or_default(),
        Err(Blocked::Untested(problem)) => {
            JobStats { problem: Some(problem.clone()), ..JobStats::default() }
        }
        Err(Blocked::Unsupported(reason)) => {
            run.skipped.push(skip(reason));
            return None;
        }
    };
    let cannot_apply = |it: &&Problem| [Code::NotApplicable, Code::CclMissing].contains(&it.code);
    if let Some(problem) = stats.problem.as_ref().filter(cannot_apply)
        && task.is_optional
        && stats.faults.is_empty()
    {
        run.skipped.push(skip(&problem.message));
        return None;
    }
    // Otherwise a burn runs only what its plan found to be there, so nothing is excused afterwards.
    if let Some(reason) =
        stats.unsupported.as_ref().filter(|_| task.workload.command() == Command::Bench)
    {
        run.skipped.push(skip(reason));
        return None;
    }
    let unfinished = &match &run.interrupted_by {
        Some(signal) => format!("the run was stopped by {signal}"),
        None => UNFINISHED.to_owned(),
    };
    let Judged { mut outcome, measurement, warnings } =
        task.workload.judge(&Evidence { request, device, task, stats: &stats, unfinished });
    let injected = task.inject.filter(|_| task.is_runnable());
    if let Some(fault) = injected.filter(|_| outcome.verdict == Verdict::Fail && stats.timed) {
        outcome.reason = planted(&outcome.reason, fault.name());
        outcome.remedy =
            Some(format!("This run had --inject {fault}. Run without it to test the device."));
        (outcome.owner, outcome.action) = (Some(Owner::Accelkit), Some(Action::Rerun));
    }
    outcome.injected = injected.map(|fault| fault.to_string());
    let named =
        |own: Problem| Problem { message: format!("{}: {}", device.id, own.message), ..own };
    let without_library = stats.engine.and_then(|engine| engine.library_error).map(|cause| {
        let message = format!("its vendor's matrix library was not used: {cause}");
        Problem::new(
            Code::BlasMissing,
            message,
            "Install one that suits it, and set up its environment.",
        )
    });
    run.libraries.extend(stats.libraries);
    for warning in
        warnings.into_iter().chain(stats.warning.into_iter().chain(without_library).map(named))
    {
        run.warnings.extend(Some(warning).filter(|new| !run.warnings.contains(new)));
    }
    run.measurements.extend(measurement);
    run.results.push(outcome);
    run.results.last_mut()
}

pub(crate) const UNFINISHED: &str = "the run had not ended";
