//! Which periods are run, and how often.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_millis(1);
const LONGEST: Duration = Duration::from_millis(4096);
/// A count of pulses alone does not ask for a long run.
const LONGEST_BY_COUNT: Duration = Duration::from_millis(128);
const FEWEST_PULSES: u32 = 2;
/// Between one period and the next, for the workers to hear of it.
pub(super) const LEAD: Duration = Duration::from_millis(20);

/// Each period, with its number of pulses. The shortest has room for one `product` in its load, and
/// the longest are left out if they do not fit into `time`. With `count` too, the less applies.
pub(super) fn periods(
    product: Duration,
    time: Option<Duration>,
    count: Option<u64>,
) -> Vec<(Duration, u32)> {
    let doubling = std::iter::successors(Some(SHORTEST), |period| period.checked_mul(2));
    let longest = if time.is_some() { LONGEST } else { LONGEST_BY_COUNT };
    let (mut chosen, mut spare) = (Vec::new(), time.unwrap_or(Duration::MAX));
    for period in doubling.skip_while(|period| *period / 2 < product) {
        let least = period * FEWEST_PULSES + LEAD;
        if !chosen.is_empty() && (period > longest || least > spare) {
            break;
        }
        spare = spare.saturating_sub(least);
        chosen.push(period);
    }
    let share = spare / chosen.len().max(1) as u32;
    let pulses = |period: Duration| {
        let by_time = (share.div_duration_f64(period) as u64).saturating_add(FEWEST_PULSES.into());
        u32::try_from(by_time.min(count.unwrap_or(u64::MAX))).unwrap_or(u32::MAX)
    };
    chosen.into_iter().map(|period| (period, pulses(period))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn milliseconds(product_us: u64, seconds: Option<f64>, count: Option<u64>) -> Vec<(u128, u32)> {
        let all =
            periods(Duration::from_micros(product_us), seconds.map(Duration::from_secs_f64), count);
        all.into_iter().map(|(period, pulses)| (period.as_millis(), pulses)).collect()
    }

    #[test]
    fn sweep_doubles_from_a_millisecond_to_seconds_and_fills_its_time() {
        let all = milliseconds(200, Some(60.0), None);
        assert_eq!(
            all.iter().map(|it| it.0).collect::<Vec<_>>(),
            (0..13).map(|it| 1 << it).collect::<Vec<_>>()
        );
        let total: u128 =
            all.iter().map(|&(period, pulses)| period * u128::from(pulses) + 20).sum();
        assert!((52_000..=60_000).contains(&total), "{total}");
    }

    #[test]
    fn slow_product_drops_short_periods_and_little_time_drops_long_ones() {
        assert_eq!(milliseconds(3000, Some(0.2), Some(2)), [(8, 2), (16, 2), (32, 2)]);
        assert_eq!(milliseconds(3000, Some(0.0), None), [(8, 2)]);
        assert_eq!(milliseconds(20_000, None, Some(5)), [(64, 5), (128, 5)]);
        assert_eq!(milliseconds(9_000_000, None, Some(1)), [(32768, 1)]);
    }
}
