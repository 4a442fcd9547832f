//! One precision on one device, as the parent orders it.

use std::time::Duration;

use accelkit_compute::Gemm;
use serde::{Deserialize, Serialize};

use super::layout::Layout;
use crate::Injection;
use crate::workloads::sampling::Sampling;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Job {
    pub layout: Layout,
    pub seed: u64,
    pub autotune: bool,
    pub load: Load,
}

/// What follows the proof.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Load {
    Burn(Burn),
    /// The parent gives their times.
    Pulses(Option<Injection>),
    Benchmark(Benchmark),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Burn {
    pub warmup: u64,
    /// The first of these two limits to be reached ends the timed loop.
    pub iterations: Option<u64>,
    pub duration: Option<Duration>,
    /// How long dense sets run before the exact ones get a turn.
    pub dense_phase: Duration,
    pub inject: Option<Injection>,
}

impl Job {
    pub(crate) fn gemm(&self) -> Gemm {
        self.layout.gemm
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Benchmark {
    pub sampling: Sampling,
    /// The inputs rotate through copies that fill this much memory.
    pub working_bytes: usize,
}
