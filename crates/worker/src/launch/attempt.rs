//! Runs the ranks once, until all have ended or something stops them.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use accelkit_model::{Code, Logged, Problem};
use accelkit_os::{Exit, JobSignal, RankProcesses, Reach, SIGNAL_SPREAD, STALL_GRACE, has_room};

use super::Report;
use super::agent::{Agent, ToAgent};
use super::ending::{BAD_REQUEST, Ending, FAILED};
use super::logs::{RankLogs, Stream, WriteError};
use super::supervisor::{Received, Supervisor};
use crate::cluster::Round;

/// A second signal kills at once, unless it comes this soon: a scheduler signals every process.
const ECHO: Duration = Duration::from_millis(300);
const DRAIN_TICK: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) enum Outcome {
    Succeeded,
    Failed(RankFailure),
    /// The agent had them stopped, or was lost.
    Stopped,
}

#[derive(Debug)]
pub(super) struct RankFailure {
    pub exit: Exit,
    pub problem: Problem,
}

#[derive(Debug)]
pub(super) struct Finished {
    pub outcome: Outcome,
    /// The signal that had lately warned the ranks.
    pub warning: Option<JobSignal>,
    /// Some process outlasted SIGKILL.
    pub has_survivors: bool,
}

#[derive(Debug)]
enum Message {
    Note(String),
    Warning(Problem),
}

pub(super) struct Attempt<'a> {
    supervisor: Supervisor<'a>,
    round: &'a Round,
    folder: Option<PathBuf>,
    relays: Vec<JoinHandle<()>>,
    /// To a thread among the relays, since a stalled reader must not hold the supervisor up.
    messages: Option<Sender<Message>>,
    write_errors: (Sender<WriteError>, Receiver<WriteError>),
    /// What ends the whole job, whatever becomes of the ranks.
    ending: Option<Ending>,
    failure: Option<RankFailure>,
    /// When a rank's failure or the agent first called for a stop.
    stop_wanted: Option<Instant>,
    /// When the ranks were asked to end, and how long they have.
    asked: Option<(Instant, Duration)>,
    signal: Option<JobSignal>,
    warning: Option<(JobSignal, Instant)>,
}

impl Message {
    fn show(&self, report: fn(Report<'_>)) {
        report(match self {
            Self::Note(line) => Report::Note(line),
            Self::Warning(problem) => Report::Warning(problem),
        });
    }
}

impl<'a> Attempt<'a> {
    pub fn run(
        supervisor: Supervisor<'a>,
        round: &'a Round,
        log_folder: Option<&Path>,
        mut agent: Option<&mut Agent>,
    ) -> Result<Finished, Ending> {
        let mut attempt = Self {
            supervisor,
            round,
            folder: log_folder.map(|it| it.join(format!("attempt_{}", round.restarts))),
            relays: Vec::new(),
            messages: None,
            write_errors: mpsc::channel(),
            ending: None,
            failure: None,
            stop_wanted: None,
            asked: None,
            signal: None,
            warning: None,
        };
        attempt.start_messages()?;
        let mut processes = RankProcesses::beside_other_children();
        let mut all = 0..supervisor.job.ranks.len();
        attempt.ending = all.try_for_each(|local| attempt.start(&mut processes, local)).err();
        while processes.is_running() && !supervisor.front.is_gone() {
            attempt.ask_to_end_if_due(&processes);
            let exits = processes.next_exits(supervisor.front, supervisor.signals);
            let is_impatient = attempt.heed_signals(&mut processes);
            attempt.heed_write_errors();
            attempt.heed_exits(exits, &processes, agent.as_deref_mut());
            let log = |line: &str| attempt.say(Message::Note(line.to_owned()));
            if agent.as_deref_mut().is_some_and(|it| it.peek(Duration::ZERO, log).is_some()) {
                attempt.stop_wanted.get_or_insert_with(Instant::now);
            }
            let is_late = attempt.asked.is_some_and(|(at, grace)| at.elapsed() >= grace);
            if is_impatient || (is_late && !processes.has_signals_to_pass_on()) {
                break;
            }
        }
        // The signal that the last rank died of may still be on its way to us.
        if let Some(at) = attempt.stop_wanted.filter(|_| attempt.asked.is_none()) {
            std::thread::sleep(SIGNAL_SPREAD.saturating_sub(at.elapsed()));
            attempt.heed_signals(&mut processes);
        }
        let has_survivors = !processes.end();
        attempt.drain(has_survivors)?;
        attempt.conclude(has_survivors)
    }

