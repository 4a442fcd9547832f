//! A card's PCIe link, from the kernel's files.

use accelkit_model::{PcieLink, Reading, Readings, Vendor, offered};

use crate::Sysroot;

/// More than any machine has between a root port and a card.
const MAX_BRIDGES: usize = 16;
/// The downstream ports inside Vega 10, MI200 and MI300, which may bear the id of AMD's processors.
const AMD_INNER_PORTS: [(u64, u64); 3] = [(0x1022, 0x1471), (0x1022, 0x14C8), (0x1022, 0x1501)];

/// One end of a link.
pub(crate) struct Port {
    folder: Sysroot,
    vendor: Option<u64>,
    pub link: Readings,
}

impl Port {
    pub(crate) fn at(folder: &Sysroot) -> Self {
        // A link that is down, or absent as in a virtual function, reads 0 or 255.
        let width = |file| {
            folder.at(file).reading().and_then(|it| offered((1..=32).contains(&it).then_some(it)))
        };
        let link = Readings {
            pcie_generation: generation(&folder.at("current_link_speed")),
            pcie_width: width("current_link_width"),
            pcie_max_generation: generation(&folder.at("max_link_speed")),
            pcie_max_width: width("max_link_width"),
            ..Readings::default()
        };
        Self { folder: folder.clone(), vendor: folder.at("vendor").hex(), link }
    }

    /// Emulated bridges, and those inside Arc cards, claim 2.5 GT/s x1.
    fn is_real(&self) -> bool {
        (self.link.pcie_max_generation, self.link.pcie_max_width) != (Ok(1), Ok(1))
    }

    /// Navi, MI300 and Arc have a switch of their own, whose upstream port is the card's edge.
    pub(crate) fn bridges_inside(&self, above: &[Self]) -> usize {
        let is_own = |port: &Self| {
            let ids = || port.vendor.zip(port.folder.at("device").hex());
            port.vendor == self.vendor || ids().is_some_and(|ids| AMD_INNER_PORTS.contains(&ids))
        };
        let maker = self.vendor.and_then(Vendor::from_pci_id);
        let may_have_one = matches!(maker, Some(Vendor::Amd | Vendor::Intel));
        if may_have_one && above.len() > 2 && is_own(&above[0]) { 2 } else { 0 }
    }

    /// The link from here up to `upper`, which a virtual machine may hide or emulate.
    pub(crate) fn link_to(&self, upper: Option<&Self>, level: usize) -> Option<PcieLink> {
        let own = Some(self).filter(|port| port.is_real())?;
        let upper = upper.filter(|port| port.is_real()).unwrap_or(own);
        let both = |get: fn(&Readings) -> Reading<u32>| {
            let own = get(&own.link).ok().filter(|value| *value > 0)?;
            Some(get(&upper.link).map_or(own, |theirs| theirs.min(own)))
        };
        Some(PcieLink {
            level,
            width: both(|link| link.pcie_width)?,
            design_width: both(|link| link.pcie_max_width)?,
            generation: both(|link| link.pcie_generation)?,
            design_generation: both(|link| link.pcie_max_generation)?,
        })
    }
}

/// The link at the card's edge, with the width of the narrowest from there up to the root port.
pub(crate) fn read(folder: &Sysroot) -> Readings {
    let (own, above) = (Port::at(folder), bridges(folder));
    let has_switch = own.bridges_inside(&above) > 0;
    let (edge, above) = if has_switch { (&above[1], &above[2..]) } else { (&own, &above[..]) };
    Readings { pcie_width: narrowest(edge.link.pcie_width, above), ..edge.link.clone() }
}

/// A width that a library gave for the card's own link, or that of a narrower one above it.
pub(crate) fn narrowest_above(folder: &Sysroot, width: Reading<u32>) -> Reading<u32> {
    narrowest(width, &bridges(folder))
}

fn narrowest(width: Reading<u32>, above: &[Port]) -> Reading<u32> {
    let widths = above.iter().filter(|port| port.is_real()).flat_map(|port| port.link.pcie_width);
    width.map(|own| widths.fold(own, u32::min))
}

/// The nearest first. In sysfs, each device's folder lies in that of its bridge.
pub(crate) fn bridges(folder: &Sysroot) -> Vec<Port> {
    let parents = std::iter::successors(Some(folder.at("..")), |folder| Some(folder.at("..")));
    let on_the_bus = parents.take(MAX_BRIDGES).take_while(|parent| parent.at("vendor").exists());
    on_the_bus.map(|parent| Port::at(&parent)).collect()
}

/// From a speed such as `16.0 GT/s PCIe`.
fn generation(file: &Sysroot) -> Reading<u32> {
    let speed = file.reading::<String>()?.split(' ').next().and_then(|it| it.parse::<f64>().ok());
    let position =
        [2.5, 5.0, 8.0, 16.0, 32.0, 64.0, 128.0].iter().position(|&it| Some(it) == speed);
    offered(position.map(|position| position as u32 + 1))
}
