//! The files through which a process uses one GPU and no other.

use std::path::PathBuf;

use accelkit_model::{Device, EnvChange};

use crate::{Sysroot, pci};

#[derive(Debug, Default, serde::Serialize)]
pub struct DeviceFiles {
    /// The card's own, and those of its driver that all cards share. Some may not exist.
    pub nodes: Vec<PathBuf>,
    /// What its runtime reads.
    pub readable: Vec<PathBuf>,
    /// Whether its runtime fails unless it can write its threads' names to `/proc`.
    pub names_threads: bool,
    /// Corrects the pin, since a runtime does not count the cards that it cannot open.
    pub pin: EnvChange,
}

impl DeviceFiles {
    pub(crate) fn new(root: &Sysroot, nodes: &[&str], readable: &[&str]) -> Self {
        let path = |name: &&str| root.at(name).path().to_owned();
        let always =
            ["sys/bus/pci", "sys/class", "sys/dev", "sys/devices", "sys/module", "etc/OpenCL"];
        Self {
            nodes: nodes.iter().map(path).collect(),
            readable: always.iter().chain(readable).map(path).collect(),
            ..Self::default()
        }
    }
}

pub(crate) fn render_node(minor: Option<u32>) -> Result<String, String> {
    Ok(format!("dev/dri/renderD{}", minor.ok_or("it has no render node")?))
}

pub(crate) fn render_minor(root: &Sysroot, device: &Device) -> Option<u32> {
    pci::cards(root).into_iter().find(|card| Some(card.address) == device.pci)?.render_node
}
