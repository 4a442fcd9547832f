//! Linux has no WDDM: the kernel's files list the cards, and no memory is paged behind a program's back.

use std::io;

use accelkit_model::PciAddress;

use crate::adapters::{Budget, BusDevice, DisplayAdapter};

/// Whether GPUs are driven through Windows' display driver model.
pub const WDDM: bool = false;

pub fn bus_devices() -> Vec<BusDevice> {
    Vec::new()
}

pub fn adapters() -> io::Result<Vec<DisplayAdapter>> {
    Ok(Vec::new())
}

#[derive(Debug)]
pub enum VideoMemory {}

impl VideoMemory {
    pub fn of(_: Option<PciAddress>, _: Option<u32>) -> io::Result<Option<Self>> {
        Ok(None)
    }

    pub fn budget(&self) -> io::Result<Budget> {
        match *self {}
    }
}
