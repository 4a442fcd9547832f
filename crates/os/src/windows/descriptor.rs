//! Descriptors: what can be waited on, sent to another process, or given to a child.

use std::io::{self, IoSlice};
use std::os::windows::io::{AsHandle, OwnedHandle};

use super::handles::only_on_linux;
pub use super::object::{AsFd, BorrowedFd, OwnedFd};
use super::object::{Object, wrong_kind};
use super::packet::{self, Arrival};
use super::pipe;

/// No event loop here can watch a pipe.
pub fn number(_: impl AsFd) -> io::Result<i32> {
    only_on_linux()
}

/// # Safety
/// Nothing is required here.
pub unsafe fn duplicate(_: i32) -> io::Result<OwnedFd> {
    only_on_linux()
}

/// These three serve only a bridge between hosts.
pub fn identity(_: impl AsFd) -> io::Result<u64> {
    only_on_linux()
}

pub fn read_exact_at(_: impl AsFd, _: &mut [u8], _: u64) -> io::Result<()> {
    only_on_linux()
}

pub fn write_all_at(_: impl AsFd, _: &[u8], _: u64) -> io::Result<()> {
    only_on_linux()
}

/// For a child's output: the end for [`read_waiting`], and the child's.
pub fn pipe() -> io::Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = pipe::from_child()?;
    Ok((OwnedFd::new(Object::Reader(reader)), writer.into()))
}

/// Fails with `WouldBlock` if the pipe is empty, and returns 0 at its end.
pub fn read_waiting(pipe: impl AsFd, into: &mut [u8]) -> io::Result<usize> {
    let Object::Reader(reader) = pipe.as_fd().object() else { return Err(wrong_kind()) };
    pipe::read_waiting(reader.as_handle(), into)
}

/// As one of a child's standard streams. A socket is two handles, so the stream is a pipe with a packet
/// in it, from which [`standard_input`] takes the socket.
pub(super) fn as_stream(descriptor: &OwnedFd) -> io::Result<OwnedHandle> {
    if let Ok(handle) = descriptor.as_fd().plain() {
        return handle.try_clone_to_owned();
    }
    let (ours, theirs) = packet::pair()?;
    packet::send(&ours, &[IoSlice::new(&[0])], &[descriptor.as_fd()])?;
    theirs.as_fd().pipes()?.0.try_clone_to_owned()
}

/// In a worker, as it starts.
pub fn standard_input() -> io::Result<OwnedFd> {
    super::start::crash_without_dialog();
    let sent = match packet::receive_from(io::stdin().as_handle(), &mut [0]) {
        Arrival::Packet { descriptors: Some(mut sent), .. } => sent.pop(),
        _ => None,
    };
    sent.ok_or_else(|| io::Error::other("standard input has no socket from a parent"))
}
