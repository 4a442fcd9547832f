//! The way that data takes between two devices.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::pcie::Attachment;
use crate::{PciAddress, word};

/// From the nearest to the farthest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RouteKind {
    SameCard,
    Nvlink,
    Nvswitch,
    Xgmi,
    /// Both are under one switch, so traffic need not reach the processor.
    PcieSwitch,
    HostBridge,
    /// Between two host bridges of one NUMA node.
    NumaNode,
    /// Between NUMA nodes.
    System,
    Unknown,
}

impl fmt::Display for RouteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&word(self))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub kind: RouteKind,
    /// How many run side by side: 1 for PCIe, and 0 within a card or where nothing is known.
    pub links: u32,
    /// What was negotiated for one direction, after the line code and before packets' headers.
    pub gigabytes_per_second: Option<f64>,
}

/// A card's NVLinks or xGMI links that are up and lead to one place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerLinks {
    pub kind: RouteKind,
    /// The other card. `None` for the NVSwitches, which act as one.
    pub to: Option<PciAddress>,
    pub links: u32,
    /// Of them all.
    pub gigabytes_per_second: Option<f64>,
}

fn slower(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    Some(a?.min(b?))
}

impl Route {
    pub(super) const fn without_links(kind: RouteKind) -> Self {
        Self { kind, links: 0, gigabytes_per_second: None }
    }

    pub(super) fn over_peer_links(ours: &PeerLinks, theirs: &PeerLinks) -> Self {
        Self {
            kind: ours.kind,
            links: ours.links.min(theirs.links),
            gigabytes_per_second: slower(ours.gigabytes_per_second, theirs.gigabytes_per_second),
        }
    }

    pub(super) fn over_pcie(a: &Attachment, b: &Attachment) -> Self {
        let rate = |from: &Attachment, to: &Attachment| {
            let level = from.shared_switch(to).unwrap_or(usize::MAX);
            from.narrowest(level).map(|link| link.gigabytes_per_second)
        };
        let kind = match a.numa_node.zip(b.numa_node) {
            _ if a.shared_switch(b).is_some() => RouteKind::PcieSwitch,
            // A virtual machine may have one host bridge for all of its nodes.
            Some((ours, theirs)) if ours != theirs => RouteKind::System,
            _ if a.host_bridge.is_some() && a.host_bridge == b.host_bridge => RouteKind::HostBridge,
            Some(_) => RouteKind::NumaNode,
            None => return Self::without_links(RouteKind::Unknown),
        };
        Self { kind, links: 1, gigabytes_per_second: slower(rate(a, b), rate(b, a)) }
    }
}
