//! Which processors a process runs on, among the 64 of its processor group.

use accelkit_model::Logged;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, GetProcessAffinityMask, SetProcessAffinityMask,
};

use super::handles::checked;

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

/// The same as a mask, unless there are none.
pub(super) fn among(processors: &[usize]) -> Option<usize> {
    allowed_among(processors).into_iter().map(|it| 1 << it).reduce(|all, one| all | one)
}

/// Confines this process to whichever of `processors` it may use. If there are none, nothing changes.
pub fn keep_to(processors: &[usize]) {
    if let Some(mask) = among(processors) {
        // SAFETY: the call takes no pointer.
        checked(unsafe { SetProcessAffinityMask(GetCurrentProcess(), mask) }).logged();
    }
}
