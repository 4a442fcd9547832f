//! Holds each device against identical ones, and each host against those with such devices.

use std::collections::BTreeMap;

use accelkit_model::{Problem, counted};
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::cards::Card;
use super::configuration::{self, SETTINGS};
use super::gaps;
use super::members::{self, Found, Members};
use super::options::Options;
use super::outliers::{self, Spread};
use super::summary::Runs;
use super::suspect::{Suspect, Suspicion};
use crate::statistics::commonest;

/// The chance that plain scatter makes any outlier in a whole fleet, which its figures share.
pub(super) const FALSE_ALARM: f64 = 0.01;
const FEWEST_DEVIATIONS: f64 = 3.5;

/// Identical devices.
#[derive(Debug, Serialize)]
pub struct Group {
    pub model: String,
    pub devices: usize,
    pub hosts: usize,
    /// These are what most have.
    pub devices_per_host: usize,
    pub driver: Option<String>,
    pub firmware: Option<String>,
    pub power_limit: Option<String>,
    pub figures: Vec<Spread>,
}

pub(super) struct Findings {
    pub groups: Vec<Group>,
    pub suspects: Vec<Suspect>,
    pub warnings: Vec<Problem>,
}

pub(super) fn examine(runs: &Runs, cards: &[Card<'_>], options: &Options) -> Findings {
    let (models, explained) = (members::by_model(cards), gaps::explained(runs));
    let count: usize = models.values().flat_map(|it| it.figures.values()).map(Vec::len).sum();
    let deviations = -Normal::standard().inverse_cdf(FALSE_ALARM / count.max(1) as f64);
    let limits = (options, deviations.max(FEWEST_DEVIATIONS));
    let (mut found, mut groups) = (Found::default(), Vec::new());
    for (&model, members) in &models {
        let judged = (members.figures.iter()).filter_map(|(&(kind, name), all)| {
            outliers::judge((model, kind, name), all, limits, &mut found)
        });
        let (figures, outliers): (Vec<_>, Vec<_>) = judged.unzip();
        // A device's worst figure is the one that is spelled out.
        let mut outliers = outliers.concat();
        outliers.sort_by(|a, b| b.0.total_cmp(&a.0));
        found.suspects.extend(outliers.into_iter().map(|outlier| outlier.1));
        let [driver, firmware, power_limit] =
            SETTINGS.map(|it| it.judge(model, members, &mut found));
        configuration::checksums(members, &mut found);
        gaps::find(model, members, &explained, &mut found);
        groups.push(Group {
            model: model.to_owned(),
            devices: members.cards,
            hosts: members.hosts.len(),
            devices_per_host: counts(model, members, &mut found),
            driver,
            firmware,
            power_limit,
            figures,
        });
    }
    without_gpus(&models, &mut found);
    Findings { groups, suspects: found.suspects, warnings: found.warnings }
}

/// Returns the usual count.
fn counts(model: &str, members: &Members<'_>, found: &mut Found) -> usize {
    let (usual, _) = commonest(members.hosts.values().map(BTreeMap::len)).unwrap_or_default();
    for (host, own) in members.hosts.iter().filter(|(_, own)| own.len() < usual) {
        let reason =
            format!("it tested {} of {model}, and its peers {usual}", counted(own.len(), "device"));
        found.suspects.push(Suspect::new(host, None, Suspicion::FewerDevices, reason));
    }
    usual
}

/// A host that has lost every GPU tests its CPU, and passes.
fn without_gpus(models: &BTreeMap<&str, Members<'_>>, found: &mut Found) {
    let mut has_gpu = BTreeMap::<&str, bool>::new();
    for (host, own) in models.values().flat_map(|members| &members.hosts) {
        *has_gpu.entry(host).or_default() |= own.keys().any(|id| *id != "cpu");
    }
    let bare: Vec<&str> = has_gpu.iter().filter(|it| !it.1).map(|it| *it.0).collect();
    for host in bare.iter().filter(|_| 2 * bare.len() <= has_gpu.len()) {
        let reason = "it tested no GPU, and its peers did".to_owned();
        found.suspects.push(Suspect::new(host, None, Suspicion::FewerDevices, reason));
    }
}
