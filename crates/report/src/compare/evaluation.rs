//! Both sides, joined and judged, and each row as reports show it.

use std::collections::{BTreeMap, BinaryHeap};

use accelkit_model::{Better, Problem, plain, shortened};
use serde::{Serialize, Serializer};

use super::identity;
use super::join::{Identities, Pairs};
use super::judge::{Judge, Judgement};
use super::policy::Policy;
use super::row::{Change, Origin, Row, Status};
use super::side::{self, Side};
use crate::import::{Case, Dataset, shorten_test_names};

/// A page and a JUnit file hold no more rows than this. JSON and CSV hold them all.
const MOST_SHOWN: usize = 5000;

#[derive(Debug)]
pub(super) struct Evaluation {
    pub dataset: Dataset,
    pub sides: [Side; 2],
    pub policy: Policy,
    pub pairs: Pairs,
    pub judgement: Judgement,
    /// Of profiles, by pair.
    pub changes: BTreeMap<u32, Change>,
}

#[derive(Debug, Serialize)]
pub(super) struct Shown<'a> {
    pub name: &'a str,
    pub device: Option<&'a str>,
    pub baseline_device: Option<&'a str>,
    pub unit: Option<&'a str>,
    pub params: Params<'a>,
    pub baseline: Option<f64>,
    pub current: Option<f64>,
    pub ratio: Option<f64>,
    pub status: Status,
    pub better: Option<Better>,
    pub better_from: Option<Origin>,
    pub threshold_percent: f64,
    pub noise_percent: Option<f32>,
    pub note: Option<&'static str>,
    /// The file with which the baseline begins, if the history steps there.
    pub step: Option<String>,
    #[serde(flatten)]
    pub change: Option<Change>,
    #[serde(skip)]
    pub is_undecided: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Params<'a>(&'a Dataset, Case);

impl<'a> Params<'a> {
    pub(super) fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let Self(dataset, case) = self;
        dataset.params(case).iter().map(|param| param.map(|it| dataset.text(it)).into())
    }

    /// Such as `env=arm size=8`.
    pub(super) fn text(self) -> String {
        self.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
    }
}

impl Serialize for Params<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl Shown<'_> {
    /// Its metric, device and case in few words.
    pub(super) fn title(&self) -> String {
        let parts = [self.name, self.device.unwrap_or(""), &self.params.text()];
        let parts = parts.iter().filter(|part| !part.is_empty()).map(|part| shortened(part, 200));
        parts.collect::<Vec<_>>().join(" ")
    }
}

impl Evaluation {
    pub(super) fn of(
        mut dataset: Dataset,
        sides: [Side; 2],
        policy: Policy,
    ) -> Result<Self, Problem> {
        shorten_test_names(&mut dataset);
        if identity::has_reported(&dataset) {
            let spare = identity::spare_reported(&Identities::new(&dataset, &sides, &policy.hints));
            identity::remove_params(&mut dataset, &spare);
        }
        let mut identities = Identities::new(&dataset, &sides, &policy.hints);
        let pairs = identities.pairs();
        identity::check(&identities, &pairs)?;
        drop(identities);
        let judgement =
            Judge { dataset: &dataset, sides: &sides, pairs: &pairs, policy: &policy }.run()?;
        Ok(Self { dataset, sides, policy, pairs, judgement, changes: BTreeMap::new() })
    }

    pub(super) fn counts(&self) -> BTreeMap<Status, usize> {
        use Status::*;
        let count = |status| self.judgement.rows.iter().filter(|row| row.status == status).count();
        [Regressed, Improved, Noisy, Missing, New, Unchanged].map(|it| (it, count(it))).into()
    }

    pub(super) fn threshold(&self, row: &Row) -> f64 {
        self.policy.threshold(&self.dataset, self.dataset.figure(self.pairs.get(row.pair).first()))
    }

    pub(super) fn file(&self, source: usize) -> String {
        plain(&self.dataset.sources[source].path.to_string_lossy())
    }

    pub(super) fn show(&self, row: &Row) -> Shown<'_> {
        let (dataset, pair) = (&self.dataset, self.pairs.get(row.pair));
        let first = dataset.figure(pair.first());
        let device = |&at: &u32| dataset.filled(side::device(dataset, at));
        let [baseline, current] =
            [row.baseline, row.current].map(|it| (!it.is_nan()).then_some(it));
        Shown {
            name: dataset.text(first.name),
            device: pair.device(dataset),
            baseline_device: pair.sides[0].first().and_then(device),
            unit: dataset.filled(pair.unit(dataset)),
            params: Params(dataset, first.case),
            baseline,
            current,
            ratio: row.ratio(),
            status: row.status,
            better: row.direction.map(|direction| direction.0),
            better_from: row.direction.map(|direction| direction.1),
            threshold_percent: self.threshold(row),
            noise_percent: Some(row.noise_percent).filter(|noise| noise.is_finite()),
            note: row.note.map(Into::into),
            step: row.step.map(|run| self.file(self.sides[0].order[usize::from(run.get())])),
            change: self.changes.get(&row.pair).copied(),
            is_undecided: row.is_undecided(),
        }
    }

    pub(super) fn all_rows(&self) -> impl Iterator<Item = Shown<'_>> {
        self.judgement.rows.iter().map(|row| self.show(row))
    }

    /// The rows that matter most, in that order, and how many others there are.
    pub(super) fn first_rows(&self) -> (Vec<Shown<'_>>, usize) {
        let rows = &self.judgement.rows;
        let row = |at: &u32| &rows[*at as usize];
        // What decides the verdict is never among the others.
        let rank = |at: u32| {
            (row(&at).status != Status::Regressed, !row(&at).is_undecided(), row(&at).status, at)
        };
        let mut first = BinaryHeap::new();
        for at in 0..rows.len() as u32 {
            first.push(rank(at));
            if first.len() > MOST_SHOWN {
                first.pop();
            }
        }
        let mut order: Vec<u32> = first.into_sorted_vec().into_iter().map(|rank| rank.3).collect();
        order.sort_by_key(|at| row(at).status);
        (order.iter().map(|at| self.show(row(at))).collect(), rows.len() - order.len())
    }
}
