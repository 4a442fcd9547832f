//! Files, where the standard library has no portable call.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use windows_sys::Win32::Storage::FileSystem::{
    FILE_STANDARD_INFO, FileStandardInfo, GetFileInformationByHandleEx,
};

use super::handles::checked;
pub use crate::paths::{Contents, folder_of, through_links};

/// A file cannot be replaced while a scanner or a viewer has it open without sharing that right.
const BUSY_DEADLINE: Duration = Duration::from_secs(1);
const BUSY_POLL: Duration = Duration::from_millis(20);

/// The bytes are a part of a name's encoded bytes.
pub fn path_from_bytes(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// Where this user's programs keep what must outlast a restart.
pub fn state_folder() -> Option<PathBuf> {
    let named = ["XDG_STATE_HOME", "LOCALAPPDATA"].into_iter().filter_map(std::env::var_os);
    named.map(PathBuf::from).find(|it| it.is_absolute())
}

/// Where this user's programs keep what they can make again, unless `XDG_CACHE_HOME` says.
pub fn cache_folder() -> Option<PathBuf> {
    std::env::var_os("LOCALAPPDATA").map(PathBuf::from)
}

pub fn bytes_on_disk(file: &Metadata) -> u64 {
    file.len()
}

/// False once an open file has been removed.
pub fn has_name(file: &File) -> io::Result<bool> {
    let (mut info, bytes) = (FILE_STANDARD_INFO::default(), size_of::<FILE_STANDARD_INFO>() as u32);
    // SAFETY: the structure is that of the class.
    checked(unsafe {
        GetFileInformationByHandleEx(
            file.as_raw_handle(),
            FileStandardInfo,
            (&raw mut info).cast(),
            bytes,
        )
    })?;
    Ok(!info.DeletePending && info.NumberOfLinks > 0)
}

/// No mode makes a script a program here.
pub fn is_executable(_: &Metadata) -> bool {
    false
}

/// It inherits its parent's rights, and those of a user's temporary folder are that user's.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    std::fs::create_dir(path)
}

/// A pipe or a device, which can be written but not replaced.
pub fn is_stream(path: &Path) -> bool {
    // The full name of `NUL` or `CON` is in the namespace of devices, as that of a pipe is.
    std::path::absolute(path)
        .is_ok_and(|it| it.as_os_str().as_encoded_bytes().starts_with(br"\\.\"))
}

/// Whether a stream could be written, or a file replaced. Nothing is changed.
pub fn check_writable(path: &Path) -> io::Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    let last = path.as_os_str().as_encoded_bytes().last();
    if path.is_dir() || last.is_none_or(|last| br"/\".contains(last)) {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    match File::options().write(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => tempfile::tempfile_in(folder_of(path)).map(drop),
    }
}

/// A reader sees the old contents or the new, never a part.
pub fn replace(path: &Path, contents: &Contents<'_>) -> io::Result<()> {
    let create = |name: &Path| File::create_new(name);
    let mut file = tempfile::Builder::new().prefix(".accelkit").make_in(folder_of(path), create)?;
    contents(file.as_file_mut()).and_then(|()| file.as_file().sync_all())?;
    let (whole, start) = (file.into_temp_path(), Instant::now());
    loop {
        match std::fs::rename(&whole, path) {
            Err(_) if start.elapsed() < BUSY_DEADLINE => std::thread::sleep(BUSY_POLL),
            renamed => return renamed,
        }
    }
}

/// Opens or makes a file, with its folder's rights, to read and append. It is locked until closed.
pub fn lock_private(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).append(true).create(true).open(path)?;
    file.lock().map(|()| file)
}
