//! What several runs of the same cards have shown.

use jiff::Timestamp;
use serde::Serialize;

use crate::fleet::cards::Appearance;
use crate::fleet::suspect::Suspicion;

#[derive(Debug, Serialize)]
pub struct History {
    pub first_started: Option<Timestamp>,
    /// The most comparable ones that a card has.
    pub runs: usize,
    /// Those with enough comparable runs to show a trend.
    pub devices: usize,
    pub trends: Vec<Trend>,
    pub moves: Vec<Move>,
}

/// Where a card was in one run.
#[derive(Debug, Serialize)]
pub struct Place {
    pub host: String,
    pub device: String,
    pub pci: Option<String>,
    pub started: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
pub struct Identity {
    pub model: String,
    pub serial: Option<String>,
    pub uuid: Option<String>,
}

/// A figure of one card that has become worse.
#[derive(Debug, Serialize)]
pub struct Trend {
    pub code: Suspicion,
    /// It has peers, and they do not share the trend.
    pub stands_out: bool,
    pub host: String,
    pub device: String,
    #[serde(flatten)]
    pub card: Identity,
    pub kind: String,
    pub name: String,
    pub unit: String,
    /// The median before the change, and the latest value.
    pub before: Option<f64>,
    pub now: f64,
    pub runs: Vec<Observation>,
}

#[derive(Debug, Serialize)]
pub struct Observation {
    #[serde(flatten)]
    pub place: Place,
    pub value: f64,
    /// The median of that round, if it had enough cards.
    pub peers: Option<f64>,
}

#[derive(Debug, Serialize)]
pub struct Move {
    #[serde(flatten)]
    pub card: Identity,
    pub from: Place,
    pub to: Place,
}

impl From<&Appearance<'_>> for Place {
    fn from(Appearance { host, run, unit, .. }: &Appearance<'_>) -> Self {
        let pci = unit.pci.as_deref().map(str::to_owned);
        Self { host: (*host).to_owned(), device: unit.id.to_string(), pci, started: run.started }
    }
}

impl From<&Appearance<'_>> for Identity {
    fn from(Appearance { unit, .. }: &Appearance<'_>) -> Self {
        let [serial, uuid] = [&unit.serial, &unit.uuid].map(|it| it.as_deref().map(str::to_owned));
        Self { model: unit.model.to_string(), serial, uuid }
    }
}

impl Place {
    pub(super) fn slot(&self) -> (&str, &str) {
        (&self.host, self.pci.as_deref().unwrap_or(&self.device))
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.host, self.device)
    }
}
