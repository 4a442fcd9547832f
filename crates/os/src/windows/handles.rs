//! Win32's handles, events, texts and failures, as Rust's.

use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, FromRawHandle, OwnedHandle};
use std::ptr::{null, null_mut, without_provenance_mut};
use std::time::Duration;

use accelkit_model::{Logged, plain};
use windows_sys::Win32::Foundation::{
    DUPLICATE_SAME_ACCESS, DuplicateHandle, HANDLE, INVALID_HANDLE_VALUE, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::Threading::{
    CreateEventW, GetCurrentProcess, INFINITE, ResetEvent, SetEvent, WaitForSingleObject,
};
use windows_sys::core::BOOL;

pub(super) fn checked(outcome: BOOL) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// A call has just returned it, and nothing else will close it.
pub(super) unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    checked((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the caller vouches for it.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// With its closing NUL.
pub(super) fn wide(text: impl AsRef<OsStr>) -> Vec<u16> {
    text.as_ref().encode_wide().chain([0]).collect()
}

/// Up to its first NUL.
pub(super) fn text_of(units: &[u16]) -> String {
    let end = units.iter().position(|&unit| unit == 0).unwrap_or(units.len());
    plain(String::from_utf16_lossy(&units[..end]).trim())
}

/// For a name that no other process has.
pub(super) fn random_id() -> u64 {
    RandomState::new().hash_one(std::process::id())
}

pub(super) fn only_on_linux<T>() -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux can do that"))
}

/// A time for a wait, rounded up. `None` has no end.
pub(super) fn millis(time: Option<Duration>) -> u32 {
    let rounded = |time: Duration| time.as_micros().div_ceil(1000).min((INFINITE - 1).into());
    time.map_or(INFINITE, |time| rounded(time) as u32)
}

/// Whether an event is set or a process has ended, or that comes to be within this time.
pub(super) fn is_signalled(handle: impl AsHandle, within: Option<Duration>) -> bool {
    // SAFETY: the handle is open.
    unsafe {
        WaitForSingleObject(handle.as_handle().as_raw_handle(), millis(within)) != WAIT_TIMEOUT
    }
}

/// An event that stays set until it is reset. Those with the same name are one.
pub(super) fn event(name: Option<&[u16]>) -> io::Result<OwnedHandle> {
    // SAFETY: the name comes from `wide`, and the handle is new.
    unsafe { owned(CreateEventW(null(), 1, 0, name.map_or(null(), <[u16]>::as_ptr))) }
}

pub(super) fn set_event(event: impl AsHandle, is_set: bool) {
    let change = if is_set { SetEvent } else { ResetEvent };
    // SAFETY: the handle is open.
    checked(unsafe { change(event.as_handle().as_raw_handle()) }).logged();
}

/// A copy of a handle that `process` has, with these rights or else with the same.
pub(super) fn copy_from(
    process: BorrowedHandle<'_>,
    handle: usize,
    rights: Option<u32>,
) -> io::Result<OwnedHandle> {
    let (mut copy, options) =
        (null_mut(), if rights.is_some() { 0 } else { DUPLICATE_SAME_ACCESS });
    let (from, to) = (process.as_raw_handle(), own_process().as_raw_handle());
    // SAFETY: a number that is no handle is an error, and the copy is new.
    unsafe {
        let handle = without_provenance_mut(handle);
        checked(DuplicateHandle(from, handle, to, &mut copy, rights.unwrap_or(0), 0, options))?;
        owned(copy)
    }
}

pub(super) fn own_process() -> BorrowedHandle<'static> {
    // SAFETY: the handle of the current process is always open.
    unsafe { BorrowedHandle::borrow_raw(GetCurrentProcess()) }
}
