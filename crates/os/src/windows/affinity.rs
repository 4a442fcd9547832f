//! Which processors a process runs on, among the 64 of its processor group.

use std::os::windows::io::{AsHandle, AsRawHandle};

use accelkit_model::Logged;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessAffinityMask, SetProcessAffinityMask,
};

use super::handles::{checked, own_process};

/// Those of `processors` that this process may use.
pub fn allowed_among(processors: &[usize]) -> Vec<usize> {
    let (mut own, mut all) = (0, 0);
    // SAFETY: both pointers are to live values.
    checked(unsafe { GetProcessAffinityMask(GetCurrentProcess(), &mut own, &mut all) }).logged();
    processors
        .iter()
        .copied()
        .filter(|&it| it < usize::BITS as usize && own >> it & 1 == 1)
        .collect()
}

/// Confines a process to whichever of `processors` we may use. If there are none, nothing changes.
pub(super) fn confine(process: impl AsHandle, processors: &[usize]) {
    let bits = allowed_among(processors).into_iter().map(|it| 1 << it);
    if let Some(mask) = bits.reduce(|all, one| all | one) {
        // SAFETY: the handle is open.
        checked(unsafe { SetProcessAffinityMask(process.as_handle().as_raw_handle(), mask) })
            .logged();
    }
}

pub fn keep_to(processors: &[usize]) {
    confine(own_process(), processors);
}
