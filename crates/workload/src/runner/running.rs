//! What a workload has at hand in a worker.

use accelkit_compute::{Backend, Error, Microbench, Priority, Target, loaded_libraries};
use accelkit_model::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoded::Encoded;
use super::job_error::{JobError, not_opened};
use super::overlap::Turn;
use super::protocol::{Question, Stage};
use super::reporter::ProgressReporter;

/// Puts a question to the parent, and waits for the reply.
pub(crate) type Ask<'a> = &'a (dyn Fn(Question) -> Encoded + Sync);

pub(crate) struct Running<'a> {
    pub device: &'a mut OpenDevice,
    pub reporter: &'a ProgressReporter<'a>,
    pub turn: Turn<'a>,
    pub ask: Ask<'a>,
    /// An identical device has the same case.
    pub has_twins: bool,
}

impl Running<'_> {
    /// In a team test: answers the last order, or the job itself, and waits for the next.
    pub(crate) fn next_order<T: DeserializeOwned>(&self, answer: &impl Serialize) -> T {
        self.reporter.next_order(self.ask, Encoded::of(answer)).decode()
    }
}

type Opened<T> = Option<Result<Box<T>, Problem>>;

/// One thread's handles on the device, each opened when a job first needs it and then kept.
pub(crate) struct OpenDevice {
    target: Target,
    backend: Opened<dyn Backend>,
    for_patterns: Opened<dyn Backend>,
    microbench: Opened<dyn Microbench>,
}

impl OpenDevice {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, backend: None, for_patterns: None, microbench: None }
    }

    pub(crate) fn backend(
        &mut self,
        reporter: &ProgressReporter<'_>,
    ) -> Result<&mut (dyn Backend + 'static), JobError> {
        open(&mut self.backend, reporter, || self.target.open(Priority::Normal))
    }

    /// One that writes and checks patterns on the device itself.
    pub(crate) fn pattern_backend(
        &mut self,
        reporter: &ProgressReporter<'_>,
    ) -> Result<&mut (dyn Backend + 'static), JobError> {
        let target = self.target.for_patterns();
        let slot = if target == self.target { &mut self.backend } else { &mut self.for_patterns };
        open(slot, reporter, || target.open(Priority::Normal))
    }

    pub(crate) fn microbench(
        &mut self,
        reporter: &ProgressReporter<'_>,
    ) -> Result<&mut (dyn Microbench + 'static), JobError> {
        open(&mut self.microbench, reporter, || self.target.open_microbench())
    }
}

fn open<'a, T: ?Sized>(
    slot: &'a mut Opened<T>,
    reporter: &ProgressReporter<'_>,
    open: impl FnOnce() -> Result<Box<T>, Error>,
) -> Result<&'a mut T, JobError> {
    let opened = slot.get_or_insert_with(|| {
        reporter.enter(Stage::Starting);
        open().map_err(not_opened)
    });
    reporter.record(|stats| stats.libraries = loaded_libraries());
    reporter.enter(Stage::Preparing);
    opened.as_deref_mut().map_err(|problem| JobError::Problem(problem.clone()))
}
