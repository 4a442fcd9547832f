//! Records a profile.
//!
//! A [`Recording`] is a folder, and the variables under which a program's runtimes load the tracer
//! and have it write there. A [`Session`] adds the devices' names and their memory, and can have the
//! calling process traced too. Nothing is read until the end, so recording costs the program only
//! the tracer's own work.

mod devices;
mod library;
mod memory;
mod recording;
mod session;
mod spools;
mod variables;

pub use library::Range;
pub use recording::Recording;
pub use session::{Outcome, Session};
pub use variables::standby_variables;
