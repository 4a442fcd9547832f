//! Holds each row's change against what two runs of one program may differ by.

use super::figures::{IDLE, Profiles, TOTAL};
use super::totals::Total;
use crate::compare::evaluation::Evaluation;
use crate::compare::quantiles::Quantiles;
use crate::compare::row::{ROUNDING, Row, Status};
use crate::compare::samples::Evidence;
use crate::compare::suite::FEWEST_IN_FAMILY;
use crate::median;

/// A call's time differs by up to so many milliseconds between runs, however short it is.
const RESOLUTION: f64 = 0.0005;
/// More only says that the row is too brief to judge.
const MOST_NOISE_PERCENT: f64 = 1000.0;
const OUTLIERS_WEIGHT: f64 = 0.02;

pub(super) enum Subject<'a> {
    Named([Option<&'a Total>; 2]),
    Total,
    Idle,
}

impl<'a> Subject<'a> {
    pub(super) fn of(profiles: &'a Profiles, evaluation: &Evaluation, row: &Row) -> Self {
        let (dataset, pair) = (&evaluation.dataset, evaluation.pairs.get(row.pair));
        let first = dataset.figure(pair.first());
        match (dataset.text(first.name), dataset.params(first.case)) {
            (TOTAL, []) => Self::Total,
            (IDLE, []) => Self::Idle,
            _ => Self::Named([0, 1].map(|side| {
                let name = dataset.text(dataset.figure(*pair.sides[side].last()?).name);
                profiles.newest[side].rows.get(name)
            })),
        }
    }
}

pub(super) struct Judge<'a> {
    profiles: &'a Profiles,
    /// The rows have then been held against the noise between its runs.
    has_history: bool,
    rows: usize,
    /// The share by which most rows have changed alike, as they do when a clock differs.
    shift: f64,
    quantiles: Quantiles,
}

impl<'a> Judge<'a> {
    pub(super) fn new(profiles: &'a Profiles, has_history: bool, rows: usize) -> Self {
        let [before, after] = &profiles.newest;
        let shift = |(name, new): (_, &Total)| {
            let old = before
                .rows
                .get(name)
                .filter(|old| old.calls == new.calls && !old.has_few_calls())?;
            Some(new.usual / old.usual - 1.0).filter(|shift| shift.is_finite())
        };
        let shifts: Vec<f64> = after.rows.iter().filter_map(shift).collect();
        let shift =
            (shifts.len() >= FEWEST_IN_FAMILY).then(|| median(shifts)).flatten().unwrap_or(0.0);
        Self { profiles, has_history, rows, shift, quantiles: Quantiles::default() }
    }

    /// The change in the usual time, and the least of it that counts.
    fn evidence(&self, subject: &Subject<'_>, row: &Row, threshold: f64) -> (f64, f64) {
        let ([before, after], change) = (&self.profiles.newest, row.current - row.baseline);
        let (old, new) = match (subject, before.idle.zip(after.idle)) {
            (Subject::Named([Some(old), Some(new)]), _) => (*old, *new),
            (Subject::Total, _) => (&before.total, &after.total),
            (Subject::Idle, Some((old, new))) => {
                let one_pause = if self.has_history { 0.0 } else { old.longest.max(new.longest) };
                return (change, one_pause + threshold * old.window);
            }
            _ => return (change, 0.0),
        };
        let resolution = RESOLUTION * old.calls.min(new.calls) as f64;
        if self.has_history {
            return (change, resolution);
        }
        let (mut variance, freedom) = new.variance_since(old);
        if matches!(subject, Subject::Total) {
            let shared = after
                .rows
                .iter()
                .filter_map(|(name, it)| Some(it.variance_since(before.rows.get(name)?).0));
            variance = shared.sum();
        }
        let noise = Evidence::new(change, variance, freedom).noise(self.rows, &self.quantiles);
        // Few calls may all have met the same hiccup, so they count only if they move the whole.
        let has_few = old.has_few_calls() || new.has_few_calls();
        let unsure = if has_few { threshold * before.total.time } else { 0.0 };
        (new.usual - old.usual, noise.max(resolution).max(unsure))
    }

    /// Sets the row's status, and returns how much its change weighs in the ranking.
    pub(super) fn revise(&self, row: &mut Row, subject: &Subject<'_>, threshold: f64) -> f64 {
        if row.baseline.is_nan() || row.current.is_nan() {
            return row.baseline.max(row.current);
        }
        let (change, least) = self.evidence(subject, row, threshold);
        let allowed = (threshold + ROUNDING) * row.baseline;
        // A common shift within the threshold is drift, which neither adds to a row's case nor ranks it.
        let is_drift = self.shift.abs() <= threshold && matches!(subject, Subject::Named(_));
        let own = if is_drift { change - self.shift * row.baseline } else { change };
        // Outliers on one side can hide a change in the total, as well as make one.
        if !self.has_history && change.abs() > allowed {
            row.status = if change > 0.0 { Status::Regressed } else { Status::Improved };
        }
        // Work that a profile lacks makes it look fast.
        let is_doubtful = !self.profiles.newest[usize::from(change < 0.0)].is_whole;
        let noise = f64::from(row.noise_percent).max(100.0 * least / row.baseline);
        row.apply_noise(
            noise.min(MOST_NOISE_PERCENT),
            change.abs() > allowed && own * change.signum() > least && !is_doubtful,
        );
        // What the threshold or the noise covers counts for less, and what outliers made for little.
        let covered = allowed.max(row.baseline * noise / 100.0);
        let by_outliers = (row.current - row.baseline - change).abs();
        own.abs() * (own.abs() / covered).min(1.0).powi(2) + by_outliers * OUTLIERS_WEIGHT
    }
}
