//! The collectives, as rounds.
//!
//! A rank posts a round only once it has read the one before. So when all have posted a round, the
//! slots of the one before are free to be filled for the next.
#![allow(unsafe_op_in_unsafe_fn, reason = "all of this relies on the contract of `run`")]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::operation::{Signature, disagreement, longest_agreed, pieces};
use crate::reduce::{self, Kernel, STRIDE, copy, stream};
use crate::waiting::Waiter;
use crate::{Buffer, Call, Error, Operation};

/// Above this, more than two ranks gain by each reducing a part and then gathering.
const ONE_SHOT_BYTES: usize = 16 << 10;
pub(crate) const LINE: usize = 64;

/// Between the ranks of one host, which go by their seats here.
pub(crate) struct Rounds<'a> {
    waiter: Waiter<'a>,
    rank: usize,
    size: usize,
    /// The rounds that this rank has posted.
    posted: &'a AtomicU64,
    /// Until the first round has carried it.
    signature: Option<Signature>,
    /// The outputs are too large to stay in the caches.
    pub is_bulk: bool,
}

/// Shows a few bytes to all ranks, and returns each rank's. With an operation, it first makes sure
/// that all ranks mean the same one, and touches none of its buffers.
///
/// # Safety
/// The operation must have been checked, and nothing else may run on `posted` meanwhile.
pub(crate) unsafe fn share<const N: usize>(
    waiter: Waiter<'_>,
    posted: &AtomicU64,
    about: Option<&Operation>,
    own: [u8; N],
) -> Result<Vec<[u8; N]>, Error> {
    let mut rounds = Rounds::new(waiter, posted, about);
    assert!(N <= rounds.chunk());
    about.map(|it| rounds.longest_part(it)).transpose()?;
    copy(rounds.outgoing(), own.as_ptr(), N);
    rounds.meet()?;
    Ok((0..rounds.size).map(|rank| rounds.incoming(rank, 0).cast::<[u8; N]>().read()).collect())
}

impl<'a> Rounds<'a> {
    /// The first round makes sure that all ranks mean the same operation.
    #[inline]
    pub fn new(waiter: Waiter<'a>, posted: &'a AtomicU64, about: Option<&Operation>) -> Self {
        let (rank, size) = (waiter.own.seat, waiter.own.segment.size());
        Self {
            waiter,
            rank,
            size,
            posted,
            signature: about.map(Operation::signature),
            is_bulk: false,
        }
    }

    /// Runs an operation, or one window of it, whose longest part on any rank has these bytes.
    ///
    /// # Safety
    /// The operation must have been checked, its buffers must be live memory of the host, and
    /// nothing else may run on `posted` meanwhile.
    #[inline]
    pub unsafe fn run(&mut self, it: &Operation, bytes: usize) -> Result<(), Error> {
        let kernel = |how| reduce::kernel(&it.element, how).expect("it was checked");
        match it.call {
            Call::AllReduce(how) => self.reduce(it.outputs[0], kernel(how), true),
            Call::Reduce(how, root) => self.reduce(it.outputs[0], kernel(how), root == self.rank),
            Call::Broadcast(root) if root == self.rank => {
                self.publish(bytes, it.outputs.first(), &[], 0)
            }
            Call::Broadcast(root) => self.publish(bytes, None, &it.outputs, root),
            Call::AllGather | Call::Gather(_) => {
                self.publish(bytes, it.inputs.first(), &it.outputs, 0)
            }
            Call::Scatter(root) => self.deal(bytes, &it.inputs, &it.outputs, root),
            Call::ReduceScatter(how) => self.reduce_scatter(&it.inputs, it.outputs[0], kernel(how)),
            Call::AllToAll => self.deal(bytes, &it.inputs, &it.outputs, 0),
            _ => self.meet(),
        }
    }

    fn chunk(&self) -> usize {
        self.waiter.own.segment.chunk()
    }

    /// A slot's share for each rank.
    fn lane(&self) -> usize {
        self.chunk() / self.size / LINE * LINE
    }

    /// Our slot for the coming round.
    fn outgoing(&self) -> *mut u8 {
        self.waiter.own.segment.slot(self.rank, self.posted.load(Relaxed) + 1).1
    }

