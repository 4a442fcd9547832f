//! The system's limits, which must not pass for a broken driver or command.

use std::io;

use windows_sys::Win32::Foundation::{
    ERROR_MAX_THRDS_REACHED, ERROR_NO_PROC_SLOTS, ERROR_NOT_ENOUGH_QUOTA, ERROR_TOO_MANY_OPEN_FILES,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    OpenFiles,
    Processes,
}

impl Limit {
    /// The limit that made a process or a thread fail to start, if one did.
    pub fn behind(error: &io::Error) -> Option<Self> {
        match error.raw_os_error()? as u32 {
            ERROR_TOO_MANY_OPEN_FILES => Some(Self::OpenFiles),
            ERROR_MAX_THRDS_REACHED | ERROR_NO_PROC_SLOTS | ERROR_NOT_ENOUGH_QUOTA => {
                Some(Self::Processes)
            }
            _ => None,
        }
    }

    pub fn remedy(self) -> String {
        "Close some programs, or raise the limits of the job that this one runs in.".to_owned()
    }
}

/// A process may have 16 million handles.
pub fn has_free_descriptors(_: usize) -> bool {
    true
}
