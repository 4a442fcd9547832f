//! The endpoints that the other host may connect to, and the proxies of its own.

use std::collections::HashMap;
use std::io::{self, IoSlice};

use accelkit_model::Logged;
use accelkit_os::Private;
use accelkit_os::descriptor::{AsFd, OwnedFd, identity};
use accelkit_os::packet::{self, Arrival};
use accelkit_os::poll::Poller;

use crate::Endpoint;
use crate::client::REMOTE_GREETING;

#[derive(Debug, Default)]
pub(super) struct Endpoints {
    /// With the number of proxies that each has.
    exported: HashMap<u64, (Endpoint, usize)>,
    /// By their keys in the poller.
    proxies: HashMap<u64, Proxy>,
    /// The original's id, by the id of a proxy's outside.
    originals: HashMap<u64, u64>,
    /// Connections for which an endpoint has had no room yet.
    waiting: Vec<Knock>,
}

#[derive(Debug)]
struct Proxy {
    inside: Private,
    id: u64,
    original: u64,
}

#[derive(Debug)]
struct Knock {
    endpoint: Endpoint,
    life: u32,
    socket: OwnedFd,
}

#[derive(Debug)]
pub(super) enum ProxyEvent {
    Connected { endpoint: u64, life: u32, socket: OwnedFd },
    Released { endpoint: u64 },
    Nothing,
}

pub(super) fn id_of(endpoint: &Endpoint) -> io::Result<u64> {
    identity(&endpoint.0)
}

impl Endpoints {
    /// The peer's id for the endpoint that this is a proxy of.
    pub fn original_of(&self, id: u64) -> Option<u64> {
        self.originals.get(&id).copied()
    }

    pub fn export(&mut self, id: u64, endpoint: &Endpoint) {
        self.exported.entry(id).or_insert_with(|| (endpoint.clone(), 0)).1 += 1;
    }

    pub fn exported(&self, id: u64) -> io::Result<Endpoint> {
        Ok(self.exported.get(&id).ok_or(io::ErrorKind::NotFound)?.0.clone())
    }

    pub fn release(&mut self, id: u64) {
        if let Some((_, proxies)) = self.exported.get_mut(&id) {
            *proxies -= 1;
            if *proxies == 0 {
                self.exported.remove(&id);
            }
        }
    }

    pub fn make_proxy(&mut self, original: u64, poller: &Poller, key: u64) -> io::Result<Endpoint> {
        let (outside, inside) = packet::pair()?;
        let outside = Endpoint(outside.into());
        let id = id_of(&outside)?;
        poller.add(&inside, key)?;
        self.proxies.insert(key, Proxy { inside: inside.into(), id, original });
        self.originals.insert(id, original);
        Ok(outside)
    }

    pub fn read_proxy(&mut self, key: u64, poller: &Poller) -> ProxyEvent {
        let (Some(proxy), mut life) = (self.proxies.get(&key), [0; 4]) else {
            return ProxyEvent::Nothing;
        };
        let endpoint = proxy.original;
        match packet::receive(&proxy.inside, &mut life) {
            Arrival::Nothing => ProxyEvent::Nothing,
            Arrival::Packet { descriptors, .. } => {
                let life = u32::from_ne_bytes(life);
                let socket = descriptors.and_then(|mut it| it.pop());
                socket.map_or(ProxyEvent::Nothing, |socket| ProxyEvent::Connected {
                    endpoint,
                    life,
                    socket,
                })
            }
            Arrival::Closed => {
                poller.remove(&proxy.inside);
                self.originals.remove(&proxy.id);
                self.proxies.remove(&key);
                ProxyEvent::Released { endpoint }
            }
        }
    }

    /// Our end of a new connection. It is closed if the server has gone.
    pub fn connect(&mut self, id: u64, life: u32) -> io::Result<OwnedFd> {
        let (ours, socket) = packet::pair()?;
        self.waiting.push(Knock { endpoint: self.exported(id)?, life, socket });
        self.send_waiting();
        Ok(ours)
    }

    pub fn send_waiting(&mut self) {
        self.waiting.retain(|Knock { endpoint, life, socket }| {
            let pieces = [&life.to_ne_bytes(), REMOTE_GREETING];
            let sent = packet::send(&endpoint.0, &pieces.map(IoSlice::new), &[socket.as_fd()]);
            sent.logged() == Some(false)
        });
    }
}
