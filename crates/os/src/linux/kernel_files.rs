//! What reading `/sys`, `/proc` and `/dev` needs of the system.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use accelkit_model::Cause;
pub(crate) use libc::EIO;
use rustix::fs::Access;
use rustix::io::Errno;

pub(crate) fn locate(path: &Path) -> io::Result<&Path> {
    Ok(path)
}

pub(crate) fn open_node(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)
}

pub(crate) fn check_node(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(path, Access::READ_OK | Access::WRITE_OK)?)
}

/// Why a file of the kernel's gave no reading.
pub fn cause_of(error: io::Error) -> Cause {
    match Errno::from_io_error(&error) {
        Some(Errno::NOENT | Errno::NOTDIR | Errno::OPNOTSUPP | Errno::INVAL | Errno::NODATA) => {
            Cause::Unsupported
        }
        Some(Errno::ACCESS | Errno::PERM) => Cause::Permission,
        Some(Errno::NODEV) => Cause::Lost,
        Some(Errno::TIMEDOUT) => Cause::Timeout,
        _ => Cause::Error,
    }
}

/// Whether opening a device node failed in the way that a container or a scheduler withholds one.
pub fn is_withheld(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::PERM))
}
