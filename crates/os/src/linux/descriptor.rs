//! Descriptors: what can be waited on, sent to another process, or given to a child.

use std::fs::File;
use std::io;
pub use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::fd::{AsRawFd, RawFd};
use std::process::Stdio;

use rustix::pipe::{PipeFlags, pipe_with};

/// For an event loop.
pub fn number(descriptor: impl AsFd) -> io::Result<RawFd> {
    Ok(descriptor.as_fd().as_raw_fd())
}

/// # Safety
/// The number must be open.
pub unsafe fn duplicate(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: as the caller promises.
    unsafe { BorrowedFd::borrow_raw(number) }.try_clone_to_owned()
}

/// It is the same behind all descriptors of one socket.
pub fn identity(descriptor: impl AsFd) -> io::Result<u64> {
    Ok(rustix::fs::fstat(descriptor)?.st_ino)
}

/// For a child's output: the end for [`read_waiting`], and the child's.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&reader, true)?;
    Ok((reader, writer))
}

/// Fails with `WouldBlock` if the pipe is empty, and returns 0 at its end.
pub fn read_waiting(pipe: impl AsFd, into: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::retry_on_intr(|| rustix::io::read(&pipe, &mut *into))?)
}

/// As one of a child's standard streams. It gets a socket back from [`standard_input`].
pub fn stdio(descriptor: &OwnedFd) -> io::Result<Stdio> {
    descriptor.try_clone().map(Stdio::from)
}

pub fn standard_input() -> io::Result<OwnedFd> {
    io::stdin().as_fd().try_clone_to_owned()
}

/// Reads shared memory without taking the pages that nobody has written.
pub fn read_exact_at(memory: impl AsFd, into: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(&file_of(memory)?, into, offset)
}

pub fn write_all_at(memory: impl AsFd, data: &[u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(&file_of(memory)?, data, offset)
}

fn file_of(descriptor: impl AsFd) -> io::Result<File> {
    descriptor.as_fd().try_clone_to_owned().map(File::from)
}
