//! One device: what it is, whether this process can use it, and its latest readings.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::{
    Code, DeviceId, EnvChange, Finding, Found, OpenclDevice, PciAddress, Problem, Readings, State,
    Vendor,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Device {
    pub id: DeviceId,
    pub name: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    /// Its number in the vendor's runtime, under the current masks.
    pub ordinal: Option<u32>,
    pub torch_device: Option<String>,
    pub state: State,
    /// The variable that hides it.
    pub hidden_by: Option<&'static str>,
    pub gpu: bool,
    /// Its memory is the host's.
    pub unified_memory: bool,
    /// A process that sees it sees no other device of its vendor's.
    pub solitary: bool,
    pub readings: Readings,
    /// How OpenCL offers it, if OpenCL was asked.
    pub opencl: Option<OpenclDevice>,
    /// As it was at discovery.
    pub found: Found,
    /// What makes its vendor's runtime show it alone.
    pub pin: EnvChange,
}

impl Device {
    pub fn new(id: DeviceId, found: Found) -> Self {
        Self {
            id,
            name: found.name.clone().unwrap_or_else(|| format!("{} GPU", id.vendor.title())),
            uuid: found.uuid.clone(),
            pci: found.pci,
            ordinal: None,
            torch_device: None,
            state: found.state,
            hidden_by: None,
            gpu: id.vendor != Vendor::Cpu,
            unified_memory: found.unified_memory,
            solitary: false,
            readings: Readings::default(),
            opencl: None,
            found,
            pin: EnvChange::default(),
        }
    }

    /// Neither hidden by a mask nor closed to this process. It may still be broken.
    pub fn is_visible(&self) -> bool {
        self.hidden_by.is_none() && self.found.state != State::Inaccessible
    }

    /// A PC's integrated graphics, which most of its owners never meant to compute on.
    pub fn is_integrated(&self) -> bool {
        self.found.integrated
    }

    /// Why no work can be sent to it. A reading that was merely slow is no reason.
    pub fn blocking_problem(&self) -> Option<Problem> {
        let state = if self.state == State::Lost { State::Lost } else { self.found.state };
        self.finding_for(state).map(|finding| finding.problem)
    }

    /// What there is to say about its being in `state`.
    pub fn finding_for(&self, state: State) -> Option<Finding> {
        let which =
            self.pci.map_or_else(|| self.id.to_string(), |at| format!("{} at {at}", self.id));
        let remedy = "See the system's log. Check its power and seating, then reset it or reboot.";
        let finding = match (state, &self.found.problem) {
            (State::Ok, _) | (State::Inaccessible, None) => return None,
            (State::Unresponsive, _) => {
                Finding::error(Code::DeviceUnresponsive, format!("{which} does not answer"), remedy)
            }
            (State::Lost, None) => {
                Finding::error(Code::DeviceLost, format!("{which} is lost"), remedy)
            }
            (_, Some(Problem { code, message, remedy, .. })) => {
                Finding::error(*code, format!("{which} cannot be used: {message}"), remedy)
            }
        };
        Some(finding.error_if(!self.is_integrated() || state != State::Inaccessible).about(self.id))
    }

    pub fn number(&mut self, ordinal: usize, torch_kind: &str) {
        self.ordinal = Some(ordinal as u32);
        self.torch_device = Some(format!("{torch_kind}:{ordinal}"));
    }
}

/// The device object of `ls --json`.
impl Serialize for Device {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("id", &self.id)?;
        object.serialize_entry("vendor", &self.id.vendor)?;
        object.serialize_entry("name", &self.name)?;
        object.serialize_entry("uuid", &self.uuid)?;
        object.serialize_entry("pci", &self.pci)?;
        object.serialize_entry("ordinal", &self.ordinal)?;
        object.serialize_entry("torch_device", &self.torch_device)?;
        object.serialize_entry("state", &self.state)?;
        object.serialize_entry("hidden_by", &self.hidden_by)?;
        object.serialize_entry("gpu", &self.gpu)?;
        object.serialize_entry("unified_memory", &self.unified_memory)?;
        let mut unavailable = std::collections::BTreeMap::new();
        for (name, reading) in self.readings.entries() {
            object.serialize_entry(name, &reading.as_ref().ok())?;
            unavailable.extend(reading.err().map(|cause| (name, cause)));
        }
        object.serialize_entry("unavailable", &unavailable)?;
        object.end()
    }
}
