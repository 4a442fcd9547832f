//! How a child ended. A crash is an exit status, which is the exception's code.

use std::fmt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::time::Duration;

use accelkit_model::Logged;
use windows_sys::Win32::Foundation as nt;
use windows_sys::Win32::System::Threading::GetExitCodeProcess;

use super::handles::{checked, is_signalled};
use crate::Exit;

/// `STILL_ACTIVE`, which no process should end with.
const UNKNOWN: u32 = 259;

const CRASHES: [(i32, &str); 8] = [
    (nt::STATUS_ACCESS_VIOLATION, "STATUS_ACCESS_VIOLATION"),
    (nt::STATUS_CONTROL_C_EXIT, "STATUS_CONTROL_C_EXIT"),
    (nt::STATUS_DLL_NOT_FOUND, "STATUS_DLL_NOT_FOUND"),
    (nt::STATUS_HEAP_CORRUPTION, "STATUS_HEAP_CORRUPTION"),
    (nt::STATUS_ILLEGAL_INSTRUCTION, "STATUS_ILLEGAL_INSTRUCTION"),
    (nt::STATUS_IN_PAGE_ERROR, "STATUS_IN_PAGE_ERROR"),
    (nt::STATUS_STACK_BUFFER_OVERRUN, "STATUS_STACK_BUFFER_OVERRUN"),
    (nt::STATUS_STACK_OVERFLOW, "STATUS_STACK_OVERFLOW"),
];

impl Exit {
    /// How it has ended, if it has or comes to within this time.
    pub(super) fn of(process: impl AsHandle, within: Option<Duration>) -> Option<Self> {
        is_signalled(&process, within).then(|| {
            let mut word = UNKNOWN;
            // SAFETY: the handle is open.
            checked(unsafe { GetExitCodeProcess(process.as_handle().as_raw_handle(), &mut word) })
                .logged();
            Self::from_word(word)
        })
    }

    pub(super) fn so_far(process: impl AsHandle) -> Option<Self> {
        Self::of(process, Some(Duration::ZERO))
    }

    /// For shared memory.
    pub fn to_word(self) -> u32 {
        self.code_and_signal().0.unwrap_or(UNKNOWN)
    }

    pub fn from_word(word: u32) -> Self {
        match word {
            UNKNOWN => Self::Unknown,
            0xc000_0000..0xd000_0000 => Self::Signal(word as i32),
            _ => Self::Code(word as i32),
        }
    }

    /// As Python's `subprocess` has them: an exception is a status, and there are no signals.
    pub fn code_and_signal(self) -> (Option<u32>, Option<i32>) {
        match self {
            Self::Code(code) | Self::Signal(code) => (Some(code as u32), None),
            Self::Unknown => (None, None),
        }
    }

    /// As a shell on Linux would give it. Statuses have 32 bits here, and no failure may become 0.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code.try_into().unwrap_or(u8::MAX),
            Self::Signal(nt::STATUS_CONTROL_C_EXIT) => 130,
            Self::Signal(_) => 139,
            Self::Unknown => 1,
        }
    }

    /// The name of the exception that ended the child.
    pub fn signal_name(self) -> Option<String> {
        let Self::Signal(code) = self else { return None };
        let known = CRASHES.iter().find(|(known, _)| *known == code);
        Some(known.map_or_else(|| format!("exception {code:#x}"), |(_, name)| (*name).to_owned()))
    }

    pub fn is_request_to_stop(self) -> bool {
        self == Self::Signal(nt::STATUS_CONTROL_C_EXIT)
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.signal_name()) {
            (_, Some(name)) => write!(f, "was ended by {name}"),
            (Self::Code(code), _) => write!(f, "exited with status {code}"),
            _ => f.write_str("ended"),
        }
    }
}

/// Ends this process as a stray memory access would, whatever handlers libraries have installed.
pub fn segfault() -> ! {
    super::start::leave(nt::STATUS_ACCESS_VIOLATION)
}
