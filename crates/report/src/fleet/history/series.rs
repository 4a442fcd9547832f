//! Each card's figures from run to run, beside those of its peers.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;

use super::drift::Point;
use crate::fleet::cards::{Appearance, Card};
use crate::fleet::summary::{ERROR_COUNTS, Unit};
use crate::fleet::suspect::Suspicion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Quantity {
    Speed,
    Bandwidth,
    Temperature,
    Errors,
}

impl Quantity {
    /// Onto a scale where noise adds, and more is worse.
    fn scale(self, value: f64) -> f64 {
        match self {
            Self::Speed | Self::Bandwidth => -value.ln(),
            Self::Temperature => value,
            Self::Errors => value.ln_1p(),
        }
    }
}

/// What makes two figures comparable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key<'a> {
    pub model: &'a str,
    pub kind: &'a str,
    pub quantity: Quantity,
    pub name: &'a str,
    pub unit: &'a str,
    load: u64,
    /// Another process slows a card and heats it. Some nodes always have one.
    was_shared: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub seen: &'a Appearance<'a>,
    pub started: Timestamp,
    pub value: f64,
}

/// Of one card, the oldest first.
pub(super) type Series<'a> = Vec<Sample<'a>>;

fn figures(unit: &Unit) -> impl Iterator<Item = (Quantity, &str, &str, f64)> {
    let measured = unit.figures.iter().map(|figure| {
        let quantity = match figure.code {
            Suspicion::Hot => Quantity::Temperature,
            Suspicion::LowBandwidth => Quantity::Bandwidth,
            _ => Quantity::Speed,
        };
        (quantity, &*figure.label, &*figure.unit, figure.value)
    });
    let counts = ERROR_COUNTS.into_iter().zip(unit.errors);
    let counts =
        counts.filter_map(|(name, count)| Some((Quantity::Errors, name, "", count? as f64)));
    measured.chain(counts).filter(|(quantity, .., value)| quantity.scale(*value).is_finite())
}

/// Only series that reach the judged round are kept.
pub(super) fn gather<'a>(cards: &'a [Card<'a>]) -> BTreeMap<Key<'a>, Vec<Series<'a>>> {
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for card in cards.iter().filter(|card| card.len() > 1) {
        let mut own = BTreeMap::<_, Series<'_>>::new();
        for seen in card {
            let Some(started) = seen.run.started else { continue };
            let (model, kind, load) = (&*seen.unit.model, &*seen.run.kind, seen.run.load);
            for (quantity, name, unit, value) in figures(seen.unit) {
                let was_shared = seen.unit.was_shared && quantity != Quantity::Errors;
                let key = Key { model, kind, quantity, name, unit, load, was_shared };
                let series = own.entry(key).or_default();
                // A run may be there twice, as its file and in its log.
                series.pop_if(|last| last.started == started);
                series.push(Sample { seen, started, value });
            }
        }
        own.retain(|_, series| series.last().is_some_and(|last| last.seen.is_judged));
        own.into_iter().for_each(|(key, series)| all.entry(key).or_default().push(series));
    }
    all
}

/// Numbers the rounds in which peers ran together. One ends when a card comes again, or after `gap`.
pub(super) fn points(quantity: Quantity, all: &[Series<'_>], gap: Duration) -> Vec<Vec<Point>> {
    let point = |own: &Series<'_>, at: usize| {
        let (before, now) = (own[at.saturating_sub(1)].seen, own[at].seen);
        // Air and lanes are the slot's. A GEMM's speed should be the same in any.
        let has_moved = before.slot() != now.slot()
            && matches!(quantity, Quantity::Temperature | Quantity::Bandwidth);
        let is_break = has_moved || before.unit.power_limit != now.unit.power_limit;
        Point { round: 0, value: quantity.scale(own[at].value), is_break }
    };
    let mut points: Vec<Vec<Point>> =
        all.iter().map(|own| (0..own.len()).map(|at| point(own, at)).collect()).collect();
    let mut order = Vec::new();
    for (card, own) in all.iter().enumerate() {
        order.extend(own.iter().enumerate().map(|(at, sample)| (sample.started, card, at)));
    }
    order.sort_unstable();
    // From the newest back, so that the rounds that matter most are whole.
    let (mut age, mut present, mut next) = (0, HashSet::new(), None::<Timestamp>);
    for &(started, card, at) in order.iter().rev() {
        let is_apart = next.is_some_and(|next| next.duration_since(started).unsigned_abs() > gap);
        if is_apart || present.contains(&card) {
            (age, present) = (age + 1, HashSet::new());
        }
        present.insert(card);
        (points[card][at].round, next) = (age, Some(started));
    }
    points.iter_mut().flatten().for_each(|point| point.round = age - point.round);
    points
}
