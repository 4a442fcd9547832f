//! Starts the ranks again and again, for as long as restarts are left and the devices are sound.

use accelkit_model::{Code, Problem, counted};
use accelkit_os::system_log;
use accelkit_os::{Exit, Signals, keep};

use super::agent::{Agent, Order, ToAgent};
use super::attempt::{Attempt, Finished, Outcome, RankFailure};
use super::ending::{BAD_REQUEST, Ending, UNUSABLE_DEVICE};
use super::supervisor::{Supervisor, TICK};
use super::{DeviceCheck, Diagnosis, Launch, Report};
use crate::cluster::Round;

const CANNOT_TELL: &str = "it is unknown whether the program or the hardware failed";

/// Returns the job's exit status. The process must have one thread and no children.
pub fn launch(
    job: &Launch<'_>,
    check: &mut dyn DeviceCheck,
    signals: &Signals,
) -> Result<u8, Problem> {
    let lost = |cause: String| {
        Problem::new(
            Code::LauncherFailed,
            format!("the launcher {cause}"),
            concat!("See ", system_log!(), "."),
        )
    };
    let work = |front: &_| match supervise(Supervisor { job, front, signals }, check) {
        Ok(()) => 0,
        Err(Ending { status, problem }) => {
            problem.iter().for_each(|problem| (job.report)(Report::Error(problem)));
            status
        }
    };
    match keep(signals, work) {
        Ok(Exit::Code(status)) => Ok(status as u8),
        Ok(exit) => {
            (job.report)(Report::Error(&lost(exit.to_string())));
            Ok(exit.status())
        }
        Err(error) => Err(lost(format!("could not start: {error}"))),
    }
}

fn supervise(supervisor: Supervisor<'_>, check: &mut dyn DeviceCheck) -> Result<(), Ending> {
    let job = supervisor.job;
    job.entrypoint.find_script()?;
    let folder = job.logs.create_folder(&job.cluster.run_id);
    let folder = folder.map_err(|problem| Ending::new(BAD_REQUEST, problem))?;
    folder.iter().for_each(|it| supervisor.note(&format!("Logs are in {}.", it.display())));
    let mut rounds = Rounds::start(supervisor)?;
    let mut status = 0;
    loop {
        if rounds.may_restart() {
            supervisor.wait_for(|signals| check.watch(signals))?;
        }
        let next = rounds.next().map_err(|ending| match ending {
            Ending { problem: Some(problem), .. } if status != 0 => Ending::new(status, problem),
            ending => ending,
        });
        let Some(round) = next? else { return Err(Ending::quiet(status)) };
        supervisor.heed_signals()?;
        let Finished { outcome, warning, has_survivors } =
            Attempt::run(supervisor, &round, folder.as_deref(), rounds.agent.as_mut())?;
        let failure = match outcome {
            Outcome::Succeeded if rounds.finish(warning.is_some())? => return Ok(()),
            Outcome::Succeeded | Outcome::Stopped => None,
            Outcome::Failed(failure) => Some(failure),
        };
        status = failure.as_ref().map_or(0, |failure| failure.exit.status());
        match &failure {
            Some(failure) => (job.report)(Report::Error(&failure.problem)),
            None => rounds.explain_stop()?,
        }
        if let Some(signal) = warning.filter(|_| failure.is_some()) {
            if job.max_restarts > 0 {
                supervisor
                    .note(&format!("The ranks are not restarted, since {signal} came first."));
            }
            rounds.withdraw();
            return Err(Ending::quiet(status));
        }
        if job.max_restarts == 0 && job.rendezvous.is_none() {
            return Err(Ending::quiet(status));
        }
        // A device that hangs here may have shown only as a failure on another node.
        let diagnosis = match has_survivors {
            true => Diagnosis::Unusable(survivors()),
            false => supervisor.wait_for(|signals| check.diagnose(signals))?,
        };
        judge(supervisor, diagnosis, failure.as_ref(), &round)
            .inspect_err(|_| rounds.withdraw())?;
    }
}

fn survivors() -> Problem {
    Problem::new(
        Code::RankFailed,
        "a rank's process does not die of SIGKILL",
        concat!("It is stuck in a driver or a file system: see ", system_log!(), "."),
    )
}

/// Says who failed, and fails if the ranks must not start again.
fn judge(
    supervisor: Supervisor<'_>,
    diagnosis: Diagnosis,
    failure: Option<&RankFailure>,
    round: &Round,
) -> Result<(), Ending> {
    let after = |verdict: &str, problem: Problem| Problem {
        message: format!("{verdict}: {}", problem.message),
        ..problem
    };
    let status = failure.map_or(UNUSABLE_DEVICE, |failure| failure.exit.status());
    let refuse = |verdict: &str, problem| {
        let verdict = format!("{verdict}, and the ranks are not restarted");
        Err(Ending::new(status, after(&verdict, problem)))
    };
    match (diagnosis, failure) {
        (Diagnosis::HardwareFailed(problem), _) => return refuse("the hardware failed", problem),
        (Diagnosis::Unusable(problem), Some(_)) => return refuse(CANNOT_TELL, problem),
        (Diagnosis::Unusable(problem), None) => return refuse("a device is unusable", problem),
        (Diagnosis::Inconclusive(problem), Some(_)) => {
            supervisor.warn(&after(CANNOT_TELL, problem))
        }
        (Diagnosis::Inconclusive(problem), None) => supervisor.warn(&problem),
        (Diagnosis::Passed, None) => {}
        (Diagnosis::Passed, Some(RankFailure { exit, .. })) => {
            let is_killed =
                exit.is_request_to_stop() || exit.signal_name().as_deref() == Some("SIGKILL");
            let cause = match (is_killed, round.nodes) {
                (true, _) => "whatever sent that signal",
                (false, 1) => "the program",
                (false, _) => "the program, or another node",
            };
            supervisor
                .note(&format!("The devices passed their check, so the likely cause is {cause}."));
        }
    }
    Ok(())
}

