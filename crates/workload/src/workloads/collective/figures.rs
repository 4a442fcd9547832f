//! Times as bandwidths, in the terms of nccl-tests.

use accelkit_model::{Better, CollectiveFigure, Measurement, Params};
use accelkit_report::median;

use super::orders::{Case, NAME, Tally};

/// Each case's times, one for each timed pass, averaged over the ranks.
pub(super) struct Times<'a> {
    cases: &'a [Case],
    ranks: usize,
    seconds: Vec<Vec<f64>>,
}

impl<'a> Times<'a> {
    pub(super) fn new(cases: &'a [Case], ranks: usize) -> Self {
        Self { cases, ranks, seconds: vec![Vec::new(); cases.len()] }
    }

    /// Adds the passes of the latest order that all of these ranks have finished.
    pub(super) fn add(&mut self, tallies: &[Tally]) {
        for (case, all) in self.seconds.iter_mut().enumerate() {
            let sum = |pass| -> Option<f64> {
                tallies.iter().map(|tally| tally.cases.get(case)?.seconds.get(pass)).sum()
            };
            all.extend((0..).map_while(sum).map(|sum| sum / tallies.len() as f64));
        }
    }

    fn figure(&self, case: usize, seconds: f64) -> CollectiveFigure {
        let (operation, bytes) = self.cases[case];
        // JSON has no infinity.
        let speed = bytes as f64 / seconds.max(1e-9) / 1e9;
        CollectiveFigure {
            operation: operation.name().to_owned(),
            bytes: bytes as u64,
            microseconds: 1e6 * seconds,
            algorithm_gigabytes_per_second: speed,
            bus_gigabytes_per_second: speed * operation.bus_factor(self.ranks),
        }
    }

    pub(super) fn figures(&self) -> Vec<CollectiveFigure> {
        let of_case = |(case, all): (_, &Vec<f64>)| Some(self.figure(case, median(all.clone())?));
        self.seconds.iter().enumerate().filter_map(of_case).collect()
    }

    fn each_pass(&self, case: usize) -> impl Iterator<Item = CollectiveFigure> {
        self.seconds[case].iter().map(move |&seconds| self.figure(case, seconds))
    }

    /// The bus bandwidth of the last case in its fastest pass, which other traffic has slowed least.
    pub(super) fn best_of_last(&self) -> Option<f64> {
        let passes = self.each_pass(self.cases.len() - 1);
        passes.map(|it| it.bus_gigabytes_per_second).reduce(f64::max)
    }

    /// Both bandwidths of each operation at the largest size, the bus's first.
    pub(super) fn measurements(&self, library: &str) -> Vec<Measurement> {
        type Reader = fn(&CollectiveFigure) -> f64;
        let kinds: [(_, Reader); 2] = [
            ("bus-bandwidth", |it| it.bus_gigabytes_per_second),
            ("algorithm-bandwidth", |it| it.algorithm_gigabytes_per_second),
        ];
        let largest = self.cases.last().map(|case| case.1);
        let cases = (0..self.cases.len()).filter(|&case| Some(self.cases[case].1) == largest);
        let measurement = |(case, (figure, read)): (usize, (&str, Reader))| {
            let (operation, bytes) = self.cases[case];
            let params = [
                ("operation", operation.name().into()),
                ("bytes", bytes.into()),
                ("ranks", self.ranks.into()),
                ("library", library.into()),
                ("figure", figure.into()),
            ];
            let params = Params::from(params.map(|(name, value)| (name.to_owned(), value)));
            let samples: Vec<_> = self.each_pass(case).map(|it| read(&it)).collect();
            let value = (median(samples.clone())?, "GB/s", Better::Higher);
            Some(Measurement {
                samples: thinned(&samples),
                ..Measurement::new(NAME, None, params, value)
            })
        };
        cases.flat_map(|case| kinds.map(|kind| (case, kind))).filter_map(measurement).collect()
    }
}

/// The medians of successive stretches, so that a long run's file is no larger than a short one's.
fn thinned(samples: &[f64]) -> Vec<f64> {
    const MOST: usize = 32;
    samples.chunks(samples.len().div_ceil(MOST)).filter_map(|it| median(it.to_vec())).collect()
}
