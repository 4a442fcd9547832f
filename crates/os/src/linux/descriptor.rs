//! Descriptors: what can be waited on, sent to another process, or given to a child.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
pub use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;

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

pub fn standard_input() -> io::Result<OwnedFd> {
    io::stdin().as_fd().try_clone_to_owned()
}

/// Reads shared memory without taking the pages that nobody has written.
pub fn read_exact_at(memory: impl AsFd, into: &mut [u8], offset: u64) -> io::Result<()> {
    with_file(memory, |file| file.read_exact_at(into, offset))
}

pub fn write_all_at(memory: impl AsFd, data: &[u8], offset: u64) -> io::Result<()> {
    with_file(memory, |file| file.write_all_at(data, offset))
}

fn with_file<T>(descriptor: impl AsFd, work: impl FnOnce(&File) -> T) -> T {
    // SAFETY: the descriptor outlives the file, which is never closed.
    work(&ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor.as_fd().as_raw_fd()) }))
}
