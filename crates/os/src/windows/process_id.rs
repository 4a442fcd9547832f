//! A process that is not our child, and whether it still runs.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::time::Duration;

use accelkit_model::{Logged, plain};
use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::{ERROR_INVALID_PARAMETER, FILETIME};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_SYNCHRONIZE,
    PROCESS_TERMINATE, QueryFullProcessImageNameW, TerminateProcess,
};

use super::cpu::ticks_of;
use super::handles::{checked, is_signalled, own_process, owned};
use super::loader::path_from;
use crate::StopSignal;

/// Its time of birth tells it from a later process with the same number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ProcessId {
    pid: u32,
    born: u64,
}

fn birth_of(process: impl AsHandle) -> io::Result<u64> {
    let [mut born, mut ended, mut kernel, mut user] = [FILETIME::default(); 4];
    let process = process.as_handle().as_raw_handle();
    // SAFETY: the handle is open, and each pointer is to a live value.
    checked(unsafe { GetProcessTimes(process, &mut born, &mut ended, &mut kernel, &mut user) })?;
    Ok(ticks_of(born))
}

/// Whichever process has the number now, with its time of birth.
pub(super) fn open(pid: u32, rights: u32) -> io::Result<(u64, OwnedHandle)> {
    // SAFETY: the handle is new.
    match unsafe { owned(OpenProcess(rights | PROCESS_QUERY_LIMITED_INFORMATION, 0, pid)) } {
        Ok(process) => Ok((birth_of(&process)?, process)),
        Err(error) if error.raw_os_error() == Some(ERROR_INVALID_PARAMETER as i32) => Err(gone()),
        Err(error) => Err(error),
    }
}

fn gone() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "the process has ended")
}

impl ProcessId {
    pub fn own() -> Self {
        Self { pid: std::process::id(), born: birth_of(own_process()).logged().unwrap_or(0) }
    }

    /// With its program's name, on a system whose kernel has no files that tell of it.
    pub fn find(pid: u32) -> Option<(Self, String)> {
        let (born, process) = open(pid, 0).logged()?;
        let program = path_from(|room, mut length| {
            // SAFETY: there is as much room as the call is told.
            let asked = unsafe {
                QueryFullProcessImageNameW(process.as_raw_handle(), 0, room, &mut length)
            };
            checked(asked).logged().map_or(0, |()| length)
        })?;
        Some((Self { pid, born }, plain(&program.file_name()?.to_string_lossy())))
    }

    /// A captured machine's process is none of ours.
    pub fn from_stat(_: u32, _: &str) -> Option<Self> {
        None
    }

    pub(super) fn open(self, rights: u32) -> io::Result<OwnedHandle> {
        let (born, process) = open(self.pid, rights)?;
        if born == self.born { Ok(process) } else { Err(gone()) }
    }

    /// A later process with the same number is left alone.
    pub fn signal(self, signal: StopSignal) -> io::Result<()> {
        if signal != StopSignal::Kill {
            return Err(io::Error::other("on Windows, another's process can only be killed"));
        }
        // SAFETY: the handle is open.
        checked(unsafe { TerminateProcess(self.open(PROCESS_TERMINATE)?.as_raw_handle(), 1) })
    }

    /// Only its threads can be suspended here, one by one.
    pub fn is_stopped(self) -> bool {
        false
    }

    pub fn has_ended(self) -> bool {
        match self.open(PROCESS_SYNCHRONIZE) {
            Ok(process) => is_signalled(process, Some(Duration::ZERO)),
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        }
    }
}
