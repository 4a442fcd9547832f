//! What the parent and a link worker tell each other.

use std::time::Duration;

use accelkit_compute::Target;
use accelkit_model::{Code, Fault, Problem};
use serde::{Deserialize, Serialize};

use crate::Injection;
use crate::runner::job_error::{JobError, close};
use crate::runner::stats::JobStats;

pub(super) const TEST: &str = "link";

/// The worker answers with an `Option<Trouble>` for each end.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub ends: Vec<End>,
    /// Of one copy, in whole granules.
    pub bytes: usize,
    pub seed: u64,
}

/// A device, with the processors next to it and the threads that check what it sends to the host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct End {
    pub target: Target,
    pub processors: Vec<usize>,
    pub threads: usize,
}

/// Each end is a device's place in some list, or `None` for the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Path {
    pub from: Option<usize>,
    pub to: Option<usize>,
}

impl Path {
    pub(super) fn ends(self) -> impl Iterator<Item = usize> {
        self.from.into_iter().chain(self.to)
    }

    /// The device whose runtime is asked for the copies.
    pub(super) fn driver(self) -> Option<usize> {
        self.ends().next()
    }
}

/// Copies on several paths at once, of which no two have one driver. The worker answers with a
/// [`Measured`] for each. Meanwhile its stats' details are the ends that are in their runtimes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Order {
    /// No two orders of a run have the same, so no two have the same patterns.
    pub number: u64,
    pub paths: Vec<Path>,
    /// The first of these two limits to be reached ends it.
    pub duration: Option<Duration>,
    pub copies: Option<u64>,
    pub inject: Option<Injection>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Measured {
    /// Between two devices: whether they reach each other, and the runtime's error if it gave one.
    pub direct: Option<bool>,
    pub refusal: Option<String>,
    /// The times of the latest copies. The very first is left out, since it wakes the link.
    pub seconds: Vec<f64>,
    /// These two cover all copies but the first.
    pub copy_seconds: f64,
    pub loop_seconds: f64,
    pub checked: u64,
    pub wrong: u64,
    /// How the first wrong copy arrived.
    pub damage: Option<Fault>,
    pub trouble: Option<Trouble>,
    /// For the sender and the receiver: its memory does not hold what it writes there itself.
    pub has_bad_memory: [bool; 2],
}

/// Why copying stopped.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Trouble {
    Fault(Box<Fault>),
    Problem(Problem),
}

impl Trouble {
    /// Of a job that has ended early.
    pub(super) fn of(stats: &JobStats) -> Self {
        let unexplained = || {
            let cause = stats.unsupported.as_deref().unwrap_or("the worker ended");
            Problem::new(Code::CannotCompute, cause, "Update its driver and runtime.")
        };
        match stats.faults.first() {
            Some(fault) => Self::Fault(Box::new(fault.clone())),
            None => Self::Problem(stats.problem.clone().unwrap_or_else(unexplained)),
        }
    }
}

impl From<JobError> for Trouble {
    fn from(error: JobError) -> Self {
        let mut stats = JobStats::default();
        close(&mut stats, Err(error));
        Self::of(&stats)
    }
}
