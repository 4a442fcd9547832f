//! The makers of GPUs, each in a folder of its own.

pub(crate) mod amd;
pub(crate) mod intel;
pub(crate) mod nvidia;
mod support;

use accelkit_model::{Device, Vendor};
pub(crate) use support::VendorSupport;

use crate::Sysroot;
use crate::nodes::DeviceFiles;

/// In the order of listing, which is also that of preference where one must be chosen.
pub(crate) const VENDORS: &[&dyn VendorSupport] = &[&nvidia::Nvidia, &amd::Amd, &intel::Intel];

/// `None` for the CPU, and for devices that only OpenCL offers.
pub(crate) fn support_for(vendor: Vendor) -> Option<&'static dyn VendorSupport> {
    VENDORS.iter().copied().find(|support| support.vendor() == vendor)
}

/// All that a process must open in order to use this device, or why it has no node of its own.
pub fn device_files(device: &Device, root: &Sysroot) -> Result<DeviceFiles, String> {
    match support_for(device.id.vendor) {
        Some(support) => support.files(device, root),
        None if device.id.vendor == Vendor::Cpu => Ok(DeviceFiles::default()),
        None => Err("OpenCL does not say which node is its own".to_owned()),
    }
}

/// The vendors whose runtimes are up in this process. It starts none, and loads nothing.
pub fn started_runtimes() -> Vec<Vendor> {
    VENDORS.iter().filter(|support| support.has_started()).map(|support| support.vendor()).collect()
}

/// For each vendor, the variables that its runtime reads only as it starts.
pub fn startup_variables() -> impl Iterator<Item = (Vendor, &'static [&'static str])> {
    VENDORS.iter().map(|support| (support.vendor(), support.startup_variables()))
}

/// A name for a GPU that its vendor's runtime gives too, since ordinals differ between processes.
/// A part of a card has the name `part`. `None` if it has no such runtime.
pub fn runtime_identity(device: &Device) -> Option<String> {
    let support = support_for(device.id.vendor)?;
    Some(match device.id.unit {
        Some(_) => "part".to_owned(),
        None => support.runtime_identity(device).unwrap_or_default(),
    })
}
