//! Whether a change exceeds the noise, where there is no history: Yuen's test, which is Welch's on
//! trimmed means, so that a few wild samples neither cause an alarm nor hide a change.

use super::quantiles::{ALWAYS_ENOUGH, Quantiles, ROWS_FALSE_ALARM};
use crate::statistics::Scatter;

/// A change, against what noise alone would make of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Evidence {
    change: f64,
    error: f64,
    freedom: f64,
}

impl Evidence {
    /// A side with no scatter is taken as one more value of the other's.
    pub(super) fn of(sides: [(f64, Option<Scatter>); 2]) -> Option<Self> {
        let [before, after] = sides.map(|(value, it)| it.map_or(value, |it| it.centre));
        let (variance, freedom) = match sides.map(|side| side.1) {
            [None, None] => return None,
            [Some(it), None] | [None, Some(it)] => (it.variance + it.centre_variance, it.freedom),
            [Some(a), Some(b)] => {
                let variance = a.centre_variance + b.centre_variance;
                let share = |it: Scatter| (it.centre_variance / variance).powi(2) / it.freedom;
                (variance, 1.0 / (share(a) + share(b)))
            }
        };
        Some(Self { change: after - before, error: variance.sqrt(), freedom })
    }

    pub(super) fn new(change: f64, variance: f64, freedom: f64) -> Self {
        Self { change, error: variance.sqrt(), freedom }
    }

    /// The least change that counts, if `rows` rows are tested.
    pub(super) fn noise(self, rows: usize, quantiles: &Quantiles) -> f64 {
        if self.error == 0.0 {
            return 0.0;
        }
        let tail = ROWS_FALSE_ALARM / 2.0 / rows.max(1) as f64;
        self.error * ALWAYS_ENOUGH.min(quantiles.t(self.freedom, tail))
    }

    /// Whether the centres moved beyond `noise`, and the same way as the values.
    pub(super) fn bears_out(self, change: f64, noise: f64) -> bool {
        self.error == 0.0 || self.change * change.signum() > noise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_the_tabled_quantile_times_welchs_error() {
        let sides = [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], [11.0, 12.0, 13.0, 14.0, 15.0, 16.0]];
        let evidence = Evidence::of(sides.map(|it| (0.0, Scatter::of(it)))).unwrap();
        // Ten degrees of freedom, and 0.0025 in the tail.
        let noise = evidence.noise(1, &Quantiles::default());
        assert!((noise / (7.0f64 / 6.0).sqrt() - 3.5814).abs() < 1e-2);
    }
}
