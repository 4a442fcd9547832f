//! The names of this host and its user, and the job that this process belongs to.

use accelkit_model::{Host, printable};

use crate::system::{kernel_release, node_name};

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).map(|value| printable(value.as_encoded_bytes()));
    value.filter(|value| !value.is_empty())
}

/// Under Slurm it is the node's name, which need not be the kernel's. A container has to be told it.
pub fn host_name() -> String {
    variable("ACCELKIT_HOST").or_else(|| variable("SLURMD_NODENAME")).unwrap_or_else(node_name)
}

/// The job that this process belongs to. The tasks of a Slurm array are one job.
pub fn job_id() -> Option<String> {
    ["ACCELKIT_JOB", "SLURM_ARRAY_JOB_ID", "SLURM_JOB_ID"].into_iter().find_map(variable)
}

pub fn this_host() -> Host {
    Host { name: host_name(), job: job_id(), kernel: kernel_release() }
}

/// Each name of this machine and of its user, with `host` or `user`.
pub fn personal_names() -> Vec<(&'static str, String)> {
    let short = |name: &String| name.split('.').next().map(str::to_owned);
    let hosts = [host_name(), node_name()].into_iter().flat_map(|name| [short(&name), Some(name)]);
    let home = variable("HOME").and_then(|home| Some(home.rsplit('/').next()?.to_owned()));
    let users =
        ["USER", "LOGNAME", "SUDO_USER", "USERNAME"].map(variable).into_iter().chain([home]);
    let hosts = hosts.flatten().map(|name| ("host", name));
    hosts.chain(users.flatten().map(|name| ("user", name))).collect()
}
