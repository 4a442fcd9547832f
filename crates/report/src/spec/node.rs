//! A node as it was found, in a specification's terms. `None` is what could not be read.

use accelkit_model::{Attachment, Device, DeviceId, PcieLink, State, Topology, Vendor};

use super::values::{Memory, Watts};

#[derive(Debug)]
pub struct Node<'a> {
    pub host: &'a str,
    /// All that are listed, with their readings.
    pub devices: &'a [Device],
    /// Those that are to be judged. The others only count.
    pub chosen: &'a [DeviceId],
    /// The maker of each card that is there, but is kept from this process or has no working driver.
    pub unlisted: &'a [Vendor],
    pub topology: &'a Topology,
}

/// A whole card, however it is partitioned.
#[derive(Clone, Debug)]
pub(super) struct Card {
    pub id: DeviceId,
    pub model: String,
    pub memory: Option<Memory>,
    pub driver: Option<String>,
    pub firmware: Option<String>,
    pub ecc: Option<bool>,
    pub partitioned: bool,
    pub power_limit: Option<Watts>,
    pub pcie_width: Option<u32>,
    pub pcie_generation: Option<u32>,
    pub peer_links: Option<u32>,
    /// Some card is in a mode in which links read as down.
    pub links_are_hidden: bool,
    /// Radeon cards give up lanes while they are idle.
    pub narrows_when_idle: bool,
    pub numa_node: Option<u32>,
}

/// The least of the links up to the root port.
pub(super) fn least(attachment: &Attachment, of: impl Fn(&PcieLink) -> u32) -> Option<u32> {
    attachment.pcie_links.iter().map(of).min()
}

impl Node<'_> {
    /// The first device of each card that `is_wanted` takes. A PC's integrated graphics are no card.
    fn firsts(&self, is_wanted: impl Fn(&Device) -> bool) -> Vec<&Device> {
        let is_card = |it: &&Device| it.gpu && !it.is_integrated() && is_wanted(it);
        let mut firsts: Vec<&Device> = self.devices.iter().filter(is_card).collect();
        firsts.dedup_by(|a, b| a.id.shares_card(b.id));
        firsts
    }

    pub(super) fn count(&self, vendor: Vendor) -> usize {
        let unlisted = self.unlisted.iter().filter(|it| **it == vendor).count();
        self.firsts(|device| device.id.vendor == vendor).len() + unlisted
    }

    /// The chosen ones that answer, and any in MIG mode with no instance that could be chosen.
    pub(super) fn cards(&self) -> Vec<Card> {
        let is_empty =
            |it: &Device| it.found.hides_links && it.id.unit.is_none() && it.hidden_by.is_none();
        let firsts = self
            .firsts(|it| (self.chosen.contains(&it.id) && it.state == State::Ok) || is_empty(it));
        firsts.into_iter().map(|device| self.card(device)).collect()
    }

    fn card(&self, device: &Device) -> Card {
        let (id, readings) = (device.id, &device.readings);
        // Whether an Intel card shows its tiles is up to the process.
        let partitioned =
            device.found.hides_links || (id.unit.is_some() && id.vendor != Vendor::Intel);
        let own = || self.devices.iter().filter(|other| other.id.vendor == id.vendor);
        // An idle GPU slows its own link down.
        let generation =
            |it: &PcieLink| if it.level == 0 { it.design_generation } else { it.generation };
        let placement = self.topology.placement(id);
        // amdgpu counts errors only while ECC is on.
        let counts_errors = id.vendor == Vendor::Amd && readings.ecc_uncorrected_errors.is_ok();
        Card {
            id,
            model: device.name.split(" MIG ").next().unwrap_or_default().to_owned(),
            memory: readings
                .memory_total_bytes
                .ok()
                .filter(|_| !partitioned && id.unit.is_none())
                .map(Memory),
            driver: readings.driver.clone().ok(),
            firmware: readings.firmware.clone().ok(),
            ecc: device.found.ecc_enabled.or(counts_errors.then_some(true)),
            partitioned,
            power_limit: readings.power_limit_watts.ok().map(Watts),
            pcie_width: readings.pcie_width.ok().filter(|_| !device.unified_memory),
            pcie_generation: placement.and_then(|it| least(&it.attachment, generation)),
            peer_links: readings.peer_links_up.ok(),
            links_are_hidden: own().any(|other| other.found.hides_links),
            narrows_when_idle: id.vendor == Vendor::Amd
                && !readings.architecture.as_ref().is_ok_and(|name| name.starts_with("gfx9")),
            numa_node: readings.numa_node.ok(),
        }
    }
}
