//! Tests and benchmarks, and the one runner that supervises and judges them.
//!
//! Each is a `Workload` under `workloads`: it plans cases in the parent, runs them in a worker
//! process that reports plain facts, and judges those facts in the parent again. A worker has no way
//! to say "pass". `burn` runs its devices at once and watches their health; `bench` takes them in turn.

pub mod bench;
mod budget;
pub mod burn;
pub mod check;
mod failure;
mod inject;
pub mod options;
pub mod policy;
mod random;
mod request;
mod restart_check;
mod result_files;
mod runner;
pub mod selftest;
mod series;
mod team;
mod wanted;
mod workload;
mod workloads;

pub use failure::Failure;
pub use inject::Injection;
pub use request::Request;
pub use restart_check::RestartCheck;
pub use result_files::{ResultFiles, ResultPaths};
pub use runner::protocol::{Stage, WORKER_ROLE};
pub use runner::worker::serve_worker;
pub use wanted::Wanted;
