//! A check as one line for a scheduler, and as a list for people.

use std::collections::BTreeSet;

use accelkit_model::{
    Check, CheckFinding, OverrideAction, Verdict, counted, plain, shortened, word,
};

use crate::Layout;
use crate::page::Tone;

/// So that the rest of the line is seen too where a drain reason is cut short.
const LONGEST_MESSAGE: usize = 140;
const MAX_CODES: usize = 3;

/// Such as `; 2 warnings (pcie-degraded)`.
fn tally<'a>(
    findings: impl Iterator<Item = &'a CheckFinding>,
    what: impl Fn(usize) -> String,
) -> String {
    let all: Vec<_> = findings.map(|finding| finding.problem.code.to_string()).collect();
    let mut seen = BTreeSet::new();
    let mut codes: Vec<&str> =
        all.iter().map(String::as_str).filter(|it| seen.insert(*it)).collect();
    if codes.len() > MAX_CODES {
        codes.splice(MAX_CODES.., ["..."]);
    }
    if all.is_empty() {
        String::new()
    } else {
        format!("; {} ({})", what(all.len()), codes.join(", "))
    }
}

/// It has no line break, no quotation mark for Slurm to strip, and no `|` for Nagios to split at.
pub fn line(check: &Check) -> String {
    let mut serious = check.findings.iter().filter(|finding| finding.verdict != Verdict::Pass);
    let cause = match serious.next() {
        Some(CheckFinding { problem, .. }) => {
            format!("{}: {}", problem.code, shortened(&problem.message, LONGEST_MESSAGE))
        }
        None => {
            let noun = if check.devices.iter().any(|it| it.id == accelkit_model::DeviceId::CPU) {
                "device"
            } else {
                "GPU"
            };
            format!("{} passed the {} check", counted(check.devices.len(), noun), check.level)
        }
    };
    let tallies = [
        tally(serious, |count| format!("{count} more")),
        tally(check.warnings(), |count| counted(count, "warning")),
        tally(check.findings.iter().filter(|it| it.waived), |count| format!("{count} waived")),
    ];
    let verdict = word(check.run.verdict).to_uppercase();
    plain(&format!("{verdict}: {cause}{}", tallies.concat())).replace('"', "'").replace('|', "/")
}

/// The message and the remedy, with what the site has decided.
pub(super) fn described(finding: &CheckFinding) -> String {
    let Some(rule) = &finding.overridden else { return finding.problem.to_string() };
    let done = match rule.action {
        OverrideAction::Raise => "Raised",
        OverrideAction::Lower => "Lowered",
        OverrideAction::Waive => "Waived",
    };
    let until = rule.expires.map(|day| format!(" until {day}")).unwrap_or_default();
    format!("{} {done}{until}: {}", finding.problem, rule.reason)
}

/// A paragraph for each finding.
pub fn details(findings: &[CheckFinding], layout: Layout) -> Vec<String> {
    let paragraph = |finding: &CheckFinding| {
        let (tone, label) = match finding.verdict {
            Verdict::Fail => (Tone::Bad, "error"),
            Verdict::Inconclusive => (Tone::Doubt, "unchecked"),
            Verdict::Pass if finding.waived => (Tone::Plain, "waived"),
            Verdict::Pass => (Tone::Doubt, "warning"),
        };
        let lead = format!("{} [{}] ", tone.paint(label), finding.problem.code);
        layout.paragraph(&lead, 2, &plain(&described(finding)))
    };
    findings.iter().map(paragraph).collect()
}
