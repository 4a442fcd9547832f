//! One device's result in the link test.

use accelkit_model::{Outcome, Verdict};

use crate::workload::{Evidence, Judged};

pub(super) fn judge(&Evidence { device, task, stats, unfinished, .. }: &Evidence<'_>) -> Judged {
    let (verdict, reason, remedy) = if let Some(first) = stats.faults.first() {
        let reasons: Vec<_> = stats.faults.iter().map(|fault| &*fault.message).collect();
        let remedy = first.remedy.clone().filter(|remedy| !remedy.is_empty());
        let usual = || crate::workloads::advice::advice(Some(first)).to_owned();
        (Verdict::Fail, reasons.join(", and "), Some(remedy.unwrap_or_else(usual)))
    } else if let Some(problem) = stats.problem.clone() {
        (Verdict::Inconclusive, problem.message, Some(problem.remedy))
    } else if !stats.completed || stats.checked == 0 {
        (Verdict::Inconclusive, unfinished.to_owned(), None)
    } else {
        (Verdict::Pass, "no copy went wrong through any fault of its own".to_owned(), None)
    };
    let outcome = Outcome {
        remedy,
        memory_planned_bytes: task.case.planned_bytes,
        ..stats.outcome(device, task.workload.name(), verdict, reason)
    };
    Judged { outcome, measurement: None, warnings: Vec::new() }
}
