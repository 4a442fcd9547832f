//! The few ways in which a backend fails, by what each means for a verdict.

use accelkit_driver::ErrorKind;
use accelkit_driver::cuda::sys::CUDA_ERROR_LAUNCH_TIMEOUT;
use accelkit_os::display::WDDM;

use crate::expected::Expected;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Nothing is installed that could drive the device.
    #[error("{0}")]
    NoRuntime(String),
    /// The runtime offers another device than the one that the process was pinned to.
    #[error("{0}")]
    WrongDevice(String),
    /// The runtime would not start, or cannot do what was asked. Nothing is known to be faulty.
    #[error("{0}")]
    Unavailable(String),
    /// This kind of device has no such thing.
    #[error("{0}")]
    Unsupported(String),
    #[error("{0}")]
    OutOfMemory(String),
    /// A device that was working has stopped accepting work.
    #[error("{0}")]
    Lost(String),
    /// It has, because of an error that its hardware detected.
    #[error("{0}")]
    Hardware(String),
    /// It has, because Windows reset it for taking too long over one launch.
    #[error("{0}")]
    Reset(String),
    /// A mistake of the caller's, which never reached the device.
    #[error("invalid request: {0}")]
    Invalid(&'static str),
}

/// For a call on a device that is open.
impl From<accelkit_driver::Error> for Error {
    fn from(error: accelkit_driver::Error) -> Self {
        match error.kind() {
            ErrorKind::OutOfMemory => Self::OutOfMemory(error.to_string()),
            // HIP has the same number for it.
            ErrorKind::Lost if WDDM && error.is(CUDA_ERROR_LAUNCH_TIMEOUT) => {
                Self::Reset(error.to_string())
            }
            ErrorKind::Lost => Self::Lost(error.to_string()),
            ErrorKind::Hardware => Self::Hardware(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }
}

impl Error {
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Lost(_) | Self::Hardware(_) | Self::Reset(_))
    }

    /// A device that never worked for us has not been seen to fail.
    pub(crate) fn at_start(error: accelkit_driver::Error) -> Self {
        match error {
            accelkit_driver::Error::NotInstalled { .. } => Self::NoRuntime(error.to_string()),
            _ => Self::Unavailable(error.to_string()),
        }
    }

    pub(crate) fn wrong_device(expected: &Expected, seen: &str) -> Self {
        let names =
            expected.uuid.iter().cloned().chain(expected.pci.map(|address| address.to_string()));
        let names = names.collect::<Vec<_>>().join(" at ");
        Self::WrongDevice(format!("the runtime offers {seen}, but {} is {names}", expected.id))
    }
}
