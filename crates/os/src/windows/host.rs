//! The machine's name, its release, its clock and its users.

use accelkit_model::{Logged, plain};
use windows_sys::Wdk::System::SystemServices::RtlGetVersion;
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::RemoteDesktop::ProcessIdToSessionId;
use windows_sys::Win32::System::SystemInformation::{
    ComputerNameDnsHostname, GetComputerNameExW, OSVERSIONINFOW,
};

use super::handles::checked;

pub fn node_name() -> String {
    let mut name = [0; 256];
    let mut length = name.len() as u32;
    // SAFETY: the name has as much room as the call is told.
    let asked =
        unsafe { GetComputerNameExW(ComputerNameDnsHostname, name.as_mut_ptr(), &mut length) };
    let length = checked(asked).logged().map_or(0, |()| length as usize);
    plain(&String::from_utf16_lossy(&name[..length]))
}

/// Users have no numbers here.
pub fn user_name(_: u32) -> Option<String> {
    None
}

pub fn kernel_release() -> String {
    let size = size_of::<OSVERSIONINFOW>() as u32;
    let mut it = OSVERSIONINFOW { dwOSVersionInfoSize: size, ..Default::default() };
    // SAFETY: the structure states its size. Unlike `GetVersionEx`, this needs no manifest to be true.
    unsafe { RtlGetVersion(&mut it) };
    format!("Windows {}.{}.{}", it.dwMajorVersion, it.dwMinorVersion, it.dwBuildNumber)
}

/// Processes that agree on this can open each other's memory, and are meant to.
pub fn memory_domain() -> String {
    let mut session = 0;
    // SAFETY: the pointer is to a live value.
    checked(unsafe { ProcessIdToSessionId(std::process::id(), &mut session) }).logged();
    format!("{:?} {session} {:?}", node_name(), std::env::var_os("USERNAME"))
}

/// Nanoseconds on a clock that all processes share.
pub fn monotonic_nanos() -> u64 {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: both pointers are to live values, and neither call fails.
    unsafe { (QueryPerformanceCounter(&mut ticks), QueryPerformanceFrequency(&mut per_second)) };
    (ticks as u128 * 1_000_000_000 / per_second as u128) as u64
}
