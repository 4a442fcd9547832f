//! A process that is not our child, and whether it still runs.

use accelkit_model::Logged;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

use crate::StopSignal;

/// `PF_EXITING` and `PF_DUMPCORE`. A large process takes seconds from these to its end.
const ENDING: u64 = 0x4 | 0x200;

/// Its time of birth tells it from a later process with the same number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ProcessId {
    pid: u32,
    born: u64,
}

fn status(pid: u32) -> std::io::Result<(bool, u64)> {
    Ok(parse_stat(&String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat"))?)))
}

/// Whether it is ending, and when it was born.
fn parse_stat(text: &str) -> (bool, u64) {
    let text = text.rsplit(')').next().unwrap_or_default();
    let field = |at| text.split_whitespace().nth(at);
    let number = |at| field(at).and_then(|it| it.parse().ok()).unwrap_or(0);
    (matches!(field(0), Some("Z" | "X")) || number(6) & ENDING != 0, number(19))
}

impl ProcessId {
    pub fn own() -> Self {
        let pid = std::process::id();
        Self { pid, born: status(pid).map_or(0, |it| it.1) }
    }

    /// With its program's name, on a system whose kernel has no files that tell of it.
    pub fn find(_: u32) -> Option<(Self, String)> {
        None
    }

    /// From the text of its `stat` file.
    pub fn from_stat(pid: u32, stat: &str) -> Option<Self> {
        (!stat.is_empty()).then(|| Self { pid, born: parse_stat(stat).1 })
    }

    /// A later process with the same number is left alone.
    pub fn signal(self, signal: StopSignal) -> std::io::Result<()> {
        let is_same = status(self.pid).is_ok_and(|(_, born)| born == self.born);
        let pid = self.pid.try_into().ok().and_then(Pid::from_raw).filter(|_| is_same);
        let signal = [Signal::INT, Signal::TERM, Signal::KILL][signal as usize];
        Ok(kill_process(pid.ok_or(rustix::io::Errno::SRCH)?, signal)?)
    }

    /// By a signal or a debugger.
    pub fn is_stopped(self) -> bool {
        let stat = std::fs::read(format!("/proc/{}/stat", self.pid)).logged().unwrap_or_default();
        let state = stat.rsplit(|&it| it == b')').next().and_then(|it| it.get(1));
        matches!(state, Some(b'T' | b't'))
    }

    pub fn has_ended(self) -> bool {
        match status(self.pid) {
            Ok((is_ending, born)) => is_ending || born != self.born,
            // Running out of descriptors says nothing of the other.
            Err(error) => matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ESRCH)),
        }
    }
}
