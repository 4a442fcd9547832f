//! Sockets that carry whole packets with descriptors. They have no names, so nobody can reach one
//! without having been handed it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelkit_model::Logged;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags,
    SendAncillaryBuffer, SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
    recvmsg, sendmsg, shutdown, socketpair, sockopt,
};

pub use crate::arrival::{Arrival, MAX_DESCRIPTORS};

/// Why a packet may arrive without its descriptors.
pub const LOSS_CAUSE: &str = "the receiver has too many open files: raise `ulimit -n`";

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

/// Whether it is a socket of the kind that [`pair`] makes.
pub fn is_socket(file: impl AsFd) -> bool {
    sockopt::socket_domain(&file) == Ok(AddressFamily::UNIX)
        && sockopt::socket_type(&file) == Ok(SocketType::SEQPACKET)
}

/// Never blocks. False means that there is no room for it now.
pub fn send(
    socket: impl AsFd,
    pieces: &[IoSlice<'_>],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<bool> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(descriptors.is_empty() || control.push(SendAncillaryMessage::ScmRights(descriptors)));
    match sendmsg(socket, pieces, &mut control, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Ok(_) => Ok(true),
        // A user may have only so many descriptors in flight.
        Err(Errno::AGAIN | Errno::INTR | Errno::TOOMANYREFS | Errno::NOBUFS) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Closes both ends, whoever else holds them.
pub fn close(socket: impl AsFd) {
    shutdown(socket, Shutdown::Both).logged();
}

/// Whether nobody holds its other end any more, or that comes to be within this time.
pub fn is_deserted(socket: impl AsFd, within: Option<Duration>) -> bool {
    let time = within.and_then(|it| Timespec::try_from(it).ok());
    let hang_up = || poll(&mut [PollFd::new(&socket, PollFlags::HUP)], time.as_ref());
    retry_on_intr(hang_up).logged().is_some_and(|ready| ready > 0)
}

/// Never blocks. Packets must not be empty.
pub fn receive(socket: impl AsFd, into: &mut [u8]) -> Arrival {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::CMSG_CLOEXEC;
    match recvmsg(socket.as_fd(), &mut [IoSliceMut::new(into)], &mut control, flags) {
        Ok(got) if got.bytes > 0 => {
            let mut descriptors = Vec::new();
            for message in control.drain() {
                if let RecvAncillaryMessage::ScmRights(rights) = message {
                    descriptors.extend(rights);
                }
            }
            let whole = !got.flags.contains(ReturnFlags::CTRUNC);
            Arrival::Packet { length: got.bytes, descriptors: whole.then_some(descriptors) }
        }
        Err(Errno::AGAIN | Errno::INTR) => Arrival::Nothing,
        // A peer that died with packets unread raises this once, ahead of those that it had sent.
        Err(Errno::CONNRESET) => receive(socket.as_fd(), into),
        Ok(_) | Err(_) => Arrival::Closed,
    }
}
