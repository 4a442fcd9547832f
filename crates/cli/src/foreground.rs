//! Starts the user's command for `monitor` and `profile`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::Duration;

use accelkit_model::{Code, EnvChange, Problem, io_cause};
use accelkit_os::{ForegroundChild, Limit};

use crate::ending::Ending;

/// How often to look for the command's end.
pub const TICK: Duration = Duration::from_millis(20);
/// The statuses that shells give a command which cannot be found, or cannot be run.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;

pub fn start(command: &[OsString], env: &EnvChange) -> Result<ForegroundChild, Ending> {
    ForegroundChild::start(&command[0], &command[1..], env).map_err(|error| {
        let message = format!("{:?} cannot be run: {}", command[0], io_cause(&error));
        let undelivered = Some(match Limit::behind(&error) {
            Some(limit) => Problem::new(Code::ResourceLimit, message, limit.remedy()),
            None => Problem::new(Code::BadCommand, message, "Check its name and the PATH."),
        });
        let status = if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE };
        Ending { passed_on: Some(status), undelivered, ..Ending::default() }
    })
}
