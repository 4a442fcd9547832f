//! How a child ended.

use std::fmt;

use crate::Exit;

const SIGNALLED: u32 = 1 << 8;
const UNKNOWN: u32 = 1 << 9;

impl Exit {
    pub(crate) fn of(status: rustix::process::WaitStatus) -> Self {
        let signal = status.terminating_signal().map(Self::Signal);
        status.exit_status().map(Self::Code).or(signal).unwrap_or(Self::Unknown)
    }

    /// For shared memory.
    pub fn to_word(self) -> u32 {
        match self {
            Self::Code(code) => code as u32,
            Self::Signal(number) => number as u32 | SIGNALLED,
            Self::Unknown => UNKNOWN,
        }
    }

    pub fn from_word(word: u32) -> Self {
        match word {
            UNKNOWN => Self::Unknown,
            SIGNALLED.. => Self::Signal((word - SIGNALLED) as i32),
            _ => Self::Code(word as i32),
        }
    }

    pub fn code_and_signal(self) -> (Option<u32>, Option<i32>) {
        match self {
            Self::Code(code) => (Some(code as u32), None),
            Self::Signal(number) => (None, Some(number)),
            Self::Unknown => (None, None),
        }
    }

    /// As a shell would give it.
    pub fn status(self) -> u8 {
        match self {
            Self::Code(code) => code as u8,
            Self::Signal(number) => 128 + number as u8,
            Self::Unknown => 1,
        }
    }

    /// The name of the signal that ended the child, such as `SIGSEGV`.
    pub fn signal_name(self) -> Option<String> {
        let Self::Signal(number) = self else { return None };
        let name = signal_hook::low_level::signal_name(number);
        Some(name.map_or_else(|| format!("signal {number}"), str::to_owned))
    }

    /// Whether the signal is one that a scheduler sends to every process of a job to end it.
    pub fn is_request_to_stop(self) -> bool {
        matches!(self, Self::Signal(libc::SIGINT | libc::SIGTERM | libc::SIGHUP))
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.signal_name()) {
            (_, Some(name)) => write!(f, "was killed by {name}"),
            (Self::Code(code), _) => write!(f, "exited with status {code}"),
            _ => f.write_str("ended"),
        }
    }
}
