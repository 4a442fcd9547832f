//! Everything that the link test has measured so far.

use std::collections::HashMap;

use accelkit_model::{DeviceId, Fault, LinkPath, PathState, Problem, Traffic, counted};
use accelkit_report::median;

use super::protocol::{Measured, Path, Trouble};
use super::sites::Sites;
use super::steps::Step;

/// What is known of a path beyond what the result file holds.
#[derive(Clone, Debug, Default)]
pub(super) struct Evidence {
    pub fault: Option<Fault>,
    /// Why its runtime made no copies.
    pub problem: Option<Problem>,
    pub refusal: Option<String>,
    /// Of its latest copies, in GB/s.
    pub rates: Vec<f64>,
    pub copy_seconds: f64,
}

pub(super) struct Record<'a> {
    pub sites: Sites<'a>,
    pub bytes: u64,
    pub paths: Vec<LinkPath>,
    /// One for each path.
    pub evidence: Vec<Evidence>,
    places: HashMap<(Traffic, Path), usize>,
}

impl<'a> Record<'a> {
    pub(super) fn new(sites: Sites<'a>, bytes: u64, steps: &[Step]) -> Self {
        let keys = || steps.iter().flat_map(|step| step.paths.iter().map(|&it| (step.traffic, it)));
        let id = |member: Option<usize>| Some(sites.all[member?].id);
        let untested = |(traffic, path): (Traffic, Path)| {
            let path = LinkPath::untested(id(path.from), id(path.to), traffic);
            let route = path.pair().map(|(a, b)| sites.topology.route(a, b).kind);
            LinkPath { route, reason: Some("it was not reached".to_owned()), ..path }
        };
        let paths: Vec<_> = keys().map(untested).collect();
        let (evidence, places) =
            (vec![Evidence::default(); paths.len()], keys().zip(0..).collect());
        Self { sites, bytes, paths, evidence, places }
    }

    pub(super) fn path(&self, traffic: Traffic, path: Path) -> &LinkPath {
        &self.paths[self.places[&(traffic, path)]]
    }

    /// A path that is measured again keeps its better speed, and any fault.
    pub(super) fn add(&mut self, traffic: Traffic, path: Path, measured: Measured) {
        let at = self.places[&(traffic, path)];
        let (path, evidence) = (&mut self.paths[at], &mut self.evidence[at]);
        let to_rate = |seconds: &f64| self.bytes as f64 / seconds / 1e9;
        let rates: Vec<_> =
            measured.seconds.iter().map(to_rate).filter(|it| it.is_finite()).collect();
        let rate = median(rates.iter().copied());
        if rate > path.gigabytes_per_second {
            let idle = 1.0 - measured.copy_seconds / measured.loop_seconds;
            (path.gigabytes_per_second, evidence.rates) = (rate, rates);
            path.check_percent = Some(100.0 * idle.max(0.0));
        }
        (path.checked, path.wrong) = (path.checked + measured.checked, path.wrong + measured.wrong);
        (path.direct, evidence.refusal) = (measured.direct.or(path.direct), measured.refusal);
        evidence.copy_seconds += measured.copy_seconds;
        (path.state, path.reason) = match (measured.damage, measured.trouble) {
            _ if measured.has_bad_memory.contains(&true) => {
                (PathState::Untested, Some("the memory at one of its ends is bad".to_owned()))
            }
            (Some(damage), _) => {
                let copies = if path.checked == 1 { "copy" } else { "copies" };
                let verb = if path.wrong == 1 { "was wrong: it" } else { "were wrong: the first" };
                let reason = format!(
                    "{} of {} {copies} {verb} {}",
                    path.wrong, path.checked, damage.message
                );
                evidence.fault = Some(damage);
                (PathState::Wrong, Some(reason))
            }
            (None, Some(Trouble::Fault(fault))) => {
                (PathState::Dead, Some(evidence.fault.insert(*fault).message.clone()))
            }
            (None, Some(Trouble::Problem(problem))) => {
                (PathState::Untested, Some(evidence.problem.insert(problem).message.clone()))
            }
            (None, None) if measured.checked == 0 => return,
            (None, None) => (PathState::Ok, None),
        };
    }

    /// Each dead path costs a timeout, so a device is left out once it is known to be the cause.
    pub(super) fn is_dead(&self, device: DeviceId) -> bool {
        let dead = self.paths.iter().filter(|it| it.state == PathState::Dead && it.touches(device));
        let mut pairs: Vec<_> = dead.map(LinkPath::pair).collect();
        pairs.dedup();
        pairs.contains(&None) || pairs.len() > 1
    }
}

/// Such as `3 slow paths`.
pub(super) fn paths(count: usize, what: &str) -> String {
    counted(count, &format!("{what} path"))
}
