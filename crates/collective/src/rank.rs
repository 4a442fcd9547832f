//! One rank's hold on a group: what it shows the others of itself, and what it knows of them.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use accelkit_os::{ProcessId, monotonic_nanos};
use serde::{Deserialize, Serialize};

use crate::layout::Layout;
use crate::operation::{KINDS, Signature};
use crate::segment::{FAILURE_BYTES, Seat, Segment};
use crate::{Error, Operation};

/// So many ranks are described in the error of a timeout.
const DESCRIBED: usize = 8;

/// Why a rank will make no more calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Left,
    Died,
    /// It is on another host, and the connection has ended without a word.
    Disconnected,
}

/// How far a rank has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Progress {
    pub rank: usize,
    /// The collectives that it has begun.
    pub entered: u64,
    /// False if it is stopped or gone.
    pub can_go_on: bool,
    pub doing: String,
}

#[derive(Debug)]
pub(crate) struct Rank {
    pub segment: Segment,
    pub layout: Layout,
    pub rank: usize,
    pub seat: usize,
    /// By rank.
    pub processes: Vec<ProcessId>,
    /// By rank, for those on other hosts.
    pub fates: Vec<OnceLock<Fate>>,
    pub timeout_nanos: AtomicU64,
    pub is_urgent: bool,
    /// There are more ranks than cores.
    pub is_crowded: bool,
}

impl Rank {
    pub fn host(&self) -> usize {
        self.layout.host_of(self.rank)
    }

    pub fn other_hosts(&self) -> impl Iterator<Item = usize> {
        self.layout.hosts_but(self.host())
    }

    pub fn other_leaders(&self) -> impl Iterator<Item = usize> {
        self.other_hosts().map(|it| self.layout.leader(it))
    }

    /// The ranks on this host, by seat.
    pub fn neighbours(&self) -> &[usize] {
        &self.layout.hosts[self.host()].ranks
    }

    /// `None` for a rank on another host.
    pub fn seat_of(&self, rank: usize) -> Option<usize> {
        (self.layout.host_of(rank) == self.host()).then(|| self.layout.seat_of(rank))
    }

    pub fn own_seat(&self) -> &Seat {
        &self.segment.common().seats[self.seat]
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_nanos(self.timeout_nanos.load(Relaxed))
    }

    pub fn set_timeout(&self, timeout: Duration) {
        self.timeout_nanos.store(timeout.as_nanos().try_into().unwrap_or(u64::MAX), Relaxed);
    }

    /// The failure that has broken the group, whichever rank found it.
    pub fn check(&self) -> Result<(), Error> {
        let common = self.segment.common();
        match common.failure_bytes.load(SeqCst) as usize {
            0 if self.own_seat().has_left.load(SeqCst) == 0 => Ok(()),
            0 => Err(Error::Left(vec![self.rank])),
            bytes => {
                let text =
                    Vec::from_iter(common.failure.iter().take(bytes).map(|it| it.load(Relaxed)));
                Err(serde_json::from_slice(&text)
                    .unwrap_or_else(|it| Error::System(it.to_string())))
            }
        }
    }

    pub fn has_failed(&self) -> bool {
        self.segment.common().claim.load(SeqCst) != 0
    }

    fn wake_everyone(&self) {
        let common = self.segment.common();
        let seats = common.seats[..self.segment.size()].iter().map(|it| &it.waker);
        seats.chain([&common.waker]).for_each(|waker| waker.ring_if(|| true));
    }

    /// Breaks the group on this host. Only the first failure is told, since the others follow from
    /// it, and that one is returned.
    pub fn announce(&self, failure: Error) -> Error {
        let common = self.segment.common();
        if common.claim.swap(1, SeqCst) != 0 {
            return self.check().err().unwrap_or(failure);
        }
        let text = failure.encoded(FAILURE_BYTES);
        common.failure.iter().zip(&text).for_each(|(to, &it)| to.store(it, Relaxed));
        common.failure_bytes.store(text.len() as u32, SeqCst);
        self.wake_everyone();
        failure
    }

    /// What it has posted can still be read.
    pub fn leave(&self) {
        self.own_seat().has_left.store(1, SeqCst);
        self.wake_everyone();
    }

