//! The caller's side: calls in flight, and waiting for their replies.

use std::collections::HashMap;
use std::io::{self, IoSlice};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::{Duration, Instant};

use accelkit_os::descriptor::AsFd;
use accelkit_os::poll::readable;
use accelkit_os::{packet, yield_briefly};

use super::link::Incoming;
use super::{Endpoint, Head, Link, Message, Part, Trust, Waker, lock, now};

const MAX_CALLS: usize = 1024;
const MAX_BYTES: usize = 1 << 30;
const LINGER: Duration = Duration::from_micros(120);
/// About a round trip through ssh within a cluster.
const REMOTE_LINGER: Duration = Duration::from_micros(500);

/// How a client greets a server on another host.
pub(super) const REMOTE_GREETING: &[u8] = b"remote";

/// Where a call's reply lands, with the time at which it was read.
pub type Ticket = Arc<Landing>;
type Landing = OnceLock<(Message, u64)>;

#[derive(Debug)]
pub struct Client {
    pub link: Arc<Link>,
    is_remote: bool,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    calls: u64,
    /// With the bytes that each holds. A reply whose ticket has gone is dropped.
    in_flight: HashMap<u64, (Weak<Landing>, usize)>,
    bytes: usize,
    is_closed: bool,
    /// Whoever reads a reply rings these, since it may be theirs.
    listeners: Vec<Arc<Waker>>,
}

impl Client {
    /// `greeting` tells the server who calls. If the server has gone, the client starts closed.
    /// `None` means that the endpoint has no room now.
    pub fn knock(
        endpoint: &Endpoint,
        life: u32,
        greeting: &[u8],
        trust: Trust,
    ) -> io::Result<Option<Self>> {
        let ((ours, theirs), life) = (packet::pair()?, life.to_ne_bytes());
        let sent =
            packet::send(&endpoint.0, &[&life, greeting].map(IoSlice::new), &[theirs.as_fd()]);
        let (is_remote, state) = (greeting == REMOTE_GREETING, Mutex::default());
        Ok(sent.unwrap_or(true).then(|| Self { link: Link::new(ours, trust), is_remote, state }))
    }

    /// `None` if too much is in flight: [`wait`], and try again.
    pub fn call(&self, kind: u64, body: &[u8], parts: Vec<Part>) -> io::Result<Option<Ticket>> {
        let mut state = lock(&self.state);
        if !state.in_flight.is_empty() {
            self.collect_into(&mut state);
        }
        if !state.is_closed && (state.in_flight.len() >= MAX_CALLS || state.bytes >= MAX_BYTES) {
            return Ok(None);
        }
        let (ticket, call) = (Ticket::default(), state.calls);
        let bytes = body.len() + parts.iter().map(|it| it.weight(self.is_remote)).sum::<usize>();
        if !state.is_closed {
            self.link.send(Head { call, kind, times: [0; 2] }, body, parts)?;
            state.in_flight.insert(call, (Arc::downgrade(&ticket), bytes));
            (state.calls, state.bytes) = (call + 1, state.bytes + bytes);
        }
        Ok(Some(ticket))
    }

    /// Reads the replies that have come, and returns [`Self::due`].
    pub fn collect(&self) -> Option<usize> {
        self.collect_into(&mut lock(&self.state));
        self.due()
    }

    /// The number of replies still to be read, or `None` if no more can come.
    pub fn due(&self) -> Option<usize> {
        let state = lock(&self.state);
        (!state.is_closed).then_some(state.in_flight.len())
    }

    fn collect_into(&self, state: &mut State) {
        let mut is_news = false;
        // With nothing due, one more read would only cost time.
        while !state.is_closed && (!is_news || !state.in_flight.is_empty()) {
            match self.link.receive() {
                Incoming::Nothing => break,
                Incoming::Closed => state.is_closed = true,
                Incoming::Message(reply)
                    if self.link.trust == Trust::None
                        && !state.in_flight.contains_key(&reply.head.call) =>
                {
                    self.link.close_for("answered a call that was not made");
                    state.is_closed = true;
                }
                Incoming::Message(reply) => {
                    let (ticket, bytes) =
                        state.in_flight.remove(&reply.head.call).unwrap_or_default();
                    state.bytes -= bytes;
                    ticket.upgrade().map(|ticket| ticket.set((reply, now())));
                }
            }
            is_news = true;
        }
        state.listeners.iter().filter(|_| is_news).for_each(|waker| waker.wake());
    }

    /// Looks for a reply for a moment, because a quick one comes sooner than a sleeper wakes.
    pub fn linger(&self, ticket: &Ticket) {
        let (start, most) = (Instant::now(), if self.is_remote { REMOTE_LINGER } else { LINGER });
        while ticket.get().is_none() && start.elapsed() < most && yield_briefly() {
            self.collect_into(&mut lock(&self.state));
        }
    }

    pub fn listen(&self, waker: &Arc<Waker>) {
        lock(&self.state).listeners.push(Arc::clone(waker));
    }

    pub fn stop_listening(&self, waker: &Arc<Waker>) {
        lock(&self.state).listeners.retain(|other| !Arc::ptr_eq(other, waker));
    }
}

/// Unless `is_over`, sleeps until one of the clients has news, a signal comes, or the time is up.
pub fn wait(
    clients: &[&Client],
    waker: &Arc<Waker>,
    time: Duration,
    is_over: impl FnOnce() -> bool,
) {
    clients.iter().for_each(|client| client.listen(waker));
    let sockets = clients.iter().map(|client| client.link.as_fd());
    let ready = (!is_over()).then(|| readable(sockets.chain([waker.as_fd()]), time));
    clients.iter().for_each(|client| client.stop_listening(waker));
    for at in ready.into_iter().flatten() {
        clients.get(at).map_or_else(|| waker.reset(), |client| _ = client.collect());
    }
}
