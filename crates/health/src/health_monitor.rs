//! Judges one device's readings while it is under test.
//!
//! Only a reading that says so fails a device. One that is missing or slow never does.

use std::time::Duration;

use accelkit_model::{
    Cause, Code, Device, DeviceId, Effect, Event, EventKind, Fault, FaultKind, Finding, History,
    Owner, Problem, RULES, Readings, Rule, Severity, State, Unapplied, counted, word,
};
use accelkit_os::system_log;
use jiff::Timestamp;

use crate::counters::Counters;
use crate::links::Neighbours;
use crate::slowdown::Slowdown;
use crate::{condition, symptoms};

/// The time between the readings that a health monitor expects.
pub const HEALTH_MONITOR_INTERVAL: Duration = Duration::from_millis(500);
/// A link takes a moment to reach its speed, so it must look slow this often under load.
const SLOW_LINK_READINGS: u32 = 4;
const MAX_WARNINGS: usize = 32;
const COOLING: &str = "Check its fans, airflow and power supply.";

/// Something that fails the device.
#[derive(Clone, Debug)]
pub struct Alarm {
    pub fault: Fault,
    /// The load must not go on.
    pub stops: bool,
}

/// What the test was doing while a reading was taken.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    pub loaded: bool,
    pub worker: Option<u32>,
    /// Drivers name the worker by a pid that we cannot know.
    pub pids_differ: bool,
}

/// What the user holds the device to.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_celsius: Option<f64>,
    /// The run accepts a node, so the rules for that fail it too.
    pub is_acceptance: bool,
}

#[derive(Debug)]
pub struct HealthMonitor {
    id: DeviceId,
    limits: Limits,
    neighbours: Neighbours,
    history: History,
    counters: Counters,
    slowdown: Slowdown,
    slow_link_readings: u32,
    /// The links that were down at first, and the loss that the last reading showed.
    links_down_at_first: Option<u32>,
    lost_link: Option<Problem>,
    other_processes: usize,
    was_lost: bool,
    /// For each of [`Readings::NAMES`], why it has never been had.
    never_read: Vec<Option<Cause>>,
    /// What has been raised, so that nothing is raised twice.
    raised: Vec<Key>,
    alarms: Vec<Alarm>,
    warnings: Vec<(Key, Problem)>,
    unfit: Vec<Problem>,
}

/// What is said only once: a code, and for an Xid its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Key(Code, Option<u64>);

impl HealthMonitor {
    /// `device` has its readings from before the run.
    pub fn new(device: &Device, neighbours: Neighbours, limits: Limits) -> Self {
        let mut health_monitor = Self {
            id: device.id,
            limits,
            neighbours,
            history: History::new(device.id, HEALTH_MONITOR_INTERVAL.as_secs_f64()),
            counters: Counters::default(),
            slowdown: Slowdown::default(),
            slow_link_readings: 0,
            links_down_at_first: None,
            lost_link: None,
            other_processes: 0,
            was_lost: device.state == State::Lost,
            never_read: device.readings.causes(),
            raised: Vec::new(),
            alarms: Vec::new(),
            warnings: Vec::new(),
            unfit: Vec::new(),
        };
        let mut before = device.clone();
        before.readings.events.iter_mut().for_each(Vec::clear);
        health_monitor.observe(0.0, &before, Activity::default());
        health_monitor.count_processes(device, Activity::default());
        let errors = condition::earlier_errors(device, "before the run").map(Finding::from);
        for finding in errors.into_iter().chain(neighbours.judge(device)) {
            health_monitor.admit(finding);
        }
        health_monitor
    }

    /// Takes in a finding about the device, such as one of `doctor`'s, with its rule's effect.
    pub fn admit(&mut self, finding: Finding) {
        self.admit_as(Key(finding.problem.code, None), finding);
    }

