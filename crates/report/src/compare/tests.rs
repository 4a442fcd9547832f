//! The gate's error rates, by seeded simulation. `benchmarks/gate.py` measures them more precisely.

use accelkit_model::{Better, Code, Verdict};
use rand_distr::{Distribution, StandardNormal, StudentT, Uniform};
use rand_pcg::Pcg64Mcg;

use super::evaluation::Evaluation;
use super::policy::Policy;
use super::side::Side;
use super::*;
use crate::import::{Collector, Dataset, Entry};
use crate::median;
use crate::statistics::Scatter;

const ROWS: usize = 100;
const PAST_RUNS: usize = 10;

/// `entry` gives a run's row. The last run is the current one.
fn compare_runs(
    [runs, rows]: [usize; 2],
    mut entry: impl FnMut(usize, usize) -> Entry<'static>,
) -> Comparison {
    let (policy, mut dataset) = (Policy::of(&Rules::default()).unwrap(), Dataset::default());
    let sides = [0..runs - 1, runs - 1..runs].map(|runs| {
        let mut collector = Collector::new(&mut dataset, &policy.hints);
        for run in runs.clone() {
            for row in 0..rows {
                let name = &row.to_string();
                collector.push_bare(Entry { name, ..entry(run, row) }).unwrap();
            }
            collector.finish_source(format!("run{run}").as_ref());
        }
        Side::of("", &dataset, runs.start)
    });
    Comparison::of(Evaluation::of(dataset, sides, policy).unwrap(), None)
}

fn normal(random: &mut Pcg64Mcg) -> f64 {
    StandardNormal.sample(random)
}

fn uniform(random: &mut Pcg64Mcg) -> f64 {
    Uniform::new(0.0, 1.0).unwrap().sample(random)
}

/// Of a run's row.
type Level = fn(usize, usize, &mut Pcg64Mcg) -> f64;

/// A history and a new run. Rows and runs count from 0.
#[derive(Clone, Copy)]
struct Scenario {
    rows: usize,
    past_runs: usize,
    better: Better,
    /// Of a row, as a share of its level.
    noise: fn(usize) -> f64,
    shape: fn(&mut Pcg64Mcg) -> f64,
    run_noise: f64,
    level: Level,
}

const STEADY: Scenario = Scenario {
    rows: ROWS,
    past_runs: PAST_RUNS,
    better: Better::Lower,
    noise: |_| 0.05,
    shape: normal,
    run_noise: 0.0,
    level: |_, _, _| 1.0,
};

impl Scenario {
    /// The first `slowed` rows of the new run are worse by the share `by`.
    fn trials(self, count: usize, slowed: usize, by: f64) -> impl Iterator<Item = Comparison> {
        let mut random = Pcg64Mcg::new(2027);
        let slower = if self.better == Better::Lower { 1.0 + by } else { 1.0 - by };
        (0..count).map(move |_| {
            let mut shift = 1.0;
            compare_runs([self.past_runs + 1, self.rows], |run, row| {
                if row == 0 {
                    shift = 1.0 + self.run_noise * normal(&mut random);
                }
                let slowdown = if run == self.past_runs && row < slowed { slower } else { 1.0 };
                let noise = (1.0 + (self.noise)(row) * (self.shape)(&mut random)).max(0.05);
                let value = Some((self.level)(run, row, &mut random) * shift * slowdown * noise);
                Entry { value, better: Some(self.better), ..Entry::default() }
            })
        })
    }

    fn false_failures(self, trials: usize) -> usize {
        self.trials(trials, 0, 0.0).filter(|it| it.verdict != Verdict::Pass).count()
    }

    /// How often the first row is found to have regressed.
    fn caught(self, trials: usize, by: f64) -> usize {
        let is_caught =
            |it: &Comparison| it.evaluation.judgement.rows[0].status == Status::Regressed;
        self.trials(trials, 1, by).filter(is_caught).count()
    }
}