    /// A rank's slot in the round that has just met.
    fn incoming(&self, rank: usize, offset: usize) -> *const u8 {
        self.waiter.own.segment.slot(rank, self.posted.load(Relaxed)).1.wrapping_add(offset)
    }

    unsafe fn deliver(&self, to: *mut u8, from: *const u8, bytes: usize) {
        if self.is_bulk { stream(to, from, bytes) } else { copy(to, from, bytes) }
    }

    unsafe fn combine(&self, kernel: Kernel, out: *mut u8, offset: usize, bytes: usize) {
        match self.size {
            _ if bytes == 0 => {}
            2 => (kernel.combine)(out, &[0, 1].map(|rank| self.incoming(rank, offset)), bytes, 2),
            size => (kernel.combine)(
                out,
                &Vec::from_iter((0..size).map(|it| self.incoming(it, offset))),
                bytes,
                size,
            ),
        }
    }

    /// Posts our slot, and waits for all the others.
    pub fn meet(&mut self) -> Result<(), Error> {
        let (segment, round) = (&self.waiter.own.segment, self.posted.load(Relaxed) + 1);
        let (head, signature) = (|rank| segment.slot(rank, round).0, self.signature.take());
        match signature {
            Some(it) => head(self.rank)
                .signature
                .iter()
                .zip(it.0)
                .for_each(|(to, it)| to.store(it, Relaxed)),
            None => self.waiter.pace(),
        }
        self.posted.store(round, Relaxed);
        head(self.rank).round.store(round, SeqCst);
        let is_absent = |&rank: &usize| head(rank).round.load(SeqCst) != round;
        let (waker, have_all_come) =
            (&segment.common().waker, || !(0..self.size).any(|it| is_absent(&it)));
        waker.ring_if(have_all_come);
        self.waiter.wait(
            waker,
            have_all_come,
            (
                || {
                    (0..self.size)
                        .filter(is_absent)
                        .map(|it| self.waiter.own.neighbours()[it])
                        .collect()
                },
                true,
            ),
        )?;

        let theirs = |rank| Signature(head(rank).signature.each_ref().map(|it| it.load(Relaxed)));
        if signature.is_none_or(|own| (0..self.size).all(|rank| theirs(rank) == own)) {
            return Ok(());
        }
        Err(disagreement(self.size, theirs))
    }

    unsafe fn reduce(
        &mut self,
        data: Buffer,
        kernel: Kernel,
        is_wanted: bool,
    ) -> Result<(), Error> {
        if self.size == 2 && data.bytes > self.chunk() {
            return self.relay(data, kernel, is_wanted);
        }
        let is_one_shot = self.size <= 2 || data.bytes <= ONE_SHOT_BYTES;
        for (at, bytes) in pieces(data.bytes, self.chunk()) {
            copy(self.outgoing(), data.at(at), bytes);
            self.meet()?;
            if is_one_shot {
                self.combine(kernel, data.at(at), 0, if is_wanted { bytes } else { 0 });
                continue;
            }
            let share = bytes.div_ceil(self.size).next_multiple_of(LINE);
            let part = |rank: usize| {
                (bytes.min(rank * share), share.min(bytes.saturating_sub(rank * share)))
            };
            self.combine(kernel, self.outgoing(), part(self.rank).0, part(self.rank).1);
            self.meet()?;
            for rank in (0..self.size).filter(|_| is_wanted) {
                copy(data.at(at + part(rank).0), self.incoming(rank, 0), part(rank).1);
            }
        }
        Ok(())
    }

