//! Says how much of the difference each row explains, and by which cause.

use std::collections::BTreeSet;

use accelkit_model::{Code, Problem};
use serde::Serialize;

use super::figures::{Newest, Profiles};
use super::noise::{Judge, Subject};
use super::totals::Total;
use crate::compare::evaluation::Evaluation;
use crate::compare::remarks::Remarks;
use crate::compare::row::{Change, Row, Status};
use crate::profile::Grouping;

/// Times are in milliseconds.
#[derive(Debug, Serialize)]
pub(in crate::compare) struct Attribution {
    pub(super) by: Grouping,
    pub(super) causes: Causes,
    pub(super) groups: Vec<Group>,
    #[serde(skip)]
    pub(super) profiles: Profiles,
}

/// The first four add up to the change in the total.
#[derive(Debug, Default, Serialize)]
pub(super) struct Causes {
    pub speed: f64,
    pub calls: f64,
    pub new: f64,
    pub vanished: f64,
    pub idle: Option<f64>,
}

/// One name under a grouping that is not judged.
#[derive(Debug, Serialize)]
pub(super) struct Group {
    pub by: Grouping,
    pub name: String,
    pub baseline: f64,
    pub current: f64,
}

impl Profiles {
    fn groups(&self) -> Vec<Group> {
        let mut groups = Vec::new();
        for (by, [before, after]) in &self.others {
            let names: BTreeSet<&String> = before.keys().chain(after.keys()).collect();
            let first = groups.len();
            groups.extend(names.into_iter().map(|name| {
                let [baseline, current] =
                    [before, after].map(|it| it.get(name).map_or(0.0, |it| it.time));
                Group { by: *by, name: name.clone(), baseline, current }
            }));
            let size = |it: &Group| (it.current - it.baseline).abs();
            groups[first..].sort_by(|a, b| size(b).total_cmp(&size(a)));
        }
        groups
    }
}

fn change_of(row: &Row, totals: [Option<&Total>; 2]) -> Change {
    let [baseline, current] =
        [row.baseline, row.current].map(|it| if it.is_nan() { 0.0 } else { it });
    let [baseline_calls, current_calls] = totals.map(|total| total.map(|it| it.calls));
    let calls = baseline_calls.zip(current_calls).filter(|(before, after)| *before.min(after) > 0);
    // Speed is of the calls that both sides made. Further ones may be of other sizes.
    let from_speed = calls.map(|(before, after)| {
        let shared = before.min(after) as f64;
        current * (shared / after as f64) - baseline * (shared / before as f64)
    });
    Change {
        kind: totals.into_iter().flatten().find_map(|total| total.kind),
        baseline_calls,
        current_calls,
        change: current - baseline,
        from_speed,
        from_calls: from_speed.map(|it| current - baseline - it),
        explains_percent: None,
    }
}

impl Attribution {
    /// Leaves the rows ranked, with the two totals last.
    pub(in crate::compare) fn of(profiles: Profiles, evaluation: &mut Evaluation) -> Self {
        let has_history = evaluation.sides[0].order.len() > 1;
        let judge = Judge::new(&profiles, has_history, evaluation.judgement.rows.len());
        let (mut causes, mut ranked) = (Causes::default(), Vec::new());
        for mut row in std::mem::take(&mut evaluation.judgement.rows) {
            let (subject, threshold) =
                (Subject::of(&profiles, evaluation, &row), evaluation.threshold(&row) / 100.0);
            let change = change_of(
                &row,
                if let Subject::Named(totals) = subject { totals } else { [None; 2] },
            );
            let weight = judge.revise(&mut row, &subject, threshold);
            let rank = match (subject, row.status) {
                (Subject::Total, _) => -1.0,
                (Subject::Idle, _) => {
                    causes.idle = Some(change.change);
                    -2.0
                }
                (_, status) => {
                    causes.add(status, &change);
                    weight.max(0.0)
                }
            };
            ranked.push((rank, row, change));
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        let net = causes.speed + causes.calls + causes.new + causes.vanished;
        for (rank, row, change) in ranked {
            let explains_percent =
                Some(100.0 * change.change / net).filter(|it| it.is_finite() && rank >= 0.0);
            evaluation.changes.insert(row.pair, Change { explains_percent, ..change });
            evaluation.judgement.rows.push(row);
        }
        if !profiles.newest[0].is_whole {
            evaluation.judgement.shifts.clear();
        }
        Self { by: profiles.by, causes, groups: profiles.groups(), profiles }
    }

    pub(in crate::compare) fn remark(&self, evaluation: &Evaluation, remarks: &mut Remarks) {
        let [before, after]: &[Newest; 2] = &self.profiles.newest;
        if !before.is_whole {
            let message = "the baseline's profile is not whole, so nothing can count as slower";
            remarks.problems.push(Problem::new(Code::PartialRun, message, "Record it again."));
        }
        let rows = &evaluation.judgement.rows;
        let total = rows
            .iter()
            .find(|row| matches!(Subject::of(&self.profiles, evaluation, row), Subject::Total));
        let allowed = total.filter(|row| row.status != Status::Regressed);
        let allowed = allowed.map(|row| row.baseline * evaluation.threshold(row) / 100.0);
        // Between kinds, calls are of other kernels, and their number means nothing.
        if self.by != Grouping::Kind
            && allowed.is_some_and(|it| self.causes.speed > it && -self.causes.calls > it)
        {
            let message = "calls have become slower, and there are fewer of them";
            let remedy = "Profile a fixed amount of work, and not a fixed time.";
            remarks.problems.push(Problem::new(Code::DifferentWork, message, remedy));
        }
        let own = after.warnings.iter().filter(|it| !before.warnings.contains(it));
        remarks.warnings.extend(before.warnings.iter().chain(own).cloned());
    }
}

impl Causes {
    fn add(&mut self, status: Status, change: &Change) {
        match status {
            Status::New => self.new += change.change,
            Status::Missing => self.vanished += change.change,
            _ => {
                self.calls += change.from_calls.unwrap_or(0.0);
                self.speed += change.from_speed.unwrap_or(change.change);
            }
        }
    }
}