    fn admit_as(&mut self, key: Key, Finding { problem, severity, .. }: Finding) {
        // The run itself shows whether these two still matter.
        let is_excused = [Code::EccErrors, Code::DeviceUnresponsive].contains(&problem.code);
        let effect = problem.effect().filter(|_| severity == Severity::Error && !is_excused);
        match (effect, self.limits.is_acceptance) {
            (Some(Effect::Fail), _) | (Some(Effect::FailAcceptance), true) => {
                self.raise(key, problem)
            }
            (Some(Effect::Unfit), true) => {
                let is_new = self.unfit.iter().all(|known| known.code != problem.code);
                self.unfit.extend(is_new.then_some(problem));
            }
            _ => {
                let known =
                    self.raised.contains(&key) || self.warnings.iter().any(|it| it.0 == key);
                if !known && self.warnings.len() < MAX_WARNINGS {
                    self.warnings.push((key, problem));
                }
            }
        }
    }

    fn find(&mut self, code: Code, message: impl Into<String>, remedy: &str) {
        self.admit(Problem::new(code, message, remedy).into());
    }

    /// Does nothing if something with this key has been raised.
    fn raise(&mut self, key @ Key(code, _): Key, problem: Problem) {
        if self.raised.contains(&key) {
            return;
        }
        self.raised.push(key);
        self.warnings.retain(|(warned, _)| *warned != key);
        let kind = if code == Code::DeviceLost { FaultKind::Lost } else { FaultKind::Health };
        self.alarms.push(Alarm {
            fault: Fault { time: Some(Timestamp::now()), ..Fault::of(kind, &problem) },
            stops: [Code::DeviceLost, Code::MaxTemp].contains(&code),
        });
    }

    pub fn observe(&mut self, seconds: f64, device: &Device, activity: Activity) {
        let readings = &device.readings;
        self.history.add(seconds, device);
        for (never, now) in self.never_read.iter_mut().zip(readings.causes()) {
            *never = never.and(now);
        }
        self.counters.observe(seconds, device).into_iter().for_each(|finding| self.admit(finding));
        self.history.ecc_corrected_errors = self.counters.corrected.growth();
        self.history.ecc_uncorrected_errors = self.counters.uncorrected.growth();
        readings.events.iter().flatten().for_each(|event| self.judge_event(event, device));
        if device.state == State::Lost {
            self.lose();
        }
        let heat = readings.temperature_celsius.ok().zip(self.limits.max_celsius);
        if let Some((now, most)) = heat.filter(|(now, most)| now >= most) {
            let message =
                format!("it reached {now} °C, and --max-temp is {most}, so its load was stopped");
            self.find(Code::MaxTemp, message, COOLING);
        }
        if activity.loaded {
            self.slowdown.observe(readings, &device.found.normal_slowdowns);
            self.judge_slowdown(false);
            // At other times, a worker that is starting or has just ended may be among them.
            self.count_processes(device, activity);
        }
        condition::faults(device).into_iter().for_each(|finding| self.admit(finding));
        let slow_link = condition::pcie(device).filter(|_| activity.loaded);
        self.slow_link_readings += u32::from(slow_link.is_some());
        if let Some(problem) = slow_link.filter(|_| self.slow_link_readings >= SLOW_LINK_READINGS) {
            self.admit(problem.into());
        }
        self.watch_links(device);
    }

    /// Call this after the last reading of a run that reached its end.
    pub fn finish(&mut self) {
        self.judge_slowdown(true);
        self.lost_link.take().into_iter().for_each(|problem| self.admit(problem.into()));
    }

    fn watch_links(&mut self, device: &Device) {
        let Some(down) = self.neighbours.links_down(device) else { return };
        let first = *self.links_down_at_first.get_or_insert(down);
        let lost = (down > first).then(|| {
            let message = format!("{} of its links went down during the run", down - first);
            let remedy = concat!(
                "See ",
                system_log!(),
                ". Reset it, and reseat it or its bridge if this happens again."
            );
            Problem::new(Code::LinkLost, message, remedy)
        });
        if let Some(problem) = std::mem::replace(&mut self.lost_link, lost.clone()).and(lost) {
            self.admit(problem.into());
        }
    }

    fn judge_slowdown(&mut self, ended: bool) {
        if let Some((reasons, share)) =
            self.slowdown.reasons().zip(self.slowdown.persistence(ended))
        {
            let message = format!("it was slowed down ({reasons}) in {share}");
            let mut problem = Problem::new(Code::Slowdown, message, COOLING);
            if self.slowdown.is_power_brake() {
                problem.owner = Some(Owner::Host);
            }
            self.admit(problem.into());
        }
    }

