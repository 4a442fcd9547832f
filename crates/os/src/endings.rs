//! How a process ends, and how it can be asked to. Each system says what the numbers mean.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Code(i32),
    /// On Windows, the `NTSTATUS` of an exception.
    Signal(i32),
    /// Something else collected the status, as happens when `SIGCHLD` is ignored.
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Farewell {
    /// As a shell would give it.
    pub status: u8,
    /// The most that any one process of it held, however briefly. Windows tells only of the first.
    pub largest_resident_bytes: u64,
}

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
