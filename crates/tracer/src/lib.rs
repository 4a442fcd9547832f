//! The shared library that a profiled program's runtimes load, through their own hooks.
//!
//! Each folder turns one vendor's tracing interface into [`record::Record`]s, which `spool` appends to
//! a mapped file, so that they outlast a crash. The library lives in other people's processes: it
//! prints nothing, must not panic, and depends on no other crate.
//!
//! `build.rs` compiles it with `cfg(injected)`, which exports the entry points. Linked as an ordinary
//! crate it exports none, and offers the record format and that library's bytes.
#![allow(unsafe_code)]
#![cfg_attr(not(injected), allow(dead_code))]

#[cfg(target_os = "linux")]
#[macro_use]
mod bindings;

#[cfg(target_os = "linux")]
mod buffers;
#[cfg(target_os = "linux")]
mod control;
#[cfg(target_os = "linux")]
mod cupti;
#[cfg(target_os = "linux")]
mod flusher;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod opencl;
#[cfg(target_os = "linux")]
mod pti;
pub mod record;
#[cfg(target_os = "linux")]
mod rocprofiler;
#[cfg(target_os = "linux")]
mod spool;

#[cfg(not(injected))]
pub const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/tracer.so"));
