//! The environments in which a process sees only the devices that it was given.

use accelkit_model::{Device, DeviceId, EnvChange, Vendor};

use crate::vendors::{VENDORS, support_for};
use crate::{Inventory, SelectError, Settings};

/// The environment in which a process sees these devices and no other GPU. CUDA and HIP number
/// them in this order. `machine` is every device that there is.
pub fn pin_group(machine: &[Device], devices: &[&Device]) -> EnvChange {
    let mut pin = EnvChange::default();
    for (name, value) in devices.iter().flat_map(|device| &device.pin.set) {
        let list = pin.set.entry(name.clone()).or_default();
        if VENDORS.iter().any(|vendor| vendor.mask() == name) || list.is_empty() {
            *list += &format!("{}{value}", if list.is_empty() { "" } else { "," });
        }
    }
    let count = |vendor| devices.iter().filter(|it| it.id.vendor == vendor).count();
    for support in VENDORS.iter().filter(|support| count(support.vendor()) == 0) {
        if machine.iter().any(|other| other.id.vendor == support.vendor()) {
            pin.set.extend(support.hide_all().set);
        }
    }
    VENDORS.iter().for_each(|support| support.protect_pin(count(support.vendor()), &mut pin));
    let unset = devices.iter().flat_map(|device| device.pin.unset.iter().cloned());
    pin.unset = unset.filter(|name| !pin.set.contains_key(name)).collect();
    pin
}

impl Inventory {
    /// The environment in which a process sees `device` and no other GPU.
    pub fn pin(&self, device: &Device) -> EnvChange {
        self.pin_among(device, &[]).0
    }

    /// The same, but it also sees those of `chosen` that have its vendor. With its ordinal there.
    pub fn pin_among(&self, device: &Device, chosen: &[Device]) -> (EnvChange, u32) {
        let is_seen = |it: &&Device| it.id.vendor == device.id.vendor && !it.solitary;
        let mut group: Vec<&Device> = chosen.iter().filter(is_seen).collect();
        if !group.iter().any(|it| it.id == device.id) {
            group = vec![device];
        }
        if support_for(device.id.vendor).is_some_and(|support| !support.obeys_mask_order()) {
            group.sort_by_key(|it| it.id);
        }
        let place = group.iter().position(|it| it.id == device.id).unwrap_or(0) as u32;
        // OpenCL has no mask, so there the device keeps its number.
        let ordinal = if device.id.vendor == Vendor::Opencl { device.id.index } else { place };
        let mut pin = pin_group(&self.devices, &group);
        pin.set.insert("ACCELKIT_DEVICE".to_owned(), device.id.to_string());
        pin.set.insert("ACCELKIT_DEVICE_ORDINAL".to_owned(), ordinal.to_string());
        (pin, ordinal)
    }

    /// Finds the one usable device that a name means, and its pin.
    pub fn pin_named(
        settings: &Settings,
        name: &str,
    ) -> Result<(DeviceId, EnvChange), SelectError> {
        // Pinning even the CPU means hiding the GPUs, so those are always looked for.
        let inventory = Self::discover_for(settings, &format!("{name},all"));
        let device = inventory.one(name)?;
        device.blocking_problem().map_or_else(
            || Ok((device.id, inventory.pin(&device))),
            |it| Err(SelectError::NothingUsable(it)),
        )
    }
}
