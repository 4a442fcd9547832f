//! The layout of a group's memory. Its pages are taken only as they are used.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use accelkit_os::futex;
use accelkit_os::memory::Shared;

use crate::operation::SharedSignature;

/// On one host.
pub const MAX_RANKS: usize = 256;

pub(crate) const FAILURE_BYTES: usize = 64 << 10;
/// The refusals that a pipe keeps until its sender has read them.
const REFUSALS: usize = 8;

const PAGE: usize = 4096;
/// Two slots and the data that passes through them stay in a core's own cache.
const CHUNK: usize = 128 << 10;
const SMALLEST_OP_QUEUE: usize = 8 << 10;
const ALL_PIPES: usize = 256 << 20;

#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct Waker {
    pub sleepers: AtomicU32,
    pub rings: AtomicU32,
}

impl Waker {
    /// Whatever the sleepers wait for must have been stored already.
    pub fn ring_if(&self, is_due: impl FnOnce() -> bool) {
        if self.sleepers.load(SeqCst) > 0 && is_due() {
            futex::wake_all(&self.rings, self.rings.fetch_add(1, SeqCst));
        }
    }
}

#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct Seat {
    /// For sends and receives.
    pub waker: Waker,
    /// Set by the one group that has this rank.
    pub is_taken: AtomicU32,
    pub has_left: AtomicU32,
    /// One more than the kind of call in which it sleeps.
    pub sleeps_in: AtomicU32,
    /// The collectives that it has begun.
    pub entered: AtomicU64,
    pub last_call: SharedSignature,
    /// When that call ended, by the host's clock, or 0.
    pub ended_at: AtomicU64,
}

#[derive(Debug)]
#[repr(C)]
pub(crate) struct Common {
    /// For the end of a round.
    pub waker: Waker,
    /// The length of the first failure, which whoever won `claim` has written before it.
    pub failure_bytes: AtomicU32,
    pub claim: AtomicU32,
    pub seats: [Seat; MAX_RANKS],
    pub failure: [AtomicU8; FAILURE_BYTES],
}

#[derive(Debug)]
#[repr(C, align(64))]
pub(crate) struct SlotHead {
    /// The round whose data it holds, from 1.
    pub round: AtomicU64,
    pub signature: SharedSignature,
}

#[derive(Debug)]
#[repr(C, align(128))]
pub(crate) struct Counter(pub AtomicU64);

/// Bytes in all, since the group formed.
#[derive(Debug)]
#[repr(C)]
pub(crate) struct PipeHead {
    pub written: Counter,
    pub read: Counter,
    /// The furthest message that a receive has matched.
    pub answered: Counter,
    /// Messages that did not fit, or 0, with what was sent and what was expected.
    pub refused: [AtomicU64; REFUSALS],
    pub misfits: [[SharedSignature; 2]; REFUSALS],
}

#[derive(Debug)]
pub(crate) struct Segment {
    memory: Arc<Shared>,
    size: usize,
    chunk: usize,
    pipe: usize,
}

const SLOTS: usize = size_of::<Common>().next_multiple_of(PAGE);

fn chunk(size: usize) -> usize {
    CHUNK.max(size * SMALLEST_OP_QUEUE)
}

fn pipe(size: usize) -> usize {
    (ALL_PIPES / size.next_power_of_two().pow(2)).min(2 * CHUNK)
}

impl Segment {
    pub fn bytes(size: usize) -> usize {
        SLOTS + 2 * size * (chunk(size) + PAGE) + size * size * (pipe(size) + size_of::<PipeHead>())
    }

    pub fn new(memory: Arc<Shared>, size: usize) -> Self {
        assert!(size <= MAX_RANKS && memory.bytes() == Self::bytes(size));
        Self { memory, size, chunk: chunk(size), pipe: pipe(size) }
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The data in a slot.
    pub fn chunk(&self) -> usize {
        self.chunk
    }

    pub fn pipe_bytes(&self) -> usize {
        self.pipe
    }

    /// A head, and the data after it.
    ///
    /// # Safety
    /// `T` must be all atomics, and the layout must have one at `offset`.
    unsafe fn at<T>(&self, offset: usize) -> (&T, *mut u8) {
        let head = self.memory.start().wrapping_add(offset);
        debug_assert!(head.cast::<T>().is_aligned());
        debug_assert!(offset + size_of::<T>() <= self.memory.bytes());
        // SAFETY: as the caller promises. Any bits are valid atomics.
        (unsafe { &*head.cast() }, head.wrapping_add(size_of::<T>()))
    }

    pub fn common(&self) -> &Common {
        // SAFETY: it opens the memory, whose length `new` has checked.
        unsafe { self.at(0) }.0
    }

    pub fn slot(&self, rank: usize, round: u64) -> (&SlotHead, *mut u8) {
        assert!(rank < self.size);
        // SAFETY: `bytes` counts two slots for each rank, of whole pages.
        unsafe { self.at(SLOTS + (2 * rank + (round % 2) as usize) * (self.chunk + PAGE)) }
    }

    pub fn pipe(&self, from: usize, to: usize) -> (&PipeHead, *mut u8) {
        assert!(from.max(to) < self.size);
        let first = SLOTS + 2 * self.size * (self.chunk + PAGE);
        // SAFETY: `bytes` counts a pipe for each pair, of a length that keeps the next head aligned.
        unsafe { self.at(first + (from * self.size + to) * (self.pipe + size_of::<PipeHead>())) }
    }
}
