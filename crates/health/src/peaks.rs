//! The most memory that a command's processes held at once, on the host and on each GPU.

use std::collections::HashSet;

use accelkit_device::{Sysroot, shares_host_pids, started_runtimes};
use accelkit_model::{Device, DeviceId, Process};
use serde::Serialize;

use crate::Sample;
use accelkit_os::process_tree::{Member, ProcessTree, resident_bytes};

#[derive(Debug)]
pub struct Peaks {
    family: ProcessTree,
    host_pids: bool,
    /// The pids that the drivers reported before the command started.
    process_ids: HashSet<u32>,
    pub host_bytes: u64,
    pub devices: Vec<DevicePeak>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DevicePeak {
    pub id: DeviceId,
    /// The command's own. Null if the driver's figures could not be attributed to it.
    pub peak_memory_bytes: Option<u64>,
    /// That of all processes together.
    pub peak_memory_used_bytes: Option<u64>,
    #[serde(skip)]
    seen: u64,
    #[serde(skip)]
    doubted: bool,
}

impl DevicePeak {
    fn blank(id: DeviceId) -> Self {
        Self { id, peak_memory_bytes: None, peak_memory_used_bytes: None, seen: 0, doubted: false }
    }
}

impl Peaks {
    /// `before` was taken before the process `pid` started.
    pub fn new(pid: u32, before: &[Device], root: &Sysroot) -> Self {
        let gpus = || before.iter().filter(|device| device.gpu);
        Self {
            family: ProcessTree::of(pid),
            host_pids: shares_host_pids(root) != Some(false),
            process_ids: gpus()
                .flat_map(|it| it.readings.processes.iter().flatten())
                .map(|it| it.pid)
                .collect(),
            host_bytes: 0,
            devices: gpus().map(|device| DevicePeak::blank(device.id)).collect(),
        }
    }

    /// For this process, which may be using a GPU already.
    pub fn of_this_process(mut before: Vec<Device>, root: &Sysroot) -> Self {
        // In a container, one of the processes that the driver lists may then be this one.
        if !started_runtimes().is_empty() {
            before.iter_mut().for_each(|device| device.readings.processes = Ok(Vec::new()));
        }
        Self::new(std::process::id(), &before, root)
    }

    /// Forgets the devices' peaks so far.
    pub(crate) fn reset(&mut self) {
        self.devices.iter_mut().for_each(|peak| *peak = DevicePeak::blank(peak.id));
    }

    /// Descendants that are ours, and not the command's.
    pub fn leave_out(&mut self, pids: impl IntoIterator<Item = u32>) {
        pids.into_iter().for_each(|pid| self.family.disown(pid));
    }

    pub fn observe(&mut self, sample: &Sample) {
        self.host_bytes = self.host_bytes.max(resident_bytes(&self.family.refresh()));
        self.observe_devices(&sample.devices);
    }

    pub fn members(&mut self) -> Vec<Member> {
        self.family.refresh()
    }

    pub fn observe_devices(&mut self, devices: &[Device]) {
        for (peak, device) in self.devices.iter_mut().zip(devices.iter().filter(|it| it.gpu)) {
            peak.peak_memory_used_bytes =
                peak.peak_memory_used_bytes.max(device.readings.memory_used_bytes.ok());
            let Ok(processes) = &device.readings.processes else { continue };
            // In a container, only a process that has a name is known to be the one that its pid says.
            let is_placed = |process: &Process| self.host_pids || process.name.is_some();
            let mut held = 0u64;
            for process in processes {
                if is_placed(process) && self.family.contains(process.pid) {
                    held = held.saturating_add(process.memory_bytes.unwrap_or(0));
                    peak.doubted |= process.memory_bytes.is_none();
                } else {
                    peak.doubted |= !is_placed(process) && !self.process_ids.contains(&process.pid);
                }
            }
            peak.seen = peak.seen.max(held);
            peak.peak_memory_bytes = Some(peak.seen).filter(|&bytes| bytes > 0 || !peak.doubted);
        }
    }
}