    /// A death is looked for only if `may_look`, since that reads a file.
    pub fn fate(&self, rank: usize, may_look: bool) -> Option<Fate> {
        let Some(seat) = self.seat_of(rank) else { return self.fates[rank].get().copied() };
        let has_left = || self.segment.common().seats[seat].has_left.load(SeqCst) != 0;
        let has_ended = may_look && !has_left() && self.processes[rank].has_ended();
        has_left().then_some(Fate::Left).or(has_ended.then_some(Fate::Died))
    }

    /// Names those of the gone whose fate is the likeliest cause of the others'.
    pub fn loss(&self, gone: &[(usize, Fate)]) -> Error {
        let those = |fate| Vec::from_iter(gone.iter().filter(|it| it.1 == fate).map(|it| it.0));
        let (dead, cut_off) = (those(Fate::Died), those(Fate::Disconnected));
        if !dead.is_empty() {
            return Error::Died(dead);
        }
        let Some(first) = cut_off.first() else { return Error::Left(those(Fate::Left)) };
        let mut hosts = Vec::from_iter(cut_off.iter().map(|&it| self.layout.host_of(it)));
        hosts.sort_unstable();
        hosts.dedup();
        self.layout.lost(&hosts, &format!("rank {first} has died, or its connection was closed"))
    }

    pub fn is_stopped(&self, rank: usize) -> bool {
        self.seat_of(rank).is_some() && self.processes[rank].is_stopped()
    }

    pub fn entered(&self) -> u64 {
        self.own_seat().entered.load(Relaxed)
    }

    #[inline]
    pub fn begin(&self, it: &Operation) {
        let seat = self.own_seat();
        if it.call.is_collective() {
            seat.entered.store(seat.entered.load(Relaxed) + 1, Relaxed);
        }
        it.signature().store(&seat.last_call);
        seat.ended_at.store(0, Relaxed);
    }

    #[inline]
    pub fn end(&self) {
        self.own_seat().ended_at.store(monotonic_nanos(), Relaxed);
    }

    /// Of a rank on another host, it tells only where that is.
    pub fn progress(&self, rank: usize) -> Progress {
        let Some(seat) = self.seat_of(rank).map(|it| &self.segment.common().seats[it]) else {
            let host = &self.layout.hosts[self.layout.host_of(rank)].name;
            return Progress {
                rank,
                entered: 0,
                can_go_on: true,
                doing: format!("is on host {host}"),
            };
        };
        let (entered, last) = (seat.entered.load(Relaxed), Signature::load(&seat.last_call));
        let waits_in = KINDS.get((seat.sleeps_in.load(SeqCst) as usize).wrapping_sub(1));
        let state = match self.fate(rank, true) {
            Some(Fate::Left) => "has closed the group, and ",
            Some(_) => "has died, and ",
            None if self.is_stopped(rank) => "is stopped, and ",
            None => "",
        };
        let call = match (waits_in, seat.ended_at.load(Relaxed)) {
            (Some(kind), _) if state.is_empty() => format!("is waiting in {kind}"),
            (_, 0) if state.is_empty() => format!("is in {last}"),
            (_, 0) => format!("was in {last}"),
            (_, at) => {
                let ago = Duration::from_nanos(monotonic_nanos().saturating_sub(at)).as_secs_f64();
                // The group forms with a barrier.
                if entered == 1 && last.kind() == "barrier" {
                    format!("has made no call since the group formed, {ago:.1} s ago")
                } else {
                    format!("last finished {last}, {ago:.1} s ago")
                }
            }
        };
        Progress { rank, entered, can_go_on: state.is_empty(), doing: format!("{state}{call}") }
    }
}

/// The error of a wait in this kind of call, for these ranks.
pub(crate) fn lateness(late: &[Progress], kind: u8, timeout: Duration) -> Error {
    let doing = late.iter().take(DESCRIBED).map(|it| format!("; rank {} {}", it.rank, it.doing));
    let (kind, doing) = (KINDS[usize::from(kind)], String::from_iter(doing));
    Error::Timeout {
        ranks: late.iter().map(|it| it.rank).collect(),
        what: format!("at {kind} within the timeout of {timeout:?}{doing}"),
    }
}
