//! Finds the slow paths: against what their links have negotiated, and against paths of their kind.

use std::collections::HashMap;

use accelkit_model::{LinkPath, PathState, Traffic};
use accelkit_report::three_digits;

use super::sites::Sites;

/// Healthy links carry 60 to 90% of what they negotiated, so this finds only gross faults.
const LEAST_OF_LINK: f64 = 1.0 / 3.0;
/// Halfway, in ratio, between a healthy path and one at two thirds of its speed.
const LEAST_OF_KIND: f64 = 0.8;
const LEAST_OF_UNSTEADY_KIND: f64 = 0.5;
/// A path that beats its link by more has a broken clock, and is no measure of the others.
const MOST_OF_LINK: f64 = 1.5;
/// The time of a shorter copy is mostly that of starting it.
const SHORTEST_SECONDS: f64 = 100e-6;

/// Whether a copy of so many bytes takes long enough at this many GB/s.
fn can_judge(bytes: u64, rate: f64) -> bool {
    bytes as f64 / (rate * 1e9) >= SHORTEST_SECONDS
}

/// Whether there is something that a path was held to.
pub(super) fn was_judged(path: &LinkPath, bytes: u64) -> bool {
    let mut rates =
        path.link_gigabytes_per_second.into_iter().chain(path.kind_gigabytes_per_second);
    rates.any(|rate| can_judge(bytes, rate))
}

/// Sets each whole path's state to ok or slow, with what it was held to.
pub(super) fn judge(paths: &mut [LinkPath], sites: &Sites<'_>, bytes: u64) {
    let mut kinds = HashMap::<_, Vec<usize>>::new();
    for (at, path) in paths.iter_mut().enumerate() {
        let is_whole = matches!(path.state, PathState::Ok | PathState::Slow);
        let crosses_link = sites.at_ends(path).all(|site| site.is_card);
        if is_whole && crosses_link && path.traffic != Traffic::AllAtOnce {
            path.link_gigabytes_per_second = sites.link_rate(path);
            kinds.entry(sites.kind(path)).or_default().push(at);
        }
    }
    for alike in kinds.into_values() {
        let believable = |&at: &usize| {
            let most = paths[at].link_gigabytes_per_second.map(|link| MOST_OF_LINK * link);
            paths[at].gigabytes_per_second.filter(|&rate| most.is_none_or(|most| rate <= most))
        };
        let mut rates: Vec<f64> = alike.iter().filter_map(believable).collect();
        rates.sort_by(f64::total_cmp);
        // A median would not do: one slow device of three is at an end of most paths.
        let usual = (rates.len() > 1).then(|| rates[(3 * (rates.len() - 1)).div_ceil(4)]);
        for at in alike {
            let path = &mut paths[at];
            path.kind_gigabytes_per_second = usual;
            path.reason = shortfall(path, sites.is_steady(path), bytes);
            path.state = if path.reason.is_some() { PathState::Slow } else { PathState::Ok };
        }
    }
}

fn shortfall(path: &LinkPath, is_steady: bool, bytes: u64) -> Option<String> {
    let rate = path.gigabytes_per_second?;
    let below = |share: f64| move |due: &f64| can_judge(bytes, *due) && rate < share * due;
    let least = if is_steady { LEAST_OF_KIND } else { LEAST_OF_UNSTEADY_KIND };
    let of_kind = path.kind_gigabytes_per_second.filter(below(least)).map(|usual| {
        let gap = 100.0 * (1.0 - rate / usual);
        format!("{gap:.0}% below the {} of its kind", three_digits(usual))
    });
    let link = path.link_gigabytes_per_second.filter(|_| path.traffic == Traffic::Alone);
    let of_link = link.filter(below(LEAST_OF_LINK));
    let of_link = of_link.map(|link| format!("under a third of its link's {}", three_digits(link)));
    Some(format!("it carried {} GB/s, {}", three_digits(rate), of_kind.or(of_link)?))
}
