//! What became of one thing's figures.

use std::num::NonZeroU16;

use accelkit_model::Better;
use serde::Serialize;

use crate::page::Tone;
use crate::profile::Kind;

/// A change of exactly the threshold is within it, however the division rounds.
pub(super) const ROUNDING: f64 = 1e-9;

/// In the order of how much a reader wants to see them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Regressed,
    Improved,
    Noisy,
    Missing,
    New,
    Unchanged,
}

impl Status {
    pub(super) fn tone(self) -> Tone {
        match self {
            Self::Regressed => Tone::Bad,
            Self::Improved => Tone::Good,
            Self::Noisy | Self::Missing => Tone::Doubt,
            Self::New | Self::Unchanged => Tone::Plain,
        }
    }
}

/// What a row of two profiles adds. Times are in the row's unit.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(super) struct Change {
    pub kind: Option<Kind>,
    pub baseline_calls: Option<u64>,
    pub current_calls: Option<u64>,
    pub change: f64,
    /// These two make up the change, where both sides have calls.
    pub from_speed: Option<f64>,
    pub from_calls: Option<f64>,
    /// Of the change in the total.
    pub explains_percent: Option<f64>,
}

/// What gave a metric its direction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Origin {
    Flag,
    File,
    Unit,
    Name,
}

/// Why a row was not compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub(super) enum Note {
    #[strum(serialize = "the baseline is empty or NaN")]
    EmptyBaseline,
    #[strum(serialize = "the baseline is zero")]
    ZeroBaseline,
    #[strum(serialize = "the value is empty or NaN")]
    Empty,
    #[strum(serialize = "the value is zero or less, which is no measurement")]
    Placeholder,
    #[strum(serialize = "the case failed")]
    Failed,
}

/// There may be millions, so its names stay in the dataset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Row {
    /// The position of its figures among the pairs.
    pub pair: u32,
    /// NaN where there is none.
    pub baseline: f64,
    pub current: f64,
    /// The least change that would stand out from the noise.
    pub noise_percent: f32,
    /// The run with which its baseline begins, after a step.
    pub step: Option<NonZeroU16>,
    pub status: Status,
    pub direction: Option<(Better, Origin)>,
    pub note: Option<Note>,
}

impl Row {
    /// It should have been compared, and could not be.
    pub(super) fn is_undecided(&self) -> bool {
        self.note.is_some_and(|note| note != Note::EmptyBaseline)
    }

    pub(super) fn ratio(&self) -> Option<f64> {
        Some(self.current / self.baseline).filter(|ratio| ratio.is_finite() && *ratio >= 0.0)
    }

    /// Sets the status by the threshold alone, where both sides have a value.
    pub(super) fn apply_threshold(&mut self, better: Better, percent: f64) {
        let Self { baseline, current, .. } = *self;
        let gain = if better == Better::Higher { current - baseline } else { baseline - current };
        let allowed = baseline.abs() * (percent / 100.0 + ROUNDING);
        self.status = match gain {
            _ if gain < -allowed => Status::Regressed,
            // Nothing can be slower than a speed of zero, so that baseline is no gate.
            _ if baseline == 0.0 && better == Better::Higher => {
                self.note = Some(Note::ZeroBaseline);
                if current == 0.0 { Status::Missing } else { Status::New }
            }
            _ if gain > allowed => Status::Improved,
            _ => Status::Unchanged,
        };
    }

    pub(super) fn apply_noise(&mut self, percent: f64, stands_out: bool) {
        self.noise_percent = percent as f32;
        if !stands_out && matches!(self.status, Status::Regressed | Status::Improved) {
            self.status = Status::Noisy;
        }
    }
}
