//! How GPUs and network cards are connected. A probe reads it, and only when asked.

pub(crate) mod adapters;
pub(crate) mod attachment;
