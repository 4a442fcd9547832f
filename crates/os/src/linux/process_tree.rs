//! A process and all that descend from it.

use std::collections::{HashMap, HashSet};

use accelkit_model::Logged;

use crate::sysroot::{Sysroot, number_field};

/// A process's folder in `/proc`.
pub type Member = Sysroot;

#[derive(Debug)]
pub struct ProcessTree {
    proc: Sysroot,
    /// Whether each living process belongs. Deciding once keeps those whose parent has since died.
    belongs: HashMap<u32, bool>,
}

impl ProcessTree {
    pub fn of(root: u32) -> Self {
        Self { proc: Sysroot::new("/proc"), belongs: HashMap::from([(root, true)]) }
    }

    pub fn disown(&mut self, pid: u32) {
        self.belongs.insert(pid, false);
    }

    pub fn contains(&self, pid: u32) -> bool {
        self.belongs.get(&pid) == Some(&true)
    }

    /// Looks for new members, and returns the folders of those that were known before. A newcomer
    /// may still be on its way from `fork` to `exec`.
    pub fn refresh(&mut self) -> Vec<Sysroot> {
        let living = self.proc.numbered("");
        let newcomers = living.iter().filter(|(pid, _)| !self.belongs.contains_key(pid));
        let parents: HashMap<u32, u32> = newcomers
            .filter_map(|(pid, folder)| {
                Some((*pid, number_field(&folder.at("status").text(), "PPid")? as u32))
            })
            .collect();
        let decide = |pid: u32| {
            let ancestors = std::iter::successors(Some(pid), |pid| parents.get(pid).copied());
            ancestors.take(parents.len() + 1).find_map(|pid| self.belongs.get(&pid).copied())
        };
        self.belongs = living.iter().map(|&(pid, _)| (pid, decide(pid).unwrap_or(false))).collect();
        let is_known = |pid: &u32| self.contains(*pid) && !parents.contains_key(pid);
        living.into_iter().filter(|(pid, _)| is_known(pid)).map(|(_, folder)| folder).collect()
    }
}

/// The memory that processes hold together. What they share, as after a fork, counts once, and of
/// mapped files only the largest holding counts.
pub fn resident_bytes(members: &[Sysroot]) -> u64 {
    let (mut own, mut files, mut seen) = (0, 0, HashSet::new());
    for member in members {
        let status = member.at("status").text();
        let [all, mapped] = ["VmRSS", "RssFile"].map(|key| number_field(&status, key).unwrap_or(0));
        // Until its `exec`, a child of `vfork` has its parent's very memory, and so all its figures.
        let layout = ["VmSize", "VmPeak", "VmPTE", "RssAnon"].map(|key| number_field(&status, key));
        if number_field(&status, "PPid")
            .is_some_and(|parent| seen.contains(&(Some(parent), all, layout)))
        {
            continue;
        }
        seen.insert((number_field(&status, "Pid"), all, layout));
        // Shares take a walk through the page tables, which one process alone can do without.
        let rollup =
            if members.len() > 1 { member.at("smaps_rollup").text() } else { String::new() };
        let shares = number_field(&rollup, "Pss_Anon").zip(number_field(&rollup, "Pss_Shmem"));
        own += shares.map_or(all.saturating_sub(mapped), |(private, shared)| private + shared);
        files = mapped.max(files);
    }
    1024 * (own + files)
}

/// The most that this one process has held, however briefly, since the last call with `reset`.
/// `None` if the kernel will not reset the figure.
pub fn own_peak_bytes(reset: bool) -> Option<u64> {
    if reset {
        std::fs::write("/proc/self/clear_refs", "5").logged()?;
    }
    Some(1024 * number_field(&Sysroot::new("/proc/self/status").text(), "VmHWM")?)
}

/// What a process costs in host memory, and the name of that figure. Shared pages count by its share.
pub fn footprint(pid: u32) -> Option<(&'static str, u64)> {
    let rollup = Sysroot::new(format!("/proc/{pid}/smaps_rollup")).text();
    Some(("pss", 1024 * number_field(&rollup, "Pss")?))
}
