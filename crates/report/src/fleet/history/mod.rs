//! Holds each card against its own earlier runs.

mod charts;
mod document;
mod drift;
mod recurrence;
mod series;
mod sheets;
#[cfg(test)]
mod tests;
mod trends;

pub use document::History;
pub(super) use trends::examine;
