//! What the parent and a worker tell each other.

use accelkit_compute::{Size, Target};
use serde::{Deserialize, Serialize};

use super::encoded::Encoded;
use super::stats::JobStats;
use crate::request::Command;

/// The role under which a launcher's command must call [`crate::serve_worker`].
pub const WORKER_ROLE: &str = "burn";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Assignment {
    pub target: Target,
    /// The processors next to the device, if they are known.
    pub processors: Vec<usize>,
    pub order: Order,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Open the device, say what it can do at this size, and then try its library.
    Capabilities(Size),
    Work(Vec<Job>),
    /// Take `selftest`'s steps as they come.
    Selftest,
}

/// The worker has survived a small product of its library's, or has no library.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LibraryTried;

/// The part of a task that its worker needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub command: Command,
    pub workload: String,
    pub body: Encoded,
    pub overlaps: bool,
    pub has_twins: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// The device's runtime is being loaded and opened.
    #[default]
    Starting,
    /// Kernels are being compiled and tuned.
    Preparing,
    /// The worker waits to hear which algorithm identical devices use.
    Agreeing,
    Proving,
    WarmingUp,
    Running,
    /// A pattern lies in the memory, and the device is idle.
    Holding,
    Ended,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Update {
    pub stage: Stage,
    /// Grows whenever the worker gets anything done.
    pub steps: u64,
    /// Which of the worker's jobs this is about.
    pub job: usize,
    /// The job waits for the parent or for another job, so it is not to blame for the time.
    pub waiting: bool,
    pub question: Option<Question>,
    pub stats: JobStats,
}

/// What a worker asks the parent. The reply is [`Encoded`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Question {
    /// Devices of one model that have the same case all get the first one's proposal.
    Agree(Encoded),
    /// A recipe for the workload's `compute_shared`.
    Compute(Encoded),
    /// In a team test: how many orders it has had, and its answer to the last. The reply is the next.
    NextOrder(u64, Encoded),
}
