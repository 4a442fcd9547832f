//! GPUs as Windows' display driver model (WDDM) shows them. Linux has none of these.

use accelkit_model::PciAddress;
use serde::{Deserialize, Serialize};

/// A display controller or an accelerator, as Device Manager lists it.
#[derive(Clone, Debug)]
pub struct BusDevice {
    pub address: PciAddress,
    pub class: u8,
    pub vendor_id: u32,
    pub device_id: u32,
    pub driver: DriverState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DriverState {
    Working,
    /// It has none, or only the one that draws on any card.
    Missing,
    Disabled,
    /// With Device Manager's code.
    Stopped(u32),
}

/// A GPU with a working display driver, as DXGI lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DisplayAdapter {
    /// A virtual one has none.
    pub address: Option<PciAddress>,
    pub name: String,
    pub vendor_id: u32,
    pub device_id: u32,
    pub driver_version: Option<String>,
    pub dedicated_bytes: u64,
    pub shared_bytes: u64,
}

/// This process's part of a GPU's memory. What it holds beyond the grant is paged to the host.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub granted_bytes: u64,
    pub used_bytes: u64,
}
