//! Sockets that carry whole packets with descriptors. A packet is one message in a pipe: the length of
//! its ticket, that ticket if it has descriptors, and its contents.

use std::io::{self, IoSlice, Write};
use std::os::windows::io::{AsRawHandle, BorrowedHandle};
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use windows_sys::Win32::System::Pipes::DisconnectNamedPipe;

use super::escrow::{Deposit, Ticket};
use super::handles::checked;
use super::object::{AsFd, BorrowedFd, Object, OwnedFd};
use super::pipe::{self, Contents};
pub use crate::arrival::{Arrival, MAX_DESCRIPTORS};

/// Why a packet may arrive without its descriptors.
pub const LOSS_CAUSE: &str = "its sender ended before it was read";
/// The end that is written to cannot be waited on.
const DESERTION_POLL: Duration = Duration::from_millis(200);

pub fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    let ((first_in, second_out), (second_in, first_out)) =
        (pipe::for_messages()?, pipe::for_messages()?);
    let socket = |incoming, outgoing| OwnedFd::new(Object::Socket { incoming, outgoing });
    Ok((socket(first_in, first_out), socket(second_in, second_out)))
}

/// Whether it is a socket of the kind that [`pair`] makes.
pub fn is_socket(file: impl AsFd) -> bool {
    file.as_fd().pipes().is_ok()
}

/// Never blocks. False means that there is no room for it now.
pub fn send(
    socket: impl AsFd,
    pieces: &[IoSlice<'_>],
    descriptors: &[BorrowedFd<'_>],
) -> io::Result<bool> {
    let (_, mut outgoing) = socket.as_fd().pipes()?;
    let mut write = |ticket: &[u8]| {
        let length = (ticket.len() as u32).to_ne_bytes();
        let all = [&length, ticket].into_iter().chain(pieces.iter().map(|it| &**it));
        outgoing.write(&all.collect::<Vec<_>>().concat()).map(|written| written > 0)
    };
    if descriptors.is_empty() {
        return write(&[]);
    }
    let deposit = Deposit::new(socket.as_fd(), descriptors)?;
    let ticket = serde_json::to_vec(&deposit.ticket()?)?;
    deposit.keep_if(|| write(&ticket))
}

/// Shows the other end that it is closed, whoever else holds this one.
pub fn close(socket: impl AsFd) {
    // SAFETY: the handle is open, and is a server's end.
    let disconnect =
        |it: &std::fs::File| checked(unsafe { DisconnectNamedPipe(it.as_raw_handle()) });
    socket.as_fd().pipes().and_then(|(_, outgoing)| disconnect(outgoing)).logged();
}

/// Whether nobody holds its other end any more, or that comes to be within this time.
pub fn is_deserted(socket: impl AsFd, within: Option<Duration>) -> bool {
    let start = Instant::now();
    while socket.as_fd().pipes().is_ok_and(|(_, outgoing)| pipe::look(outgoing) != Contents::Closed)
    {
        match within.map_or(Some(DESERTION_POLL), |time| time.checked_sub(start.elapsed())) {
            Some(left) => std::thread::sleep(left.min(DESERTION_POLL)),
            None => return false,
        }
    }
    true
}

/// Never blocks. Packets must not be empty.
pub fn receive(socket: impl AsFd, into: &mut [u8]) -> Arrival {
    socket.as_fd().pipes().logged().map_or(Arrival::Closed, |(pipe, _)| receive_from(pipe, into))
}

pub(super) fn receive_from(pipe: BorrowedHandle<'_>, into: &mut [u8]) -> Arrival {
    let mut message = match pipe::look(pipe) {
        Contents::Empty => return Arrival::Nothing,
        Contents::Closed => return Arrival::Closed,
        Contents::Bytes { of_next_message, .. } => vec![0; of_next_message],
    };
    let parts = pipe::read(pipe, &mut message).logged().and_then(|_| {
        let (length, rest) = message.split_first_chunk()?;
        rest.split_at_checked(u32::from_ne_bytes(*length) as usize)
    });
    let Some((ticket, contents)) = parts else { return Arrival::Closed };
    let length = contents.len().min(into.len());
    into[..length].copy_from_slice(&contents[..length]);
    let descriptors = match ticket {
        [] => Some(Vec::new()),
        _ => serde_json::from_slice::<Ticket>(ticket).logged().and_then(|it| it.redeem().logged()),
    };
    Arrival::Packet { length, descriptors }
}
