//! The parent's view of one worker: what it has reported, and whether it has crashed or stalled.

use std::time::Duration;

use accelkit_device::Settings;
use accelkit_model::{Code, Device, Fault, FaultKind, Problem};
use accelkit_os::{Child, Event, Exit, Stopwatch};
use serde::Serialize;

use super::crash::crash;
use super::encoded::Encoded;
use super::job_error::{cannot_start, lost_elsewhere};
use super::placement::Placement;
use super::protocol::{Job, Order, Question, Update};
use super::shared::Shared;
use super::stats::JobStats;
use crate::Stage;
use crate::workload::Task;

/// The default stall timeout is this many of the slowest product so far, and at least this long.
const STALL_PRODUCTS: f64 = 20.0;
const SHORTEST_STALL: Duration = Duration::from_secs(30);
/// Until one product has been timed, it may be as slow as this, in operations per second.
const SLOWEST_GPU: f64 = 10e9;
const SLOWEST_OTHER: f64 = 0.2e9;
/// A scheduler signals every process of a job, and the worker may get its signal before we do.
const SIGNAL_GRACE: Duration = Duration::from_millis(300);

/// What the worker last said of one job, besides its stats.
struct Heard {
    stage: Stage,
    steps: u64,
    waiting: bool,
    question: Option<Question>,
    answered: Option<Question>,
    since_step: Stopwatch,
}

impl Heard {
    fn new(job: usize) -> Self {
        Self {
            stage: Stage::Starting,
            steps: 0,
            waiting: job > 0,
            question: None,
            answered: None,
            since_step: Stopwatch::start(),
        }
    }
}

pub(crate) struct Supervised<'a> {
    pub device: &'a Device,
    /// `None` for one that a team test has started.
    pub placement: Option<&'a Placement>,
    /// Those of the tasks that can run.
    jobs: Vec<&'a Task>,
    /// The worker is given so many of them. The rest are team tests, whose stats are only kept here.
    given: usize,
    /// What a team test says of the device, and the process that is loading it.
    in_team: Option<(Stage, Option<u32>)>,
    stall_timeout: Option<Duration>,
    child: Option<Child>,
    ended: bool,
    /// One for each job that it is given.
    heard: Vec<Heard>,
    /// One for each job.
    pub all_stats: Vec<JobStats>,
    /// The job whose turn it is to load the device, or the last whose turn it was.
    job: usize,
    since_message: Stopwatch,
    /// How the worker ended, until that has been judged.
    exit: Option<Exit>,
}

impl<'a> Supervised<'a> {
    pub(crate) fn new(
        device: &'a Device,
        placement: &'a Placement,
        tasks: &'a [Task],
        stall_timeout: Option<Duration>,
    ) -> Self {
        let jobs: Vec<&Task> = tasks.iter().filter(|task| task.is_runnable()).collect();
        let given = jobs.iter().filter(|task| !task.is_teamwork).count();
        Self { placement: Some(placement), ..Self::idle(device, jobs, given, stall_timeout) }
    }

    /// A worker whose one job is `body`.
    pub(crate) fn start_for_team(
        (device, task): (&'a Device, &'a Task),
        placement: &Placement,
        body: Encoded,
        stall_timeout: Option<Duration>,
        settings: &Settings,
    ) -> Self {
        let mut worker = Self::idle(device, vec![task], 1, stall_timeout);
        worker.spawn(placement, vec![job(task, body)], settings);
        worker
    }

    fn idle(
        device: &'a Device,
        jobs: Vec<&'a Task>,
        given: usize,
        stall_timeout: Option<Duration>,
    ) -> Self {
        Self {
            device,
            placement: None,
            given,
            in_team: None,
            stall_timeout,
            child: None,
            ended: given == 0,
            heard: (0..given).map(Heard::new).collect(),
            all_stats: vec![JobStats::default(); jobs.len()],
            jobs,
            job: 0,
            since_message: Stopwatch::start(),
            exit: None,
        }
    }

    pub(crate) fn start(&mut self, settings: &Settings) {
        if let Some(placement) = self.placement.filter(|_| !self.ended) {
            let given = self.jobs[..self.given].iter();
            let jobs = given.filter_map(|task| Some(job(task, task.case.job.clone().ok()?)));
            self.spawn(placement, jobs.collect(), settings);
        }
    }

    fn spawn(&mut self, placement: &Placement, jobs: Vec<Job>, settings: &Settings) {
        match placement.start(Order::Work(jobs), settings) {
            Ok(child) => {
                self.since_message = Stopwatch::start();
                self.heard[0].since_step = Stopwatch::start();
                self.child = Some(child);
            }
            Err(error) => self.abandon(0, Fault::new(FaultKind::Crash, error.to_string())),
        }
    }

    pub(crate) fn child(&self) -> Option<&Child> {
        self.child.as_ref()
    }

