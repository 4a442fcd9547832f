//! One device under test, and what its readings have shown.

use std::time::Instant;

use accelkit_health::{Activity, Alarm, HealthMonitor, Limits};
use accelkit_model::{Device, DeviceId, Readings};

use super::conditions::Conditions;
use super::plan::{DevicePlan, Plan};
use crate::Stage;
use crate::runner::stats::JobStats;
use crate::runner::supervised::Supervised;
use crate::workload::Task;

/// Where one device has got to.
#[derive(Clone, Debug)]
pub struct Progress {
    pub device: DeviceId,
    pub stage: Stage,
    /// The [label](accelkit_model::Outcome::label) of the test in hand.
    pub label: &'static str,
    /// From 0 to 1, over all of the device's work.
    pub fraction: f64,
    pub readings: Readings,
}

pub(super) struct DeviceUnderTest<'a> {
    pub plan: &'a DevicePlan,
    pub health_monitor: HealthMonitor,
    /// Each with the job that was in hand.
    pub alarms: Vec<(usize, Alarm)>,
    pub latest: Readings,
    /// One for each job.
    pub conditions: Vec<Conditions>,
    /// When the worker was last seen without load, and the job that was then in hand.
    rested: Instant,
    job: usize,
}

impl<'a> DeviceUnderTest<'a> {
    pub(super) fn new(whole: &Plan, plan: &'a DevicePlan, worker: &mut Supervised<'_>) -> Self {
        let limits =
            Limits { max_celsius: whole.request.max_celsius, is_acceptance: whole.request.full };
        let mut health_monitor = HealthMonitor::new(&plan.device, plan.neighbours, limits);
        plan.findings.iter().for_each(|finding| health_monitor.admit(finding.clone()));
        let mut under_test = Self {
            plan,
            health_monitor,
            alarms: Vec::new(),
            latest: plan.device.readings.clone(),
            conditions: vec![Conditions::default(); worker.all_stats.len()],
            rested: Instant::now(),
            job: 0,
        };
        under_test.act(worker);
        under_test
    }

    /// Call this after each look at the worker.
    pub(super) fn note_load(&mut self, worker: &Supervised<'_>) {
        let is_new = std::mem::replace(&mut self.job, worker.job()) != self.job;
        if is_new || !matches!(worker.stage(), Stage::WarmingUp | Stage::Running) {
            self.rested = Instant::now();
        }
    }

    /// Takes in a reading that was asked for at `began`.
    pub(super) fn observe(
        &mut self,
        worker: &mut Supervised<'_>,
        device: &Device,
        (began, seconds): (Instant, f64),
        pids_differ: bool,
    ) {
        let pid = worker.pid();
        let loaded = pid.is_some() && self.rested < began;
        self.health_monitor.observe(seconds, device, Activity { loaded, worker: pid, pids_differ });
        if loaded {
            self.conditions[self.job].observe(&device.readings);
        }
        self.latest.clone_from(&device.readings);
        self.act(worker);
    }

    pub(super) fn finish(&mut self, worker: &mut Supervised<'_>) {
        self.health_monitor.finish();
        self.act(worker);
    }

    pub(super) fn progress(&self, whole: &Plan, worker: &Supervised<'_>) -> Progress {
        let share = |(task, stats): (&Task, &JobStats)| {
            let by_count =
                whole.request.iterations.map(|limit| stats.checked as f64 / limit as f64);
            let by_time = task.duration.map(|limit| stats.loop_seconds / limit.as_secs_f64());
            let share = by_count.unwrap_or(0.0).max(by_time.unwrap_or(0.0)).min(1.0);
            if stats.closed { 1.0 } else { share }
        };
        let (done, jobs) = (worker.reports().map(share).sum::<f64>(), worker.all_stats.len());
        let label = |task: &Task| {
            task.steady_gemm().map_or(task.workload.name(), |gemm| gemm.precision.name())
        };
        Progress {
            device: self.plan.device.id,
            stage: worker.stage(),
            label: worker.current().map_or("", label),
            readings: self.latest.clone(),
            fraction: if jobs == 0 { 1.0 } else { done / jobs as f64 },
        }
    }

    fn act(&mut self, worker: &mut Supervised<'_>) {
        for alarm in self.health_monitor.take_alarms() {
            if alarm.stops {
                worker.stop();
            }
            self.alarms.push((worker.job(), alarm));
        }
    }
}
