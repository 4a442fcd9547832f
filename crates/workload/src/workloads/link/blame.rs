//! Names the fewest things that explain a set of bad paths.

use std::collections::{BTreeMap, BTreeSet};

use accelkit_model::{DeviceId, LinkPath, PathState, PciAddress, RouteKind, Topology};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Culprit {
    /// Every card's copies to or from it are bad.
    Host,
    /// Those of every card below this PCIe switch are.
    Switch(PciAddress),
    HostLink(DeviceId),
    /// Every pair that is joined in this way is bad, and they have no device in common.
    Route(RouteKind),
    /// It is bad with several partners.
    Device(DeviceId),
    Link(DeviceId, DeviceId),
}

impl Culprit {
    /// Those that fail for it. With none, it is the machine's.
    pub(super) fn devices(self) -> Vec<DeviceId> {
        match self {
            Self::Host | Self::Switch(_) | Self::Route(_) => Vec::new(),
            Self::HostLink(id) | Self::Device(id) => vec![id],
            Self::Link(a, b) => vec![a, b],
        }
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Host => "the host".to_owned(),
            Self::Switch(at) => format!("the PCIe switch at {at}"),
            Self::HostLink(id) => format!("the link between {id} and the host"),
            Self::Route(kind) => format!("what all {kind} routes share"),
            Self::Device(id) => id.to_string(),
            Self::Link(a, b) => format!("the link between {a} and {b}"),
        }
    }
}

/// Each culprit, with the places of the paths that it explains.
pub(super) fn explain(
    paths: &[LinkPath],
    is_bad: impl Fn(&LinkPath) -> bool,
    topology: &Topology,
) -> Vec<(Culprit, Vec<usize>)> {
    let mut left: Vec<usize> = (0..paths.len()).filter(|&at| is_bad(&paths[at])).collect();
    let mut found = Vec::new();
    while let Some((culprit, devices)) = with_host(paths, &left, topology) {
        let is_explained = |at: &mut usize| devices.iter().any(|&id| paths[*at].touches(id));
        found.push((culprit, left.extract_if(.., is_explained).collect()));
    }
    let tried = || paths.iter().filter(|path| path.state != PathState::Untested);
    let joined = |path: &LinkPath| Some((path.route?, path.direct != Some(false)));
    for way in BTreeSet::from_iter(left.iter().filter_map(|&at| joined(&paths[at]))) {
        let is_alike = |path: &&LinkPath| joined(path) == Some(way);
        let pairs = |paths: &mut dyn Iterator<Item = &LinkPath>| {
            BTreeSet::from_iter(paths.filter(is_alike).filter_map(LinkPath::pair))
        };
        let bad = pairs(&mut left.iter().map(|&at| &paths[at]));
        let has_common_end = busiest(&bad).is_some_and(|(_, partners)| partners == bad.len());
        if bad == pairs(&mut tried()) && !has_common_end {
            let explained = left.extract_if(.., |at| is_alike(&&paths[*at])).collect();
            found.push((Culprit::Route(way.0), explained));
        }
    }
    loop {
        let bad = BTreeSet::from_iter(left.iter().filter_map(|&at| paths[at].pair()));
        let culprit = match busiest(&bad).zip(bad.first()) {
            None => return found,
            Some(((device, 2..), _)) => Culprit::Device(device),
            Some((_, &(a, b))) => Culprit::Link(a, b),
        };
        let devices = culprit.devices();
        let is_explained = |at: &mut usize| devices.iter().all(|&id| paths[*at].touches(id));
        found.push((culprit, left.extract_if(.., is_explained).collect()));
    }
}

/// The device that is in the most pairs, and in how many.
fn busiest(pairs: &BTreeSet<(DeviceId, DeviceId)>) -> Option<(DeviceId, usize)> {
    let mut counts = BTreeMap::new();
    pairs.iter().flat_map(|&(a, b)| [a, b]).for_each(|id| *counts.entry(id).or_default() += 1);
    counts.into_iter().rev().max_by_key(|it| it.1)
}

/// The widest cause of a bad path to or from the host, and the devices behind it.
fn with_host(
    paths: &[LinkPath],
    left: &[usize],
    topology: &Topology,
) -> Option<(Culprit, BTreeSet<DeviceId>)> {
    let devices = |paths: &mut dyn Iterator<Item = &LinkPath>| {
        BTreeSet::from_iter(paths.filter(|it| it.pair().is_none()).flat_map(LinkPath::devices))
    };
    let tried = devices(&mut paths.iter().filter(|path| path.state != PathState::Untested));
    let bad = devices(&mut left.iter().map(|&at| &paths[at]));
    let first = *bad.first()?;
    let below = |switch| {
        let behind = tried.iter().filter(|&&id| topology.switches(id).contains(&switch));
        (Culprit::Switch(switch), behind.copied().collect::<BTreeSet<_>>())
    };
    // A switch that has every card behind it is the nearer cause, and so the likelier.
    let shared = [(Culprit::Host, tried.clone())].into_iter();
    let shared = shared.chain(topology.switches(first).into_iter().rev().map(below));
    let explains = |(_, behind): &(_, BTreeSet<DeviceId>)| {
        behind.is_subset(&bad) && behind.iter().any(|id| !id.shares_card(first))
    };
    let widest = shared.filter(explains).max_by_key(|(_, behind)| behind.len());
    Some(widest.unwrap_or((Culprit::HostLink(first), [first].into())))
}
