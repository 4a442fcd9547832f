//! Vendor libraries, found and loaded at run time.
//!
//! Each vendor folder has a raw table (`sys`), in which every symbol is optional, and safe types
//! over it. Nothing here panics on a missing library or symbol. These libraries print, crash and
//! hang, so only probe and worker processes load them. A `Card` uses a runtime that the program
//! around it has chosen to run.
#![allow(unsafe_code)]

#[macro_use]
mod c_type;
#[macro_use]
pub mod abi;
#[macro_use]
pub mod gpu;

pub mod amdsmi;
mod blas;
pub mod ccl;
pub mod cuda;
mod error;
pub mod hip;
mod library;
mod loaded;
mod names;
pub mod nvml;
pub mod onednn;
pub mod opencl;
mod places;
mod priority;
pub mod started;
pub mod sysman;
mod trace;

pub use blas::Blas;
pub use error::{Error, ErrorKind};
pub use loaded::loaded_libraries;
pub use places::{set_python_prefix, tracer_folders};
pub use priority::Priority;
pub use started::Started;
