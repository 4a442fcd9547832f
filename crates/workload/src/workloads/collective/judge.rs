//! The result of the collective test on one device.

use accelkit_model::{Measurement, Outcome, Verdict};
use serde::{Deserialize, Serialize};

use crate::runner::encoded::Encoded;
use crate::workload::{Evidence, Judged};
use crate::workloads::advice::advice;

/// What the parent keeps in a member's stats.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Details {
    /// With its version.
    pub library: String,
    pub is_staged: bool,
    /// Such as `among 8 devices`.
    pub company: String,
    /// The all-reduce's bus bandwidth, by which `fleet` compares the nodes.
    pub speed: Option<Measurement>,
}

pub(super) fn judge(&Evidence { device, task, stats, unfinished, .. }: &Evidence<'_>) -> Judged {
    let details: Details = stats.details.as_ref().map(Encoded::decode).unwrap_or_default();
    let (verdict, reason, remedy) = if let Some(fault) = stats.faults.first() {
        let remedy = fault.remedy.clone().unwrap_or_else(|| advice(Some(fault)).to_owned());
        (Verdict::Fail, fault.message.clone(), Some(remedy))
    } else if let Some(problem) = stats.problem.clone() {
        (Verdict::Inconclusive, problem.message, Some(problem.remedy))
    } else if !stats.completed || stats.checked == 0 || stats.wrong > 0 {
        (Verdict::Inconclusive, unfinished.to_owned(), None)
    } else {
        let way = if details.is_staged { ", staged through the host's memory" } else { "" };
        let reason = format!("{} collectives {} were exact{way}", stats.checked, details.company);
        (Verdict::Pass, reason, None)
    };
    let outcome = Outcome {
        remedy,
        engine: Some(details.library).filter(|name| !name.is_empty()),
        proof: (verdict == Verdict::Pass).then(|| "exact".to_owned()),
        memory_planned_bytes: task.case.planned_bytes,
        ..stats.outcome(device, task.workload.name(), verdict, reason)
    };
    let measurement = details.speed.map(|speed| Measurement { device: Some(device.id), ..speed });
    Judged { outcome, measurement, warnings: Vec::new() }
}