    /// Of the process that has the device.
    pub(crate) fn pid(&self) -> Option<u32> {
        self.in_team.map_or(self.child.as_ref().map(Child::pid), |(_, pid)| pid)
    }

    pub(crate) fn stage(&self) -> Stage {
        match self.in_team {
            Some((stage, _)) => stage,
            None if self.ended => Stage::Ended,
            None => self.heard[self.job].stage,
        }
    }

    /// Goes on to its job in a team test, if it has one and its device is fit for that.
    pub(crate) fn join_team(
        &mut self,
        test: &str,
        needs_memory: bool,
    ) -> Option<(usize, &'a Task)> {
        let faults = || self.all_stats.iter().flat_map(|stats| &stats.faults);
        let has_bad_memory = faults().any(|fault| fault.code == Some(Code::BadMemory));
        if faults().any(|it| it.kind == FaultKind::Lost && it.code != Some(Code::DeadLink)) {
            self.give_up(lost_elsewhere());
        }
        let job = self.jobs.iter().position(|task| task.workload.name() == test);
        let job = job.filter(|&job| !self.all_stats[job].closed)?;
        if needs_memory && has_bad_memory {
            let (stats, remedy) =
                (&mut self.all_stats[job], "Run again once that fault is mended.");
            stats.problem = Some(Problem::new(Code::NotReached, "its memory is bad", remedy));
            stats.closed = true;
            return None;
        }
        self.job = job;
        self.show_in_team(Stage::Starting, None);
        Some((self.job, self.jobs[self.job]))
    }

    pub(crate) fn show_in_team(&mut self, stage: Stage, pid: Option<u32>) {
        self.in_team = Some((stage, pid));
    }

    /// A team's worker's answer to its last order, while it waits for the next.
    pub(crate) fn answer(&self) -> Option<&Encoded> {
        let Heard { question, answered, .. } = self.child.as_ref().and(self.heard.first())?;
        match question {
            Some(Question::NextOrder(_, answer)) if question != answered => Some(answer),
            _ => None,
        }
    }

    /// Does nothing unless it waits for one.
    pub(crate) fn order(&mut self, order: &impl Serialize) {
        let is_waiting = self.answer().is_some();
        if let Some(child) = self.child.as_mut().filter(|_| is_waiting) {
            let heard = &mut self.heard[0];
            heard.answered.clone_from(&heard.question);
            send(child, &Encoded::of(order)).unwrap_or_else(|problem| self.give_up(problem));
        }
    }

    /// The job in hand, or the last that was.
    pub(crate) fn job(&self) -> usize {
        self.job
    }

    /// Reads the worker's news, and gives it up if it has died or stalled.
    pub(crate) fn attend(&mut self, settings: &Settings, shared: &mut Shared) {
        let garbled = self.read();
        let unheard = self.reply(shared).err();
        let stalled = (self.job..self.given).find_map(|job| self.stall(job, settings));
        let Some(child) = &self.child else { return };
        let (silent, stall_timeout) = (self.since_message.read(), self.stall_timeout(self.job));
        let is_at_work = |&job: &usize| !self.all_stats[job].closed && !self.heard[job].waiting;
        let Some(at_work) = (0..self.given).find(is_at_work).or(self.first_open()) else {
            (self.child, self.ended) = (None, true);
            return;
        };
        let (job, fault) = match (self.exit, garbled, stalled) {
            (_, Some(cause), _) => {
                let message = format!("the worker sent nonsense: {cause}");
                (at_work, Fault::new(FaultKind::Crash, message))
            }
            (Some(exit), ..) if exit.is_request_to_stop() && silent < SIGNAL_GRACE => return,
            (Some(exit), ..) => (at_work, crash(exit, &child.output())),
            _ if silent >= stall_timeout => (at_work, hang("was stopped or frozen", stall_timeout)),
            (.., Some(stalled)) => stalled,
            _ => return unheard.into_iter().for_each(|problem| self.give_up(problem)),
        };
        self.abandon(job, fault);
    }

    /// The job and its fault, if it has made no progress for too long.
    fn stall(&mut self, job: usize, settings: &Settings) -> Option<(usize, Fault)> {
        let (stall_timeout, heard) = (self.stall_timeout(job), &mut self.heard[job]);
        if heard.waiting || self.all_stats[job].closed {
            heard.since_step = Stopwatch::start();
            return None;
        }
        // Loading a runtime and compiling are one long step each, however short the stall timeout.
        let timeout = match heard.stage {
            Stage::Starting => settings.start_timeout,
            Stage::Preparing => settings.start_timeout.max(stall_timeout),
            _ => stall_timeout,
        };
        if heard.since_step.read() < timeout {
            return None;
        }
        // A device that hangs under the load also stops the copies of the job that is being prepared.
        let loading = &mut self.heard[self.job];
        let hangs_too = !loading.waiting && loading.since_step.read() >= timeout / 2;
        Some((if hangs_too { self.job } else { job }, hang("made no progress", timeout)))
    }

