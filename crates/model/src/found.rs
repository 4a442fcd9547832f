//! What discovery learns of a device.

use serde::{Deserialize, Serialize};

use crate::{PciAddress, Problem, Throttle};

/// A card or one of its sub-units, as one source sees it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub pci: Option<PciAddress>,
    pub unit: Option<u32>,
    pub name: Option<String>,
    pub uuid: Option<String>,
    /// Other names that users and masks have for it.
    pub aliases: Vec<String>,
    pub state: State,
    /// Why it is not `Ok`, where that is worth saying.
    pub problem: Option<Problem>,
    pub device_id: Option<u32>,
    pub integrated: bool,
    pub unified_memory: bool,
    /// Where it comes in the list that its runtime starts from, if that is not in PCI order.
    pub rank: Option<u32>,
    /// Its links to other GPUs are part of the board, and need no bridge.
    pub has_wired_links: bool,
    /// Its card is in a mode, such as MIG, in which links to it read as down.
    pub hides_links: bool,
    /// Changing it takes a reset. `None` where the source does not say.
    pub ecc_enabled: Option<bool>,
    /// The slowdowns that its model has under full load by design.
    pub normal_slowdowns: Vec<Throttle>,
}

impl Found {
    /// Takes what a later source adds.
    pub fn absorb(&mut self, other: &Self, supplement: bool) {
        self.aliases.extend(other.aliases.iter().cloned());
        if !supplement {
            self.name = self.name.take().or_else(|| other.name.clone());
            self.uuid = self.uuid.take().or_else(|| other.uuid.clone());
            self.problem = self.problem.take().or_else(|| other.problem.clone());
            self.device_id = self.device_id.or(other.device_id);
            self.state = self.state.max(other.state);
            self.integrated |= other.integrated;
            self.unified_memory |= other.unified_memory;
        }
    }
}

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Ok,
    /// This process may not open it.
    Inaccessible,
    Unresponsive,
    Lost,
}
