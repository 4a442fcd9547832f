//! Whether a card has had errors in more of its latest runs than its peers' runs explain.

use statrs::distribution::{Binomial, DiscreteCDF};

use super::drift::Point;

/// Any card may meet a cosmic ray, and in a large fleet one meets two.
const FEWEST_RUNS_WITH_ERRORS: u64 = 3;
/// With no peers, one run in this many is taken to have errors.
const PRIOR_RUNS: u64 = 20;

/// Runs, and those of them with errors.
#[derive(Clone, Copy, Default)]
struct Counts {
    runs: u64,
    with_errors: u64,
}

impl Counts {
    fn and(self, point: &Point) -> Self {
        Self { runs: self.runs + 1, with_errors: self.with_errors + u64::from(point.value > 0.0) }
    }

    /// The share of the others' runs that have errors, on the high side since they may be few.
    fn share_without(self, own: Self) -> f64 {
        let (runs, with_errors) =
            (self.runs - own.runs, (self.with_errors - own.with_errors) as f64);
        let seen = (with_errors + with_errors.sqrt()) / runs.max(1) as f64;
        seen.clamp(1.0 / (runs + PRIOR_RUNS) as f64, 1.0)
    }
}

/// For each series whose errors recur, how many of its points come before them. `chance` is that of a
/// false alarm for each.
pub(super) fn find(all: &[Vec<Point>], chance: f64) -> Vec<Option<usize>> {
    let rounds = all.iter().flatten().map(|point| point.round + 1).max().unwrap_or(0);
    let mut since = vec![Counts::default(); rounds];
    all.iter().flatten().for_each(|point| since[point.round] = since[point.round].and(point));
    for round in (1..rounds).rev() {
        since[round - 1].runs += since[round].runs;
        since[round - 1].with_errors += since[round].with_errors;
    }
    let split = |own: &Vec<Point>| {
        own.last().filter(|last| last.value > 0.0)?;
        let (ever, mut latest) =
            (own.iter().fold(Counts::default(), Counts::and), Counts::default());
        let tail = |(at, point): (usize, &Point)| {
            latest = latest.and(point);
            if point.value == 0.0 || latest.with_errors < FEWEST_RUNS_WITH_ERRORS {
                return None;
            }
            let share = since[0].share_without(ever).max(since[point.round].share_without(latest));
            Some((Binomial::new(share, latest.runs).ok()?.sf(latest.with_errors - 1), at))
        };
        let (tail, at) =
            own.iter().enumerate().rev().filter_map(tail).min_by(|a, b| a.0.total_cmp(&b.0))?;
        (tail * (ever.with_errors as f64) < chance).then_some(at)
    };
    all.iter().map(split).collect()
}
