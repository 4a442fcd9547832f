//! The callee's side: lets clients in, and takes their calls in turn.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelkit_model::Logged;
use accelkit_os::Private;
use accelkit_os::descriptor::{AsFd, BorrowedFd};
use accelkit_os::packet::{self, Arrival};
use accelkit_os::poll::Poller;

use super::link::Incoming;
use super::{Endpoint, Link, Message, Part, Trust, Waker, lock, untrusted};

const ENDPOINT: u64 = 0;
const WAKER: u64 = 1;
const GREETING_BYTES: usize = 4096;
const LINGER: Duration = Duration::from_millis(10);
const LITTLE_BYTES: usize = 64 << 20;

#[derive(Debug)]
pub struct Server {
    /// Readable whenever [`Self::next`] has something to do.
    poller: Poller,
    waker: Waker,
    life: u32,
    trust: Trust,
    state: Mutex<State>,
}

#[derive(Debug)]
struct State {
    endpoint: Option<Private>,
    clients: HashMap<u64, (Arc<Link>, Arc<[u8]>)>,
    last_key: u64,
    is_stopping: bool,
    /// The last call's shared memory. The next often has the same, which is then still mapped.
    recent: Vec<Part>,
    /// A little of the one before, whose unmapping need not delay the reply.
    older: Option<Part>,
}

#[derive(Debug)]
pub enum Next {
    /// With its link, and its client's greeting.
    Call(Message, Arc<Link>, Arc<[u8]>),
    Idle,
    /// No call can come any more.
    Ended,
}

impl AsFd for Server {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poller.as_fd()
    }
}

impl Server {
    /// An endpoint can outlive a process. Clients that knocked in an earlier `life` are turned away,
    /// because they have been told that their calls failed.
    pub fn new(inside: &Endpoint, life: u32, trust: Trust) -> io::Result<Self> {
        let (poller, waker) = (Poller::new()?, Waker::new()?);
        let endpoint = Private::from(inside.0.try_clone()?);
        poller.add(&endpoint, ENDPOINT)?;
        poller.add(&waker, WAKER)?;
        let state = State {
            endpoint: Some(endpoint),
            clients: HashMap::new(),
            last_key: WAKER,
            is_stopping: false,
            recent: Vec::new(),
            older: None,
        };
        Ok(Self { poller, waker, life, trust, state: Mutex::new(state) })
    }

    /// Ends it once the calls that have arrived have been taken.
    pub fn stop(&self) {
        lock(&self.state).is_stopping = true;
        self.waker.wake();
    }

    pub fn is_flushed(&self) -> bool {
        lock(&self.state).clients.values().all(|(link, _)| link.is_flushed())
    }

    /// Each client with a call waiting gets its turn. It may give up early, as on a signal.
    pub fn next(&self, time: Option<Duration>) -> Next {
        lock(&self.state).older = None;
        loop {
            let state = lock(&self.state);
            let is_stopping =
                state.is_stopping || (state.endpoint.is_none() && state.clients.is_empty());
            let lingers = !state.recent.is_empty();
            drop(state);
            let time = if is_stopping { Some(Duration::ZERO) } else { time };
            let time = if lingers { time.or(Some(LINGER)) } else { time };
            let key = match self.poller.next(time) {
                Ok(Some(key)) => key,
                Ok(None) if is_stopping => return Next::Ended,
                _ => {
                    lock(&self.state).recent.clear();
                    return Next::Idle;
                }
            };
            let state = &mut *lock(&self.state);
            let Some((link, greeting)) = state.clients.get(&key).cloned() else {
                if key == ENDPOINT {
                    self.admit(state)
                } else {
                    self.waker.reset()
                }
                continue;
            };
            match link.receive() {
                Incoming::Message(call) => {
                    let shared = call.parts.iter().filter(|it| matches!(it, Part::Shared(_)));
                    let is_little =
                        |it: &Part| matches!(it, Part::Shared(it) if it.bytes() <= LITTLE_BYTES);
                    let before = std::mem::replace(&mut state.recent, shared.cloned().collect());
                    state.older = before.into_iter().find(is_little);
                    return Next::Call(call, link, greeting);
                }
                Incoming::Nothing => {}
                Incoming::Closed => {
                    self.poller.remove(&*link);
                    state.clients.remove(&key);
                }
            }
        }
    }

    fn admit(&self, state: &mut State) {
        let (Some(endpoint), mut knock) = (&state.endpoint, [0; GREETING_BYTES]) else { return };
        match packet::receive(endpoint, &mut knock) {
            Arrival::Nothing => {}
            Arrival::Closed => {
                self.poller.remove(endpoint);
                state.endpoint = None;
            }
            Arrival::Packet { length, descriptors } => {
                let greeting = knock[..length].strip_prefix(&self.life.to_ne_bytes());
                let Some((socket, greeting)) =
                    descriptors.and_then(|mut it| it.pop()).zip(greeting)
                else {
                    return;
                };
                let is_sound =
                    || packet::is_socket(&socket) && state.clients.len() < untrusted::MAX_CLIENTS;
                if self.trust == Trust::None && !is_sound() {
                    return;
                }
                state.last_key += 1;
                if self.poller.add(&socket, state.last_key).logged().is_some() {
                    state
                        .clients
                        .insert(state.last_key, (Link::new(socket, self.trust), greeting.into()));
                }
            }
        }
    }
}
