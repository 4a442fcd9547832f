//! GPUs as Windows knows them: on the bus through SetupAPI, and as adapters through DXGI. An adapter's
//! locally unique id (LUID) joins the two.

mod bus;
mod dxgi;

use std::io;

use accelkit_model::PciAddress;

use crate::adapters::{Budget, BusDevice, DisplayAdapter};

/// Whether GPUs are driven through Windows' display driver model.
pub const WDDM: bool = true;

/// It reads only what the system has cached, so it cannot block.
pub fn bus_devices() -> Vec<BusDevice> {
    bus::list().into_iter().map(|entry| entry.device).collect()
}

fn open_all() -> io::Result<Vec<(dxgi::Adapter, DisplayAdapter)>> {
    let (bus, mut all) = (bus::list(), dxgi::adapters()?);
    for (adapter, about) in &mut all {
        let ids = (about.vendor_id, about.device_id);
        let mut alike = bus.iter().filter(|it| (it.device.vendor_id, it.device.device_id) == ids);
        let only = alike.next().filter(|it| it.luid.is_none() && alike.next().is_none());
        let entry = bus.iter().find(|entry| entry.luid == Some(adapter.luid)).or(only);
        about.address = entry.map(|it| it.device.address);
        about.driver_version = entry.and_then(|it| it.driver_version.clone());
    }
    Ok(all)
}

/// Display drivers load, so only a probe calls this.
pub fn adapters() -> io::Result<Vec<DisplayAdapter>> {
    Ok(open_all()?.into_iter().map(|(_, about)| about).collect())
}

#[derive(Debug)]
pub struct VideoMemory(dxgi::Adapter);

impl VideoMemory {
    /// That of the adapter at an address, or else of its maker's only one whose address is unknown.
    /// `None` for a card that is no display adapter, such as one in NVIDIA's TCC mode.
    pub fn of(address: Option<PciAddress>, vendor_id: Option<u32>) -> io::Result<Option<Self>> {
        let mut all = open_all()?;
        all.retain(|(_, it)| Some(it.vendor_id) == vendor_id);
        let is_there = |it: &DisplayAdapter| {
            it.address.is_some() && address.is_none_or(|at| it.address == Some(at))
        };
        let is_found = all.iter().any(|(_, it)| is_there(it));
        all.retain(|(_, it)| if is_found { is_there(it) } else { it.address.is_none() });
        all.dedup_by(|(_, a), (_, b)| a.address.is_some() && a.address == b.address);
        if all.len() > 1 {
            return Err(io::Error::other("it cannot be told which display adapter it is"));
        }
        Ok(all.pop().map(|(adapter, _)| Self(adapter)))
    }

    pub fn budget(&self) -> io::Result<Budget> {
        self.0.budget()
    }
}
