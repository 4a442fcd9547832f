//! Why a job ends early, and with which status.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};

use accelkit_model::{Code, Problem, io_cause};
use accelkit_os::{JobSignal, Limit};

pub(super) const FAILED: u8 = 1;
pub(super) const BAD_REQUEST: u8 = 2;
pub(super) const UNUSABLE_DEVICE: u8 = 3;
/// The statuses that shells give a command which cannot be found, cannot be run, or lost its reader.
const NOT_FOUND: u8 = 127;
const NOT_RUNNABLE: u8 = 126;
const BROKEN_PIPE: u8 = 141;

#[derive(Debug)]
pub(super) struct Ending {
    pub status: u8,
    pub problem: Option<Problem>,
}

impl Ending {
    pub fn new(status: u8, problem: Problem) -> Self {
        Self { status, problem: Some(problem) }
    }

    pub fn quiet(status: u8) -> Self {
        Self { status, problem: None }
    }

    pub fn by(signal: JobSignal) -> Self {
        Self::quiet(signal.exit_status())
    }

    pub fn not_started(program: &OsStr, error: &io::Error) -> Self {
        if let Some(limit) = Limit::behind(error) {
            let message = format!("not all ranks could be started: {error}");
            let problem = Problem::new(Code::ResourceLimit, message, limit.remedy());
            return Self::new(NOT_RUNNABLE, problem);
        }
        let message = format!("{program:?} cannot be run: {}", io_cause(error));
        Self::new(
            if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_RUNNABLE },
            Problem::new(Code::BadCommand, message, "Check its name and the PATH."),
        )
    }

    pub fn not_written(error: ErrorKind) -> Self {
        if error == ErrorKind::BrokenPipe {
            return Self::quiet(BROKEN_PIPE);
        }
        let message = format!("the ranks' output cannot be written: {error}");
        let remedy = "Send it somewhere that has room.";
        Self::new(BAD_REQUEST, Problem::new(Code::UnwritableOutput, message, remedy))
    }
}
