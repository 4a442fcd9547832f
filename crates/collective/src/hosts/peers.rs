//! Notes between ranks on different hosts. A thread for each peer that is listened to sleeps in the
//! network until one comes, so a rank answers whatever its program is doing, and an idle one never wakes.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::network::{Channel, Network};
use crate::op_queue::{Completion, OpQueues};
use crate::operation::Signature;
use crate::rank::{Fate, Progress, Rank};
use crate::waiting::wait_briefly;
use crate::{Buffer, Error, lock};

/// A message up to this size travels with its offer.
pub(crate) const ATTACHED_BYTES: usize = 32 << 10;
const NOTE_BYTES: usize = 128 << 10;
/// For a failure to reach the other hosts before this rank's program hears of it, and ends.
const REPORT_TIME: Duration = Duration::from_millis(500);
/// A connection that is closed early can lose what is still on its way.
const GOODBYE_TIME: Duration = Duration::from_secs(10);

/// On the wire, a line of JSON, the length of what is attached, and that.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Note {
    Offer {
        number: u64,
        signature: Signature,
    },
    Answer {
        number: u64,
        refusal: Option<Error>,
    },
    /// Asks a leader how far its host's ranks have come.
    Ask,
    Progress(Vec<Progress>),
    Failed(Error),
    /// The last note from a rank. Its receiver says the same, once it has read all before it.
    Goodbye,
}

/// Takes offers and answers, with their sender and what is attached.
type Handler = Box<dyn Fn(usize, Note, &[u8]) + Send + Sync>;

pub(crate) struct Peers {
    own: Arc<Rank>,
    network: Arc<dyn Network>,
    pub handler: OnceLock<Handler>,
    listened_to: Mutex<BTreeSet<usize>>,
    writers: OpQueues<usize>,
    /// By leader, since it was last asked.
    progress: Mutex<HashMap<usize, Vec<Progress>>>,
    has_reported: AtomicBool,
    is_closing: AtomicBool,
}

impl fmt::Debug for Peers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Peers")
    }
}

fn decode(bytes: &[u8]) -> Option<(Note, &[u8])> {
    let (line, rest) = bytes.split_at(bytes.iter().position(|&it| it == b'\n')? + 1);
    let (length, rest) = rest.split_first_chunk()?;
    Some((serde_json::from_slice(line).ok()?, rest.get(..u32::from_le_bytes(*length) as usize)?))
}

impl Peers {
    pub fn new(own: Arc<Rank>, network: Arc<dyn Network>) -> Self {
        Self {
            own,
            network,
            handler: OnceLock::new(),
            listened_to: Mutex::default(),
            writers: OpQueues::default(),
            progress: Mutex::default(),
            has_reported: false.into(),
            is_closing: false.into(),
        }
    }

    /// Returns at once. If the connection has ended, the listener learns of that.
    pub fn tell(&self, rank: usize, note: &Note, attached: &[u8]) -> Result<Completion, Error> {
        let line = serde_json::to_vec(note).expect("it has no maps");
        let bytes = [&line, &b"\n"[..], &(attached.len() as u32).to_le_bytes(), attached].concat();
        if bytes.len() > NOTE_BYTES {
            return Err(Error::System(format!("a note of {} bytes is too long", bytes.len())));
        }
        let network = self.network.clone();
        // SAFETY: the job owns the bytes, and they are its only transfer.
        let job =
            move || unsafe { network.exchange(Channel::Notes, &[(rank, Buffer::of(&bytes))], &[]) };
        self.writers.of(rank).start(job)
    }

    fn tell_or_log(&self, rank: usize, note: &Note) -> Option<Completion> {
        self.tell(rank, note, &[])
            .inspect_err(|it| tracing::warn!("rank {rank} was not told: {it}"))
            .ok()
    }

    pub fn listen(self: &Arc<Self>, rank: usize) -> Result<(), Error> {
        let mut listened_to = lock(&self.listened_to);
        if !listened_to.contains(&rank) {
            let (peers, thread) =
                (self.clone(), std::thread::Builder::new().name("accelkit-peer".into()));
            let started = thread.spawn(move || peers.read_notes(rank));
            started.map_err(|it| Error::System(format!("a thread could not be started: {it}")))?;
            listened_to.insert(rank);
        }
        Ok(())
    }

