//! Our own names for devices.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use strum::{EnumProperty, IntoStaticStr, VariantArray};

/// Each has its name as prose spells it, and a maker has its id on the PCI bus.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
    EnumProperty,
    IntoStaticStr,
    VariantArray,
)]
pub enum Vendor {
    #[strum(serialize = "NVIDIA", props(pci = 0x10DE))]
    Nvidia,
    #[strum(serialize = "AMD", props(pci = 0x1002))]
    Amd,
    #[strum(props(pci = 0x8086))]
    Intel,
    /// A device that we know only through OpenCL, whoever made it.
    #[strum(serialize = "OpenCL")]
    Opencl,
    #[strum(serialize = "CPU")]
    Cpu,
}

impl Vendor {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    pub fn title(self) -> &'static str {
        self.into()
    }

    pub fn from_pci_id(id: u64) -> Option<Self> {
        Self::all().find(|vendor| vendor.pci_id() == Some(id))
    }

    pub fn pci_id(self) -> Option<u64> {
        self.get_int("pci").map(|id| id as u64)
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.title().to_lowercase())
    }
}

impl FromStr for Vendor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let found = Self::all().find(|vendor| vendor.title().eq_ignore_ascii_case(text));
        found.ok_or_else(|| format!("{text:?} is not a vendor"))
    }
}

/// `nvidia:0`, `nvidia:0.1` or `cpu`. The index counts a vendor's cards in PCI order, ignoring masks.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct DeviceId {
    pub vendor: Vendor,
    pub index: u32,
    /// A MIG instance, partition or tile of the card.
    pub unit: Option<u32>,
}

impl DeviceId {
    /// Whether both are one card, or parts of one.
    pub fn shares_card(self, other: Self) -> bool {
        (self.vendor, self.index) == (other.vendor, other.index)
    }

    /// A message names each device that it concerns by its id, in the files of every release.
    pub fn named_in(message: &str) -> Vec<Self> {
        let id = |word: &str| {
            let word = word.trim_matches(['(', ')', ',', ':', ';', '.']);
            word.parse().ok().filter(|id: &Self| id.to_string() == word)
        };
        message.split(' ').filter_map(id).collect()
    }

    pub const CPU: Self = Self::card(Vendor::Cpu, 0);

    pub const fn card(vendor: Vendor, index: u32) -> Self {
        Self { vendor, index, unit: None }
    }
}

impl fmt::Display for DeviceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match self {
            Self { vendor: Vendor::Cpu, .. } => "cpu".to_owned(),
            Self { vendor, index, unit: None } => format!("{vendor}:{index}"),
            Self { vendor, index, unit: Some(unit) } => format!("{vendor}:{index}.{unit}"),
        })
    }
}

impl FromStr for DeviceId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (vendor, numbers) = text.split_once(':')?;
            let (index, unit) = match numbers.split_once('.') {
                Some((index, unit)) => (index, Some(unit.parse().ok()?)),
                None => (numbers, None),
            };
            let id = Self { vendor: vendor.parse().ok()?, index: index.parse().ok()?, unit };
            (id.vendor != Vendor::Cpu || id == Self::CPU).then_some(id)
        };
        let id = if text.eq_ignore_ascii_case("cpu") { Some(Self::CPU) } else { parse() };
        id.ok_or_else(|| format!("{text:?} is not a device id"))
    }
}
