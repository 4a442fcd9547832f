//! Keeps a mirror of each heartbeat that has crossed in step with its original.

use std::collections::HashMap;
use std::io;

use super::frame::{Attachment, Frame};
use super::stream::Writer;
use crate::heartbeat::Status;
use crate::{Heartbeat, Reach};

#[derive(Debug, Default)]
pub(super) struct Mirrors {
    /// With the status that the peer has.
    exported: HashMap<u64, (Heartbeat, Status)>,
    /// By the original's id, with the last request for an answer that was passed on.
    mirrors: HashMap<u64, (Heartbeat, u32)>,
    /// The original's id, by the mirror's.
    originals: HashMap<u64, u64>,
}

/// A status that the peer does not have yet.
#[derive(Debug)]
pub(super) struct Change {
    id: u64,
    status: Status,
    pub is_death: bool,
}

impl Mirrors {
    pub fn attach(&mut self, heartbeat: Heartbeat) -> Attachment {
        let id = heartbeat.0.id();
        match self.originals.get(&id) {
            Some(&original) => Attachment::ReturnedHeartbeat(original),
            None => Attachment::Heartbeat(id, self.export(id, heartbeat)),
        }
    }

    /// Returns the status that the peer is to have.
    pub fn export(&mut self, id: u64, heartbeat: Heartbeat) -> Status {
        let status = heartbeat.status();
        self.exported.entry(id).or_insert((heartbeat, status)).1
    }

    pub fn exported(&self, id: u64) -> io::Result<Heartbeat> {
        Ok(self.exported.get(&id).ok_or(io::ErrorKind::NotFound)?.0.clone())
    }

    /// Makes the mirror if need be, and gives it this status.
    pub fn update(&mut self, original: u64, mut status: Status) -> io::Result<Heartbeat> {
        if !self.mirrors.contains_key(&original) {
            let mirror = Heartbeat::new()?;
            self.originals.insert(mirror.0.id(), original);
            self.mirrors.insert(original, (mirror, 0));
        }
        if status.reach == Reach::Local {
            status.reach = Reach::Remote;
        }
        let (mirror, _) = &self.mirrors[&original];
        mirror.set_status(status);
        Ok(mirror.clone())
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |(&id, (heartbeat, sent)): (&u64, &(Heartbeat, Status))| {
            let status = heartbeat.status();
            (status != *sent).then_some(Change {
                id,
                status,
                is_death: status.deaths > sent.deaths,
            })
        };
        self.exported.iter().filter_map(change).collect()
    }

    pub fn send(&mut self, Change { id, status, .. }: Change, to: &mut Writer) {
        self.exported.entry(id).and_modify(|(_, sent)| *sent = status);
        to.put(&Frame::Status { heartbeat: id, status }, &[]);
    }

    /// Passes on callers' requests for an answer, and says whether there were any.
    ///
    /// A worker is not to blame while its whole host is silent, so the mirror then answers for it.
    pub fn send_requests(&mut self, is_host_silent: bool, to: &mut Writer) -> bool {
        let mut is_any = false;
        for (&heartbeat, (mirror, passed_on)) in &mut self.mirrors {
            if std::mem::replace(passed_on, mirror.asked()) == *passed_on {
                continue;
            }
            is_any = true;
            if is_host_silent {
                let status = mirror.status();
                mirror.set_status(Status { answered: status.answered.wrapping_sub(1), ..status });
            } else {
                to.put(&Frame::Ask { heartbeat }, &[]);
            }
        }
        is_any
    }

    /// Every process behind a mirror has gone: it was closed if `reach` is still `Remote`.
    pub fn end(&self, reach: Reach) {
        for (mirror, _) in self.mirrors.values() {
            let status = mirror.status();
            // One that had ended for good keeps its own reason.
            if status.deaths < status.lives.max(1) {
                mirror.set_status(Status { deaths: status.deaths + 1, lives: 0, reach, ..status });
            }
        }
    }
}
