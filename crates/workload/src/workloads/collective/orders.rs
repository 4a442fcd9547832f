//! What the parent and a rank tell each other.

use std::collections::BTreeSet;

use accelkit_compute::{Ccl, Collective};
use serde::{Deserialize, Serialize};

use crate::Injection;

pub(super) const NAME: &str = "collective";
/// Each case's operations in one pass. The first is not timed.
pub(super) const BATCH: usize = 4;

/// An operation, and its size in bytes as nccl-tests counts it.
pub(super) type Case = (Collective, usize);

/// Each operation at each size, which is cut to equal parts of whole vectors.
pub(super) fn cases(sizes: &[usize], ranks: usize) -> Vec<Case> {
    let mut sizes: Vec<_> =
        sizes.iter().map(|size| (size / ranks / 16).max(1) * 16 * ranks).collect();
    sizes.dedup();
    sizes.into_iter().flat_map(|size| Collective::ALL.map(|operation| (operation, size))).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Job {
    pub library: Ccl,
    pub rank: usize,
    pub ranks: usize,
    /// The same on all ranks.
    pub seed: u64,
    pub cases: Vec<Case>,
    pub inject: Option<Injection>,
}

/// A rank's answer to its job, once it has its buffers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Ready {
    pub version: String,
    /// Rank 0 makes it.
    pub id: Option<Vec<u8>>,
}

/// Passes over all cases. The first order has the communicator's id, and its first pass is not timed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Order {
    pub id: Option<Vec<u8>>,
    pub passes: usize,
}

/// What a rank has done so far. It is kept in its stats, so that it outlives a hang.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    /// Counts each entry into the library and each return, so it is odd while the rank is inside.
    pub progress: u64,
    pub passes: usize,
    /// One for each case.
    pub cases: Vec<Counts>,
    /// The ranks whose part of an all-to-all arrived wrong. Only that goes straight from its sender.
    pub wrong_from: BTreeSet<usize>,
    pub first_wrong: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Counts {
    pub checked: u64,
    pub wrong: u64,
    /// Of one operation, in each timed pass of the latest order.
    pub seconds: Vec<f64>,
}

impl Tally {
    pub(super) fn is_in_library(&self) -> bool {
        self.progress % 2 == 1
    }

    pub(super) fn checked(&self) -> u64 {
        self.cases.iter().map(|it| it.checked).sum()
    }

    pub(super) fn wrong(&self) -> u64 {
        self.cases.iter().map(|it| it.wrong).sum()
    }
}

/// The places of those that have got least far.
pub(super) fn least_advanced(tallies: &[Tally]) -> Vec<usize> {
    let least = tallies.iter().map(|tally| tally.progress).min();
    (0..tallies.len()).filter(|&at| Some(tallies[at].progress) == least).collect()
}
