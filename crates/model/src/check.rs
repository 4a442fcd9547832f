//! What `check` found on a node, and what its site makes of that.

use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::{
    Code, DeviceId, DeviceRecord, Effect, Finding, Owner, Problem, Run, Severity, Verdict, word,
};

/// Each does all that the one before does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Passive,
    Short,
    Full,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OverrideAction {
    /// To a failure.
    Raise,
    /// To a warning.
    Lower,
    Waive,
}

/// A site's decision about every finding with one code.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Override {
    pub code: Code,
    pub action: OverrideAction,
    pub reason: String,
    /// The last day, in UTC, on which it holds.
    pub expires: Option<Date>,
}

impl Override {
    pub fn holds_at(&self, time: Timestamp) -> bool {
        self.expires.is_none_or(|day| TimeZone::UTC.to_datetime(time).date() <= day)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CheckFinding {
    #[serde(flatten)]
    pub problem: Problem,
    pub device: Option<DeviceId>,
    /// The best that the check can end in because of it, so a warning has `Pass`.
    pub verdict: Verdict,
    /// An error fails the check, unless it is waived.
    pub severity: Severity,
    pub waived: bool,
    /// These two are for a difference from the specification.
    pub expected: Option<String>,
    pub found: Option<String>,
    #[serde(rename = "override")]
    pub overridden: Option<Override>,
}

impl CheckFinding {
    /// It concerns the device that its message names, if that is just one.
    pub fn new(problem: Problem, verdict: Verdict) -> Self {
        let device = <[DeviceId; 1]>::try_from(problem.devices()).ok().map(|[one]| one);
        let severity = if verdict == Verdict::Fail { Severity::Error } else { Severity::Warning };
        let (expected, found, overridden) = (None, None, None);
        Self { problem, device, verdict, severity, waived: false, expected, found, overridden }
    }

    pub fn about(mut self, device: DeviceId) -> Self {
        self.problem.name_device(device);
        Self { device: Some(device), ..self }
    }
}

/// An error fails a node on which no job could rely. One that may be this process's alone, such as
/// a missing library or permission, only leaves the node unchecked.
impl From<Finding> for CheckFinding {
    fn from(Finding { problem, severity, device }: Finding) -> Self {
        let may_be_ours =
            matches!(problem.owner, Some(Owner::Setup | Owner::Library | Owner::Accelkit) | None);
        let verdict = match (severity, problem.effect()) {
            (Severity::Warning, _) => Verdict::Pass,
            (_, Some(Effect::Fail | Effect::FailAcceptance)) => Verdict::Fail,
            (_, Some(Effect::Unfit)) if !may_be_ours => Verdict::Fail,
            _ => Verdict::Inconclusive,
        };
        device.into_iter().fold(Self::new(problem, verdict), Self::about)
    }
}

/// It is saved as a run with more fields, so that whatever reads a run reads it too.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Check {
    /// The load's, or one with no results. Its verdict is the check's.
    #[serde(flatten)]
    pub run: Run,
    pub level: Level,
    /// The name of the specification's kind of node that it was held against.
    pub node: Option<String>,
    pub devices: Vec<DeviceRecord>,
    /// The most serious first.
    pub findings: Vec<CheckFinding>,
}

impl Check {
    /// Those that change no verdict, and that the site has not waived.
    pub fn warnings(&self) -> impl Iterator<Item = &CheckFinding> {
        self.findings.iter().filter(|it| it.verdict == Verdict::Pass && !it.waived)
    }
}
