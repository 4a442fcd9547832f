//! The warnings of the hosts' own runs, gathered by their code.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{Code, hostlist};
use serde::Serialize;

use super::options::Options;
use super::summary::{Runs, Summary, Warning};
use super::suspect::{Suspect, Suspicion};

/// A narrow slot, or a bridge that was not fitted.
const OF_THE_BUILD: [Code; 3] = [Code::PcieDegraded, Code::NvlinkDown, Code::LinkDown];

#[derive(Debug, Serialize)]
pub struct HostWarning {
    pub code: String,
    pub count: usize,
    pub hosts: usize,
    pub hostlist: String,
    /// The first of them, and its host.
    pub host: String,
    pub message: String,
    pub remedy: String,
}

/// A warning that asks for work on a card makes a suspect, unless it is how most hosts were built.
pub(super) fn gather(runs: &Runs, options: &Options) -> (Vec<HostWarning>, Vec<Suspect>) {
    let mut by_code = BTreeMap::<&str, Vec<(&str, &Warning, &Summary)>>::new();
    for (host, run) in runs {
        run.warnings
            .iter()
            .for_each(|it| by_code.entry(&it.code).or_default().push((host, it, run)));
    }
    let fleet = runs.iter().map(|(host, _)| host).collect::<BTreeSet<_>>().len();
    let (mut warnings, mut suspects) = (Vec::new(), Vec::new());
    for (code, all) in by_code {
        let hosts: BTreeSet<&str> = all.iter().map(|it| it.0).collect();
        let is_usual = hosts.len() > 1 && 2 * hosts.len() > fleet;
        let is_by_design = is_usual && code.parse().is_ok_and(|code| OF_THE_BUILD.contains(&code));
        let stands_out = !is_by_design && !options.allows(code);
        for (host, warning, run) in all.iter().filter(|it| stands_out && it.1.is_serious) {
            let reason = format!("{code}: {}", warning.message);
            let suspect = Suspect::new(host, warning.device.as_deref(), Suspicion::Warned, reason);
            suspects.push(run.identify(suspect));
        }
        let (host, first, _) = all[0];
        warnings.push(HostWarning {
            code: code.to_owned(),
            count: all.len(),
            hosts: hosts.len(),
            hostlist: hostlist::compress(hosts.into_iter().filter(|it| hostlist::is_host_name(it))),
            host: host.to_owned(),
            message: first.message.to_string(),
            remedy: first.remedy.to_string(),
        });
    }
    // The rare ones are the telling ones.
    warnings.sort_by_key(|warning| warning.hosts);
    (warnings, suspects)
}
