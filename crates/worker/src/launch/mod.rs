//! `accelkit run`: a command as each rank, restarted after failures on devices that pass a check.
//!
//! One supervisor starts the ranks, passes signals on and relays their output. Where nodes must agree
//! on a restart or on who takes part, it asks torch's elastic agent, which starts nothing itself.

mod agent;
mod attempt;
mod diagnosis;
mod ending;
mod entrypoint;
mod job;
mod logs;
mod relay;
mod restarts;
mod supervisor;

pub use agent::Rendezvous;
pub use diagnosis::{DeviceCheck, Diagnosis};
pub use entrypoint::{Entrypoint, Interpretation};
pub use job::{Grace, Launch, Report};
pub use logs::{LogRequest, StreamChoice};
pub use restarts::launch;
