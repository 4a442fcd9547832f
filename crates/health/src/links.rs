//! The links between GPUs. Whether one should be up depends on the other cards.

use std::collections::BTreeMap;

use accelkit_model::{Code, Device, Fabric, Finding, Problem, State, Vendor, word};
use accelkit_os::system_log;

/// Of an H100's 18 links, three bridges join this many.
const BRIDGED_HOPPER: (u32, u32) = (12, 18);

/// What the cards of one vendor show together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Neighbours {
    /// A card is in a mode in which links to it read as down.
    links_hidden: bool,
    /// Several cards report links, and all have as many down.
    all_alike: bool,
    is_alone: bool,
    /// A card is lost, or has no link up, which takes links from those that it is wired to.
    has_dead_card: bool,
}

impl Neighbours {
    /// `all` is every device of the machine, hidden ones too.
    pub fn of(device: &Device, all: &[Device]) -> Self {
        let own = || all.iter().filter(|other| other.id.vendor == device.id.vendor);
        let by_card: BTreeMap<_, _> = own().map(|it| (it.id.index, links_down(it))).collect();
        let counts: Vec<u32> = by_card.values().copied().flatten().collect();
        Self {
            links_hidden: own().any(|other| other.found.hides_links),
            all_alike: counts.len() > 1 && counts.iter().all(|&count| count == counts[0]),
            is_alone: by_card.len() == 1,
            has_dead_card: own()
                .any(|other| other.state == State::Lost || other.readings.peer_links_up == Ok(0)),
        }
    }

    /// How many of its links are down, if that says anything about them.
    pub(crate) fn links_down(self, device: &Device) -> Option<u32> {
        links_down(device).filter(|_| !self.links_hidden && fabric_manager(device).is_none())
    }

    pub(crate) fn judge(self, device: &Device) -> Option<Finding> {
        let down = self.links_down(device).filter(|down| *down > 0)?;
        let (id, total) = (device.id, device.readings.peer_links_total.ok()?);
        let (up, is_wired) = (total - down, device.found.has_wired_links);
        if (up == 0 && (self.is_alone || !is_wired)) || (!is_wired && (up, total) == BRIDGED_HOPPER)
        {
            return None;
        }
        let (code, name) = match id.vendor {
            Vendor::Nvidia => (Code::NvlinkDown, "NVLinks"),
            Vendor::Amd => (Code::LinkDown, "xGMI links"),
            Vendor::Intel => (Code::LinkDown, "Xe links"),
            Vendor::Opencl | Vendor::Cpu => return None,
        };
        if is_wired && self.all_alike {
            let vendor = id.vendor.title();
            let message = format!("every {vendor} card has {down} of its {total} {name} down");
            let remedy = concat!(
                "See the fabric manager's log and ",
                system_log!(),
                ". A virtual machine has only the \
                          links among its own GPUs."
            );
            return Some(Problem::new(Code::LinksOff, message, remedy).into());
        }
        let is_explained = self.has_dead_card && up > 0 && device.readings.fabric.is_err();
        let remedy = match (is_wired, is_explained) {
            (true, true) => "They may lead to the card that is down. Mend that one first.",
            (true, false) => {
                concat!("See ", system_log!(), ". Reset it, and reseat it if the link stays down.")
            }
            (false, _) => "That is normal if only some bridges are fitted. Otherwise reseat them.",
        };
        let message = format!("only {up} of the {total} {name} of {id} are up");
        Some(Finding::from(Problem::new(code, message, remedy)).error_if(is_wired && !is_explained))
    }
}

fn links_down(device: &Device) -> Option<u32> {
    device.readings.peer_links_total.ok()?.checked_sub(device.readings.peer_links_up.ok()?)
}

/// MIG takes a card out of its fabric.
pub fn fabric_manager(device: &Device) -> Option<Problem> {
    let state = device.readings.fabric.ok().filter(|state| *state != Fabric::Ready)?;
    (!device.found.hides_links).then(|| {
        Problem::new(
            Code::FabricManager,
            format!("the fabric manager has not set up {} ({})", device.id, word(state)),
            "See `systemctl status nvidia-fabricmanager`. Its version must equal the driver's.",
        )
    })
}
