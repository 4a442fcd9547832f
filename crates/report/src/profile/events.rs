//! What a trace keeps of each event. There may be many millions, so each takes 24 or 32 bytes.

/// A kernel or a copy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Executed {
    pub start: i64,
    /// The duration in 48 bits, which is 78 hours, above the stream's number.
    packed: u64,
    /// That of its launch, or 0.
    pub correlation: u32,
    pub row: u32,
}

impl Executed {
    pub(super) const LONGEST: u64 = (1 << 48) - 1;

    pub(super) fn new(start: i64, nanos: u64, stream: u16, correlation: u32, row: u32) -> Self {
        Self { start, packed: nanos << 16 | u64::from(stream), correlation, row }
    }

    pub(super) fn nanos(&self) -> u64 {
        self.packed >> 16
    }

    pub(super) fn end(&self) -> i64 {
        self.start.saturating_add_unsigned(self.nanos())
    }

    pub(super) fn stream(&self) -> u16 {
        self.packed as u16
    }
}

/// A call on the host that queued work.
#[derive(Clone, Copy, Debug)]
pub(super) struct Launch {
    pub time: i64,
    pub correlation: u32,
    pub thread: u32,
    /// What it led to, once that is known.
    pub device_nanos: u64,
    pub device: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SpanKind {
    Range,
    Operator,
}

/// A stretch of a host thread's time.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub start: i64,
    pub end: i64,
    pub name: u32,
    pub thread: u32,
}

impl Span {
    pub(super) fn nanos(&self) -> u64 {
        self.end.abs_diff(self.start)
    }
}
