//! Whether a figure has become worse over a card's runs, beyond its noise and beyond what its peers share.

use std::ops::Range;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::fleet::members::FEWEST_PEERS;
use crate::statistics::{centre_and_spread, median, sorted};

/// Two before a change and two after it, so that no single run decides.
pub(super) const FEWEST_RUNS: usize = 4;
/// The degrees of freedom that each value gives a median absolute deviation.
const EFFICIENCY: f64 = 0.37;

#[derive(Clone, Copy, Debug)]
pub(super) struct Point {
    pub round: usize,
    /// On a scale where noise adds, and more is worse.
    pub value: f64,
    /// Its slot or its settings are new, so a step from the last point is not the card's.
    pub is_break: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub least_effect: f64,
    /// That of a false alarm, for each series.
    pub chance: f64,
}

pub(super) struct Drifts {
    /// For each series that has drifted, the earlier points from which it has.
    pub baselines: Vec<Option<Range<usize>>>,
    /// What most series share in each round, if that has enough of them.
    pub common: Vec<Option<f64>>,
}

pub(super) fn find(all: &[Vec<Point>], limits: Limits) -> Drifts {
    let common = common_mode(all);
    // A round of few cards is taken to be like the one before.
    let mut last = common.iter().flatten().next().copied().unwrap_or(0.0);
    let carry = |own: &Option<f64>| {
        last = own.unwrap_or(last);
        last
    };
    let shared: Vec<f64> = common.iter().map(carry).collect();
    let adjusted: Vec<_> = all.iter().map(|own| bridged(own, |round| shared[round])).collect();
    let steps = |(own, values): (&Vec<Point>, &Vec<f64>)| -> Vec<f64> {
        let pairs = own.iter().skip(1).zip(values.windows(2));
        pairs.filter(|(point, _)| !point.is_break).map(|(_, two)| two[1] - two[0]).collect()
    };
    let pooled: Vec<f64> = all.iter().zip(&adjusted).flat_map(steps).collect();
    // The median of few series follows each of them, and takes some of its noise away.
    let peers = all.len().max(FEWEST_PEERS) as f64;
    let usual_noise = noise(&pooled) * peers / (peers - 1.0);
    let baseline = |(own, values): (&Vec<Point>, &Vec<f64>)| {
        let deviation = usual_noise.max(noise(&steps((own, values))));
        let breaks: Vec<usize> = (0..own.len()).filter(|at| own[*at].is_break).collect();
        let baseline =
            baseline_of(values, &breaks, Noise { deviation, steps: pooled.len() }, limits)?;
        // It is not worse for having stayed as it was while its peers improved.
        (effect(&bridged(own, |_| 0.0), &baseline) > limits.least_effect).then_some(baseline)
    };
    Drifts { baselines: all.iter().zip(&adjusted).map(baseline).collect(), common }
}

/// As [`find`], for one series by itself.
pub(super) fn find_alone(values: &[f64], limits: Limits) -> Option<Range<usize>> {
    let steps: Vec<f64> = values.windows(2).map(|two| two[1] - two[0]).collect();
    baseline_of(values, &[], Noise { deviation: noise(&steps), steps: steps.len() }, limits)
}

/// The effect of each round, by Tukey's median polish: a warm day, or a new driver.
fn common_mode(all: &[Vec<Point>]) -> Vec<Option<f64>> {
    let rounds = all.iter().flatten().map(|point| point.round + 1).max().unwrap_or(0);
    let mut common = vec![None; rounds];
    for _ in 0..3 {
        let mut by_round = vec![Vec::new(); rounds];
        for own in all.iter().filter(|own| own.len() > 1) {
            let shared = |round: usize| common[round].unwrap_or(0.0);
            let values = bridged(own, shared);
            let level = median(values.iter().copied()).unwrap_or(0.0);
            for (point, value) in own.iter().zip(values) {
                by_round[point.round].push(value + shared(point.round) - level);
            }
        }
        let effect = |own: Vec<f64>| (own.len() >= FEWEST_PEERS).then(|| median(own)).flatten();
        common = by_round.into_iter().map(effect).collect();
    }
    common
}

/// The values less what is `shared` in their rounds, and less each step for the worse at a break.
fn bridged(points: &[Point], shared: impl Fn(usize) -> f64) -> Vec<f64> {
    let (mut offset, mut values) = (0.0, Vec::<f64>::with_capacity(points.len()));
    for point in points {
        let value = point.value - shared(point.round);
        if let Some(last) = values.last().filter(|_| point.is_break) {
            offset = f64::max(offset, value - last);
        }
        values.push(value - offset);
    }
    values
}

/// The deviation of one value, from the steps between values. A steady drift does not add to it.
fn noise(steps: &[f64]) -> f64 {
    centre_and_spread(steps).map_or(0.0, |(_, spread)| spread / std::f64::consts::SQRT_2)
}

#[derive(Clone, Copy)]
struct Noise {
    deviation: f64,
    /// How many it was estimated from.
    steps: usize,
}

/// How much worse both of the last two values are than the baseline. Of an even count, the worse of
/// the two middle values stands for that.
fn effect(values: &[f64], baseline: &Range<usize>) -> f64 {
    let last_two = values[values.len() - 2].min(values[values.len() - 1]);
    last_two - sorted(values[baseline.clone()].iter().copied())[baseline.len() / 2]
}

/// Each is a baseline, and a count of last values to hold against it: against all before them for a
/// step, and against the first for a slope. They are few, so they cost little time and little certainty.
fn comparisons(part: Range<usize>) -> impl Iterator<Item = (Range<usize>, usize)> {
    let (start, count) = (part.start, part.len());
    let widths =
        (1..usize::BITS).map(|power| 1 << power).take_while(move |width| width + 2 <= count);
    widths.flat_map(move |width| {
        let slope = (2 * width < count).then_some((start..start + width, width));
        [(start..start + count - width, width)].into_iter().chain(slope)
    })
}

/// The earlier values from which the last ones have most clearly become worse, if they have.
fn baseline_of(
    values: &[f64],
    breaks: &[usize],
    noise: Noise,
    limits: Limits,
) -> Option<Range<usize>> {
    let count = values.len();
    let all = || [0].iter().chain(breaks.last()).flat_map(|start| comparisons(*start..count));
    let score = |(baseline, width): (Range<usize>, usize)| {
        let effect = Some(effect(values, &baseline)).filter(|it| *it > limits.least_effect)?;
        let middle = |part: Range<usize>| median(values[part].iter().copied());
        let gap = effect.min(middle(count - width..count)? - middle(baseline.clone())?);
        let of_medians =
            std::f64::consts::FRAC_PI_2 * (1.0 / baseline.len() as f64 + 1.0 / width as f64);
        // The step that was taken out at a break had the noise of two values.
        let of_breaks = 2.0 * breaks.iter().filter(|at| **at > baseline.start).count() as f64;
        (gap > 0.0).then(|| (gap / (of_medians + of_breaks).sqrt(), baseline))
    };
    let (score, baseline) = all().filter_map(score).max_by(|a, b| a.0.total_cmp(&b.0))?;
    let distribution = StudentsT::new(0.0, 1.0, EFFICIENCY * noise.steps as f64).ok()?;
    let chance = distribution.sf(score / noise.deviation.max(f64::EPSILON));
    (chance * (all().count() as f64) < limits.chance).then_some(baseline)
}
