//! A process and all that descend from it.

use std::collections::HashMap;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};

use accelkit_model::Logged;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};

use super::handles::{checked, own_process, owned};
use super::process_id;

/// A process's id.
pub type Member = u32;

#[derive(Debug)]
pub struct ProcessTree {
    /// When each was born. Its handle keeps its id from passing to another.
    members: HashMap<u32, (u64, OwnedHandle)>,
    disowned: Vec<u32>,
}

fn open(pid: u32) -> Option<(u64, OwnedHandle)> {
    process_id::open(pid, 0).logged()
}

/// Of each living process.
fn parents() -> io::Result<HashMap<u32, u32>> {
    let size = size_of::<PROCESSENTRY32W>() as u32;
    let (mut entry, mut parents) =
        (PROCESSENTRY32W { dwSize: size, ..Default::default() }, HashMap::new());
    // SAFETY: the handle is new, and the entry states its size.
    unsafe {
        let all = owned(CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0))?;
        let mut found = Process32FirstW(all.as_raw_handle(), &mut entry);
        while found != 0 {
            parents.insert(entry.th32ProcessID, entry.th32ParentProcessID);
            found = Process32NextW(all.as_raw_handle(), &mut entry);
        }
    }
    Ok(parents)
}

impl ProcessTree {
    pub fn of(root: u32) -> Self {
        Self {
            members: open(root).map(|it| (root, it)).into_iter().collect(),
            disowned: Vec::new(),
        }
    }

    pub fn disown(&mut self, pid: u32) {
        self.members.remove(&pid);
        if !self.disowned.contains(&pid) {
            self.disowned.push(pid);
        }
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.members.contains_key(&pid)
    }

    /// Looks for new members, and returns those that live.
    pub fn refresh(&mut self) -> Vec<Member> {
        let Some(parents) = parents().logged() else { return Vec::new() };
        loop {
            let is_new = |pid: &u32| !self.contains(*pid) && !self.disowned.contains(pid);
            // A parent's id stays on record after its death, and may by now be a younger process's.
            let child = |(&pid, parent): (&u32, &u32)| {
                let (parents_birth, _) = self.members.get(parent).filter(|_| is_new(&pid))?;
                Some((pid, open(pid).filter(|(born, _)| born >= parents_birth)?))
            };
            let found: Vec<_> = parents.iter().filter_map(child).collect();
            if found.is_empty() {
                break;
            }
            self.members.extend(found);
        }
        self.members.retain(|pid, _| parents.contains_key(pid));
        self.disowned.retain(|pid| parents.contains_key(pid));
        self.members.keys().copied().collect()
    }
}

pub(super) fn memory_of(process: BorrowedHandle<'_>) -> Option<PROCESS_MEMORY_COUNTERS> {
    let (mut counters, size) = (Default::default(), size_of::<PROCESS_MEMORY_COUNTERS>() as u32);
    // SAFETY: the structure has the size that the call is told.
    checked(unsafe { K32GetProcessMemoryInfo(process.as_raw_handle(), &mut counters, size) })
        .logged()?;
    Some(counters)
}

/// The working sets of processes, added up. What they share counts for each.
pub fn resident_bytes(members: &[Member]) -> u64 {
    let held = |&pid| Some(memory_of(open(pid)?.1.as_handle())?.WorkingSetSize as u64);
    members.iter().filter_map(held).sum()
}

/// The most that this one process has held. Windows cannot reset the figure, so with `reset` it is `None`.
pub fn own_peak_bytes(reset: bool) -> Option<u64> {
    memory_of(own_process()).filter(|_| !reset).map(|it| it.PeakWorkingSetSize as u64)
}

/// What a process costs in host memory, and the name of that figure. Shared pages count in full.
pub fn footprint(pid: u32) -> Option<(&'static str, u64)> {
    Some(("working-set", memory_of(open(pid)?.1.as_handle())?.WorkingSetSize as u64))
}
