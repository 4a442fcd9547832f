//! A site's decisions to raise, lower or waive findings.

use std::collections::BTreeMap;

use accelkit_model::{
    CheckFinding, Code, Override, OverrideAction, Problem, Run, Severity, Verdict,
};
use accelkit_report::spec::Spec;

use crate::policy::NEVER_ALLOWED;

pub(super) struct Overrides {
    /// Of several for one code, the last in the file.
    current: BTreeMap<Code, Override>,
    expired: Vec<Override>,
}

/// Whether no site can call a check that has it a pass: the load was wrong or did not end. A site
/// can do without a card.
fn forbids_a_pass(code: Code) -> bool {
    let is_of_a_load =
        NEVER_ALLOWED.contains(&code) && ![Code::MissingGpu, Code::DeviceLost].contains(&code);
    is_of_a_load || [Code::PastDeadline, Code::Unfinished].contains(&code)
}

impl Overrides {
    /// Those for the run's host, on its day.
    pub(super) fn of(spec: &Spec, run: &Run) -> Self {
        let (current, expired): (Vec<_>, Vec<_>) =
            spec.overrides(&run.host).into_iter().partition(|it| it.holds_at(run.started));
        Self { current: current.into_iter().map(|it| (it.code, it)).collect(), expired }
    }

    pub(super) fn raises(&self, code: Code) -> bool {
        self.current.get(&code).is_some_and(|it| it.action == OverrideAction::Raise)
    }

    /// As `burn --allow` takes them, so that its results agree with the check.
    pub(super) fn allowed(&self) -> Vec<Code> {
        let codes = self.current.keys().copied();
        codes.filter(|code| !self.raises(*code) && !NEVER_ALLOWED.contains(code)).collect()
    }

    pub(super) fn apply(&self, findings: &mut Vec<CheckFinding>) {
        findings.extend(self.expired.iter().filter_map(|Override { code, expires, .. }| {
            let message = format!("the override of {code} expired on {}", (*expires)?);
            let problem = Problem::new(Code::OverrideExpired, message, "Renew it, or take it out.");
            Some(CheckFinding::new(problem, Verdict::Pass))
        }));
        for finding in findings {
            let Some(rule) = self.current.get(&finding.problem.code) else { continue };
            let mildest =
                if forbids_a_pass(rule.code) { Verdict::Inconclusive } else { Verdict::Pass };
            let mildest = mildest.min(finding.verdict);
            (finding.verdict, finding.severity) = match rule.action {
                OverrideAction::Raise => (Verdict::Fail, Severity::Error),
                OverrideAction::Lower => (mildest, Severity::Warning),
                OverrideAction::Waive => (mildest, finding.severity),
            };
            (finding.waived, finding.overridden) =
                (rule.action == OverrideAction::Waive, Some(rule.clone()));
        }
    }
}
