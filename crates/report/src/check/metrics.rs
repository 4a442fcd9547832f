//! A check as a file for node_exporter's text-file collector.

use std::collections::BTreeSet;

use accelkit_model::{Check, Verdict, word};

use crate::prometheus::Page;

pub fn to_metrics(check: &Check) -> String {
    let mut page = Page::default();
    for verdict in [Verdict::Pass, Verdict::Inconclusive, Verdict::Fail] {
        let labels = [("level", check.level.to_string()), ("verdict", word(verdict))];
        let is_current = u8::from(verdict == check.run.verdict).into();
        page.add("check_verdict", "1 for the verdict of the last check.", &labels, is_current);
    }
    // The collector refuses a file that has one series twice.
    let findings =
        check.findings.iter().map(|it| (it.problem.code, it.device, it.severity, it.waived));
    for (code, device, severity, waived) in findings.collect::<BTreeSet<_>>() {
        let labels = [
            ("code", code.to_string()),
            ("device", device.map(|id| id.to_string()).unwrap_or_default()),
            ("severity", word(severity)),
            ("waived", waived.to_string()),
        ];
        page.add("check_finding", "1 for each finding of the last check.", &labels, 1.0);
    }
    let ended = check.run.finished.unwrap_or(check.run.started).as_second() as f64;
    page.add("check_timestamp_seconds", "When the last check ended.", &[], ended);
    page.text()
}
