//! Where each device sits, as far as that decides what its paths should carry.

use accelkit_model::{Device, DeviceId, LinkPath, Process, RouteKind, Topology};

use crate::team::Team;

/// One copy engine drives a copy, and AMD's do no more than this however many links there are.
const XGMI_COPY_RATE: f64 = 64.0;

#[derive(Clone, Debug)]
pub(super) struct Site {
    pub id: DeviceId,
    pub model: String,
    /// A card with memory of its own. Other devices' copies cross no link.
    pub is_card: bool,
    /// Its host buffers lie on its own NUMA node.
    pub is_local: bool,
    /// Another process uses it.
    pub is_used: bool,
}

#[derive(Debug)]
pub(super) struct Sites<'a> {
    pub topology: &'a Topology,
    pub all: Vec<Site>,
    /// A GPU outside the test may be using the same PCIe switches and host memory.
    pub has_neighbours: bool,
}

/// Paths with the same should be as fast as each other.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Kind<'a> {
    traffic: accelkit_model::Traffic,
    route: Option<(RouteKind, u32, Option<bool>)>,
    has_one_switch: bool,
    ends: [Option<EndKind<'a>>; 2],
}

/// A model and, for PCIe, its design rate in MB/s, the switches above it and where its buffers lie.
type EndKind<'a> = (&'a str, Option<(u64, usize, bool)>);

fn is_peer_link(route: RouteKind) -> bool {
    matches!(route, RouteKind::Nvlink | RouteKind::Nvswitch | RouteKind::Xgmi)
}

impl<'a> Sites<'a> {
    pub(super) fn of(team: &Team<'a, '_>) -> Self {
        let is_used = |it: &Device| it.readings.processes.iter().flatten().any(Process::is_working);
        let is_member = |it: &&Device| team.members.iter().any(|member| member.device.id == it.id);
        let mut others =
            team.machine.devices.iter().filter(|it| !is_member(it) && !it.unified_memory);
        let has_neighbours = others.any(|it| it.gpu && (is_used(it) || !it.is_visible()));
        let site = |member: &crate::team::Member<'_>| {
            let (device, near) = (member.device, &member.placement.processors);
            Site {
                id: device.id,
                model: device.name.clone(),
                is_card: device.gpu && !device.unified_memory,
                is_local: near.is_empty() || !accelkit_os::allowed_among(near).is_empty(),
                is_used: is_used(device),
            }
        };
        Self {
            topology: team.machine.topology,
            all: team.members.iter().map(site).collect(),
            has_neighbours,
        }
    }

    fn site(&self, id: DeviceId) -> Option<&Site> {
        self.all.iter().find(|site| site.id == id)
    }

    pub(super) fn at_ends(&self, path: &LinkPath) -> impl Iterator<Item = &Site> {
        path.devices().filter_map(|id| self.site(id))
    }

    /// Whether it is nothing but links, whose speeds are steady. Any other passes through a
    /// processor's fabric or its memory, where paths of one kind may well differ.
    pub(super) fn is_steady(&self, path: &LinkPath) -> bool {
        let is_links = |route| is_peer_link(route) || route == RouteKind::PcieSwitch;
        path.route.is_none_or(|route| is_links(route) && path.direct == Some(true))
    }

    /// Whether its being slow is sure to be the hardware's doing.
    pub(super) fn is_ours_alone(&self, path: &LinkPath) -> bool {
        let is_shared = self.has_neighbours && !path.route.is_some_and(is_peer_link);
        self.is_steady(path) && !is_shared && self.at_ends(path).all(|site| !site.is_used)
    }

    /// What its link has negotiated, in GB/s, if a copy could come near that.
    pub(super) fn link_rate(&self, path: &LinkPath) -> Option<f64> {
        let site = self.at_ends(path).next().filter(|_| self.is_steady(path))?;
        let Some((a, b)) = path.pair() else {
            let link = self.topology.host_link(site.id).filter(|_| site.is_card && site.is_local);
            return Some(link?.gigabytes_per_second);
        };
        let route = self.topology.route(a, b);
        let most = if route.kind == RouteKind::Xgmi { XGMI_COPY_RATE } else { f64::INFINITY };
        Some(route.gigabytes_per_second?.min(most))
    }

    pub(super) fn kind(&self, path: &LinkPath) -> Kind<'_> {
        let topology = self.topology;
        let route = path.pair().map(|(a, b)| topology.route(a, b));
        let is_pcie = !(route.is_some_and(|it| is_peer_link(it.kind)) && path.direct == Some(true));
        let end = |id: Option<DeviceId>| {
            let site = self.site(id?)?;
            let design = topology.host_link(site.id).map(|it| it.design_gigabytes_per_second);
            let design = (1e3 * design.unwrap_or(0.0)) as u64;
            let place = (design, topology.switches(site.id).len(), site.is_local);
            Some((&*site.model, is_pcie.then_some(place)))
        };
        let nearest = |id| topology.switches(id).first().copied();
        Kind {
            traffic: path.traffic,
            // Every card on NVSwitches should have as many links up.
            route: route.map(|it| {
                (it.kind, if it.kind == RouteKind::Nvswitch { 0 } else { it.links }, path.direct)
            }),
            has_one_switch: is_pcie && path.pair().is_some_and(|(a, b)| nearest(a) == nearest(b)),
            ends: [end(path.from), end(path.to)],
        }
    }
}
