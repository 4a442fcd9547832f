//! The bytes of the library that `build.rs` compiles from `injected.rs`, and the format of its records.
#![allow(unsafe_code)]

#[allow(dead_code, reason = "only the library writes records")]
pub mod record;

/// Empty where runtimes have no hooks that could load it.
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracer.so"));
