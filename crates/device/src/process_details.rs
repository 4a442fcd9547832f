//! Whose a GPU's process is: its user, its command line, and its Slurm job or its container.

use accelkit_model::{Logged, printable};
use accelkit_os::{ProcessId, user_name};

use crate::Sysroot;

const LONGEST_COMMAND: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub struct ProcessDetails {
    pub user: Option<String>,
    pub command: Option<String>,
    /// Such as `job 4711` or `container 3f2a9c1b77de`.
    pub group: Option<String>,
    /// With which it can be signalled.
    pub id: Option<ProcessId>,
}

impl ProcessDetails {
    /// It may block: on the memory of a process that a sick card holds, or on a directory of users.
    pub fn of(root: &Sysroot, pid: u32) -> Self {
        if let Some((id, name)) = root.is_own().then(|| ProcessId::find(pid)).flatten() {
            return Self { command: Some(name), id: Some(id), ..Self::default() };
        }
        let folder = root.at(format!("proc/{pid}"));
        let status = folder.at("status").text();
        let uid = status.lines().find_map(|line| line.strip_prefix("Uid:"));
        let uid = uid.and_then(|all| all.split_whitespace().next()?.parse().logged());
        let words = folder.at("cmdline").beginning(LONGEST_COMMAND).replace('\0', " ");
        Self {
            user: uid.map(|uid| user_name(uid).unwrap_or_else(|| uid.to_string())),
            command: Some(printable(words.as_bytes())).filter(|line| !line.is_empty()),
            group: group(&folder.at("cgroup").text()),
            id: ProcessId::from_stat(pid, &folder.at("stat").text()),
        }
    }
}

/// Slurm names a job's cgroup `job_ID`. Docker, Podman, containerd and CRI-O put a container's id of
/// 64 digits into its cgroup's name, and their tools take the first 12.
fn group(cgroups: &str) -> Option<String> {
    let is_number = |text: &&str| text.parse::<u64>().is_ok();
    let slurm = cgroups.lines().filter(|line| line.contains("slurm"));
    let job = slurm.flat_map(|line| line.split('/')).filter_map(|name| name.strip_prefix("job_"));
    let mut digits = cgroups.split(|letter: char| !letter.is_ascii_hexdigit());
    let container = || Some(format!("container {}", &digits.find(|run| run.len() == 64)?[..12]));
    job.into_iter().find(is_number).map(|id| format!("job {id}")).or_else(container)
}

#[cfg(test)]
mod tests {
    #[test]
    fn job_or_container_is_read_from_either_version_of_cgroups() {
        let id = "3f2a9c1b77de".to_owned() + &"0a".repeat(26);
        for (cgroups, group) in [
            ("0::/system.slice/slurmstepd.scope/job_4711/step_0/user/task_0", Some("job 4711")),
            ("5:cpu:/\n4:devices:/slurm/uid_1000/job_12/step_batch", Some("job 12")),
            ("0::/system.slice/docker-ID.scope", Some("container 3f2a9c1b77de")),
            ("3:memory:/kubepods/burstable/pod5c-41/ID", Some("container 3f2a9c1b77de")),
            ("0::/user.slice/job_3/session-2.scope", None),
        ] {
            assert_eq!(super::group(&cgroups.replace("ID", &id)).as_deref(), group);
        }
    }
}
