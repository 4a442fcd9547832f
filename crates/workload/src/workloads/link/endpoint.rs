//! One device in a link worker: its buffers, and the copies to and from them.
//!
//! Copies land in two slots in turn, so that one is checked while the next is under way. Each starts
//! at another place in its source, so a slot never holds the right answer beforehand.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use accelkit_compute::{
    Check, Error, GRANULE, HostPatterns, Microbench, Pattern, Pinned, Region, Remote, Transfer,
};
use accelkit_model::{Code, Fault, Problem};

use super::damage::{Content, describe};
use super::protocol::{End, Job, Path};
use crate::inject::flip_bit;
use crate::random::Key;
use crate::runner::job_error::{JobError, not_opened};

/// Coprime with the number of slots. Each shift is a page, which keeps copies aligned.
const SHIFTS: u64 = 3;
const SHIFT_BYTES: usize = 4096;

/// One copy on one path.
#[derive(Clone, Copy)]
pub(super) struct Copy {
    pub order: u64,
    pub path: Path,
    pub round: u64,
}

impl Copy {
    fn slot(self) -> usize {
        (self.round % 2) as usize
    }

    fn offset(self) -> usize {
        (self.round % SHIFTS) as usize * SHIFT_BYTES
    }
}

/// Where a copy from a device goes.
pub(super) enum Destination<'a> {
    Host,
    Peer([Remote; 2]),
    /// Ordinary memory, from which another runtime will take it.
    Staging(&'a mut [u8]),
}

pub(super) struct Endpoint {
    /// Its place among the worker's ends.
    number: usize,
    /// It is never closed, since that can hang, and other devices write to its slots.
    device: &'static mut dyn Microbench,
    source: Region,
    pub remotes: Option<[Remote; 2]>,
    host_source: Pinned,
    host_slots: [Pinned; 2],
    checker: Checker,
    /// For each end that it has tried to reach: whether it can, or the runtime's error.
    access: HashMap<usize, Result<bool, String>>,
}

struct Checker {
    key: Key,
    slots: [Region; 2],
    host: HostPatterns,
    /// What was last meant to be in each slot, on the device and on the host.
    earlier: [[Option<Content>; 2]; 2],
}

impl Checker {
    /// The host's is the same in every order.
    fn pattern(&self, order: u64, from: Option<usize>) -> Pattern {
        let key = self.key.child(&from.map_or_else(String::new, |end| format!("{order} {end}")));
        Pattern::stepped(key.word(0), key.word(1))
    }

    /// `host_slot` is the copy's if that went to the host. Returns the damage.
    fn check(&mut self, copy: Copy, on_device: Check<'_>, host_slot: &[u8]) -> Checked {
        let (pattern, first) = (self.pattern(copy.order, copy.path.from), copy.offset() as u64 / 8);
        let (slot, expected) = (self.slots[copy.slot()], Content { pattern, first });
        let found = match copy.path.to {
            Some(_) => on_device(slot, pattern, first)?,
            None => self.host.check(host_slot, pattern, first),
        };
        let earlier = &mut self.earlier[usize::from(copy.path.to.is_none())][copy.slot()];
        Ok(describe(&found, expected, earlier.replace(expected), slot.bytes as u64 / 8))
    }
}

pub(super) type Checked = Result<Option<Fault>, Error>;

impl Endpoint {
    pub(super) fn open(job: &Job, number: usize, step: &dyn Fn()) -> Result<Self, JobError> {
        let (End { target, threads, .. }, bytes) = (&job.ends[number], job.bytes);
        // PoCL shows a thread no devices while another is starting it.
        static OPENING: Mutex<()> = Mutex::new(());
        let turn = OPENING.lock();
        let opened = target.open_microbench().inspect(|_| step());
        drop(turn);
        let device = Box::leak(opened.map_err(not_opened).map_err(JobError::Problem)?);
        let mut allocate = |bytes| device.allocate(bytes).inspect(|_| step());
        let (source, slots) = (allocate(bytes + GRANULE)?, [allocate(bytes)?, allocate(bytes)?]);
        let mut pin = |bytes| device.pin(bytes).inspect(|_| step());
        let (mut host_source, host_slots) = (pin(bytes + GRANULE)?, [pin(bytes)?, pin(bytes)?]);
        let (key, host) = (Key::new(job.seed).child("link"), HostPatterns::new(*threads)?);
        let checker = Checker { key, slots, host, earlier: Default::default() };
        checker.host.fill(&mut host_source, checker.pattern(0, None), 0);
        let remotes = device.remote(slots[0])?.zip(device.remote(slots[1])?).map(Into::into);
        let access = HashMap::new();
        let mut endpoint =
            Self { number, device, source, remotes, host_source, host_slots, checker, access };
        endpoint.try_checker().map(|()| endpoint)
    }

