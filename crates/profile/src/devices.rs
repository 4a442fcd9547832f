//! Finds the inventory's device that a tracer has described.

use accelkit_model::{Device, PciAddress, Vendor, bare_uuid, plain};
use accelkit_tracer::record::{Api, DeviceIdentity};

pub(crate) fn find<'a>(
    devices: &'a [Device],
    api: Api,
    told: &DeviceIdentity,
) -> Option<&'a Device> {
    let has_uuid = |device: &&Device| {
        let offered = device.opencl.as_ref().and_then(|it| it.uuid());
        [device.uuid.as_ref(), offered.as_ref()]
            .into_iter()
            .flatten()
            .any(|it| bare_uuid(it) == told.uuid)
    };
    let at_address = || {
        let address = told.pci.parse::<PciAddress>().ok()?;
        devices.iter().find(|device| device.pci == Some(address))
    };
    let is_offered = |device: &&Device| {
        let offered = device.opencl.as_ref().filter(|_| api == Api::Opencl);
        offered.is_some_and(|it| {
            it.identity.name == plain(&told.name) && it.twin.to_string() == told.index
        })
    };
    devices.iter().find(has_uuid).or_else(at_address).or_else(|| devices.iter().find(is_offered))
}

/// For one that the inventory lacks.
pub(crate) fn label(api: Api, told: &DeviceIdentity) -> String {
    let known = [&told.pci, &told.uuid, &told.name].into_iter().find(|it| !it.is_empty());
    let twin = Some(&told.index).filter(|it| !["", "0"].contains(&it.as_str()));
    let (known, twin) = (known.map_or("?", String::as_str), twin.map(|it| format!("#{it}")));
    plain(&format!("{}:{known}{}", vendor(api), twin.unwrap_or_default()))
}

pub(crate) fn vendor(api: Api) -> Vendor {
    match api {
        Api::Cupti => Vendor::Nvidia,
        Api::Rocprofiler => Vendor::Amd,
        Api::Pti => Vendor::Intel,
        Api::Opencl => Vendor::Opencl,
    }
}
