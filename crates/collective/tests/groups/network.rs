//! Hosts in one process. As in Gloo, a send waits for its receive, and may be shorter than that.
#![allow(unsafe_code)]

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Condvar, Mutex};

use accelkit_collective::{Buffer, Channel, Error, Network};

/// A sender, a receiver and a channel.
type Route = (usize, usize, u8);

#[derive(Debug, Default)]
pub struct State {
    queues: HashMap<Route, VecDeque<Vec<u8>>>,
    sent: HashMap<Route, usize>,
    pub broken_off: HashSet<usize>,
    /// Ranks whose link is down: nothing passes, and nobody is told.
    pub cut: HashSet<usize>,
    pub bytes: usize,
}

#[derive(Debug, Default)]
pub struct Wires(Mutex<State>, Condvar);

impl Wires {
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let outcome = change(&mut self.0.lock().unwrap());
        self.1.notify_all();
        outcome
    }
}

#[derive(Debug)]
pub struct End(pub Arc<Wires>, pub usize);

impl End {
    fn wait(&self, peer: usize, mut is_done: impl FnMut(&mut State) -> bool) -> Result<(), Error> {
        let mut state = self.0.0.lock().unwrap();
        loop {
            let is_cut = state.cut.contains(&peer) || state.cut.contains(&self.1);
            if !is_cut && is_done(&mut state) {
                self.0.1.notify_all();
                return Ok(());
            }
            if state.broken_off.contains(&self.1) || (!is_cut && state.broken_off.contains(&peer)) {
                return Err(Error::System("the connection was closed".to_owned()));
            }
            state = self.0.1.wait(state).unwrap();
        }
    }
}

impl Network for End {
    unsafe fn exchange(
        &self,
        channel: Channel,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<(), Error> {
        let start = |it: &Buffer| std::ptr::with_exposed_provenance_mut::<u8>(it.address);
        let numbers = Vec::from_iter(sends.iter().map(|(to, part)| {
            // SAFETY: as the caller promises.
            let bytes = unsafe { std::slice::from_raw_parts(start(part), part.bytes) }.to_vec();
            self.0.with(|state| {
                let route = (self.1, *to, channel as u8);
                state.bytes += bytes.len();
                state.queues.entry(route).or_default().push_back(bytes);
                (route, *state.sent.entry(route).and_modify(|it| *it += 1).or_insert(1))
            })
        }));
        for (from, part) in receives {
            self.wait(*from, |state| {
                let next =
                    state.queues.entry((*from, self.1, channel as u8)).or_default().pop_front();
                next.inspect(|bytes| {
                    assert!(bytes.len() <= part.bytes);
                    // SAFETY: as the caller promises.
                    unsafe { start(part).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
                })
                .is_some()
            })?;
        }
        numbers.into_iter().try_for_each(|(route, number)| {
            self.wait(route.1, |state| state.sent[&route] - state.queues[&route].len() >= number)
        })
    }

    fn break_off(&self) {
        self.0.with(|it| it.broken_off.insert(self.1));
    }
}
