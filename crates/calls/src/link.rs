//! One end of a connection: cuts messages into packets, and puts them together again.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelkit_os::Private;
use accelkit_os::descriptor::{AsFd, BorrowedFd, OwnedFd};
use accelkit_os::packet::{self, Arrival, MAX_DESCRIPTORS};
use accelkit_os::poll::wait_for_room;
use accelkit_tensor::{Borrower, Loan, Pool};

use super::message::Label;
use super::{Body, Head, Message, Part, lock, untrusted};

/// A longer body travels in a loan.
const INLINE_BYTES: usize = 48 << 10;
/// The call, its kind, two times, the packet's role and its count of labels.
type Prefix = [u64; 6];
const PACKET_WORDS: usize = 6 + 4 * MAX_DESCRIPTORS + INLINE_BYTES / 8;

const MORE_FOLLOWS: u64 = 0;
const ENDS_INLINE: u64 = 1;
const ENDS_ATTACHED: u64 = 2;
const ENDS_LOST: u64 = 3;
/// Nothing tells when there is room for more descriptors in flight.
const RETRY: Duration = Duration::from_millis(1);

/// What is believed of the process at the other end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Full,
    /// It is sandboxed. If it breaks the protocol, the link is closed.
    None,
}

#[derive(Debug)]
pub struct Link {
    pub trust: Trust,
    socket: Private,
    pool: Pool,
    /// Whoever makes this non-empty starts the thread that empties it.
    outbox: Mutex<VecDeque<Outgoing>>,
    inbox: Mutex<Inbox>,
}

#[derive(Debug)]
struct Outgoing {
    head: Head,
    ending: u64,
    body: Vec<u8>,
    parts: VecDeque<Part>,
}

#[derive(Debug, Default)]
struct Inbox {
    packet: Vec<u64>,
    borrower: Borrower,
    parts: Vec<Part>,
    labels_seen: usize,
    failure: Option<String>,
}