    fn reply(&mut self, shared: &mut Shared) -> Result<(), Problem> {
        let Some(child) = &mut self.child else { return Ok(()) };
        let jobs = self.heard.iter_mut().zip(self.jobs.iter().zip(&self.all_stats));
        for (heard, (task, stats)) in jobs.filter(|(heard, _)| heard.question != heard.answered) {
            // A device that has lost its library must not talk the others out of theirs.
            let engine = stats.offer.as_ref().map_or("", |offer| &offer.engine);
            let model = format!("{} with {engine}", self.device.name);
            let Some(reply) =
                heard.question.as_ref().and_then(|asked| shared.reply(&model, task, asked))
            else {
                continue;
            };
            heard.answered.clone_from(&heard.question);
            send(child, reply)?;
        }
        Ok(())
    }

    fn first_open(&self) -> Option<usize> {
        self.all_stats[..self.given].iter().position(|stats| !stats.closed)
    }

    pub(crate) fn kill(&mut self) {
        self.child.iter_mut().for_each(Child::kill);
    }

    /// Ends the load for the device's sake.
    pub(crate) fn stop(&mut self) {
        self.kill();
        self.collect();
        let remedy = "Run again once that fault is mended.";
        self.give_up(Problem::new(
            Code::NotReached,
            "the load was stopped earlier in the run",
            remedy,
        ));
    }

    /// Takes the last news of a killed worker.
    pub(crate) fn collect(&mut self) {
        self.read();
        self.child = None;
    }

    /// Returns the reason if a message was unreadable.
    fn read(&mut self) -> Option<String> {
        while let Some(event) = self.child.as_mut()?.next_event::<Update>() {
            self.since_message = Stopwatch::start();
            match event {
                Event::Message(update) if update.job < self.given => {
                    let heard = &mut self.heard[update.job];
                    if update.steps != heard.steps {
                        heard.since_step = Stopwatch::start();
                    }
                    (heard.stage, heard.steps) = (update.stage, update.steps);
                    (heard.waiting, heard.question) = (update.waiting, update.question);
                    self.all_stats[update.job] = update.stats;
                    self.job = self.first_open().unwrap_or(self.job);
                }
                Event::Message(_) => return Some("a job that it was not given".to_owned()),
                Event::Garbled(cause) => return Some(cause),
                Event::Exited(exit) => self.exit = Some(exit),
            }
        }
        None
    }

    fn stall_timeout(&self, job: usize) -> Duration {
        let slowest = if self.device.gpu { SLOWEST_GPU } else { SLOWEST_OTHER };
        let unmeasured = self.jobs[job].case.gemm.map_or(0.0, |gemm| gemm.flops() / slowest);
        let measured = self.all_stats[job].slowest_seconds.map(|it| it * STALL_PRODUCTS);
        let seconds = measured.unwrap_or(unmeasured);
        let default = Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX);
        self.stall_timeout.unwrap_or(default.max(SHORTEST_STALL))
    }

    /// Ends the worker. The fault counts against the device only if the device was ever opened.
    fn abandon(&mut self, job: usize, fault: Fault) {
        let problem = if self.heard[job].stage == Stage::Starting {
            cannot_start(&fault.message)
        } else {
            self.all_stats[job].faults.push(fault);
            self.all_stats[job].closed = true;
            let remedy = "Run again once that fault is mended.";
            Problem::new(Code::NotReached, "the worker failed in another test", remedy)
        };
        self.give_up(problem);
    }

    fn give_up(&mut self, problem: Problem) {
        let open = self.all_stats.iter_mut().filter(|stats| !stats.closed);
        open.for_each(|stats| (stats.problem, stats.closed) = (Some(problem.clone()), true));
        (self.child, self.ended) = (None, true);
    }

    pub(crate) fn reports(&self) -> impl Iterator<Item = (&'a Task, &JobStats)> {
        self.jobs.iter().copied().zip(&self.all_stats)
    }

    pub(crate) fn current(&self) -> Option<&'a Task> {
        self.jobs.get(self.job).copied()
    }
}

fn job(task: &Task, body: Encoded) -> Job {
    Job {
        command: task.workload.command(),
        workload: task.workload.name().to_owned(),
        body,
        overlaps: task.overlaps,
        has_twins: task.has_twins,
    }
}

/// A worker that has died is found like any other. One that only does not listen is an error.
fn send(child: &mut Child, message: &Encoded) -> Result<(), Problem> {
    match child.send(message) {
        Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
            let message = "the worker did not take a message, as if it had been paused";
            Err(Problem::new(Code::NotReached, message, "Run it again."))
        }
        Ok(()) | Err(_) => Ok(()),
    }
}

fn hang(what: &str, time: Duration) -> Fault {
    Fault::new(FaultKind::Hang, format!("the worker {what} for {:.1} s", time.as_secs_f64()))
}