    fn start_messages(&mut self) -> Result<(), Ending> {
        let (job, (sender, receiver)) = (self.supervisor.job, mpsc::channel());
        let report = job.report;
        let thread = std::thread::Builder::new()
            .spawn(move || receiver.iter().for_each(|message: Message| message.show(report)));
        self.relays.push(thread.map_err(|it| Ending::not_started(job.entrypoint.program(), &it))?);
        self.messages = Some(sender);
        Ok(())
    }

    fn say(&self, message: Message) {
        match &self.messages {
            Some(sender) => _ = sender.send(message).logged(),
            None => message.show(self.supervisor.job.report),
        }
    }

    fn logs(&self, local_rank: usize) -> RankLogs<'_> {
        RankLogs {
            request: self.supervisor.job.logs,
            attempt_folder: self.folder.as_deref(),
            role: self.supervisor.job.role,
            local_rank,
            rank: self.round.first_rank + local_rank as u64,
        }
    }

    fn command(&self, local: usize) -> Command {
        let job = self.supervisor.job;
        let mut command = job.entrypoint.command(local);
        job.ranks[local].environment.apply_to(&mut command);
        command.envs(self.round.variables(local as u64));
        command.env("ROLE_NAME", job.role);
        command.env("TORCHELASTIC_MAX_RESTARTS", job.max_restarts.to_string());
        if let Some(folder) = self.logs(local).folder() {
            command.env("TORCHELASTIC_ERROR_FILE", folder.join("error.json"));
        }
        // Reading the terminal from outside its process group would stop the rank.
        if local != 0 || io::stdin().is_terminal() {
            command.stdin(Stdio::null());
        }
        command
    }

    fn start(&mut self, processes: &mut RankProcesses, local: usize) -> Result<(), Ending> {
        let job = self.supervisor.job;
        let open = |stream| {
            let sink = self.logs(local).open(stream, &self.write_errors.0);
            sink.map_err(|problem| Ending::new(BAD_REQUEST, problem))
        };
        let (out_sink, err_sink) = (open(Stream::Out)?, open(Stream::Err)?);
        let start = || {
            let (out, err) = processes.start(self.command(local), &job.ranks[local].processors)?;
            self.relays.push(out_sink.start(out)?);
            self.relays.push(err_sink.start(err)?);
            Ok(())
        };
        start().map_err(|error| Ending::not_started(job.entrypoint.program(), &error))
    }

    fn recent_warning(&self, at: Instant) -> Option<JobSignal> {
        let grace = self.supervisor.job.grace.warning;
        self.warning.filter(|(_, since)| at.duration_since(*since) < grace).map(|(it, _)| it)
    }

    fn ask_to_end_if_due(&mut self, processes: &RankProcesses) {
        // The wait lets a warning arrive that the failed rank had first.
        let is_due = self.stop_wanted.is_some_and(|at| at.elapsed() >= SIGNAL_SPREAD)
            && self.recent_warning(Instant::now()).is_none();
        if self.asked.is_none() && (is_due || self.ending.is_some()) {
            processes.ask_to_end();
            self.asked = Some((Instant::now(), self.supervisor.job.grace.failure));
        }
    }

    /// Returns whether the ranks are to be killed at once.
    fn heed_signals(&mut self, processes: &mut RankProcesses) -> bool {
        let Received { ending, others } = self.supervisor.receive();
        for signal in others {
            processes.pass_on(signal, Reach::Process);
            if signal.is_warning() {
                self.warning = Some((signal, Instant::now()));
            }
        }
        let Some(signal) = ending else { return false };
        self.signal = self.signal.or(Some(signal));
        if let Some((at, _)) = self.asked {
            return at.elapsed() > ECHO;
        }
        processes.pass_on(signal, Reach::Group);
        self.asked = Some((Instant::now(), self.supervisor.job.grace.signal));
        self.ending = Some(Ending::by(signal));
        false
    }

