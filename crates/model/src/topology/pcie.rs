//! Where a card hangs in the PCIe tree, and what the links above it carry.

use serde::{Deserialize, Serialize};

use crate::PciAddress;

/// Gigabytes a second on one lane in one direction, after the line code, from generation 1 on.
const LANE_RATES: [f64; 7] = [0.25, 0.5, 0.985, 1.969, 3.938, 7.563, 15.125];

/// A GPU's or a network card's place in the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub pci: Option<PciAddress>,
    pub numa_node: Option<u32>,
    /// As the kernel names it, such as `pci0000:00`.
    pub host_bridge: Option<String>,
    /// The nearest first.
    pub bridges: Vec<Bridge>,
    /// The nearest first. Those inside the card, and emulated ones, are left out.
    pub pcie_links: Vec<PcieLink>,
    pub iommu: Option<Iommu>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bridge {
    pub pci: PciAddress,
    pub role: BridgeRole,
    /// Whether ACS sends traffic between peers up to the root port. Only root can read it.
    pub acs_redirects: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum BridgeRole {
    InsideCard,
    DownstreamPort,
    UpstreamPort,
    RootPort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Iommu {
    Off,
    Passthrough,
    Translating,
}

/// One link. Its design is what both of its ends can do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PcieLink {
    /// How many switches lie between it and the card, so 0 for the card's own.
    pub level: usize,
    pub width: u32,
    pub design_width: u32,
    pub generation: u32,
    pub design_generation: u32,
}

/// The link that limits a device's traffic with the host. Rates are for one direction.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostLink {
    pub width: u32,
    pub design_width: u32,
    /// As it was read, which for an idle GPU's own link may be below what it does under load.
    pub generation: u32,
    pub design_generation: u32,
    pub gigabytes_per_second: f64,
    /// What the way to the root port would carry if each link on it ran as designed.
    pub design_gigabytes_per_second: f64,
}

fn rate(generation: u32, width: u32) -> f64 {
    LANE_RATES[(generation as usize).clamp(1, LANE_RATES.len()) - 1] * f64::from(width)
}

impl PcieLink {
    /// An idle GPU slows its own link down, so that counts at its design generation.
    fn gigabytes_per_second(&self) -> f64 {
        rate(if self.level == 0 { self.design_generation } else { self.generation }, self.width)
    }

    fn design_gigabytes_per_second(&self) -> f64 {
        rate(self.design_generation, self.design_width)
    }
}

impl Attachment {
    /// Their upstream ports, the nearest first.
    pub fn switches(&self) -> Vec<PciAddress> {
        let upstream = self.bridges.iter().filter(|it| it.role == BridgeRole::UpstreamPort);
        upstream.map(|bridge| bridge.pci).collect()
    }

    /// The level of the nearest of its switches that `other` is under too.
    pub(super) fn shared_switch(&self, other: &Self) -> Option<usize> {
        let theirs = other.switches();
        self.switches().iter().position(|switch| theirs.contains(switch))
    }

    /// The downstream ports through which its traffic enters the switches up to this level.
    pub(super) fn ports_up_to(&self, level: usize) -> impl Iterator<Item = &Bridge> {
        self.bridges.iter().filter(|it| it.role == BridgeRole::DownstreamPort).take(level + 1)
    }

    /// The slowest link up to this level. Nothing is known without the card's own.
    pub(super) fn narrowest(&self, level: usize) -> Option<HostLink> {
        self.pcie_links.first().filter(|own| own.level == 0)?;
        let links = || self.pcie_links.iter().filter(|link| link.level <= level);
        // Of two that are as slow, the one that could do more is the one to look at.
        let link = links().min_by(|a, b| {
            (a.gigabytes_per_second().total_cmp(&b.gigabytes_per_second()))
                .then(b.design_gigabytes_per_second().total_cmp(&a.design_gigabytes_per_second()))
        })?;
        let design = links().map(PcieLink::design_gigabytes_per_second).reduce(f64::min)?;
        Some(HostLink {
            width: link.width,
            design_width: link.design_width,
            generation: link.generation,
            design_generation: link.design_generation,
            gigabytes_per_second: link.gigabytes_per_second(),
            design_gigabytes_per_second: design,
        })
    }

    pub fn host_link(&self) -> Option<HostLink> {
        self.narrowest(usize::MAX)
    }
}
