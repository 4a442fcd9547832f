//! A check as JUnit XML: a case for the node, and one for each device.

use accelkit_model::{Check, CheckFinding, DeviceId, Problem, Verdict};

use super::text::described;
use crate::junit::{document, test_case};

/// The findings of one of the chosen devices, or with `None` all the others.
pub(super) fn findings_of(check: &Check, device: Option<DeviceId>) -> Vec<&CheckFinding> {
    let is_chosen = |id: &DeviceId| check.devices.iter().any(|chosen| chosen.id == *id);
    check.findings.iter().filter(|finding| finding.device.filter(is_chosen) == device).collect()
}

/// A device with no finding of its own has not passed if something kept the check from its work.
pub(super) fn verdict_of(check: &Check, device: Option<DeviceId>) -> Verdict {
    let verdicts = |device| findings_of(check, device).into_iter().map(|it| it.verdict);
    let doubts = verdicts(None).filter(|verdict| *verdict == Verdict::Inconclusive);
    verdicts(device).chain(doubts).max().unwrap_or(Verdict::Pass)
}

pub fn to_junit(check: &Check) -> String {
    let (host, name) = (&check.run.host, format!("{} check", check.level));
    let case = |device: Option<DeviceId>| {
        let findings = findings_of(check, device);
        let class = device.map_or_else(|| host.clone(), |id| format!("{host}.{id}"));
        let cause = findings.iter().find(|finding| finding.verdict != Verdict::Pass);
        let message = cause.map_or("the node was not checked in full", |it| &it.problem.message);
        let lines = findings.iter().map(|it| format!("[{}] {}\n", it.problem.code, described(it)));
        test_case(
            &class,
            &name,
            Some(verdict_of(check, device)),
            message,
            &lines.collect::<String>(),
        )
    };
    let devices = check.devices.iter().map(|device| Some(device.id));
    let warnings: Vec<Problem> = check.warnings().map(|it| it.problem.clone()).collect();
    let started = check.run.started.to_string();
    let about = [("hostname", &**host), ("timestamp", started.trim_end_matches('Z'))];
    document(
        "accelkit check",
        &about,
        [None].into_iter().chain(devices).map(case).collect(),
        &warnings,
    )
}
