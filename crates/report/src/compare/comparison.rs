//! The verdict, and the document `accelkit.comparison/1`.

use std::collections::BTreeMap;
use std::path::Path;

use accelkit_model::{Code, Problem, Verdict, plain};
use serde::{Serialize, Serializer};

use super::evaluation::Evaluation;
use super::policy::Policy;
use super::profiles::{Attribution, Profiles};
use super::remarks::{Remarks, Sensitivity};
use super::row::Status;
use super::rules::Rules;
use super::side::{Input, Side};
use super::source_checks;
use crate::import::Dataset;
use crate::stored::{Device, Text};

#[derive(Debug, Serialize)]
pub struct Comparison {
    schema: &'static str,
    pub verdict: Verdict,
    baseline: Description,
    current: Description,
    pub counts: BTreeMap<Status, usize>,
    #[serde(rename = "rows", serialize_with = "rows")]
    pub(super) evaluation: Evaluation,
    pub(super) suites: Vec<Suite>,
    pub(super) sensitivity: Option<Sensitivity>,
    #[serde(rename = "profiles", skip_serializing_if = "Option::is_none")]
    pub(super) attribution: Option<Attribution>,
    /// Why there is no pass, apart from the rows that regressed.
    pub failures: Vec<Problem>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

fn rows<S: Serializer>(evaluation: &Evaluation, to: S) -> Result<S::Ok, S::Error> {
    to.collect_seq(evaluation.all_rows())
}

/// The rows of one family, together.
#[derive(Debug, Serialize)]
pub(super) struct Suite {
    /// Their metric or their unit.
    family: Option<String>,
    rows: usize,
    worse_percent: f64,
    noise_percent: f64,
    pub status: Status,
}

#[derive(Debug, Serialize)]
struct Description {
    files: Vec<String>,
    host: Option<Text>,
    devices: Vec<Device>,
}

impl Description {
    fn of(side: &Side, dataset: &Dataset) -> Self {
        let files = side.sources(dataset).iter().map(|it| plain(&it.path.to_string_lossy()));
        Self {
            files: files.collect(),
            host: side.latest_run(dataset).and_then(|(_, run)| run.host.clone()),
            devices: side.devices(dataset).into_iter().cloned().collect(),
        }
    }
}

pub fn compare(
    baseline: Input<'_>,
    current: Input<'_>,
    rules: &Rules,
) -> Result<Comparison, Problem> {
    let (policy, mut dataset) = (Policy::of(rules)?, Dataset::default());
    let mut sides = [
        Side::read(baseline, Some(current), &mut dataset, &policy.hints)?,
        Side::read(current, None, &mut dataset, &policy.hints)?,
    ];
    let profiles = Profiles::take(&mut dataset, &mut sides, &policy.hints, rules.by)?;
    let mut evaluation = Evaluation::of(dataset, sides, policy)?;
    let attribution = profiles.map(|profiles| Attribution::of(profiles, &mut evaluation));
    Ok(Comparison::of(evaluation, attribution))
}

impl Comparison {
    pub(super) fn of(evaluation: Evaluation, attribution: Option<Attribution>) -> Self {
        let (mut remarks, sensitivity) = (Remarks::default(), Sensitivity::of(&evaluation));
        remarks.of_rows(&evaluation);
        source_checks::check(&evaluation, &mut remarks);
        attribution.iter().for_each(|it| it.remark(&evaluation, &mut remarks));
        remarks.of_history(&evaluation);
        sensitivity.into_iter().for_each(|sensitivity| remarks.of_sensitivity(sensitivity));
        remarks.of_suite(&evaluation);
        let Remarks { failures, problems, warnings } = remarks;
        let (dataset, counts) = (&evaluation.dataset, evaluation.counts());
        let suites = evaluation.judgement.shifts.iter().map(|(family, shift)| Suite {
            family: dataset.filled(*family).map(str::to_owned),
            rows: shift.rows,
            worse_percent: shift.worse_percent,
            noise_percent: shift.noise_percent,
            status: shift.status,
        });
        Self {
            schema: "accelkit.comparison/1",
            verdict: match (counts[&Status::Regressed] + failures.len(), problems.len()) {
                (1.., _) => Verdict::Fail,
                (0, 1..) => Verdict::Inconclusive,
                (0, 0) => Verdict::Pass,
            },
            baseline: Description::of(&evaluation.sides[0], dataset),
            current: Description::of(&evaluation.sides[1], dataset),
            counts,
            suites: suites.collect(),
            sensitivity,
            attribution,
            failures,
            problems,
            warnings,
            evaluation,
        }
    }

    /// Whether it fails for more than being slower.
    pub fn has_failed_run(&self) -> bool {
        self.failures.iter().any(|failure| failure.code != Code::SuiteRegressed)
    }

    pub fn has_improved(&self) -> bool {
        self.counts[&Status::Improved] > 0
            || self.suites.iter().any(|suite| suite.status == Status::Improved)
    }

    /// The files that were read.
    pub fn inputs(&self) -> impl Iterator<Item = &Path> {
        let sources = self.evaluation.dataset.sources.iter().map(|source| source.path.as_path());
        sources.chain(self.evaluation.policy.file.as_deref())
    }
}
