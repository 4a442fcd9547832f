//! How one of our own children is started, and how it takes up its channel.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::windows::io::{AsHandle, AsRawHandle, IntoRawHandle};
use std::path::PathBuf;
use std::process::Command;
use std::ptr::without_provenance_mut;

use accelkit_model::Logged;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_PIPE, GetFileType};
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

use super::handles::{checked, owned, wide};

pub(crate) const PYTHON: &str = "python";

pub(crate) type Channel = File;

pub(crate) fn own_program() -> PathBuf {
    std::env::current_exe().logged().unwrap_or_else(|| "accelkit.exe".into())
}

pub(crate) fn prepare(_: &mut Command) {}

/// In the child. Returns the ends for reading and for writing.
pub(crate) fn connect() -> io::Result<(Channel, Channel)> {
    let no_parent = || Err(io::Error::other("standard input is no channel to a parent"));
    if io::stdin().is_terminal() {
        return no_parent();
    }
    let (mut orders, mut given) =
        (File::from(io::stdin().as_handle().try_clone_to_owned()?), [0; size_of::<usize>()]);
    orders.read_exact(&mut given)?;
    let messages = without_provenance_mut(usize::from_ne_bytes(given));
    // SAFETY: any number can be asked about. A pipe's is the one that the parent has put here for us.
    unsafe {
        if GetFileType(messages) != FILE_TYPE_PIPE || messages == orders.as_raw_handle() {
            return no_parent();
        }
        // A dialog would hold back the news of a crash until somebody closed it.
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
        // The libraries that vendors' own load must not come from the current folder either.
        checked(SetDllDirectoryW(wide("").as_ptr()))?;
        checked(SetStdHandle(STD_INPUT_HANDLE, File::open("NUL")?.into_raw_handle()))?;
        Ok((orders, owned(messages)?.into()))
    }
}

/// Unlike `ExitProcess`, it calls no library.
pub(crate) fn leave(status: i32) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { TerminateProcess(GetCurrentProcess(), status as u32) };
    std::process::abort()
}
