//! A machine's GPUs and network cards, and the questions that are asked of them together.

use serde::{Deserialize, Serialize};

use super::adapter::Adapter;
use super::pcie::{Attachment, HostLink, Iommu};
use super::route::{PeerLinks, Route, RouteKind};
use crate::{DeviceId, PciAddress, Vendor};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Topology {
    /// Every GPU that answered, hidden ones too.
    pub devices: Vec<Placement>,
    pub adapters: Vec<Adapter>,
    /// Why the network cards could not be read, in which case there may be some.
    pub adapters_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub id: DeviceId,
    #[serde(flatten)]
    pub attachment: Attachment,
    #[serde(default)]
    pub peer_links: Vec<PeerLinks>,
}

impl Placement {
    fn links_to(&self, other: &Self) -> Option<&PeerLinks> {
        let leads_there = |it: &&PeerLinks| it.to.is_some() && it.to == other.attachment.pci;
        self.peer_links.iter().find(leads_there)
    }

    fn links_to_switches(&self) -> Option<&PeerLinks> {
        self.peer_links.iter().find(|it| it.kind == RouteKind::Nvswitch)
    }
}

impl Topology {
    pub fn placement(&self, device: DeviceId) -> Option<&Placement> {
        self.devices.iter().find(|it| it.id == device)
    }

    pub fn route(&self, a: DeviceId, b: DeviceId) -> Route {
        if a.shares_card(b) {
            return Route::without_links(RouteKind::SameCard);
        }
        let Some((a, b)) = self.placement(a).zip(self.placement(b)) else {
            return Route::without_links(RouteKind::Unknown);
        };
        let direct = a.links_to(b).zip(b.links_to(a));
        match direct.or(a.links_to_switches().zip(b.links_to_switches())) {
            Some((ours, theirs)) => Route::over_peer_links(ours, theirs),
            None => Route::over_pcie(&a.attachment, &b.attachment),
        }
    }

    pub fn route_to_adapter(&self, device: DeviceId, adapter: &Adapter) -> Route {
        self.placement(device).map_or(Route::without_links(RouteKind::Unknown), |it| {
            Route::over_pcie(&it.attachment, &adapter.attachment)
        })
    }

    /// The narrowest link on the way to the root port. `None` where that is not known, and for a
    /// GPU whose traffic with the host takes another way than PCIe.
    pub fn host_link(&self, device: DeviceId) -> Option<HostLink> {
        self.placement(device)?.attachment.host_link()
    }

    /// The upstream ports of the PCIe switches above it, the nearest first.
    pub fn switches(&self, device: DeviceId) -> Vec<PciAddress> {
        self.placement(device).map(|it| it.attachment.switches()).unwrap_or_default()
    }

    /// The likeliest cause, as a clause, given that a runtime refuses it.
    pub fn why_no_peer_access(&self, a: DeviceId, b: DeviceId) -> String {
        if a.vendor != b.vendor {
            return "they are of different vendors".to_owned();
        }
        if a.vendor == Vendor::Nvidia && (a.unit.is_some() || b.unit.is_some()) {
            return "MIG instances have none".to_owned();
        }
        let Some((ours, theirs)) = self.placement(a).zip(self.placement(b)) else {
            return "the driver refuses it, and the topology is not known".to_owned();
        };
        let (ours, theirs) = (&ours.attachment, &theirs.attachment);
        let redirecting = [(ours, theirs), (theirs, ours)].into_iter().find_map(|(from, to)| {
            from.ports_up_to(from.shared_switch(to)?).find(|it| it.acs_redirects == Some(true))
        });
        let translates = [ours.iommu, theirs.iommu].contains(&Some(Iommu::Translating));
        match (self.route(a, b).kind, redirecting) {
            (RouteKind::SameCard, _) => "the driver refuses it between parts of one card".into(),
            (RouteKind::Nvlink | RouteKind::Nvswitch | RouteKind::Xgmi, _) => {
                "the driver refuses it, although the topology links them".into()
            }
            (_, Some(port)) => format!("ACS redirects their traffic at {}", port.pci),
            _ if translates => "the IOMMU translates their addresses".into(),
            (RouteKind::System, _) => "the topology puts them on different NUMA nodes".into(),
            (RouteKind::NumaNode, _) => "the topology puts them on different host bridges".into(),
            (RouteKind::HostBridge, _) => "the topology joins them only at the host bridge".into(),
            (RouteKind::PcieSwitch, _) => {
                "the driver refuses it, although the topology has them on one switch".into()
            }
            (RouteKind::Unknown, _) => {
                "the driver refuses it, and the topology is not known".into()
            }
        }
    }

    /// Of those with an active port. Cards that have the same choice take its members in turn.
    pub fn nearest_adapter(&self, device: DeviceId) -> Option<&Adapter> {
        let choice = self.nearest_adapters(self.placement(device)?);
        let mut earlier: Vec<_> = (self.devices.iter())
            .take_while(|other| !other.id.shares_card(device))
            .filter(|other| self.nearest_adapters(other) == choice)
            .map(|other| (other.id.vendor, other.id.index))
            .collect();
        earlier.dedup();
        choice.get(earlier.len().checked_rem(choice.len())?).copied()
    }

    /// The fastest of the nearest.
    fn nearest_adapters(&self, Placement { attachment, .. }: &Placement) -> Vec<&Adapter> {
        let distance = |adapter: &Adapter| {
            let rate = adapter.gigabits_per_second().unwrap_or_default() as u64;
            let kind = Route::over_pcie(attachment, &adapter.attachment).kind;
            (kind, attachment.shared_switch(&adapter.attachment), std::cmp::Reverse(rate))
        };
        let active = || self.adapters.iter().filter(|it| it.active_ports().next().is_some());
        let least = active().map(distance).min();
        active().filter(|adapter| Some(distance(adapter)) == least).collect()
    }
}
