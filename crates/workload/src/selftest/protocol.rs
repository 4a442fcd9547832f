//! What `selftest` and its workers tell each other.

use std::time::Duration;

use accelkit_compute::{Gemm, IpcHandle, Precision, Size};
use accelkit_model::{LibraryRecord, Verdict};
use accelkit_os::memory::Whereabouts;
use serde::{Deserialize, Serialize};

use super::pace::Pace;

pub(super) const TRACED_TICKS: usize = 100;

/// A worker takes these one at a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Step {
    Open,
    Memory,
    Digests,
    Patterns,
    Microbench,
    Priorities,
    /// [`TRACED_TICKS`] ticks, and one triad that is timed.
    Traced,
    /// Every algorithm of the preferred engine, unless that is one of `done`.
    Engine {
        precision: Precision,
        sizes: Vec<Size>,
        done: Vec<String>,
        /// The device's time for all of them. Sizes that would exceed it are left out.
        budget: Option<Duration>,
    },
    Speed {
        gemm: Gemm,
        engine: String,
        pace: Option<Pace>,
    },
    /// The three steps of a hand-off, of which a second worker takes the middle one.
    Share,
    Answer(SharedBuffer),
    ReadAnswer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum SharedBuffer {
    Device(IpcHandle),
    Host(Whereabouts),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Progress(Progress),
    Done(Ended),
}

/// The worker has got something done.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// If the step uses one.
    pub engine: Option<String>,
    /// What the device should need, at its pace so far, before the next message.
    pub expected: Duration,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Ended {
    /// `None` if the step does not apply.
    pub verdict: Option<Verdict>,
    pub detail: String,
    pub engine: Option<String>,
    pub libraries: Vec<LibraryRecord>,
    pub tflops: Option<f64>,
    /// What the runtime measured of a traced kernel.
    pub seconds: f32,
    pub pace: Option<Pace>,
    pub shared: Option<Box<SharedBuffer>>,
}

impl Ended {
    pub(super) fn new(verdict: Verdict, detail: impl Into<String>) -> Self {
        Self { verdict: Some(verdict), detail: detail.into(), ..Self::default() }
    }

    pub(super) fn pass(detail: impl Into<String>) -> Self {
        Self::new(Verdict::Pass, detail)
    }

    pub(super) fn has_passed(&self) -> bool {
        self.verdict == Some(Verdict::Pass)
    }
}
