//! Names the processes that a driver reports.
//!
//! Drivers may give the host's pids. In a container such a number is absent, or worse, belongs to
//! some other process.

use std::collections::HashMap;

use accelkit_model::Process;
use accelkit_os::ProcessId;

use crate::Sysroot;

/// The kernel gives the first PID namespace this fixed number.
const FIRST_NAMESPACE: &str = "pid:[4026531836]";
const GPU_NODES: [&str; 4] = ["/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg"];

/// Whether our pids are the host's. A captured machine may not say.
pub fn shares_host_pids(root: &Sysroot) -> Option<bool> {
    let entry = root.at("proc/self/ns/pid");
    entry.link().ok().or_else(|| entry.line()).map(|namespace| namespace == FIRST_NAMESPACE)
}

/// Holds its answers for one round of readings, in which a process may be on many devices.
pub(crate) struct Owners<'a> {
    root: &'a Sysroot,
    host_pids: Option<bool>,
    names: HashMap<u32, Option<String>>,
}

impl<'a> Owners<'a> {
    pub(crate) fn new(root: &'a Sysroot) -> Self {
        Self { root, host_pids: shares_host_pids(root), names: HashMap::new() }
    }

    pub(crate) fn name(&mut self, process: &mut Process) {
        let look_up = || {
            if let Some((_, name)) =
                self.root.is_own().then(|| ProcessId::find(process.pid)).flatten()
            {
                return Some(name);
            }
            let folder = self.root.at(format!("proc/{}", process.pid));
            let trusted = self.host_pids.unwrap_or_else(|| !folder.at("fd").exists());
            (trusted || holds_a_gpu(&folder)).then(|| folder.at("comm").line()).flatten()
        };
        process.name = self.names.entry(process.pid).or_insert_with(look_up).clone();
    }
}

fn holds_a_gpu(process: &Sysroot) -> bool {
    let mut targets =
        process.at("fd").numbered("").into_iter().filter_map(|(_, fd)| fd.link().ok());
    targets.any(|target| GPU_NODES.iter().any(|node| target.contains(node)))
}