    /// Two ranks swap slots each round: each overwrites what it has just read with its next chunk. A
    /// line then moves between the cores once a round, not twice, and beside the reads from memory.
    unsafe fn relay(&mut self, data: Buffer, kernel: Kernel, is_wanted: bool) -> Result<(), Error> {
        let (chunk, first) = (self.chunk(), self.posted.load(Relaxed) + 1);
        copy(self.outgoing(), data.at(0), chunk);
        for (turn, (at, bytes)) in pieces(data.bytes, chunk).enumerate() {
            self.meet()?;
            let slot = self.waiter.own.segment.slot((self.rank + turn + 1) % 2, first).1;
            let next = chunk.min(data.bytes.saturating_sub(at + chunk));
            let done = if is_wanted { next / STRIDE * STRIDE } else { 0 };
            (kernel.relay)([data.at(at), slot, data.at(at + chunk)], done, self.rank == 0);
            for (offset, bytes) in pieces(bytes - done, 8 * STRIDE).filter(|_| is_wanted) {
                let (own, theirs) = (data.at(at + done + offset), slot.add(done + offset));
                let mut kept = [0u64; STRIDE];
                copy(kept.as_mut_ptr().cast(), own, bytes);
                let mut sources = [kept.as_ptr().cast(), theirs.cast_const()];
                sources.swap(0, self.rank);
                (kernel.combine)(own, &sources, bytes, 2);
            }
            copy(slot.add(done), data.at(at + chunk + done), next - done);
        }
        // The next round must not fill a slot that is still being read.
        if self.posted.load(Relaxed) % 2 == first % 2 { Ok(()) } else { self.meet() }
    }

    /// Shows `input` to all. `outputs` take those of the ranks from `first` on.
    unsafe fn publish(
        &mut self,
        bytes: usize,
        input: Option<&Buffer>,
        outputs: &[Buffer],
        first: usize,
    ) -> Result<(), Error> {
        for (at, bytes) in pieces(bytes, self.chunk()) {
            input.inspect(|input| copy(self.outgoing(), input.at(at), bytes));
            self.meet()?;
            for (rank, output) in (first..).zip(outputs) {
                self.deliver(output.at(at), self.incoming(rank, 0), bytes);
            }
        }
        Ok(())
    }

    /// Gives each rank its own input. `outputs` take what the ranks from `first` on have for us.
    unsafe fn deal(
        &mut self,
        longest: usize,
        inputs: &[Buffer],
        outputs: &[Buffer],
        first: usize,
    ) -> Result<(), Error> {
        // A rank's own part needs no lane.
        let lane = self.chunk() / (self.size - 1).max(1) / LINE * LINE;
        let offset = |from: usize, to: usize| (to - usize::from(to > from)) * lane;
        for (at, _) in pieces(longest, lane) {
            let length = |part: &Buffer| lane.min(part.bytes.saturating_sub(at));
            for (to, input) in inputs.iter().enumerate().filter(|it| it.0 != self.rank) {
                copy(self.outgoing().add(offset(self.rank, to)), input.at(at), length(input));
            }
            self.meet()?;
            // It goes first, since another rank's part may be meant to replace it.
            if let Some(input) = inputs.get(self.rank) {
                let (to, bytes) = (outputs[self.rank - first].at(at), length(input));
                if to.addr().abs_diff(input.address + at) < bytes {
                    to.copy_from(input.at(at), bytes);
                } else {
                    self.deliver(to, input.at(at), bytes);
                }
            }
            for (from, output) in (first..).zip(outputs).filter(|it| it.0 != self.rank) {
                let theirs = self.incoming(from, offset(from, self.rank));
                self.deliver(output.at(at), theirs, length(output));
            }
        }
        Ok(())
    }

    unsafe fn reduce_scatter(
        &mut self,
        inputs: &[Buffer],
        output: Buffer,
        kernel: Kernel,
    ) -> Result<(), Error> {
        for (at, bytes) in pieces(output.bytes, self.lane()) {
            for (rank, input) in inputs.iter().enumerate() {
                copy(self.outgoing().add(rank * self.lane()), input.at(at), bytes);
            }
            self.meet()?;
            self.combine(kernel, output.at(at), self.rank * self.lane(), bytes);
        }
        Ok(())
    }

    /// In an all-to-all every rank checks every pair, so that all fail together.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline]
    pub unsafe fn longest_part(&mut self, it: &Operation) -> Result<usize, Error> {
        if it.call != Call::AllToAll {
            return Ok(it.bytes());
        }
        for (at, buffer) in it.inputs.iter().chain(&it.outputs).enumerate() {
            self.outgoing().cast::<usize>().add(at).write(buffer.bytes);
        }
        self.meet()?;
        longest_agreed(it, self.size, |rank, at| {
            self.incoming(rank, 0).cast::<usize>().add(at).read()
        })
    }
}
