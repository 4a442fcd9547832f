//! Runs a collective window by window, so that arrays which the ranks cannot address, such as a
//! GPU's, need little of the host's memory. While one window is exchanged, another thread writes
//! back the one before and fetches the one after.
#![allow(unsafe_op_in_unsafe_fn, reason = "all of this relies on the contract of `run`")]

use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use accelkit_driver::gpu::Card;

use crate::op_queue::OpQueue;
use crate::operation::{WINDOW, pieces};
use crate::rounds::{LINE, Rounds};
use crate::waiting::Waiter;
use crate::{Buffer, Call, Error, Operation, Stage};

/// Outputs of this size are written past the caches.
const BULK_BYTES: usize = 8_000_000;

/// A GPU's memory, by its own addresses.
impl Stage for Card {
    unsafe fn copy(&self, address: usize, host: Buffer, is_to_host: bool) -> Result<(), Error> {
        Card::copy(self, host.at(0), address, host.bytes, !is_to_host).map_err(|error| {
            Error::System(format!("a copy between the GPU and the host failed: {error}"))
        })
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[allow(dead_code, reason = "it gives the size")] [u8; LINE]);

/// The same stretch of each of an operation's buffers, in the host's memory.
#[derive(Clone)]
struct Window {
    at: usize,
    host: Operation,
}

impl Window {
    /// Staged buffers get places in `mirror`, which must have a stretch for each.
    fn new(it: &Operation, (at, bytes): (usize, usize), mirror: Buffer) -> Self {
        let mut taken = 0;
        let mut place = |part: &Buffer| {
            let bytes = bytes.min(part.bytes.saturating_sub(at));
            if part.stage.is_none() {
                return Buffer::host(part.address + at.min(part.bytes), bytes);
            }
            let start = taken;
            taken += bytes.next_multiple_of(LINE);
            assert!(taken <= mirror.bytes);
            mirror.part(start, bytes)
        };
        let inputs = it.inputs.iter().map(&mut place).collect();
        let outputs = it.outputs.iter().map(&mut place).collect();
        Self {
            at,
            host: Operation { inputs, outputs, element: it.element, ..Operation::bare(it.call) },
        }
    }

    unsafe fn fetch(&self, it: &Operation, rank: usize) -> Result<(), Error> {
        let outputs =
            it.outputs.iter().zip(&self.host.outputs).filter(|_| it.call.reads_outputs(rank));
        let mut staged = it.inputs.iter().zip(&self.host.inputs).chain(outputs);
        staged.try_for_each(|(part, host)| {
            part.stage.map_or(Ok(()), |_| it.read(*part, self.at, *host))
        })
    }

    unsafe fn write_back(&self, it: &Operation, rank: usize) -> Result<(), Error> {
        let mut staged =
            it.outputs.iter().zip(&self.host.outputs).filter(|_| it.call.writes_outputs(rank));
        staged.try_for_each(|(part, host)| {
            part.stage.map_or(Ok(()), |_| it.write(*part, self.at, *host))
        })
    }
}

/// Every rank cuts the same windows, whether or not its own arrays are staged.
///
/// # Safety
/// The operation must have been checked, its buffers must be live, and nothing else may run on
/// `posted` meanwhile.
pub(crate) unsafe fn run(
    waiter: Waiter<'_>,
    (posted, copier): (&AtomicU64, &Arc<OpQueue>),
    it: &Operation,
) -> Result<(), Error> {
    let (rank, mut rounds) = (waiter.own.rank, Rounds::new(waiter, posted, Some(it)));
    let longest = rounds.longest_part(it)?;
    let is_whole = matches!(it.call, Call::AllReduce(_) | Call::Reduce(..) | Call::Broadcast(_));
    let parts = if is_whole { 1 } else { waiter.own.segment.size().min(64) };
    let most = WINDOW / parts.next_power_of_two();
    if it.stages.is_empty() && longest <= most {
        return rounds.run(it, longest);
    }
    let written: usize = it.outputs.iter().filter(|it| it.stage.is_none()).map(|it| it.bytes).sum();
    rounds.is_bulk = written >= BULK_BYTES;
    let staged = it.inputs.iter().chain(&it.outputs).filter(|it| it.stage.is_some());
    let lines: usize = staged.map(|it| it.bytes.min(most).div_ceil(LINE)).sum();
    let mut memory =
        Box::<[Line]>::new_uninit_slice(if longest > most { 2 * lines } else { lines });
    let memory = Buffer::of_mut::<MaybeUninit<Line>>(&mut memory);
    let mut windows = pieces(longest, most).enumerate().map(|(turn, piece)| {
        (Window::new(it, piece, memory.part(turn % 2 * lines * LINE, lines * LINE)), piece.1)
    });
    let (mut before, mut current) = (None::<Window>, windows.next());
    current.iter().try_for_each(|(first, _)| first.fetch(it, rank))?;
    while let Some((window, bytes)) = current {
        current = windows.next();
        let (earlier, later) = (before.take(), current.as_ref().map(|it| it.0.clone()));
        let has_copies = lines > 0 && (earlier.is_some() || later.is_some());
        let copying = has_copies.then(|| {
            let it = it.clone();
            copier.start(move || {
                earlier.map_or(Ok(()), |earlier| earlier.write_back(&it, rank))?;
                later.map_or(Ok(()), |later| later.fetch(&it, rank))
            })
        });
        let copying = copying.transpose()?;
        let exchanged = rounds.run(&window.host, bytes);
        // The copier uses the buffers, so it is waited for after a failure too.
        exchanged.and(copying.map_or(Ok(0), |it| it.wait()))?;
        before = Some(window);
    }
    before.map_or(Ok(()), |last| last.write_back(it, rank))
}
