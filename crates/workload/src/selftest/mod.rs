//! `selftest`: tries accelkit's own paths on this machine's devices, and records what the machine
//! answers. A failure here is as likely to be accelkit's as the machine's.

mod backends;
mod burns;
mod engines;
mod findings;
mod hand_off;
mod masks;
mod pace;
mod profile;
mod protocol;
mod run;
mod snapshot;
mod supervisor;
mod torch;
pub(crate) mod worker;

pub use run::{Options, run};