    fn read_notes(&self, rank: usize) {
        let mut bytes = vec![0u8; NOTE_BYTES];
        let fate = loop {
            let room = [(rank, Buffer::of_mut(&mut bytes))];
            // SAFETY: the bytes are live, and are the only transfer.
            if let Err(error) = unsafe { self.network.exchange(Channel::Notes, &[], &room) } {
                tracing::debug!("the connection to rank {rank} has ended: {error}");
                break Fate::Disconnected;
            }
            match decode(&bytes) {
                Some((Note::Goodbye, _)) => break Fate::Left,
                Some((Note::Ask, _)) => {
                    let all = self.own.neighbours().iter().map(|&it| self.own.progress(it));
                    self.tell_or_log(rank, &Note::Progress(all.collect()));
                }
                Some((Note::Progress(all), _)) => drop(lock(&self.progress).insert(rank, all)),
                Some((Note::Failed(error), _)) => drop(self.own.announce(error)),
                Some((note, attached)) => self.handler.wait()(rank, note, attached),
                None => {
                    let message = format!("rank {rank} runs another version of accelkit");
                    self.own.announce(Error::System(message));
                }
            }
        };
        self.own.fates[rank].get_or_init(|| fate);
        self.own.own_seat().waker.ring_if(|| true);
        if fate == Fate::Left && !self.is_closing.load(SeqCst) {
            self.tell_or_log(rank, &Note::Goodbye);
        }
    }

    /// Moves one piece of a message.
    ///
    /// # Safety
    /// It must be live memory of the host.
    pub unsafe fn carry(&self, rank: usize, is_out: bool, piece: Buffer) -> Result<(), Error> {
        let transfer = [(rank, piece)];
        let (sends, receives) =
            if is_out { (&transfer[..], &[][..]) } else { (&[][..], &transfer[..]) };
        self.network.exchange(Channel::Messages, sends, receives).or_else(|error| {
            self.own.check()?;
            wait_briefly(&self.own, || self.own.fate(rank, false).is_some(), REPORT_TIME);
            let loss = self.own.fate(rank, false).map(|fate| self.own.loss(&[(rank, fate)]));
            Err(self.own.announce(loss.unwrap_or(error)))
        })
    }

    pub fn ask_leaders(&self) {
        lock(&self.progress).clear();
        self.own.other_leaders().for_each(|it| drop(self.tell_or_log(it, &Note::Ask)));
    }

    pub fn progress_from(&self, leader: usize) -> Option<Vec<Progress>> {
        lock(&self.progress).get(&leader).cloned()
    }

    /// Those that are listened to, and are neither gone nor blamed.
    fn reachable(&self) -> Vec<usize> {
        let failure = self.own.check().err();
        let blamed = match &failure {
            Some(Error::HostLost { ranks, .. }) => &ranks[..],
            _ => &[],
        };
        let is_there = |it: &usize| self.own.fate(*it, false).is_none() && !blamed.contains(it);
        lock(&self.listened_to).iter().copied().filter(is_there).collect()
    }

    /// Passes on what has broken the group on this host, once.
    pub fn report_failure(&self) {
        let Err(failure) = self.own.check() else { return };
        if self.is_closing.load(SeqCst) || self.has_reported.swap(true, SeqCst) {
            return;
        }
        let encoded = serde_json::from_slice(&failure.encoded(NOTE_BYTES / 2));
        let (note, start) = (Note::Failed(encoded.unwrap_or(failure)), Instant::now());
        for sent in Vec::from_iter(
            self.reachable().into_iter().filter_map(|it| self.tell_or_log(it, &note)),
        ) {
            sent.wait_for(REPORT_TIME.saturating_sub(start.elapsed()));
        }
    }

    pub fn break_off(&self) {
        self.network.break_off();
    }

    pub fn close(&self) {
        if self.is_closing.swap(true, SeqCst) {
            return;
        }
        let (told, has_failed) = (self.reachable(), self.own.has_failed());
        told.iter().for_each(|&it| drop(self.tell_or_log(it, &Note::Goodbye)));
        let have_answered = || told.iter().all(|&it| self.own.fate(it, false).is_some());
        if !wait_briefly(
            &self.own,
            have_answered,
            if has_failed { REPORT_TIME } else { GOODBYE_TIME },
        ) {
            tracing::debug!("not every host has answered the closing of the group");
        }
        self.break_off();
    }
}