fn warns(comparison: &Comparison, code: Code, words: &str) -> bool {
    comparison.warnings.iter().any(|it| it.code == code && it.message.contains(words))
}

fn heavy(random: &mut Pcg64Mcg) -> f64 {
    StudentT::new(3.0).unwrap().sample(random) / 3f64.sqrt()
}

const QUIET: Scenario = Scenario { noise: |_| 0.02, ..STEADY };

#[test]
fn one_slower_row_is_caught_against_ten_runs() {
    assert!(QUIET.caught(100, 0.15) >= 95);
    assert!(Scenario { better: Better::Higher, ..QUIET }.caught(100, 0.15) >= 95);
    assert!(STEADY.caught(400, 0.30) >= 310);
}

#[test]
fn every_row_a_little_slower_fails_the_suite() {
    let is_caught = |it: Comparison| it.failures.iter().any(|it| it.code == Code::SuiteRegressed);
    assert!(STEADY.trials(100, ROWS, 0.10).all(is_caught));
    assert!(QUIET.trials(20, ROWS, 0.03).all(|it| it.verdict == Verdict::Pass));
}

#[test]
fn unchanged_runs_rarely_fail() {
    assert!(STEADY.false_failures(400) <= 5);
    let unequal = Scenario { noise: |row| 0.01 + 0.09 * row as f64 / 99.0, ..STEADY };
    assert!(Scenario { better: Better::Higher, ..unequal }.false_failures(400) <= 5);
}

#[test]
fn heavy_tails_and_spikes_rarely_fail() {
    assert!(Scenario { shape: heavy, ..STEADY }.false_failures(200) <= 7);
    let spiky = Scenario { level: |_, _, it| if uniform(it) < 0.02 { 1.5 } else { 1.0 }, ..QUIET };
    assert!(spiky.false_failures(200) <= 7);
}

#[test]
fn runs_that_shift_as_a_whole_neither_fail_nor_hide_a_row() {
    let shifting = Scenario { run_noise: 0.05, ..QUIET };
    assert!(shifting.false_failures(200) <= 6);
    assert!(shifting.caught(100, 0.20) >= 95);
}

#[test]
fn quiet_rows_do_not_convict_a_noisy_one() {
    let one_noisy = Scenario { noise: |row| if row == 0 { 0.15 } else { 0.01 }, ..STEADY };
    assert!(one_noisy.false_failures(300) <= 3);
}

#[test]
fn accepted_step_is_named_and_becomes_the_baseline() {
    let levels: [(Level, _); 4] = [
        (|run, _, _| if run < 6 { 1.0 } else { 1.3 }, "at run6 in 100 rows"),
        (|run, row, _| if run < 7 || row > 0 { 1.0 } else { 0.7 }, "at run7 in 1 row"),
        (|run, _, _| if run < 9 { 1.0 } else { 1.4 }, "at run9 in 100 rows"),
        (
            |run, row, _| if row > 0 { 1.0 } else { [1.0, 1.4, 2.0, 2.0][run / 3] },
            "at run6 in 1 row",
        ),
    ];
    for (level, words) in levels {
        let stepped = Scenario { level, ..QUIET };
        let is_right =
            |it: &Comparison| it.verdict == Verdict::Pass && warns(it, Code::HistoryStep, words);
        assert!(stepped.trials(40, 0, 0.0).filter(is_right).count() >= 38, "{words}");
        assert!(stepped.caught(40, 0.18) >= 37, "{words}");
    }
}

#[test]
fn one_wild_run_does_not_blind_the_gate() {
    let levels: [(Level, _); 4] = [
        (|run, _, _| if run == 4 { 3.0 } else { 1.0 }, Some("run4")),
        (|run, _, _| if run == 9 { 2.0 } else { 1.0 }, Some("run9")),
        (|run, _, it| if run == 4 { 1.0 + uniform(it) } else { 1.0 }, Some("run4")),
        (|run, row, _| if (run, row) == (4, 0) { 3.0 } else { 1.0 }, None),
    ];
    for (level, run) in levels {
        let wild = Scenario { level, ..QUIET };
        assert!(wild.caught(40, 0.15) >= 38, "{run:?}");
        let is_named = |it: Comparison| run.is_none_or(|run| warns(&it, Code::OutlierRun, run));
        assert!(wild.trials(20, ROWS, 0.1).all(|it| it.verdict == Verdict::Fail && is_named(it)));
    }
}

