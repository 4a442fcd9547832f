//! A host or a device that stands out, and why.

use accelkit_model::Verdict;
use serde::Serialize;

/// From the most serious to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Suspicion {
    Failed,
    Missing,
    Unreadable,
    Unfinished,
    Stale,
    FewerDevices,
    Warned,
    OtherChecksums,
    Slow,
    LowBandwidth,
    Hot,
    GatheringErrors,
    GettingSlower,
    GettingHotter,
    OtherDriver,
    OtherFirmware,
    OtherPowerLimit,
    ClockAhead,
    Untested,
    Uncompared,
}

impl Suspicion {
    pub(super) fn verdict(self) -> Verdict {
        if self >= Self::Untested { Verdict::Inconclusive } else { Verdict::Fail }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub host: String,
    pub device: Option<String>,
    pub code: Suspicion,
    pub reason: String,
    /// `--inject` caused it.
    pub planted: bool,
    pub serial: Option<String>,
    pub uuid: Option<String>,
    pub pci: Option<String>,
}

impl Suspect {
    pub(super) fn new(host: &str, device: Option<&str>, code: Suspicion, reason: String) -> Self {
        let (host, device) = (host.to_owned(), device.map(str::to_owned));
        Self { host, device, code, reason, planted: false, serial: None, uuid: None, pci: None }
    }
}