/// Gives the ranks their places for each attempt, by itself or from torch's agent.
struct Rounds<'a> {
    supervisor: Supervisor<'a>,
    agent: Option<Agent>,
    /// The count of restarts in the last round.
    restarts: Option<u32>,
}

impl<'a> Rounds<'a> {
    fn start(supervisor: Supervisor<'a>) -> Result<Self, Ending> {
        let &Launch { entrypoint, cluster, role, ranks, max_restarts, .. } = supervisor.job;
        let start = |rendezvous| {
            let (run_id, ranks) = (&cluster.run_id, ranks.len());
            let join = ToAgent::Join { rendezvous, run_id, role, ranks, max_restarts };
            Agent::start(entrypoint.python().into(), &join)
        };
        let agent = supervisor.job.rendezvous.map(start).transpose()?;
        Ok(Self { supervisor, agent, restarts: None })
    }

    /// Whether another round may be followed by a check.
    fn may_restart(&self) -> bool {
        let most = self.supervisor.job.max_restarts;
        self.agent.is_some() || (most > 0 && self.restarts != Some(most))
    }

    /// `None` when the job is over.
    fn next(&mut self) -> Result<Option<Round>, Ending> {
        let (supervisor, job) = (self.supervisor, self.supervisor.job);
        let round = match (&mut self.agent, self.restarts) {
            (Some(agent), _) => loop {
                Self::wait(supervisor, agent)?;
                match agent.take().transpose()? {
                    Some(Order::Start(round)) => break Some(round),
                    Some(Order::Stop) => agent.tell(&ToAgent::Stopped),
                    Some(Order::Finish { took_part: false }) => {
                        supervisor.note("The job has ended on the other nodes, without this one.");
                        break None;
                    }
                    Some(Order::Finish { .. }) | None => break None,
                }
            },
            (None, None) => Some(job.cluster.round(job.ranks.len())),
            (None, Some(done)) if done < job.max_restarts => {
                let round = job.cluster.round_after(done, job.ranks.len());
                Some(round.map_err(|problem| Ending::new(BAD_REQUEST, problem))?)
            }
            (None, Some(_)) => None,
        };
        match (&round, self.restarts) {
            (Some(round), Some(before)) if round.restarts > before => supervisor.note(&format!(
                "Restart {} of {}, on {}.",
                round.restarts,
                job.max_restarts,
                counted(round.nodes, "node")
            )),
            (Some(round), Some(_)) => {
                supervisor.note(&format!("Starting again, on {}.", counted(round.nodes, "node")));
            }
            (None, Some(done @ 1..)) if done == job.max_restarts => {
                supervisor.note("No restart is left.");
            }
            _ => {}
        }
        self.restarts = round.as_ref().map(|round| round.restarts);
        Ok(round)
    }

    /// Until the agent has an order or has failed. Returns whether that is an order to stop.
    fn wait(supervisor: Supervisor<'_>, agent: &mut Agent) -> Result<bool, Ending> {
        loop {
            supervisor.heed_signals()?;
            if let Some(order) = agent.peek(TICK, |line| supervisor.note(line)) {
                return Ok(matches!(order, Ok(Order::Stop)));
            }
        }
    }

    /// After this node's ranks have succeeded, waits for the other nodes. Returns whether the job is
    /// over, which it is not if the agent had already called for another round.
    fn finish(&mut self, was_warned: bool) -> Result<bool, Ending> {
        let Some(agent) = &mut self.agent else { return Ok(true) };
        agent.tell(&ToAgent::Succeeded);
        if Self::wait(self.supervisor, agent)? {
            return Ok(was_warned);
        }
        let lost = agent.take().and_then(Result::err).and_then(|ending| ending.problem);
        lost.iter().for_each(|problem| self.supervisor.warn(problem));
        Ok(true)
    }

    /// Where no other node can take this one's place, tells the rest not to wait for it.
    fn withdraw(&mut self) {
        let is_needed = self.supervisor.job.rendezvous.is_some_and(|it| it.fixed_rank.is_some());
        let Some(agent) = self.agent.as_mut().filter(|_| is_needed) else { return };
        agent.tell(&ToAgent::Close);
        // The job has its status already, whatever becomes of the agent.
        while Self::wait(self.supervisor, agent).is_ok_and(|is_stop| is_stop) {
            agent.take();
        }
    }

    /// After the agent has had the ranks stopped. Fails if it did so by failing.
    fn explain_stop(&mut self) -> Result<(), Ending> {
        let Some(agent) = &mut self.agent else { return Ok(()) };
        if !Self::wait(self.supervisor, agent)? {
            agent.take().transpose()?;
        }
        self.supervisor.note("The ranks have stopped, since a node is joining or restarting.");
        Ok(())
    }
}
