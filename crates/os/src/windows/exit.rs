//! How a child ended. A crash is an exit status, which is the exception's code.

use std::fmt;
use std::process::ExitStatus;

use windows_sys::Win32::Foundation as nt;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    /// An `NTSTATUS` of an error.
    Signal(i32),
    Unknown,
}

impl Exit {
    pub(super) fn of(status: ExitStatus) -> Self {
        match status.code() {
            Some(code) if code as u32 >> 28 == 0xc => Self::Signal(code),
            code => code.map_or(Self::Unknown, Self::Code),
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
