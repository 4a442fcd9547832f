//! Tests in which the devices work together. They come after each device's own tests, one at a time.
//!
//! The parent conducts such a test: it starts fresh workers, gives them orders, and writes what they
//! answer into each device's [`JobStats`], which the test then judges like any other.

mod findings;
mod rendezvous;

use std::time::{Duration, Instant};

use accelkit_device::Settings;
use accelkit_model::{Device, Problem, Readings, Topology};
pub(crate) use findings::Findings;
pub(crate) use rendezvous::{Meeting, Rendezvous, Waits};

use crate::runner::encoded::Encoded;
use crate::runner::placement::Placement;
use crate::runner::shared::Shared;
use crate::runner::stats::JobStats;
use crate::runner::supervised::Supervised;
use crate::runner::timer::Timer;
use crate::runner::wait_for_news;
use crate::workload::{Task, Workload};
use crate::{Request, Stage};

/// Its workers enter [`Workload::run`], and ask for orders with `Running::next_order`.
pub(crate) trait TeamTest: Workload {
    /// Sets `completed` in the stats of each member that it has tested to the end. It returns soon
    /// after [`Team::is_interrupted`].
    fn conduct(&self, team: &mut Team<'_, '_>);

    /// Whether a device with bad memory would make others look faulty, and so is left out.
    fn exchanges_data(&self) -> bool {
        true
    }
}

/// What goes on reading the devices, and showing the run, while a test is conducted.
pub(crate) trait Watcher {
    fn look(&mut self, workers: &mut [Supervised<'_>], findings: &Findings);
    /// The latest of one worker's device, and when they were asked for.
    fn readings(&self, worker: usize) -> (&Readings, Instant);
    fn hurry(&self);
    /// Says what is about to be done, in case the machine does not survive it.
    fn step(&mut self, what: &str);
}

/// A device that takes part.
#[derive(Clone, Copy)]
pub(crate) struct Member<'w> {
    pub device: &'w Device,
    pub placement: &'w Placement,
    pub task: &'w Task,
    /// Where its stats are kept.
    worker: usize,
    job: usize,
}

/// What is the same for all of a run's team tests.
#[derive(Clone, Copy)]
pub(crate) struct Machine<'a> {
    pub request: &'a Request,
    pub settings: &'a Settings,
    /// In a job of several nodes, where they meet, or why they cannot.
    pub rendezvous: Option<&'a Result<Rendezvous, Problem>>,
    /// All of them, whether chosen or not.
    pub devices: &'a [Device],
    pub topology: &'a Topology,
}

/// Methods name a member by its place in `members`.
pub(crate) struct Team<'a, 'w> {
    pub machine: Machine<'a>,
    pub members: Vec<Member<'w>>,
    pub findings: &'a mut Findings,
    /// Those that ran the devices' own tests, which keep all of their stats.
    workers: &'a mut [Supervised<'w>],
    watcher: &'a mut dyn Watcher,
    shared: Shared,
    began: Timer,
    suspended: Duration,
}

/// Conducts a test on the devices that are still fit for it. Returns how long it was suspended.
pub(crate) fn run<'w>(
    test: &dyn TeamTest,
    machine: Machine<'_>,
    workers: &mut [Supervised<'w>],
    (watcher, findings): (&mut dyn Watcher, &mut Findings),
) -> Duration {
    let member = |(worker, own): (usize, &mut Supervised<'w>)| {
        let (job, task) = own.join_team(test.name(), test.exchanges_data())?;
        Some(Member { device: own.device, placement: own.placement?, task, worker, job })
    };
    let members: Vec<_> = workers.iter_mut().enumerate().filter_map(member).collect();
    if members.is_empty() {
        return Duration::ZERO;
    }
    let (shared, began, suspended) = (Shared::default(), Timer::start(), Duration::ZERO);
    let mut team = Team { machine, members, findings, workers, watcher, shared, began, suspended };
    team.step(&format!("the {} test", test.name()));
    test.conduct(&mut team);
    for member in 0..team.members.len() {
        team.show(member, Stage::Ended, None);
        team.stats(member).closed |= !team.is_interrupted();
    }
    team.suspended
}