#[test]
fn summary_says_how_large_a_change_could_have_been_seen() {
    let comparison = STEADY.trials(1, 0, 0.0).next().unwrap();
    let percent = comparison.sensitivity.unwrap().median_percent;
    assert!((20.0..28.0).contains(&percent) && warns(&comparison, Code::HighNoise, "100 rows"));
    // What it says is true: a change of that size is caught about half of the time.
    assert!((30..=70).contains(&STEADY.caught(100, percent / 100.0)));
    let quiet = Scenario { noise: |_| 0.01, ..STEADY };
    assert!(quiet.trials(5, 0, 0.0).all(|it| it.sensitivity.is_none()));
}

/// Two runs with 20 samples of each row at 5% noise. Even rows are speeds and odd ones times, and
/// the first `slowed` are 15% worse. With `spikes`, one sample in ten is three times worse.
fn sampled(count: usize, slowed: usize, spikes: bool) -> impl Iterator<Item = Comparison> {
    let mut random = Pcg64Mcg::new(2027);
    (0..count).map(move |_| {
        compare_runs([2, ROWS], |run, row| {
            let (better, worse) =
                [(Better::Higher, [0.85, 1.0 / 3.0]), (Better::Lower, [1.15, 3.0])][row % 2];
            let level = if run == 1 && row < slowed { worse[0] } else { 1.0 };
            let spike = |at: usize| if spikes && at.is_multiple_of(10) { worse[1] } else { 1.0 };
            let sample = |at| level * (1.0 + 0.05 * normal(&mut random)) * spike(at);
            let samples: Vec<f64> = (0..20).map(sample).collect();
            let (value, scatter) = (median(samples.clone()), Scatter::of(samples));
            Entry { better: Some(better), value, scatter, ..Entry::default() }
        })
    })
}

#[test]
fn with_samples_under_one_percent_of_unchanged_runs_alarm() {
    let alarms = |it: &Comparison| it.verdict != Verdict::Pass || it.has_improved();
    assert!(sampled(1000, 0, false).filter(alarms).count() < 10);
}

#[test]
fn with_samples_15_percent_is_caught_99_times_in_100_among_speeds_and_among_times() {
    let mut caught = [0, 0];
    for comparison in sampled(200, 50, false) {
        let slowed = comparison.evaluation.judgement.rows[..50].iter().enumerate();
        slowed.for_each(|(at, row)| caught[at % 2] += usize::from(row.status == Status::Regressed));
    }
    assert!(caught.iter().all(|&caught| caught >= 4950), "{caught:?}");
}

#[test]
fn wild_samples_neither_alarm_nor_hide_most_regressions() {
    let caught: usize = sampled(20, ROWS, true).map(|it| it.counts[&Status::Regressed]).sum();
    assert!(caught > 1900, "{caught}");
    assert!(sampled(100, 0, true).filter(|it| it.verdict != Verdict::Pass).count() <= 2);
}

#[test]
fn rows_whose_samples_each_hide_a_change_show_it_together() {
    let mut random = Pcg64Mcg::new(2027);
    let comparison = compare_runs([2, ROWS], |run, _| {
        let sample = |_| [1.0, 1.1][run] * (1.0 + 0.1 * normal(&mut random));
        let samples: Vec<f64> = (0..6).map(sample).collect();
        let (value, scatter) = (median(samples.clone()), Scatter::of(samples));
        Entry { better: Some(Better::Lower), value, scatter, ..Entry::default() }
    });
    assert_eq!((comparison.counts[&Status::Regressed], comparison.verdict), (0, Verdict::Fail));
}
