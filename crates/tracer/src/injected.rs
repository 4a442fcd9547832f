//! The shared library that a profiled program's runtimes load, through their own hooks.
//!
//! Each folder turns one vendor's tracing interface into [`record::Record`]s, which `spool` appends to
//! a mapped file, so that they outlast a crash. The library lives in other people's processes: it
//! prints nothing, must not panic, and depends on no other crate.
#![allow(unsafe_code)]

#[macro_use]
mod bindings;

mod buffers;
mod control;
mod cupti;
mod flusher;
mod linux;
mod opencl;
mod pti;
pub mod record;
mod rocprofiler;
mod spool;
