//! How one of our own children is started, and how it takes up its channel.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, IntoRawHandle};
use std::path::PathBuf;
use std::process::Command;

use accelkit_model::Logged;
use windows_sys::Win32::System::Console::{STD_INPUT_HANDLE, SetStdHandle};
use windows_sys::Win32::System::Diagnostics::Debug::{
    SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode,
};
use windows_sys::Win32::System::LibraryLoader::SetDllDirectoryW;
use windows_sys::Win32::System::Threading::{GetCurrentProcess, TerminateProcess};

use super::handles::{checked, wide};

pub(crate) const PYTHON: &str = "python";

/// Names the pipe for a child's messages, since a read that waits would hold up a write to its input. It
/// is a name and no handle, because an environment's `python.exe` only starts the real one.
pub(super) const CHANNEL: &str = "ACCELKIT_CHANNEL";

pub(crate) type Channel = File;

pub(crate) fn own_program() -> PathBuf {
    std::env::current_exe().logged().unwrap_or_else(|| "accelkit.exe".into())
}

pub(crate) fn prepare(_: &mut Command) {}

/// A dialog or a debugger would hold back the news of a crash until somebody closed it.
pub(super) fn crash_without_dialog() {
    // SAFETY: the call takes no pointer.
    unsafe { SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX) };
}

/// The same for a Python that may lack our package.
pub(crate) const PYTHON_PROLOGUE: &str = "import msvcrt
msvcrt.SetErrorMode(msvcrt.SEM_FAILCRITICALERRORS | msvcrt.SEM_NOGPFAULTERRORBOX)
";

/// In the child. Returns the ends for reading and for writing.
pub(crate) fn connect() -> io::Result<(Channel, Channel)> {
    let name = std::env::var_os(CHANNEL).ok_or(io::ErrorKind::NotConnected)?;
    let messages = File::options().write(true).open(name)?;
    let orders = File::from(io::stdin().as_handle().try_clone_to_owned()?);
    crash_without_dialog();
    // SAFETY: the name ends in a NUL, and the handle is never closed.
    unsafe {
        // The libraries that vendors' own load must not come from the current folder either.
        checked(SetDllDirectoryW(wide("").as_ptr()))?;
        checked(SetStdHandle(STD_INPUT_HANDLE, File::open("NUL")?.into_raw_handle()))?;
    }
    Ok((orders, messages))
}

/// Unlike `ExitProcess`, it calls no library.
pub(crate) fn leave(status: i32) -> ! {
    // SAFETY: the call takes no pointer.
    unsafe { TerminateProcess(GetCurrentProcess(), status as u32) };
    std::process::abort()
}
