//! The supervisor's view of signals, and how it waits while no rank runs.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use accelkit_model::{Code, Problem};
use accelkit_os::{Front, JobSignal, Signals};

use super::ending::{Ending, FAILED};
use super::{Launch, Report};

pub(super) const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub(super) struct Supervisor<'a> {
    pub job: &'a Launch<'a>,
    pub front: &'a Front,
    pub signals: &'a Signals,
}

/// The signals since the last look.
#[derive(Debug)]
pub(super) struct Received {
    pub ending: Option<JobSignal>,
    pub others: Vec<JobSignal>,
}

impl Supervisor<'_> {
    pub fn note(&self, text: &str) {
        (self.job.report)(Report::Note(text));
    }

    pub fn warn(&self, problem: &Problem) {
        (self.job.report)(Report::Warning(problem));
    }

    pub fn receive(&self) -> Received {
        let (ending, others): (Vec<_>, _) = (self.front.take_signals().into_iter())
            .partition(|signal| self.job.ending_signals.contains(signal));
        let interruption = self.signals.take_interruption().map(JobSignal::from);
        Received { ending: interruption.or(ending.first().copied()), others }
    }

    /// For when no rank runs. Fails if the job is to end.
    pub fn heed_signals(&self) -> Result<(), Ending> {
        let Received { ending, others } = self.receive();
        for signal in others.into_iter().filter(|signal| signal.is_warning()) {
            // A rank that has only just started would die of it.
            self.note(&format!("{signal} came while no rank was running, so none got it."));
        }
        let ending = ending.map(Ending::by);
        ending.or_else(|| self.front.is_gone().then(|| Ending::quiet(FAILED))).map_or(Ok(()), Err)
    }

    /// Does work on a thread of its own, and interrupts it if the job is to end.
    pub fn wait_for<T: Send>(&self, work: impl FnOnce(&Signals) -> T + Send) -> Result<T, Ending> {
        let (own, (sender, receiver)) = (&Signals::default(), mpsc::channel());
        let failed = |cause: String| {
            let message = format!("the devices could not be checked: {cause}");
            Ending::new(FAILED, Problem::new(Code::LauncherFailed, message, "See `ulimit -u`."))
        };
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new();
            thread
                .spawn_scoped(scope, move || sender.send(work(own)).is_ok())
                .map_err(|error| failed(error.to_string()))?;
            loop {
                let done = receiver.recv_timeout(TICK);
                // What a signal has cut short says nothing of a device.
                self.heed_signals().inspect_err(|_| own.interrupt())?;
                match done {
                    Ok(done) => return Ok(done),
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(error) => return Err(failed(error.to_string())),
                }
            }
        })
    }
}
