//! A card's place in the PCIe tree, from the kernel's files.

use accelkit_model::{Attachment, Bridge, BridgeRole, Iommu, PciAddress, Readings};

use crate::link::{self, Port};
use crate::{Sysroot, pci};

/// Where the extended capabilities begin in a function's configuration space.
const FIRST_CAPABILITY: usize = 0x100;
const ACS_CAPABILITY: u16 = 0x000D;
/// Request redirect, completion redirect and egress control, which Linux tests for P2PDMA too.
const ACS_REDIRECTING: u16 = 0x04 | 0x08 | 0x20;

/// `own_link` is what a vendor's library says of the card's link, which is believed first.
pub(crate) fn read(root: &Sysroot, address: PciAddress, own_link: Readings) -> Attachment {
    let folder = root.at(format!("sys/bus/pci/devices/{address}"));
    let (host_bridge, addresses) = ancestry(&folder.link().unwrap_or_default());
    let mut card = Port::at(&folder);
    card.link = own_link.or(card.link);
    let above = link::bridges(&folder);
    let above = &above[..above.len().min(addresses.len())];
    let inside = card.bridges_inside(above);
    let bridge = |(depth, pci): (usize, PciAddress)| {
        let role = match depth {
            _ if depth < inside => BridgeRole::InsideCard,
            _ if depth + 1 == above.len() => BridgeRole::RootPort,
            _ if depth % 2 == 0 => BridgeRole::DownstreamPort,
            _ => BridgeRole::UpstreamPort,
        };
        let config = || root.at(format!("sys/bus/pci/devices/{pci}/config")).bytes().ok();
        let config = (role == BridgeRole::DownstreamPort).then(config).flatten();
        Bridge { pci, role, acs_redirects: config.and_then(|bytes| acs_redirects(&bytes)) }
    };
    // From the card's edge up, ports pair off as the two ends of a link.
    let ends: Vec<&Port> = std::iter::once(&card).chain(above).skip(inside).collect();
    let between = |(level, ends): (usize, &[&Port])| ends[0].link_to(ends.get(1).copied(), level);
    Attachment {
        pci: Some(address),
        numa_node: pci::numa_node(&folder).ok(),
        host_bridge,
        bridges: addresses.into_iter().take(above.len()).enumerate().map(bridge).collect(),
        pcie_links: ends.chunks(2).enumerate().filter_map(between).collect(),
        iommu: iommu(&folder),
    }
}

/// The host bridge, and the bridges below it with the nearest first, from a path that ends like
/// `pci0000:00/0000:00:01.0/0000:01:00.0`.
fn ancestry(path: &str) -> (Option<String>, Vec<PciAddress>) {
    let parents = || path.rsplit('/').skip(1);
    let bridges: Vec<PciAddress> = parents().map_while(|name| name.parse().ok()).collect();
    let top = parents().nth(bridges.len()).filter(|name| name.starts_with("pci"));
    (top.map(str::to_owned), bridges)
}

fn iommu(folder: &Sysroot) -> Option<Iommu> {
    let group = folder.at("iommu_group");
    match group.at("type").line().as_deref() {
        Some("identity") => Some(Iommu::Passthrough),
        Some("DMA" | "DMA-FQ") => Some(Iommu::Translating),
        Some(_) => None,
        None => (folder.exists() && !group.exists()).then_some(Iommu::Off),
    }
}

/// `None` if the space is cut short, as it is for everyone but root.
fn acs_redirects(config: &[u8]) -> Option<bool> {
    let word = |at: usize| Some(u16::from_le_bytes(config.get(at..at + 2)?.try_into().ok()?));
    let mut at = FIRST_CAPABILITY;
    // A broken list may be a loop.
    for _ in 0..config.len() / 4 {
        if word(at)? == ACS_CAPABILITY {
            return Some(word(at + 6)? & ACS_REDIRECTING != 0);
        }
        at = usize::from(word(at + 2)? >> 4 & !3);
        if at < FIRST_CAPABILITY {
            return Some(false);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ancestry_ends_at_the_nearest_host_bridge() {
        let behind_vmd =
            "../../../devices/pci0000:00/0000:00:0e.0/pci10000:e0/10000:e0:06.0/10000:e1:00.0";
        let (host_bridge, bridges) = ancestry(behind_vmd);
        assert_eq!(host_bridge.as_deref(), Some("pci10000:e0"));
        assert_eq!(bridges, ["10000:e0:06.0".parse().unwrap()]);
        assert_eq!(ancestry(""), (None, Vec::new()));
    }

    #[test]
    fn acs_is_found_down_the_list_and_is_unknown_in_a_short_or_looping_one() {
        let mut config = vec![0; 4096];
        assert_eq!((acs_redirects(&config), acs_redirects(&config[..64])), (Some(false), None));
        config[0x100..0x104].copy_from_slice(&0x1481_0001_u32.to_le_bytes());
        config[0x148..0x150].copy_from_slice(&[0x0D, 0, 1, 0, 0x5F, 0, 0x1D, 0]);
        assert_eq!(acs_redirects(&config), Some(true));
        config[0x14E] = 0x01;
        assert_eq!(acs_redirects(&config), Some(false));
        config[0x100..0x104].copy_from_slice(&0x1001_0001_u32.to_le_bytes());
        assert_eq!(acs_redirects(&config), None);
    }
}
