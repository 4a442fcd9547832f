//! What is asked about a fleet.

use std::time::Duration;

use accelkit_model::{Code, word};

use super::suspect::Suspicion;

#[derive(Clone, Debug)]
pub struct Options {
    pub expected: Vec<String>,
    pub job: Job,
    /// For results that belong to no job: how long before the newest one they may have started.
    pub stale_after: Duration,
    /// The least gaps that make an outlier.
    pub tolerance_percent: f64,
    pub tolerance_celsius: f64,
    /// Codes that make no suspect.
    pub allow: Vec<String>,
}

impl Options {
    pub(super) fn allows(&self, code: &str) -> bool {
        self.allow.iter().any(|allowed| allowed == code)
    }
}

/// A warning's code, or that of a trend or of a difference which a site may have chosen.
pub fn allowed(text: &str) -> Result<String, String> {
    let text = text.trim().to_lowercase();
    let settings = [Suspicion::OtherDriver, Suspicion::OtherFirmware, Suspicion::OtherPowerLimit];
    let trends = [Suspicion::GettingSlower, Suspicion::GettingHotter, Suspicion::GatheringErrors];
    let chosen: Vec<String> = settings.into_iter().chain(trends).map(word).collect();
    let is_known = chosen.contains(&text) || text.parse().ok().and_then(Code::rule).is_some();
    is_known
        .then_some(text)
        .ok_or_else(|| format!("write a warning's code, or {}", chosen.join(", ")))
}

/// Whose results count.
#[derive(Clone, Debug)]
pub enum Job {
    Newest,
    Named(String),
    Any,
}
