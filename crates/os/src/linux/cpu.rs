//! What the kernel knows or must allow of the processor.

use crate::sysroot::Sysroot;
use crate::{Processor, Usage};

/// Empty, since the kernel's files tell of it.
pub fn processor() -> Processor {
    Processor::default()
}

/// Empty, since the kernel's files tell of it.
pub fn usage() -> Usage {
    Usage::default()
}

/// That of the first processor.
pub fn l2_cache_kib() -> Option<usize> {
    let size = Sysroot::new("/sys/devices/system/cpu/cpu0/cache/index2/size").line()?;
    size.strip_suffix('K')?.parse().ok()
}

/// Linux kills a process that touches a tile register before it has asked, for all its threads.
#[cfg(target_arch = "x86_64")]
pub fn request_amx() -> Result<(), String> {
    const ARCH_REQ_XCOMP_PERM: libc::c_long = 0x1023;
    const XFEATURE_XTILEDATA: libc::c_long = 18;
    // SAFETY: the call takes no pointer.
    match unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) } {
        0 => Ok(()),
        _ => Err(format!(
            "Linux did not grant the AMX registers, which need 5.16 or later (arch_prctl: {})",
            std::io::Error::last_os_error()
        )),
    }
}
