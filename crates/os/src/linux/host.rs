//! The machine's name, its kernel, its clock, and the job that this process belongs to.

use std::os::unix::fs::MetadataExt;

use accelkit_model::{Host, printable};
use rustix::time::{ClockId, clock_gettime};

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).map(|value| printable(value.as_encoded_bytes()));
    value.filter(|value| !value.is_empty())
}

/// The kernel's name for the machine, which is the same inside a job and outside.
pub fn node_name() -> String {
    printable(rustix::system::uname().nodename().to_bytes())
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
    let users = ["USER", "LOGNAME", "SUDO_USER"].map(variable).into_iter().chain([home]);
    let hosts = hosts.flatten().map(|name| ("host", name));
    hosts.chain(users.flatten().map(|name| ("user", name))).collect()
}

/// It may ask a directory over the network.
pub fn user_name(uid: u32) -> Option<String> {
    let (mut entry, mut found) = (std::mem::MaybeUninit::uninit(), std::ptr::null_mut());
    let mut texts = vec![0; 16 << 10];
    // SAFETY: each pointer leads to as much room as the call is told. If it sets `found`, the name
    // is a C string within `texts`.
    unsafe {
        libc::getpwuid_r(uid, entry.as_mut_ptr(), texts.as_mut_ptr(), texts.len(), &mut found);
        Some(printable(std::ffi::CStr::from_ptr(found.as_ref()?.pw_name).to_bytes()))
    }
}

pub fn kernel_release() -> String {
    printable(rustix::system::uname().release().to_bytes())
}

/// Processes that agree on this can open each other's memory, and are meant to.
pub fn memory_domain() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let space = |name| std::fs::metadata(format!("/proc/self/ns/{name}")).map_or(0, |it| it.ino());
    let (user, name) = (rustix::process::geteuid().as_raw(), rustix::system::uname());
    format!("{:?} {} {user} {:?}", name.nodename(), boot.trim(), ["pid", "net", "user"].map(space))
}

/// Nanoseconds on a clock that all processes share.
pub fn monotonic_nanos() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
