//! Matrix products, digests and memory patterns on each kind of device, behind one trait.
//!
//! Backends hold no policy: they compute what they are told to and report errors. Ranges and
//! shapes are validated once, in `validated`, above all of them. Matrices are unpadded and
//! row-major, except as [`Precision::transposes_b`] says.

mod arch;
mod backend;
mod capabilities;
mod collective;
pub mod conformance;
mod cpu;
mod cuda;
mod digest;
mod engine;
mod error;
mod exactness;
mod expected;
mod gemm;
mod gpu;
mod hip;
mod ipc;
mod kernels;
mod microbench;
mod onednn;
mod opencl;
mod pattern;
mod precision;
mod registry;
mod runtime;
mod size;
mod validated;
mod wddm;

pub use accelkit_driver::{Priority, loaded_libraries};
pub use arch::{Arch, Rounding};
pub use backend::{ALIGNMENT, Backend, Buffer, Region};
pub use capabilities::Capabilities;
pub use collective::{Ccl, Collective, Communicator, LoadedCcl, UniqueId};
pub use cpu::{HostPatterns, Isa, available_threads};
pub use digest::{GOLDEN, digest, mix};
pub use engine::{Choice, Engine, OddProduct, Offer};
pub use error::Error;
pub use exactness::Exactness;
pub use expected::{Expected, Preference};
pub use gemm::{Gemm, Product};
pub use gpu::Program;
pub use ipc::{IpcBuffer, IpcHandle};
pub use microbench::{Check, Microbench, Pinned, Remote, Transfer, triad};
pub use pattern::{GRANULE, LARGEST_SWEEP, MAX_LOCATED, Mismatches, Pattern, WrongWord};
pub use precision::{Element, Precision};
pub use registry::Target;
pub use size::Size;
