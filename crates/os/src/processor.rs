//! The processor and its memory, on a system that has no `/proc` to read them from.

#[derive(Clone, Debug, Default)]
pub struct Processor {
    pub name: Option<String>,
    /// Of all last-level caches together.
    pub cache_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub memory_total_bytes: Option<u64>,
    pub memory_available_bytes: Option<u64>,
    /// The busy time of all processors since the start, and all their time, in any one unit.
    pub ticks: Option<(u64, u64)>,
}
