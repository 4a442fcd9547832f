//! Finds the cards that are getting slower or hotter or are gathering errors, and words that.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use accelkit_model::{Code, Problem, counted};

use super::document::{History, Move, Observation, Trend};
use super::drift::{self, FEWEST_RUNS, Limits, Point};
use super::recurrence;
use super::series::{self, Key, Quantity, Series};
use crate::fleet::cards::Card;
use crate::fleet::members::{FEWEST_PEERS, Found};
use crate::fleet::options::Options;
use crate::fleet::peers::FALSE_ALARM;
use crate::fleet::summary::Unit;
use crate::fleet::suspect::Suspicion;
use crate::statistics::median;
use crate::three_digits;

/// A card differs less from itself than from its peers, so this share of their tolerance is enough.
const SHARE_OF_TOLERANCE: f64 = 0.5;
const LEAST_GROWTH_OF_ERRORS: f64 = 10.0;
const COMMON_CAUSES: &str =
    "Look for what has changed around them: the driver, the libraries or the cooling.";

/// `None` unless some card has two comparable runs, or has moved.
pub(in crate::fleet) fn examine(
    cards: &[Card<'_>],
    options: &Options,
    found: &mut Found,
) -> Option<History> {
    let groups = series::gather(cards);
    let all = || groups.values().flatten();
    let (runs, moves) = (all().map(Vec::len).max().unwrap_or(1), moves(cards));
    if runs == 1 && moves.is_empty() {
        return None;
    }
    let long = || all().filter(|own| own.len() >= FEWEST_RUNS);
    let chance = FALSE_ALARM / long().count().max(1) as f64;
    let gone = replaced(cards);
    let mut trends = Vec::new();
    for (key, all) in &groups {
        let limits = Limits { least_effect: least_effect(key.quantity, options), chance };
        let points = series::points(key.quantity, all, options.stale_after);
        let peers = medians(all, &points);
        let changes = match key.quantity {
            Quantity::Errors => gathering_errors(&points, limits),
            _ => drifting(key, &points, limits, found),
        };
        for ((own, points), change) in all.iter().zip(&points).zip(changes) {
            let last = own[own.len() - 1].seen;
            let is_installed = !gone.contains(&std::ptr::from_ref(last.unit));
            let Some((baseline, stands_out)) = change.filter(|_| is_installed) else { continue };
            let observation = |(sample, point): (&series::Sample<'_>, &Point)| Observation {
                place: sample.seen.into(),
                value: sample.value,
                peers: peers[point.round],
            };
            let trend = Trend {
                code: code_of(key.quantity),
                stands_out,
                host: last.host.to_owned(),
                device: last.unit.id.to_string(),
                card: last.into(),
                kind: key.kind.to_owned(),
                name: key.name.to_owned(),
                unit: key.unit.to_owned(),
                before: median(own[baseline.clone()].iter().map(|sample| sample.value)),
                now: own[own.len() - 1].value,
                runs: own.iter().zip(points).map(observation).collect(),
            };
            let reason = reason(&trend, baseline.end);
            if stands_out {
                found.suspects.push(last.unit.suspect(last.host, trend.code, reason));
            } else {
                let message = format!(
                    "{} {} has no peers to be held against, and its {reason}",
                    trend.host, trend.device
                );
                found.warnings.push(Problem::new(Code::CommonTrend, message, COMMON_CAUSES));
            }
            trends.push(trend);
        }
    }
    trends.sort_by_key(|trend| !trend.stands_out);
    let units: HashSet<_> =
        long().map(|own| std::ptr::from_ref(own[own.len() - 1].seen.unit)).collect();
    let is_followed =
        |card: &&Card<'_>| card.iter().any(|it| units.contains(&std::ptr::from_ref(it.unit)));
    Some(History {
        first_started: cards.iter().filter_map(|card| card[0].run.started).min(),
        runs,
        devices: cards.iter().filter(is_followed).count(),
        trends,
        moves,
    })
}

fn least_effect(quantity: Quantity, options: &Options) -> f64 {
    match quantity {
        Quantity::Speed | Quantity::Bandwidth => {
            -(-SHARE_OF_TOLERANCE * options.tolerance_percent / 100.0).ln_1p()
        }
        Quantity::Temperature => SHARE_OF_TOLERANCE * options.tolerance_celsius,
        Quantity::Errors => LEAST_GROWTH_OF_ERRORS.ln(),
    }
}

fn code_of(quantity: Quantity) -> Suspicion {
    match quantity {
        Quantity::Speed | Quantity::Bandwidth => Suspicion::GettingSlower,
        Quantity::Temperature => Suspicion::GettingHotter,
        Quantity::Errors => Suspicion::GatheringErrors,
    }
}

/// The points before the change, and whether peers show that it is the card's own.
type Change = Option<(Range<usize>, bool)>;

fn drifting(key: &Key<'_>, all: &[Vec<Point>], limits: Limits, found: &mut Found) -> Vec<Change> {
    let has_peers = all.iter().filter(|own| own.len() >= FEWEST_RUNS).count() >= FEWEST_PEERS;
    // A warning accuses nobody, so it needs less certainty.
    let for_warnings = Limits { chance: FALSE_ALARM, ..limits };
    let drifts = drift::find(all, if has_peers { limits } else { for_warnings });
    let common: Vec<f64> = drifts.common.iter().flatten().copied().collect();
    let before =
        drift::find_alone(&common, for_warnings).and_then(|at| median(common[at].to_vec()));
    if let Some((before, now)) = before.zip(common.last()) {
        let change = match key.quantity {
            Quantity::Temperature => format!("risen by {:.0} {}", now - before, key.unit),
            _ => format!("fallen by {:.0}%", -100.0 * (before - now).exp_m1()),
        };
        let Key { name, model, .. } = key;
        let message =
            format!("{name} has {change} in {} runs on most devices of {model}", common.len());
        found.warnings.push(Problem::new(Code::CommonTrend, message, COMMON_CAUSES));
    }
    drifts.baselines.into_iter().map(|baseline| Some((baseline?, has_peers))).collect()
}

/// Where errors are rare, they must recur. Where every run has some, they must grow.
fn gathering_errors(all: &[Vec<Point>], limits: Limits) -> Vec<Change> {
    let recurring = recurrence::find(all, limits.chance).into_iter();
    let mut baselines: Vec<_> = recurring.map(|first| Some(0..first?)).collect();
    let (at, steady): (Vec<_>, Vec<_>) = (all.iter().enumerate())
        .filter(|(_, own)| own.iter().all(|point| point.value > 0.0))
        .map(|(at, own)| (at, own.clone()))
        .unzip();
    if steady.len() >= FEWEST_PEERS {
        for (at, baseline) in at.into_iter().zip(drift::find(&steady, limits).baselines) {
            baselines[at] = baseline.or(baselines[at].take());
        }
    }
    baselines.into_iter().map(|baseline| Some((baseline?, true))).collect()
}

/// Of each round that has enough cards.
fn medians(all: &[Series<'_>], points: &[Vec<Point>]) -> Vec<Option<f64>> {
    let mut rounds = Vec::<Vec<f64>>::new();
    for (sample, point) in all.iter().flatten().zip(points.iter().flatten()) {
        rounds.resize(rounds.len().max(point.round + 1), Vec::new());
        rounds[point.round].push(sample.value);
    }
    rounds
        .into_iter()
        .map(|own| (own.len() >= FEWEST_PEERS).then(|| median(own)).flatten())
        .collect()
}

fn reason(trend: &Trend, since: usize) -> String {
    let Trend { name, unit, now, runs, .. } = trend;
    let before = trend.before.unwrap_or(0.0);
    let span = format!(
        "in {} runs, from {} to {} {unit}",
        runs.len(),
        three_digits(before),
        three_digits(*now)
    );
    let change = match trend.code {
        Suspicion::GettingSlower => {
            format!("{name} has fallen by {:.0}% {span}", 100.0 * (1.0 - now / before))
        }
        Suspicion::GettingHotter => {
            format!("{name} has risen by {:.0} {unit} {span}", now - before)
        }
        _ => {
            let counts = || runs[since..].iter().map(|run| run.value).filter(|count| *count > 0.0);
            let (total, last) = (counts().sum::<f64>(), counted(runs.len() - since, "run"));
            format!(
                "it had {total} {name} in {} of its last {last}, {now} in the latest",
                counts().count()
            )
        }
    };
    match runs.iter().rfind(|run| run.place.slot() != runs[runs.len() - 1].place.slot()) {
        Some(elsewhere) => format!("{change}; it was {} before", elsewhere.place),
        None => change,
    }
}

/// The judged devices whose slot has had another card since.
fn replaced(cards: &[Card<'_>]) -> HashSet<*const Unit> {
    let mut latest = HashMap::new();
    for last in cards.iter().filter_map(|card| card.last()) {
        let started = latest.entry((last.slot(), &last.unit.id)).or_insert(last.run.started);
        *started = last.run.started.max(*started);
    }
    let is_gone = |card: &&Card<'_>| {
        card.last().is_some_and(|last| latest[&(last.slot(), &last.unit.id)] > last.run.started)
    };
    cards.iter().filter(is_gone).flatten().map(|seen| std::ptr::from_ref(seen.unit)).collect()
}

/// The latest first.
fn moves(cards: &[Card<'_>]) -> Vec<Move> {
    let steps = cards.iter().flat_map(|card| card.windows(2));
    let mut moves: Vec<_> = steps
        .filter(|two| {
            two[0].slot() != two[1].slot() && two[0].unit.pci.is_some() == two[1].unit.pci.is_some()
        })
        .map(|two| Move { card: (&two[1]).into(), from: (&two[0]).into(), to: (&two[1]).into() })
        .collect();
    moves.sort_by_key(|it| std::cmp::Reverse(it.to.started));
    moves
}
