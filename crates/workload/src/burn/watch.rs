//! What attends a whole burn: it reads the devices, judges what is known so far, and shows that.

use std::time::{Duration, Instant};

use accelkit_device::{Inventory, Settings, shares_host_pids};
use accelkit_health::{HEALTH_MONITOR_INTERVAL, Journal, Sample, Sampler};
use accelkit_model::{Activity, Problem, Readings, Run, Verdict};

use super::device::{DeviceUnderTest, Progress};
use super::journal;
use super::plan::Plan;
use super::verdict::{self, Moment};
use crate::runner::TICK;
use crate::runner::supervised::Supervised;
use crate::team::{Findings, Watcher};

type Show<'a> = &'a mut dyn FnMut(&Run, &[Progress]);

pub(super) struct Watch<'a> {
    plan: &'a Plan,
    notes: &'a [Problem],
    journal: &'a mut Journal,
    /// From then on the tests name their own steps.
    teamwork_has_begun: bool,
    settings: &'a Settings,
    run: Run,
    all_under_test: Vec<DeviceUnderTest<'a>>,
    sampler: Sampler,
    pids_differ: bool,
    start: Instant,
    /// When the latest readings were asked for.
    read: Instant,
    show: Show<'a>,
    shown: Option<Instant>,
}

impl<'a> Watch<'a> {
    pub(super) fn begin(
        (plan, notes, journal): (&'a Plan, &'a [Problem], &'a mut Journal),
        inventory: Inventory,
        settings: &'a Settings,
        workers: &mut [Supervised<'_>],
        show: Show<'a>,
    ) -> Self {
        let (mut run, start) = (plan.begin(), Instant::now());
        run.libraries.extend(inventory.libraries());
        let pairs = plan.devices.iter().zip(workers);
        let ids = plan.devices.iter().map(|one| one.device.id).collect();
        Self {
            all_under_test: pairs.map(|(own, it)| DeviceUnderTest::new(plan, own, it)).collect(),
            sampler: Sampler::start(inventory, ids, HEALTH_MONITOR_INTERVAL),
            pids_differ: shares_host_pids(&settings.root) == Some(false),
            read: plan.began,
            shown: None,
            plan,
            notes,
            journal,
            teamwork_has_begun: false,
            settings,
            run,
            start,
            show,
        }
    }

    /// Waits for one more reading, in which alone an error in the last moments of the load shows.
    pub(super) fn finish(
        mut self,
        workers: &mut [Supervised<'_>],
        findings: &Findings,
        suspended: Duration,
    ) -> Run {
        let (ended, signals) = (Instant::now(), &self.settings.signals);
        self.sampler.hurry();
        while signals.interruption().is_none() && self.read < ended {
            self.sampler.next_within(TICK).inspect(|sample| self.observe(workers, sample));
        }
        if self.read >= ended {
            let pairs = self.all_under_test.iter_mut().zip(&mut *workers);
            pairs.for_each(|(under_test, worker)| under_test.finish(worker));
        }
        self.run.interrupted_by = signals.interruption().map(|signal| signal.name().to_owned());
        self.judge(workers, findings, (Moment::Ended, ended - suspended));
        self.run.suspended_seconds = suspended.as_secs_f64();
        self.run.finish();
        self.sampler.stop();
        self.run
    }

    fn observe(&mut self, workers: &mut [Supervised<'_>], sample: &Sample) {
        // A signal cuts a reading short, which says nothing about the device.
        if self.settings.signals.interruption().is_some() {
            return;
        }
        let when = (sample.began, self.start.elapsed().as_secs_f64());
        let pairs = self.all_under_test.iter_mut().zip(workers);
        for ((under_test, worker), device) in pairs.zip(&sample.devices) {
            under_test.observe(worker, device, when, self.pids_differ);
        }
        self.read = sample.began;
    }

    fn judge(&mut self, workers: &[Supervised<'_>], findings: &Findings, at: (Moment, Instant)) {
        let rest = (at.0, findings, self.notes);
        verdict::fill(&mut self.run, self.plan, &self.all_under_test, workers, rest);
        let seconds = (at.1 - self.plan.began).as_secs_f64();
        let activity = |worker: &Supervised<'_>| {
            let busy_seconds = worker.all_stats.iter().fold(0.0, |sum, it| sum + it.busy_seconds);
            let busy_percent = (100.0 * busy_seconds / seconds).min(100.0);
            Activity { device: worker.device.id, seconds, busy_seconds, busy_percent }
        };
        self.run.activity = workers.iter().map(activity).collect();
    }
}

impl Watcher for Watch<'_> {
    fn look(&mut self, workers: &mut [Supervised<'_>], findings: &Findings) {
        let pairs = self.all_under_test.iter_mut().zip(&*workers);
        pairs.for_each(|(under_test, worker)| under_test.note_load(worker));
        // The first look comes before any worker has started.
        let sample = self.shown.and_then(|_| self.sampler.next_within(Duration::ZERO));
        sample.inspect(|sample| self.observe(workers, sample));
        if self.shown.is_some_and(|shown| shown.elapsed() < TICK) {
            return;
        }
        self.judge(workers, findings, (Moment::Running, Instant::now()));
        let pairs = self.all_under_test.iter().zip(&*workers);
        let progress: Vec<_> = pairs.map(|(it, worker)| it.progress(self.plan, worker)).collect();
        if !self.teamwork_has_begun {
            journal::note(self.journal, &progress);
        }
        (self.show)(&self.run, &progress);
        if self.plan.request.fail_fast && self.run.verdict == Verdict::Fail {
            workers.iter_mut().for_each(Supervised::stop);
        }
        self.shown = Some(Instant::now());
    }

    fn readings(&self, worker: usize) -> (&Readings, Instant) {
        (&self.all_under_test[worker].latest, self.read)
    }

    fn hurry(&self) {
        self.sampler.hurry();
    }

    fn step(&mut self, what: &str) {
        tracing::debug!("next comes {what}");
        self.teamwork_has_begun = true;
        self.journal.step(what);
    }
}