#[derive(Debug)]
pub(super) enum Incoming {
    Message(Message),
    Nothing,
    Closed,
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Link {
    pub(super) fn new(socket: OwnedFd, trust: Trust) -> Arc<Self> {
        let (pool, outbox, inbox) = Default::default();
        Arc::new(Self { trust, socket: socket.into(), pool, outbox, inbox })
    }

    pub(super) fn close_for(&self, fault: &str) -> Incoming {
        tracing::warn!("a connection is closed, because its other end {fault}");
        packet::close(self);
        Incoming::Closed
    }

    pub fn lend(&self, bytes: usize) -> io::Result<Loan> {
        self.pool.lend(bytes)
    }

    /// Never blocks. A closed socket is no error here, because reading reports it.
    pub fn send(self: &Arc<Self>, head: Head, body: &[u8], parts: Vec<Part>) -> io::Result<()> {
        let mut message =
            Outgoing { head, ending: ENDS_INLINE, body: Vec::new(), parts: parts.into() };
        if body.len() <= INLINE_BYTES {
            message.body = body.to_vec();
        } else {
            let loan = self.lend(body.len())?;
            loan.write(body);
            message.parts.push_back(Part::Loan(loan.into()));
            message.ending = ENDS_ATTACHED;
        }
        self.post(message)
    }

    /// Tells the receiver why it does not get this message.
    pub(super) fn send_loss(self: &Arc<Self>, head: Head, cause: &[u8]) -> io::Result<()> {
        let (body, parts) = (cause.to_vec(), VecDeque::new());
        self.post(Outgoing { head, ending: ENDS_LOST, body, parts })
    }

    fn post(self: &Arc<Self>, mut message: Outgoing) -> io::Result<()> {
        let mut outbox = lock(&self.outbox);
        if outbox.is_empty() {
            if self.transmit(&mut message) {
                return Ok(());
            }
            let link = Arc::clone(self);
            std::thread::Builder::new().name("accelkit-send".into()).spawn(move || link.flush())?;
        }
        if self.trust == Trust::None && outbox.len() >= untrusted::MAX_UNSENT {
            self.close_for("reads nothing");
            return Ok(());
        }
        outbox.push_back(message);
        Ok(())
    }

    pub fn is_flushed(&self) -> bool {
        lock(&self.outbox).is_empty()
    }

    fn flush(&self) {
        loop {
            wait_for_room(self);
            let mut outbox = lock(&self.outbox);
            let before = outbox.front().map(|it| (it.head.call, it.parts.len()));
            while outbox.front_mut().is_some_and(|message| self.transmit(message)) {
                outbox.pop_front();
            }
            let Some(after) = outbox.front().map(|it| (it.head.call, it.parts.len())) else {
                return;
            };
            drop(outbox);
            if before == Some(after) {
                std::thread::sleep(RETRY);
            }
        }
    }

    /// Sends as much as there is room for, and says whether nothing is left to send.
    fn transmit(&self, message: &mut Outgoing) -> bool {
        loop {
            let count = message.parts.len().min(MAX_DESCRIPTORS);
            let is_last = count == message.parts.len();
            let packed: io::Result<(Vec<_>, Vec<_>)> =
                message.parts.iter().take(count).map(Part::pack).collect();
            let (labels, files) = match packed.map_err(|error| error.to_string()) {
                Ok(packed) => packed,
                Err(cause) => {
                    let (body, parts) = (cause.into_bytes(), VecDeque::new());
                    let lost = Outgoing { head: message.head, ending: ENDS_LOST, body, parts };
                    *message = lost;
                    continue;
                }
            };
            let (role, body) =
                if is_last { (message.ending, &*message.body) } else { (MORE_FOLLOWS, &[][..]) };
            let Head { call, kind, times } = message.head;
            let prefix: Prefix = [call, kind, times[0], times[1], role, count as u64];
            let pieces = [bytemuck::bytes_of(&prefix), bytemuck::cast_slice(&labels), body];
            let borrowed: Vec<_> = files.iter().flatten().map(AsFd::as_fd).collect();
            match packet::send(self, &pieces.map(IoSlice::new), &borrowed) {
                Ok(true) => drop(files),
                Ok(false) => return false,
                Err(error) => {
                    tracing::debug!("a message was not sent: {error}");
                    // Whatever the cause, neither side must wait for this message.
                    packet::close(self);
                    return true;
                }
            }
            for part in message.parts.drain(..count) {
                if let Part::Loan(loan) = part {
                    loan.mark_sent();
                }
            }
            if is_last {
                return true;
            }
        }
    }

    pub(super) fn receive(&self) -> Incoming {
        let Inbox { packet, borrower, parts, labels_seen, failure } = &mut *lock(&self.inbox);
        if packet.is_empty() {
            *packet = vec![0; PACKET_WORDS];
        }
        loop {
            let (length, files) = match packet::receive(self, bytemuck::cast_slice_mut(packet)) {
                Arrival::Packet { length, descriptors } => (length, descriptors),
                Arrival::Nothing => return Incoming::Nothing,
                Arrival::Closed => return Incoming::Closed,
            };
            let (&[call, kind, began, ended, role, count], rest): (&Prefix, _) =
                packet.split_first_chunk().expect("the buffer is longer");
            let is_trusted = self.trust == Trust::Full;
            // A packet that is not the last is full, so a message cannot go on for ever.
            let fewest = if role == MORE_FOLLOWS { MAX_DESCRIPTORS as u64 } else { 0 };
            if !(fewest..=MAX_DESCRIPTORS as u64).contains(&count)
                || length < 8 * (6 + 4 * count as usize)
                || !(is_trusted || *labels_seen < untrusted::MAX_PARTS)
            {
                parts.clear();
                return self.close_for("sent a malformed packet, or too many parts");
            }
            *labels_seen = if role == MORE_FOLLOWS { *labels_seen + count as usize } else { 0 };
            let (labels, rest) = rest.split_at(4 * count as usize);
            let mut files = files.into_iter().flatten();
            for &label in bytemuck::cast_slice::<u64, Label>(labels) {
                let check = |file: Option<&OwnedFd>| {
                    if is_trusted { Ok(()) } else { untrusted::check(label, file, borrower) }
                };
                match Part::unpack(label, &mut files, borrower, check) {
                    Ok(part) => parts.push(part),
                    Err(error) => *failure = Some(error.to_string()),
                }
            }
            if role == MORE_FOLLOWS {
                continue;
            }
            let inline = &bytemuck::cast_slice(rest)[..length - 8 * (6 + labels.len())];
            let body = match (failure.take(), role) {
                (Some(cause), _) => Body::Lost(cause),
                (None, ENDS_INLINE) => Body::Inline(inline.to_vec()),
                (None, _) => match parts.pop().filter(|_| role == ENDS_ATTACHED) {
                    Some(Part::Borrowed(body)) => Body::Attached(body),
                    _ => Body::Lost(String::from_utf8_lossy(inline).into_owned()),
                },
            };
            let head = Head { call, kind, times: [began, ended] };
            return Incoming::Message(Message { head, body, parts: std::mem::take(parts) });
        }
    }
}
