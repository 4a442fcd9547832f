//! What can go wrong between us and a vendor library.

use accelkit_model::Cause;
use accelkit_os::recording::{self, Entry};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{library} is not installed")]
    NotInstalled { library: &'static str },
    #[error("{library} is installed but cannot be loaded: {cause}")]
    Unloadable { library: &'static str, cause: String },
    #[error("the library has no function {0}")]
    MissingFunction(&'static str),
    #[error("this runtime has no {0}")]
    MissingFeature(&'static str),
    #[error("{function} failed: {meaning} ({status})")]
    Call { function: &'static str, status: i64, meaning: &'static str, kind: ErrorKind },
    #[error("{library} has version {version}, whose structures we do not know")]
    UnknownVersion { library: &'static str, version: u32 },
    #[error("the kernel did not compile: {log}")]
    Compile { log: String },
    /// With the library's own words for what went wrong.
    #[error("{error}: {detail}")]
    Explained { error: Box<Self>, detail: String },
}

/// What a failure means, whichever vendor's it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Unsupported,
    Permission,
    OutOfMemory,
    /// The device has stopped working, for which the code that ran on it may be to blame.
    Lost,
    /// It has stopped because of an error that its hardware detected.
    Hardware,
    Timeout,
    Other,
}

impl Error {
    /// Every failed call passes here, so that it is logged whatever its caller makes of it.
    pub(crate) fn call(
        function: &'static str,
        status: impl Into<i64>,
        meaning: &'static str,
        kind: ErrorKind,
    ) -> Self {
        let error = Self::Call { function, status: status.into(), meaning, kind };
        tracing::debug!("{error}");
        error
    }

    pub(crate) fn missing(function: &'static str) -> Self {
        tracing::debug!("the library has no function {function}");
        recording::note(|| Entry::MissingFunction(function.to_owned()));
        Self::MissingFunction(function)
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Call { kind, .. } => *kind,
            Self::Explained { error, .. } => error.kind(),
            Self::NotInstalled { .. } | Self::MissingFunction(_) | Self::MissingFeature(_) => {
                ErrorKind::Unsupported
            }
            Self::Unloadable { .. } | Self::UnknownVersion { .. } | Self::Compile { .. } => {
                ErrorKind::Other
            }
        }
    }

    /// Whether a call returned this status of the vendor's.
    pub fn is(&self, status: impl Into<i64>) -> bool {
        self.status() == Some(status.into())
    }

    /// The vendor's status code, if a call returned one.
    pub fn status(&self) -> Option<i64> {
        match self {
            Self::Call { status, .. } => Some(*status),
            Self::Explained { error, .. } => error.status(),
            _ => None,
        }
    }
}

impl From<Error> for Cause {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Unsupported => Self::Unsupported,
            ErrorKind::Permission => Self::Permission,
            ErrorKind::Lost | ErrorKind::Hardware => Self::Lost,
            ErrorKind::Timeout => Self::Timeout,
            ErrorKind::OutOfMemory | ErrorKind::Other => Self::Error,
        }
    }
}
