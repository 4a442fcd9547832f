//! A profile's time, added up over its devices under one sort of name.

use std::collections::BTreeMap;

use accelkit_model::word;

use crate::profile::{Grouping, Kind, Profile, Row};

/// Fewer calls say nothing of their noise.
const FEWEST_CALLS: u64 = 5;
/// That of a profile's sixteen blocks.
const MOST_FREEDOM: u64 = 15;

/// Times are in milliseconds.
#[derive(Clone, Debug, Default)]
pub(super) struct Total {
    pub time: f64,
    pub calls: u64,
    pub kind: Option<Kind>,
    /// The time without what outliers added.
    pub usual: f64,
    /// The usual time in each block of calls, unless the parts have different blocks.
    blocks: Vec<f64>,
    /// Of the usual time, as far as one run tells.
    variance: f64,
}

impl Total {
    fn of(row: &Row) -> Self {
        let (time, blocks) = (1e3 * row.total_seconds, row.blocks.iter().map(|it| 1e3 * it));
        let blocks: Vec<f64> = blocks.collect();
        let (count, calls) = (blocks.len() as u64, row.calls);
        let usual = if blocks.is_empty() { time } else { blocks.iter().sum() };
        let first_call = |at: u64| at.saturating_mul(calls) / count;
        let length = |at: u64| (first_call(at + 1) - first_call(at)) as f64;
        let variance = match row.deviation_seconds {
            Some(deviation) if blocks.is_empty() => (1e3 * deviation).powi(2) * calls as f64,
            _ => variance_about(&blocks, &(0..count).map(length).collect::<Vec<_>>()),
        };
        Self { time, calls, kind: row.kind, usual, blocks, variance }
    }

    fn add(&mut self, other: &Self) {
        if self.calls == 0 {
            return self.clone_from(other);
        }
        let is_alike = self.blocks.len() == other.blocks.len();
        let blocks = self.blocks.iter().zip(&other.blocks).filter(|_| is_alike);
        *self = Self {
            time: self.time + other.time,
            calls: self.calls.saturating_add(other.calls),
            kind: other.kind,
            usual: self.usual + other.usual,
            blocks: blocks.map(|(own, other)| own + other).collect(),
            variance: self.variance + other.variance,
        };
    }

    pub(super) fn has_few_calls(&self) -> bool {
        self.calls < FEWEST_CALLS
    }

    /// Of the change from an earlier run, with its degrees of freedom. Where the two made the same calls,
    /// each block is held against its own, so that calls of many sizes are no noise.
    pub(super) fn variance_since(&self, before: &Self) -> (f64, f64) {
        let blocks = self.blocks.len();
        let freedom = (self.calls.min(before.calls).min(MOST_FREEDOM + 1) as f64 - 1.0).max(1.0);
        if self.calls == before.calls && blocks == before.blocks.len() && blocks > 1 {
            return (variance_about(&self.blocks, &before.blocks), freedom);
        }
        (self.variance + before.variance, freedom)
    }
}

/// Of the sum of `values`, which would be in proportion to `weights` but for noise.
fn variance_about(values: &[f64], weights: &[f64]) -> f64 {
    let (ratio, count) =
        (values.iter().sum::<f64>() / weights.iter().sum::<f64>(), values.len() as f64);
    let squares: f64 =
        values.iter().zip(weights).map(|(value, weight)| (value - ratio * weight).powi(2)).sum();
    Some(squares * count / (count - 1.0)).filter(|it| it.is_finite()).unwrap_or(0.0)
}

pub(super) type Totals = BTreeMap<String, Total>;

/// `keeps` says which rows count.
pub(super) fn totals(
    profile: &Profile,
    by: Grouping,
    has_copies: bool,
    keeps: impl Fn(&Row) -> bool,
) -> Totals {
    let copies = profile.copies.as_deref().filter(|_| has_copies).unwrap_or(&[]);
    let lists: [&[Row]; 2] = match by {
        Grouping::Kernel | Grouping::Kind => [&profile.kernels, copies],
        Grouping::Range => [&profile.ranges, &[]],
        Grouping::Operator => [&profile.operators, &[]],
        Grouping::CpuOperator => [&profile.cpu_operators, &[]],
    };
    let mut totals = Totals::new();
    for row in lists.into_iter().flatten().filter(|row| keeps(row) && row.total_seconds > 0.0) {
        let name = if by == Grouping::Kind {
            word(row.kind.unwrap_or(Kind::Other))
        } else {
            row.name.clone()
        };
        totals.entry(name).or_default().add(&Total::of(row));
    }
    totals
}

pub(super) fn sum(totals: &Totals) -> Total {
    let mut sum = Total::default();
    totals.values().for_each(|total| sum.add(total));
    Total { kind: None, ..sum }
}