impl<'w> Team<'_, 'w> {
    pub(crate) fn stats(&mut self, member: usize) -> &mut JobStats {
        let Member { worker, job, .. } = self.members[member];
        &mut self.workers[worker].all_stats[job]
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.machine.settings.signals.interruption().is_some()
    }

    /// A device is stopped when it is lost or too hot, and under `--fail-fast`. It gets no more load.
    pub(crate) fn is_stopped(&self, member: usize) -> bool {
        let Member { worker, job, .. } = self.members[member];
        self.workers[worker].all_stats[job].closed
    }

    /// Since the test began, starting its workers included.
    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed().saturating_sub(self.suspended)
    }

    /// Of the test's share of the run. `None` if the run has only a count of iterations.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        Some(self.members[0].task.duration?.saturating_sub(self.elapsed()))
    }

    /// For the journal, such as `the pulse test, at a period of 4 ms`.
    pub(crate) fn step(&mut self, what: &str) {
        self.watcher.step(what);
    }

    /// Sets what the progress display says of a member. The rules for a device under load apply
    /// while it has a worker that is loading it without pause.
    pub(crate) fn show(&mut self, member: usize, stage: Stage, loading: Option<&Supervised<'_>>) {
        let pid = loading.and_then(Supervised::pid);
        self.workers[self.members[member].worker].show_in_team(stage, pid);
    }

    /// A member's latest, and when they were asked for.
    pub(crate) fn readings(&self, member: usize) -> (&Readings, Instant) {
        self.watcher.readings(self.members[member].worker)
    }

    /// Each member's, all asked for after this call, unless a signal comes first.
    pub(crate) fn fresh_readings(&mut self) -> Vec<Readings> {
        let asked = Instant::now();
        self.watcher.hurry();
        while self.readings(0).1 < asked && !self.is_interrupted() {
            self.attend(&mut []);
        }
        (0..self.members.len()).map(|member| self.readings(member).0.clone()).collect()
    }

    /// For a worker that sees these members, and has the first as its own device.
    pub(crate) fn seeing(&self, members: &[usize]) -> Placement {
        let devices: Vec<_> = members.iter().map(|&it| self.members[it].device).collect();
        self.members[members[0]].placement.seeing(&devices, self.machine.devices)
    }

    /// Starts a worker that runs `job`. It has stats of its own, which are not its member's. A crash
    /// or a stall ends it, and leaves a fault or a problem there. Dropping it kills it.
    pub(crate) fn start(&self, member: usize, at: &Placement, job: Encoded) -> Supervised<'w> {
        let (Member { device, task, .. }, machine) = (self.members[member], self.machine);
        let stall_timeout = machine.request.stall_timeout;
        Supervised::start_for_team((device, task), at, job, stall_timeout, machine.settings)
    }

    /// Waits a moment for news from these workers, and lets the run's watcher look.
    pub(crate) fn attend(&mut self, workers: &mut [Supervised<'w>]) {
        let settings = self.machine.settings;
        self.suspended += wait_for_news(workers, &settings.signals);
        workers.iter_mut().for_each(|worker| worker.attend(settings, &mut self.shared));
        self.watcher.look(self.workers, self.findings);
    }

    /// Waits until each worker has answered its last order. `None` stands for one that has ended, and
    /// for one that is still at work when a signal comes or `goes_on` says no.
    pub(crate) fn answers(
        &mut self,
        workers: &mut [Supervised<'w>],
        mut goes_on: impl FnMut(&mut Self, &mut [Supervised<'w>]) -> bool,
    ) -> Vec<Option<Encoded>> {
        let is_at_work = |it: &Supervised<'_>| it.child().is_some() && it.answer().is_none();
        while workers.iter().any(is_at_work) && !self.is_interrupted() && goes_on(self, workers) {
            self.attend(workers);
        }
        workers.iter().map(|worker| worker.answer().cloned()).collect()
    }
}
