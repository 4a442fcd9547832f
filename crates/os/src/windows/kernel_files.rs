//! Windows has no `/sys`, `/proc` or `/dev`. Only those of a captured machine can be read.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use accelkit_model::Cause;

/// Linux's number, which recordings hold.
pub(crate) const EIO: i32 = 5;

/// `/proc` would name a folder of the current drive, which anybody may have made.
pub(crate) fn locate(path: &Path) -> io::Result<&Path> {
    if path.starts_with("/") { Err(ErrorKind::NotFound.into()) } else { Ok(path) }
}

pub(crate) fn open_node(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).open(path)
}

pub(crate) fn check_node(path: &Path) -> io::Result<()> {
    open_node(path).map(drop)
}

/// Why a file of the kernel's gave no reading.
pub fn cause_of(error: io::Error) -> Cause {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => Cause::Unsupported,
        ErrorKind::PermissionDenied => Cause::Permission,
        _ => Cause::Error,
    }
}

pub fn is_withheld(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound
}
