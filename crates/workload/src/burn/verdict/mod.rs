//! Judges what the workers and the readings showed. A pass needs every piece of evidence; the
//! default is doubt.

mod engines;
mod peak;
mod runner;
mod speed;

use accelkit_model::{Code, Problem, Run, Verdict};
use runner::Runner;

use super::device::DeviceUnderTest;
use super::plan::Plan;
use crate::runner::results;
use crate::runner::stats::JobStats;
use crate::runner::supervised::Supervised;
use crate::team::Findings;
use crate::workload::Task;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Moment {
    Running,
    Ended,
}

/// Rewrites the run's results. Until it has ended, none of them is a pass. `notes` are added to its own.
pub(super) fn fill(
    run: &mut Run,
    plan: &Plan,
    all_under_test: &[DeviceUnderTest<'_>],
    workers: &[Supervised<'_>],
    (moment, findings, notes): (Moment, &Findings, &[Problem]),
) {
    (run.results, run.measurements, run.skipped, run.unapplied) = Default::default();
    run.failures.clone_from(&plan.failures);
    run.problems.clone_from(&plan.problems);
    run.warnings.clone_from(&plan.warnings);
    let mut runners = Vec::new();
    for (under_test, worker) in all_under_test.iter().zip(workers) {
        let (device, first) = (&under_test.plan.device, run.results.len());
        let (mut jobs, mut result_of_job) =
            (worker.all_stats.iter().zip(&under_test.conditions), Vec::new());
        for task in &under_test.plan.tasks {
            let (job, index) =
                (task.is_runnable().then(|| jobs.next()).flatten(), run.results.len());
            let (reported, twins) = (job.map(|job| job.0), twins(worker, task, workers));
            let Some(result) = results::add(run, &plan.request, device, task, reported, &twins)
            else {
                // An alarm during it goes to the result before.
                result_of_job.extend(job.and(index.checked_sub(1).filter(|it| *it >= first)));
                continue;
            };
            if result.verdict == Verdict::Pass && moment == Moment::Running {
                result.doubt(Problem::new(Code::Unfinished, results::UNFINISHED, ""));
            }
            let Some((stats, conditions)) = job else { continue };
            let peak = stats.engine.as_ref().and_then(|engine| engine.peak_flops_per_cycle);
            result.load =
                Some(conditions.load(result.device.power_limit_watts, peak, result.tflops));
            runners.extend(
                task.steady_gemm().and_then(|gemm| Runner::of(index, under_test, gemm, stats)),
            );
            result_of_job.push(index);
        }
        for (job, alarm) in &under_test.alarms {
            if alarm.fault.code == Some(Code::LinkLost) && has_lost_peer(under_test, all_under_test)
            {
                let message = format!("{}: {}", device.id, alarm.fault.message);
                let remedy = "They may lead to the card that was lost. Mend that one first.";
                run.warnings.push(Problem::new(Code::LinkLost, message, remedy));
                continue;
            }
            let index = *result_of_job.get(*job).unwrap_or(&first);
            plan.request.policy.condemn(run, index, alarm.fault.clone());
        }
        // Devices share some findings.
        let monitor = &under_test.health_monitor;
        for (all, own) in
            [(&mut run.warnings, &monitor.warnings()[..]), (&mut run.problems, monitor.unfit())]
        {
            all.extend(own.iter().filter(|new| !all.contains(new)).cloned().collect::<Vec<_>>());
        }
        run.unapplied.extend(monitor.unapplied());
    }
    if moment == Moment::Ended {
        speed::judge(run, &plan.request, &runners);
        all_under_test
            .iter()
            .for_each(|under_test| peak::judge(run, &plan.request.policy, under_test, &runners));
    }
    run.warnings.extend(engines::warnings(plan, workers));
    run.notes = engines::notes(plan, workers);
    findings.add_to(run, &plan.request.policy);
    run.notes.extend(notes.iter().cloned());
    plan.request.policy.escalate(run);
    run.readings = all_under_test
        .iter()
        .map(|under_test| under_test.health_monitor.history().clone())
        .collect();
    run.judge();
}

/// Whether another card of its vendor's was lost during the run.
fn has_lost_peer(own: &DeviceUnderTest<'_>, all: &[DeviceUnderTest<'_>]) -> bool {
    let id = own.plan.device.id;
    let is_peer = |other: &&DeviceUnderTest<'_>| {
        other.plan.device.id.vendor == id.vendor && !other.plan.device.id.shares_card(id)
    };
    let mut alarms = all.iter().filter(is_peer).flat_map(|other| &other.alarms);
    alarms.any(|(_, alarm)| alarm.fault.code == Some(Code::DeviceLost))
}

/// What the other GPUs of a worker's model reported of the same case.
fn twins<'a>(own: &Supervised<'_>, task: &Task, all: &'a [Supervised<'_>]) -> Vec<&'a JobStats> {
    let others = all.iter().filter(|other| {
        task.has_twins && other.device.id != own.device.id && other.device.name == own.device.name
    });
    let reports = others.flat_map(Supervised::reports);
    reports.filter(|(other, _)| other.is_same_case(task)).map(|(_, stats)| stats).collect()
}