    fn heed_write_errors(&mut self) {
        for error in self.write_errors.1.try_iter() {
            match error {
                WriteError::Log(problem) => self.say(Message::Warning(problem)),
                // The first cause is the one to report.
                WriteError::Console(_) if self.failure.is_some() || self.ending.is_some() => {}
                WriteError::Console(kind) => self.ending = Some(Ending::not_written(kind)),
            }
        }
    }

    fn heed_exits(
        &mut self,
        exits: Vec<(usize, Exit)>,
        processes: &RankProcesses,
        agent: Option<&mut Agent>,
    ) {
        let failures = exits.into_iter().filter(|(_, exit)| *exit != Exit::Code(0));
        // Of ranks that end together, one that was killed is likelier to be the cause.
        let first = failures.min_by_key(|(_, exit)| matches!(exit, Exit::Code(_)));
        let Some((local_rank, exit)) = first else { return };
        if self.asked.is_some() || self.failure.is_some() {
            return;
        }
        let (logs, now) = (self.logs(local_rank), Instant::now());
        let remedy = match exit.signal_name().as_deref() {
            Some("SIGKILL") => {
                "That is often the kernel, when memory runs out: see `dmesg`.".to_owned()
            }
            _ => logs.remedy(),
        };
        let device = self.supervisor.job.ranks[local_rank].device;
        let message = format!("rank {} on {device} {exit}", logs.rank);
        if let Some(signal) = self.recent_warning(now).filter(|_| processes.is_running()) {
            let note = format!("After {signal}, {message}. The others are given time to save.");
            self.say(Message::Note(note));
        }
        if let Some(agent) = agent {
            let (pid, status) = (processes.pid(local_rank), exit.status());
            agent.tell(&ToAgent::Failed { local_rank, pid, status });
        }
        let problem = Problem::new(Code::RankFailed, message, remedy);
        (self.failure, self.stop_wanted) = (Some(RankFailure { exit, problem }), Some(now));
    }

    /// Waits until the output has been passed on. A reader that has stalled holds that up until a
    /// signal has come.
    fn drain(&mut self, has_survivors: bool) -> Result<(), Ending> {
        self.messages = None;
        let start = Instant::now();
        let is_stalled =
            || !(has_room(io::stdout(), Duration::ZERO) && has_room(io::stderr(), Duration::ZERO));
        while !self.relays.iter().all(JoinHandle::is_finished) {
            let (fresh, waited) = (self.supervisor.receive().ending, start.elapsed());
            self.signal = fresh.or(self.signal);
            let gives_up =
                (fresh.is_some() && waited > ECHO) || (waited > STALL_GRACE && is_stalled());
            match self.signal.filter(|_| gives_up) {
                Some(signal) => return Err(Ending::by(signal)),
                None if self.supervisor.front.is_gone() => break,
                // A process that cannot be killed keeps its pipes open.
                None if has_survivors && waited > STALL_GRACE && !is_stalled() => break,
                None => std::thread::sleep(DRAIN_TICK),
            }
        }
        if self.supervisor.front.is_gone() { Err(Ending::quiet(FAILED)) } else { Ok(()) }
    }

    fn conclude(mut self, has_survivors: bool) -> Result<Finished, Ending> {
        let earlier = self.ending.take();
        self.heed_write_errors();
        // A reader that left after the ranks had ended changes nothing.
        let unwritten = self.ending.take().filter(|it| it.problem.is_some());
        if let Some(ending) = earlier.or(unwritten) {
            return Err(ending);
        }
        let warning = self.recent_warning(self.stop_wanted.unwrap_or_else(Instant::now));
        let outcome = match (self.failure, self.asked, self.signal) {
            (Some(RankFailure { exit, problem }), _, Some(_)) => {
                return Err(Ending::new(exit.status(), problem));
            }
            (None, Some(_), Some(signal)) => return Err(Ending::by(signal)),
            (Some(failure), ..) => Outcome::Failed(failure),
            (None, Some(_), None) => Outcome::Stopped,
            (None, None, _) => Outcome::Succeeded,
        };
        Ok(Finished { outcome, warning, has_survivors })
    }
}
