//! Passes descriptors to whichever process reads a packet.
//!
//! A pipe carries no handles, and a sender cannot know who will read it. So the packet has a ticket with
//! the sender's own handles, which the receiver copies before it sets an event as a receipt. Until then, or
//! until nobody can read the packet any more, a thread of the sender's keeps them open.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, OwnedHandle};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use windows_sys::Win32::System::Threading::PROCESS_DUP_HANDLE;

use super::ProcessId;
use super::handles::{copy_from, event, is_signalled, set_event};
use super::object::{AsFd, BorrowedFd, Object, OwnedFd, wrong_kind};
use super::pipe::{self, Contents};

/// How long descriptors may be kept after their time.
const TICK: Duration = Duration::from_millis(20);

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Ticket {
    sender: ProcessId,
    receipt: usize,
    /// The second of a pair is a socket's outgoing pipe.
    handles: Vec<(usize, Option<usize>)>,
}

#[derive(Debug)]
pub(super) struct Deposit {
    receipt: OwnedHandle,
    socket: OwnedFd,
    descriptors: Vec<OwnedFd>,
}

fn number(handle: &impl AsRawHandle) -> usize {
    handle.as_raw_handle().addr()
}

impl Deposit {
    pub(super) fn new(socket: BorrowedFd<'_>, descriptors: &[BorrowedFd<'_>]) -> io::Result<Self> {
        let descriptors = descriptors.iter().map(|it| it.share()).collect();
        Ok(Self { receipt: event(None)?, socket: socket.share(), descriptors })
    }

    pub(super) fn ticket(&self) -> io::Result<Ticket> {
        let handles = self.descriptors.iter().map(|it| match it.as_fd().object() {
            Object::Plain(handle) => Ok((number(handle), None)),
            Object::Socket { incoming, outgoing } => Ok((number(incoming), Some(number(outgoing)))),
            _ => Err(wrong_kind()),
        });
        let (sender, receipt) = (ProcessId::own(), number(&self.receipt));
        Ok(Ticket { sender, receipt, handles: handles.collect::<io::Result<_>>()? })
    }

    /// Once `send` says that the ticket is on its way, keeps the descriptors for as long as it is.
    pub(super) fn keep_if(self, send: impl FnOnce() -> io::Result<bool>) -> io::Result<bool> {
        let keeper = keeper()?;
        let is_sent = send()?;
        if is_sent {
            keeper.send(self).expect("its thread never ends");
        }
        Ok(is_sent)
    }

    fn is_needed(&self) -> bool {
        let has_reader = |(_, outgoing)| pipe::look(outgoing) != Contents::Closed;
        !is_signalled(&self.receipt, Some(Duration::ZERO))
            && self.socket.as_fd().pipes().is_ok_and(has_reader)
    }
}

fn keeper() -> io::Result<Sender<Deposit>> {
    static KEEPER: Mutex<Option<Sender<Deposit>>> = Mutex::new(None);
    let mut keeper = KEEPER.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(running) = &*keeper {
        return Ok(running.clone());
    }
    let (sender, inbox) = mpsc::channel();
    std::thread::Builder::new().name("accelkit-escrow".into()).spawn(move || keep(&inbox))?;
    Ok(keeper.insert(sender).clone())
}

fn keep(inbox: &Receiver<Deposit>) {
    for first in inbox {
        let mut held = vec![first];
        while let Some(newest) = held.last() {
            is_signalled(&newest.receipt, Some(TICK));
            held.extend(inbox.try_iter());
            held.retain(Deposit::is_needed);
        }
    }
}

impl Ticket {
    /// It fails if the sender has ended.
    pub(super) fn redeem(self) -> io::Result<Vec<OwnedFd>> {
        let sender = self.sender.open(PROCESS_DUP_HANDLE)?;
        let copy = |handle| copy_from(sender.as_handle(), handle, None);
        let receipt = copy(self.receipt)?;
        let descriptor = |(first, second)| {
            Ok(OwnedFd::new(match second {
                None => Object::Plain(copy(first)?),
                Some(it) => Object::Socket { incoming: copy(first)?, outgoing: copy(it)?.into() },
            }))
        };
        let descriptors = self.handles.into_iter().map(descriptor).collect();
        set_event(receipt, true);
        descriptors
    }
}
