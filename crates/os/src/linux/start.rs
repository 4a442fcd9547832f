//! How one of our own children is started, and how it takes up its channel.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;

use accelkit_model::Logged;
pub(crate) use signal_hook::low_level::exit as leave;

pub(crate) const PYTHON: &str = "python3";
pub(crate) const PYTHON_PROLOGUE: &str = "";

pub(crate) type Channel = UnixStream;

/// The real path gives children a recognisable name; the link survives an upgrade.
pub(crate) fn own_program() -> PathBuf {
    let path = std::env::current_exe().logged().filter(|path| path.exists());
    path.unwrap_or_else(|| "/proc/self/exe".into())
}

pub(crate) fn prepare(command: &mut Command) {
    if let Some(path) = std::env::var_os("LD_LIBRARY_PATH") {
        command.env("LD_LIBRARY_PATH", without_current_directory(&path));
    }
}

/// In the child. Returns the ends for reading and for writing.
pub(crate) fn connect() -> io::Result<(Channel, Channel)> {
    let socket = UnixStream::from(rustix::io::fcntl_dupfd_cloexec(io::stdin(), 3)?);
    socket.local_addr()?;
    super::signals::die_of_memory_faults();
    // Dumping gigabytes would delay the news of a crash and leave a file behind.
    let none = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
    rustix::process::setrlimit(rustix::process::Resource::Core, none)?;
    rustix::stdio::dup2_stdin(std::fs::File::open("/dev/null")?)?;
    Ok((socket.try_clone()?, socket))
}

/// The loader reads an empty entry, as left by `PATH=dir:$PATH`, as the current directory.
fn without_current_directory(path: &OsStr) -> OsString {
    let entries = path.as_bytes().split(|byte| b":;".contains(byte));
    let kept: Vec<&[u8]> = entries.filter(|entry| !matches!(*entry, b"" | b"." | b"./")).collect();
    OsString::from_vec(kept.join(&b':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_path_loses_only_the_current_directory() {
        assert_eq!(without_current_directory(OsStr::new(":/a::.:b/c;./:")), "/a:b/c");
    }
}
