//! Why a job may end early.

use accelkit_compute::Error;
use accelkit_model::{Code, Fault, FaultKind, Problem, format_bytes};

use super::stats::JobStats;

/// Why a job ended before its limit.
#[derive(Debug)]
pub(crate) enum JobError {
    Device(Error),
    /// Without proved references, there is nothing to check further products against.
    Fault(Box<Fault>),
    Problem(Problem),
}

impl JobError {
    pub(crate) fn wrong(what: &str) -> Self {
        Fault::new(FaultKind::WrongValue, format!("{what} was wrong")).into()
    }

    pub(crate) fn unless(right: bool, what: &str) -> Result<(), Self> {
        if right { Ok(()) } else { Err(Self::wrong(what)) }
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Device(error)
    }
}

impl From<Fault> for JobError {
    fn from(fault: Fault) -> Self {
        Self::Fault(Box::new(fault))
    }
}

/// Whether a job ended with its device lost. Calls on such a device may hang, even to release it.
pub(crate) fn lost_device(ended: &Result<(), JobError>) -> bool {
    matches!(ended, Err(JobError::Device(error)) if error.is_lost())
}

pub(crate) fn lost_elsewhere() -> Problem {
    let remedy = "Run again once the device is back.";
    Problem::new(Code::NotReached, "the device was lost in another test", remedy)
}

/// Why a job that goes on with less memory than was planned cannot pass.
pub(crate) fn shortfall(granted: u64, asked: u64, cause: &str) -> Problem {
    let [granted, asked] = [granted, asked].map(format_bytes);
    Problem::new(
        Code::OutOfMemory,
        format!("the device granted only {granted} of {asked}: {cause}"),
        "Stop what else uses the device, or pass a smaller --memory.",
    )
}

pub(crate) fn not_opened(error: Error) -> Problem {
    match error {
        Error::NoRuntime(cause) => {
            Problem::new(Code::NoRuntime, cause, "Install its maker's compute runtime.")
        }
        Error::WrongDevice(cause) => Problem::new(
            Code::WrongDevice,
            cause,
            "Something renumbers the devices, such as an MPS daemon's own mask. See `accelkit doctor`.",
        ),
        error => cannot_start(&error.to_string()),
    }
}

pub(crate) fn cannot_start(cause: &str) -> Problem {
    Problem::new(
        Code::CannotStart,
        format!("the device could not be started: {cause}"),
        "Run `accelkit doctor`.",
    )
}

pub(crate) fn close(stats: &mut JobStats, ended: Result<(), JobError>) {
    stats.closed = true;
    let mut blocked = |code, cause: String, remedy| {
        stats.problem = Some(Problem::new(code, cause, remedy));
    };
    match ended {
        Ok(()) => stats.completed = true,
        Err(JobError::Fault(fault)) => stats.faults.push(*fault),
        Err(JobError::Problem(problem)) => stats.problem = Some(problem),
        Err(JobError::Device(Error::Unsupported(reason))) => stats.unsupported = Some(reason),
        Err(JobError::Device(error @ Error::WrongDevice(_))) => {
            stats.problem = Some(not_opened(error))
        }
        Err(JobError::Device(Error::Lost(cause))) => {
            let message = format!("the device stopped accepting work: {cause}");
            stats.faults.push(Fault::new(FaultKind::Lost, message));
        }
        Err(JobError::Device(Error::Hardware(cause))) => {
            let message = format!("the device stopped accepting work: {cause}");
            let problem = Problem::new(Code::HardwareError, message, "");
            stats.faults.push(Fault::of(FaultKind::Lost, &problem));
        }
        Err(JobError::Device(Error::Reset(cause))) => {
            let message =
                format!("Windows reset the device, because it stopped answering: {cause}");
            let remedy = "Close other programs that use it, remove any overclock, and test it again. \
                          If it is reset with another driver too, replace it.";
            stats
                .faults
                .push(Fault::of(FaultKind::Lost, &Problem::new(Code::Reset, message, remedy)));
        }
        Err(JobError::Device(Error::OutOfMemory(cause))) => blocked(
            Code::OutOfMemory,
            format!("the memory for the test was refused: {cause}"),
            "Stop what else uses the device, or pass a smaller --size or --memory.",
        ),
        Err(JobError::Device(error)) => blocked(
            Code::CannotCompute,
            format!("the device's runtime could not do the work: {error}"),
            "Update its driver and runtime, or try another --precision or --size.",
        ),
    }
}
