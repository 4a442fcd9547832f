//! `burn`: every chosen device at once, each in a supervised worker, with its readings watched.

mod census;
mod conditions;
mod device;
mod journal;
mod plan;
mod shares;
mod verdict;
mod watch;

use accelkit_device::{Inventory, Settings};
use accelkit_health::Journal;
use accelkit_model::{Problem, Run};
pub use device::Progress;
use plan::Plan;
use watch::Watch;

use crate::runner::supervise;
use crate::runner::supervised::Supervised;
use crate::team::{self, Findings, Machine, Rendezvous, Watcher};
use crate::{Failure, Request, ResultFiles, workloads};

/// Runs to the end, or until a signal. `watch` sees the unfinished run ten times a second, and the
/// problem if its draft could not be saved. The caller saves the finished run.
pub fn run(
    request: Request,
    files: &mut ResultFiles,
    settings: &Settings,
    mut watch: impl FnMut(&Run, &[Progress], Option<Problem>),
) -> Result<Run, Failure> {
    // GPUs are counted even if only the CPU is tested.
    let others = if request.expect.is_some() { ",all" } else { "" };
    let mut inventory = Inventory::discover_for(settings, &format!("{}{others}", request.devices));
    inventory.read();
    let mut journal = Journal::begin(&settings.root, files.has_any());
    let plan = files.planned(Plan::new(request, &inventory, settings), &settings.signals)?;
    let notes = [files.notes(), journal.notes()].concat();
    let rendezvous = workloads::collective::announce(&plan.request, files.folder());
    Ok(run_plan(&plan, (&notes, &mut journal, rendezvous), inventory, settings, |run, progress| {
        watch(run, progress, files.save_draft(run))
    }))
}

fn run_plan(
    plan: &Plan,
    (notes, journal, rendezvous): (&[Problem], &mut Journal, Option<Result<Rendezvous, Problem>>),
    mut inventory: Inventory,
    settings: &Settings,
    mut show: impl FnMut(&Run, &[Progress]),
) -> Run {
    let (request, devices) = (&plan.request, &inventory.devices.clone());
    let mut tasks = plan.devices.iter().flat_map(|own| &own.tasks);
    let has_teamwork = tasks.any(|task| task.is_teamwork && task.is_runnable());
    let topology = &if has_teamwork { inventory.topology() } else { Default::default() };
    let mut workers: Vec<_> = (plan.devices.iter())
        .map(|own| Supervised::new(&own.device, &own.placement, &own.tasks, request.stall_timeout))
        .collect();
    let mut findings = Findings::default();
    let mut watch =
        Watch::begin((plan, notes, journal), inventory, settings, &mut workers, &mut show);
    watch.look(&mut workers, &findings);
    let look = |workers: &mut [Supervised<'_>]| watch.look(workers, &findings);
    let mut suspended = supervise(&mut workers, settings, &mut Default::default(), look);
    for test in request.tests.iter().filter_map(|name| workloads::team_test(name)) {
        if settings.signals.interruption().is_none() {
            let rendezvous = rendezvous.as_ref();
            let machine = Machine { request, settings, rendezvous, devices, topology };
            suspended += team::run(test, machine, &mut workers, (&mut watch, &mut findings));
        }
    }
    watch.finish(&mut workers, &findings, suspended)
}
