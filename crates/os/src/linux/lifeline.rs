//! Makes the kernel kill a child's whole process group when the parent dies.
//!
//! The parent holds the write end of a pipe. The child holds the read end, set to raise `SIGKILL`
//! in its process group on any activity, and the last writer closing is activity. Unlike
//! `PR_SET_PDEATHSIG`, this ignores which thread did the spawning and reaches grandchildren. Unlike
//! a watching thread, it works on a child that is stopped.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::pipe::{PipeFlags, pipe_with};

use super::Private;

/// From `asm-generic/fcntl.h`.
const F_SETSIG: libc::c_int = 10;

/// Dropping this kills the process group of the child that it was attached to.
#[derive(Debug)]
pub(crate) struct Lifeline {
    _writer: Private,
}

impl Lifeline {
    /// Also gives the child a process group of its own, so the terminal's signals reach only us.
    pub(crate) fn attach(command: &mut Command) -> io::Result<Self> {
        let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
        let hold = move || {
            rustix::process::setpgid(None, None)?;
            arm(reader.as_fd())?;
            Ok(rustix::io::fcntl_setfd(&reader, rustix::io::FdFlags::empty())?)
        };
        // SAFETY: `hold` makes only async-signal-safe calls and does not allocate.
        unsafe { command.pre_exec(hold) };
        Ok(Self { _writer: writer.into() })
    }
}

/// Makes any activity on it kill the group that this process leads.
pub(crate) fn arm(end: BorrowedFd<'_>) -> io::Result<()> {
    let fd = end.as_raw_fd();
    // SAFETY: these calls take only integers.
    let failed = unsafe {
        libc::fcntl(fd, libc::F_SETOWN, -libc::getpid()) < 0
            || libc::fcntl(fd, F_SETSIG, libc::SIGKILL) < 0
            || libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC) < 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