    /// A check that finds nothing must be able to find something.
    fn try_checker(&mut self) -> Result<(), JobError> {
        let (slot, pattern) = (self.checker.slots[0], self.checker.pattern(0, Some(self.number)));
        self.device.fill(slot, pattern, 0)?;
        flip_bit(self.device, slot, 8 * slot.bytes as u64 - 1)?;
        if self.device.check(slot, pattern, 0)?.count > 0 {
            return Ok(());
        }
        let message = "a bit that was flipped on purpose in its memory was not found";
        Err(JobError::Problem(Problem::new(Code::CheckerBlind, message, "Update its driver.")))
    }

    /// Gives its source the order's pattern, and its slots one that no copy has. Returns whether the
    /// source holds it.
    pub(super) fn prepare(&mut self, order: u64) -> Result<bool, Error> {
        let pattern = self.checker.pattern(order, Some(self.number));
        let wiped = Content { pattern: pattern.inverted(), first: 0 };
        self.checker.earlier[0] = [Some(wiped); 2];
        for slot in self.checker.slots {
            self.device.fill(slot, wiped.pattern, 0)?;
        }
        self.device.fill(self.source, pattern, 0)?;
        Ok(self.device.check(self.source, pattern, 0)?.count == 0)
    }

    /// Whether every bit of its slots holds both values, which no link has a part in.
    pub(super) fn has_sound_slots(&mut self) -> Result<bool, Error> {
        let (pattern, mut wrong) = (self.checker.pattern(0, Some(self.number)), 0);
        for slot in self.checker.slots {
            for pattern in [pattern, pattern.inverted()] {
                self.device.fill(slot, pattern, 0)?;
                wrong += self.device.check(slot, pattern, 0)?.count;
            }
        }
        Ok(wrong == 0)
    }

    /// Whether it reaches another end's memory. A runtime that refuses can still stage the copies.
    pub(super) fn connect(&mut self, end: usize, remote: Remote) -> Result<bool, String> {
        let connect = || self.device.connect(remote).map_err(|error| error.to_string());
        self.access.entry(end).or_insert_with(connect).clone()
    }

    /// Makes a copy that it drives, and meanwhile checks one that has landed, which is of an earlier
    /// round. Returns the copy's time.
    pub(super) fn send(
        &mut self,
        copy: Copy,
        destination: Destination<'_>,
        landed: Option<Copy>,
    ) -> (Result<Duration, Error>, Option<Checked>) {
        let (bytes, offset) = (self.checker.slots[0].bytes, copy.offset());
        let [even, odd] = &mut self.host_slots;
        let (own, other) = if copy.slot() == 0 { (even, odd) } else { (odd, even) };
        let from = self.source.part(offset, bytes);
        let (region, transfer) = match (copy.path.from, destination) {
            (None, _) => (
                self.checker.slots[copy.slot()],
                Transfer::Upload(&self.host_source[offset..offset + bytes]),
            ),
            (_, Destination::Host) => (from, Transfer::Download(own)),
            (_, Destination::Staging(memory)) => (from, Transfer::Download(memory)),
            (_, Destination::Peer(slots)) => (from, Transfer::Push(slots[copy.slot()])),
        };
        let mut checked = None;
        let time = self.device.transfer(region, transfer, &mut |on_device| {
            checked = landed.map(|landed| self.checker.check(landed, on_device, other));
        });
        (time, checked)
    }

    /// The second half of a copy between two runtimes.
    pub(super) fn take_staged(&mut self, copy: Copy, staged: &[u8]) -> Result<Duration, Error> {
        self.device.transfer(self.checker.slots[copy.slot()], Transfer::Upload(staged), &mut |_| ())
    }

    /// Checks a copy that has landed, with nothing under way.
    pub(super) fn check(&mut self, landed: Copy) -> Checked {
        let device = std::cell::RefCell::new(&mut *self.device);
        let on_device = |slot, pattern, first| device.borrow_mut().check(slot, pattern, first);
        self.checker.check(landed, &on_device, &self.host_slots[landed.slot()])
    }

    /// Flips a bit of a copy that has landed on the device.
    pub(super) fn spoil(&mut self, landed: Copy) -> Result<(), Error> {
        flip_bit(self.device, self.checker.slots[landed.slot()], 0)
    }
}
