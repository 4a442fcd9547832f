//! The machine's name, its kernel, its clock and its users.

use std::os::unix::fs::MetadataExt;

use accelkit_model::printable;
use rustix::time::{ClockId, clock_gettime};

/// The kernel's name for the machine, which is the same inside a job and outside.
pub fn node_name() -> String {
    printable(rustix::system::uname().nodename().to_bytes())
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
