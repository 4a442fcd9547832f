//! Pulses of one period, on the clock that all processes of a machine share.

use std::time::Duration;

use accelkit_os::monotonic_nanos;
use serde::{Deserialize, Serialize};

/// A sleep may end this much too late, so the rest of a wait is spent spinning.
const SPIN: Duration = Duration::from_micros(300);
const LONGEST_SLEEP: Duration = Duration::from_millis(100);

/// A worker first answers with the time of its product. Each order is then an `Option<Train>`, of
/// which the last is `None`, and is answered with an [`Edges`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Train {
    /// Of the first rising edge, by [`now`].
    pub start: Duration,
    pub period: Duration,
    pub pulses: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Edges {
    /// Those that it was in time for.
    pub pulses: u64,
    /// For each of the first pulses, unless it was missed: how many microseconds after their times
    /// the load rose and fell.
    pub late: Vec<Option<[f64; 2]>>,
}

impl Edges {
    pub(crate) const MOST: usize = 512;
}

impl Train {
    /// When a pulse's load should rise, and fall.
    pub(crate) fn edges(self, pulse: u32) -> [Duration; 2] {
        let rise = self.start + self.period * pulse;
        [rise, rise + self.period / 2]
    }
}

pub(crate) fn now() -> Duration {
    Duration::from_nanos(monotonic_nanos())
}

/// Calls `step` now and then, so that a long wait is not taken for a hang.
pub(crate) fn wait_until(moment: Duration, step: impl Fn()) {
    while let Some(left) = moment.checked_sub(now() + SPIN) {
        std::thread::sleep(left.min(LONGEST_SLEEP));
        step();
    }
    while now() < moment {
        // Another worker may need this very processor for the same moment.
        std::thread::yield_now();
    }
}
