//! Another's process. They are known from Linux's files, so here one can only be a captured machine's.

use std::io;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum ProcessId {}

/// What a user may send to another's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopSignal {
    Interrupt,
    Terminate,
    Kill,
}

impl StopSignal {
    pub fn name(self) -> &'static str {
        ["SIGINT", "SIGTERM", "SIGKILL"][self as usize]
    }
}

impl ProcessId {
    pub fn from_stat(_: u32, _: &str) -> Option<Self> {
        None
    }

    pub fn signal(self, _: StopSignal) -> io::Result<()> {
        match self {}
    }
}
