//! Holds one figure of each device against that of identical ones.

use std::collections::HashMap;

use accelkit_model::{Code, Problem, counted};
use serde::Serialize;

use super::members::{Entry, FEWEST_PEERS, Found};
use super::options::Options;
use super::summary::Figure;
use super::suspect::{Suspect, Suspicion};
use crate::page::Histogram;
use crate::statistics::{centre_and_spread, sorted};
use crate::three_digits;

/// Under a figure's histogram.
const MOST_NAMED: usize = 5;

#[derive(Debug, Serialize)]
pub struct Spread {
    pub kind: String,
    pub name: String,
    pub unit: String,
    pub devices: usize,
    pub median: f64,
    /// Estimated from the median absolute deviation.
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
    pub outliers: usize,
    /// The first of them, each as its host, its device and its value.
    #[serde(skip)]
    pub(super) worst: Vec<String>,
    #[serde(skip)]
    pub(super) histogram: Histogram,
}

/// The faster of two groups into which sorted speeds fall, if each has a quarter of them. A slow
/// group so large would pull the median to itself, or widen the deviation until it hid there.
fn fast_group<'a>(speeds: &'a [f64], options: &Options, deviations: f64) -> Option<&'a [f64]> {
    let fewest = speeds.len().div_ceil(4).max(2);
    let gap = |at: &usize| speeds[*at] - speeds[at - 1];
    let at =
        (fewest..=speeds.len().checked_sub(fewest)?).max_by(|a, b| gap(a).total_cmp(&gap(b)))?;
    let (slow, fast) = speeds.split_at(at);
    let ((_, slow_spread), (centre, fast_spread)) =
        centre_and_spread(slow).zip(centre_and_spread(fast))?;
    let least = (centre * options.tolerance_percent / 100.0).max(deviations * fast_spread);
    (gap(&at) > least && gap(&at) > slow_spread).then_some(fast)
}

/// Whether most hosts have devices on both sides of this speed. That is how they are wired: a copy
/// between two sockets is slower than one within either.
fn is_within_hosts(all: &[Entry<'_>], least_fast: f64) -> bool {
    let mut sides = HashMap::<&str, [bool; 2]>::new();
    for (host, _, figure) in all {
        sides.entry(host).or_default()[usize::from(figure.value >= least_fast)] = true;
    }
    2 * sides.values().filter(|sides| **sides == [true; 2]).count() > sides.len()
}

/// Returns the outliers too, each with how many times the allowed gap it is off.
pub(super) fn judge(
    (model, kind, name): (&str, &str, &str),
    all: &[Entry<'_>],
    (options, deviations): (&Options, f64),
    found: &mut Found,
) -> Option<(Spread, Vec<(f64, Suspect)>)> {
    let values = sorted(all.iter().map(|entry| entry.2.value));
    let (median, deviation) = centre_and_spread(&values)?;
    let Figure { code, unit, .. } = all[0].2;
    let is_heat = *code == Suspicion::Hot;
    let fast = fast_group(&values, options, deviations)
        .filter(|fast| !is_heat && !is_within_hosts(all, fast[0]));
    let (usual, scatter) = fast.and_then(centre_and_spread).unwrap_or((median, deviation));
    let peers = match fast {
        Some(fast) => format!("the {} faster ones", fast.len()),
        None => format!("{} alike", all.len()),
    };
    if let Some(fast) = fast {
        let (slow, message) =
            (counted(all.len() - fast.len(), "device"), "the fleet is split in two");
        let message = format!(
            "{message} in {name}: {slow} of {model} are far slower than the other {}",
            fast.len()
        );
        let remedy = "Look for what the slow ones share: a rack, a setting or a batch.";
        found.warnings.push(Problem::new(Code::SplitFleet, message, remedy));
    }
    let least =
        if is_heat { options.tolerance_celsius } else { usual * options.tolerance_percent / 100.0 };
    let allowed = least.max(deviations * scatter);
    let gap = |value: f64| if is_heat { value - usual } else { usual - value };
    let is_outlier = |value: f64| all.len() >= FEWEST_PEERS && gap(value) > allowed;

    let mut outliers: Vec<_> = all.iter().filter(|entry| is_outlier(entry.2.value)).collect();
    outliers.sort_by(|a, b| gap(b.2.value).total_cmp(&gap(a.2.value)));
    let suspect = |(host, device, Figure { value, .. }): &&Entry<'_>| {
        let by = match is_heat {
            true => format!("{:.0} {unit} above", gap(*value)),
            false => format!("{:.0}% below", 100.0 * gap(*value) / usual),
        };
        let [own, usual] = [*value, usual].map(three_digits);
        let reason = format!("{name} is {own} {unit}, {by} the median {usual} of {peers}");
        (gap(*value) / allowed, device.suspect(host, *code, reason))
    };
    let named = |(host, device, figure): &&Entry<'_>| {
        format!("{host} {} ({})", device.id, three_digits(figure.value))
    };
    let (min, max) = (values[0], values[values.len() - 1]);
    let spread = Spread {
        kind: kind.to_owned(),
        name: name.to_owned(),
        unit: unit.to_string(),
        devices: all.len(),
        median,
        deviation,
        min,
        max,
        outliers: outliers.len(),
        worst: outliers.iter().take(MOST_NAMED).map(named).collect(),
        histogram: Histogram::of([min, max], values.iter().map(|&it| (it, is_outlier(it)))),
    };
    Some((spread, outliers.iter().map(suspect).collect()))
}
