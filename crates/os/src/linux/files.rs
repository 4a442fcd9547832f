//! Files, where the standard library has no portable call.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use accelkit_model::Logged;
use rustix::fs::{Access, AtFlags, CWD, FlockOperation, Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

pub use crate::paths::{Contents, folder_of, through_links};

pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Where this user's programs keep what must outlast a restart.
pub fn state_folder() -> Option<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from);
    let usual = || Some(std::env::home_dir()?.join(".local/state"));
    named.filter(|it| it.is_absolute()).or_else(usual).filter(|it| it.is_absolute())
}

/// Where this user's programs keep what they can make again, unless `XDG_CACHE_HOME` says.
pub fn cache_folder() -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(".cache"))
}

pub fn bytes_on_disk(file: &Metadata) -> u64 {
    512 * file.blocks()
}

/// False once an open file has been removed.
pub fn has_name(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 0)
}

/// Whether its mode lets the system run it as a program.
pub fn is_executable(file: &Metadata) -> bool {
    file.is_file() && file.permissions().mode() & 0o111 != 0
}

/// Only this user may enter it.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(0o700).create(path)
}

/// A pipe or a device, which can be written but not replaced.
pub fn is_stream(path: &Path) -> bool {
    let inherited = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    inherited.iter().any(|start| path.starts_with(start))
        || path.metadata().is_ok_and(|file| !file.is_file() && !file.is_dir())
}

/// Whether a stream could be written, or a file replaced. Nothing is changed.
pub fn check_writable(path: &Path) -> io::Result<()> {
    let name = path.as_os_str().as_bytes();
    if path.is_dir() || name.is_empty() || name.ends_with(b"/") {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match rustix::fs::access(path, Access::WRITE_OK) {
        Ok(()) if is_stream(path) => Ok(()),
        Ok(()) | Err(Errno::NOENT) => tempfile::tempfile_in(folder_of(path)).map(drop),
        Err(error) => Err(error.into()),
    }
}

/// A reader sees the old contents or the new, never a part.
pub fn replace(path: &Path, contents: &Contents<'_>) -> io::Result<()> {
    let fill = |mut file: &File| {
        if let Ok(old) = path.metadata() {
            file.set_permissions(old.permissions()).logged();
        }
        contents(&mut file).and_then(|()| file.sync_all())
    };
    let mut names = tempfile::Builder::new();
    names.prefix(".accelkit").permissions(Permissions::from_mode(0o666));
    // A file that has no name until it is whole is not left behind by a kill.
    let nameless = || -> io::Result<_> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder_of(path), flags, Mode::from(0o666))?);
        fill(&file)?;
        let link = format!("/proc/self/fd/{}", file.as_raw_fd());
        let named = names.make_in(folder_of(path), |name| {
            Ok(rustix::fs::linkat(CWD, &link, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        });
        Ok(named?.into_temp_path())
    };
    let whole = nameless().or_else(|_| {
        let file = names.tempfile_in(folder_of(path))?;
        fill(file.as_file()).map(|()| file.into_temp_path())
    })?;
    whole.persist(path)?;
    // Until the folder reaches the disk, a power cut brings the old document back.
    File::open(folder_of(path)).and_then(|folder| folder.sync_all()).logged();
    Ok(())
}

/// Opens or makes a file that only this user may use, to read and append. It is locked until closed.
pub fn lock_private(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    let about = file.metadata()?;
    if about.uid() != rustix::process::geteuid().as_raw() || !about.is_file() {
        return Err(io::Error::other("it is another user's, or no plain file"));
    }
    retry_on_intr(|| rustix::fs::flock(&file, FlockOperation::LockExclusive))?;
    Ok(file)
}