    fn judge_event(&mut self, event: &Event, device: &Device) {
        if let Some(finding) = symptoms::of_event(event, device) {
            let number = event.code.filter(|_| event.kind == EventKind::Xid);
            self.admit_as(Key(finding.problem.code, number), finding);
        } else if event.kind == EventKind::Detached {
            self.lose();
        }
    }

    /// A device that was lost beforehand is not tested, and so has not been seen to fail.
    fn lose(&mut self) {
        if !self.was_lost {
            let remedy = concat!(
                "See ",
                system_log!(),
                " for a device that left the bus, and check its power and seating."
            );
            self.find(Code::DeviceLost, "the device was lost during the run", remedy);
        }
    }

    fn count_processes(&mut self, device: &Device, activity: Activity) {
        let working = device.readings.processes.iter().flatten().filter(|it| it.is_working());
        let others = match activity.worker {
            Some(_) if activity.pids_differ => working.count().saturating_sub(1),
            worker => working.filter(|process| Some(process.pid) != worker).count(),
        };
        self.other_processes = self.other_processes.max(others);
    }

    /// Those that have been raised since the last call.
    pub fn take_alarms(&mut self) -> Vec<Alarm> {
        std::mem::take(&mut self.alarms)
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    /// The most that used the device at once, beside the worker.
    pub fn other_processes(&self) -> usize {
        self.other_processes
    }

    /// What keeps the node from being accepted, and is not the device's fault.
    pub fn unfit(&self) -> &[Problem] {
        &self.unfit
    }

    /// The rules whose reading the device has never given.
    pub fn unapplied(&self) -> Vec<Unapplied> {
        let unapplied = |rule: &Rule| {
            let (reading, _) =
                rule.needs.filter(|(_, vendors)| vendors.contains(&self.id.vendor))?;
            let cause =
                self.never_read[Readings::NAMES.iter().position(|&name| name == reading)?]?;
            let reason = format!("there was no reading of {reading} ({})", word(cause));
            Some(Unapplied { device: self.id, code: rule.code, reason })
        };
        RULES.iter().filter_map(unapplied).collect()
    }

    pub fn warnings(&self) -> Vec<Problem> {
        let all = self.history.overall();
        let has_raised = |code| self.raised.contains(&Key(code, None));
        let say = |code, what: String, remedy: &str| {
            Problem::new(code, format!("{} {what}", self.id), remedy)
        };
        let summed_up = [
            self.slowdown.reasons().filter(|_| !has_raised(Code::Slowdown)).map(|reasons| {
                let what = format!("was slowed down briefly ({reasons})");
                say(Code::PassingSlowdown, what, "That is harmless unless it persists.")
            }),
            self.slowdown.normal_reasons().map(|reasons| {
                let what = format!("was slowed down ({reasons})");
                say(Code::SlowdownByDesign, what, "This model does that under full load.")
            }),
            self.history.ecc_corrected_errors.filter(|count| *count > 0).map(|count| {
                let what = format!("corrected {} during the run", counted(count, "ECC error"));
                let remedy = "No data was lost. Watch whether the count keeps growing.";
                say(Code::EccCorrected, what, remedy)
            }),
            (self.other_processes > 0).then(|| {
                let remedy = "Its speed may be lower for that. `accelkit ls` names the process.";
                say(Code::OtherProcess, "was used by another process too".to_owned(), remedy)
            }),
            (all.unanswered > 0 && !self.was_lost && !has_raised(Code::DeviceLost)).then(|| {
                let what =
                    format!("did not answer {} of {} readings", all.unanswered, all.readings);
                let remedy = concat!(
                    "A health fault in that time may have gone unseen. See ",
                    system_log!(),
                    "."
                );
                say(Code::ReadingsMissing, what, remedy)
            }),
            (self.limits.max_celsius.is_some() && all.temperature_celsius.is_none()).then(|| {
                let what = "tells no temperature, so --max-temp does not guard it".to_owned();
                say(Code::NoTemperature, what, "`accelkit ls --json` gives the cause.")
            }),
        ];
        self.warnings.iter().map(|it| it.1.clone()).chain(summed_up.into_iter().flatten()).collect()
    }
}
