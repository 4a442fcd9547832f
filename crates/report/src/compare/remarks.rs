//! What the rows and the history say beyond the rows' statuses.

use std::collections::BTreeMap;

use accelkit_model::{Code, Problem, counted, quoted};
use serde::Serialize;

use super::evaluation::Evaluation;
use super::join::advice;
use super::row::{Row, Status};
use crate::median;

const MOST_NAMED: usize = 3;
const QUIETER: &str = "Measure for longer or on a quieter machine, or compare several new runs.";
/// A change is well above the threshold at this many times it.
const WELL_ABOVE: f64 = 2.0;

#[derive(Debug, Default)]
pub(super) struct Remarks {
    pub failures: Vec<Problem>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// How large a change could have been seen, in the rows whose noise is well above their threshold.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Sensitivity {
    pub rows: usize,
    pub median_percent: f64,
    pub worst_percent: f64,
}

impl Sensitivity {
    pub(super) fn of(evaluation: &Evaluation) -> Option<Self> {
        let is_hidden = |row: &&Row| {
            matches!(row.status, Status::Unchanged | Status::Noisy)
                && row.noise_percent.is_finite()
                && f64::from(row.noise_percent) > WELL_ABOVE * evaluation.threshold(row)
        };
        let rows = evaluation.judgement.rows.iter().filter(is_hidden);
        let noises: Vec<f64> = rows.map(|row| row.noise_percent.into()).collect();
        Some(Self {
            rows: noises.len(),
            worst_percent: noises.iter().copied().reduce(f64::max)?,
            median_percent: median(noises)?,
        })
    }
}

impl Remarks {
    pub(super) fn of_rows(&mut self, evaluation: &Evaluation) {
        let Evaluation { dataset, sides, pairs, policy, judgement, .. } = evaluation;
        let undecided = judgement.rows.iter().filter(|row| row.is_undecided());
        if let count @ 1.. = undecided.clone().count() {
            let named = undecided.take(MOST_NAMED).map(|row| evaluation.show(row));
            let named = named.map(|row| format!("{} ({})", row.title(), row.note.unwrap_or("")));
            let message = format!(
                "{} could not be compared: {}{}",
                counted(count, "row"),
                named.collect::<Vec<_>>().join("; "),
                if count > MOST_NAMED { "; and others" } else { "" }
            );
            self.problems.push(Problem::new(Code::NoValue, message, "Measure again."));
        }
        let is_loose = |row: &&Row| {
            !row.is_undecided()
                && (matches!(row.status, Status::Missing | Status::Noisy) || row.note.is_some())
        };
        let loose = judgement.rows.iter().filter(is_loose).count();
        if policy.strict && loose > 0 {
            let message =
                format!("{} could not be decided, which --strict forbids", counted(loose, "row"));
            let remedy = "Run every case, on a quiet machine.";
            self.problems.push(Problem::new(Code::Strict, message, remedy));
        }
        let is_common =
            |row: &Row| !row.baseline.is_nan() && (!row.current.is_nan() || row.is_undecided());
        if !judgement.rows.iter().any(is_common) {
            let message = "the two have no figure in common";
            self.problems.push(Problem::new(
                Code::NothingInCommon,
                message,
                advice(dataset, sides),
            ));
        }
        if let Some((count, first)) = judgement.valueless {
            let name = quoted(dataset.text(dataset.figure(pairs.get(first).first()).name));
            let message = format!(
                "{} had no value on either side, such as one of {name}",
                counted(count, "row")
            );
            let remedy = "Measure it, or pass --ignore.";
            self.warnings.push(Problem::new(Code::LeftOut, message, remedy));
        }
        let figures = judgement.rows.iter().map(|row| dataset.figure(pairs.get(row.pair).first()));
        self.warnings.extend(policy.unused(dataset, figures));
    }

    pub(super) fn of_suite(&mut self, evaluation: &Evaluation) {
        let shifts = &evaluation.judgement.shifts;
        let subject = |family, rows| match evaluation.dataset.filled(family) {
            Some(name) if shifts.len() > 1 => format!("the {rows} rows of {}", quoted(name)),
            _ => format!("{rows} rows"),
        };
        let regressed = shifts.iter().filter(|(_, shift)| shift.status == Status::Regressed);
        for (family, shift) in regressed.take(MOST_NAMED) {
            let message = format!(
                "{} are together {:.1}% worse, where noise explains {:.1}%",
                subject(*family, shift.rows),
                shift.worse_percent,
                shift.noise_percent
            );
            let remedy = "Look for a cause that they share, in the code or in the machine.";
            self.failures.push(Problem::new(Code::SuiteRegressed, message, remedy));
        }
        let hidden = shifts.iter().filter(|(_, shift)| {
            !shift.has_moved() && shift.noise_percent > WELL_ABOVE * shift.threshold_percent
        });
        for (family, shift) in hidden.take(MOST_NAMED) {
            let message = format!(
                "a change common to {} could be seen only from {:.0}%",
                subject(*family, shift.rows),
                shift.noise_percent
            );
            self.warnings.push(Problem::new(Code::HighNoise, message, QUIETER));
        }
    }

    pub(super) fn of_sensitivity(&mut self, sensitivity: Sensitivity) {
        let Sensitivity { rows, median_percent, worst_percent } = sensitivity;
        let message = format!(
            "in {} a change could be seen only from about {median_percent:.0}%, and in the noisiest \
             from {worst_percent:.0}%",
            counted(rows, "row")
        );
        self.warnings.push(Problem::new(Code::HighNoise, message, QUIETER));
    }

    pub(super) fn of_history(&mut self, evaluation: &Evaluation) {
        let mut steps = BTreeMap::new();
        for row in &evaluation.judgement.rows {
            if let Some(run) = row.step {
                steps.entry(run).or_insert((0, row)).0 += 1;
            }
        }
        for (count, row) in steps.into_values().rev().take(MOST_NAMED) {
            let row = evaluation.show(row);
            let message = format!(
                "the history has a step at {} in {}, such as {}",
                row.step.as_deref().unwrap_or(""),
                counted(count, "row"),
                row.title()
            );
            let remedy = "The runs since then are the baseline: if it was not meant, remove them.";
            self.warnings.push(Problem::new(Code::HistoryStep, message, remedy));
        }
        for &source in evaluation.judgement.outlier_runs.iter().take(MOST_NAMED) {
            let message = format!("the run in {} is far from the others", evaluation.file(source));
            let remedy = "It does not count as noise, and can be removed.";
            self.warnings.push(Problem::new(Code::OutlierRun, message, remedy));
        }
    }
}
