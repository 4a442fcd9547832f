//! Transfers and small launches under CUDA and HIP. Long operations are timed by the device's
//! events, and latencies by the host, which is where they are felt.

use std::time::{Duration, Instant};

use accelkit_driver::ccl::nccl;
use accelkit_driver::gpu::{self, Memory, Peer, Stream};

use super::device::{Gpu, Instruments, Slot};
use super::kernels::{Answer, ITEMS, Program, address};
use crate::microbench::{MicrobenchRuntime, NO_PEER, no_priority};
use crate::runtime::Span;
use crate::{Collective, Error, Expected, Pinned, Priority, Remote, Transfer};

/// One batch for each item. Short groups let an urgent kernel in soon.
const TRIAD_GROUP_WORDS: usize = 8 * ITEMS[0];

impl Gpu {
    fn instruments(&self) -> Answer<&Instruments> {
        let load = || {
            Ok(Instruments {
                triad: self.vendor.load(&self.runtime, Program::Triad)?,
                tick: self.vendor.load(&self.runtime, Program::Tick)?,
                streams: [
                    self.runtime.stream(Priority::Normal)?,
                    self.runtime.stream(Priority::High)?,
                ],
            })
        };
        self.instruments.get_or_init(load).as_ref().map_err(Clone::clone)
    }

    fn enqueue_triad(&self, abc: &[Span<'_, Memory>; 3]) -> Answer<()> {
        let ([a, b, c], words) = (abc.each_ref().map(address), TRIAD_GROUP_WORDS);
        let (kernel, groups) = (&self.instruments()?.triad, [abc[0].bytes / 8 / words, 1]);
        // SAFETY: the groups cover the spans exactly. Freeing memory waits for the device.
        unsafe { self.stream.launch(kernel, &[a, b, c, words], groups, ITEMS) }
    }

    fn of_this_runtime(&self, Remote(vendor, remote): Remote) -> Result<gpu::Remote, Error> {
        Some(remote).filter(|_| vendor == self.id.vendor).ok_or(NO_PEER)
    }

    fn ticks(&self, stream: &Stream, counter: &Memory, count: usize) -> Answer<Duration> {
        let (kernel, counter) = (&self.instruments()?.tick, counter.address(0, 8));
        let start = Instant::now();
        for _ in 0..count {
            // SAFETY: the kernel touches one word.
            unsafe { stream.launch(kernel, &[counter], [1, 1], [1, 1])? };
        }
        stream.finish().map(|()| start.elapsed())
    }
}

impl MicrobenchRuntime for Gpu {
    fn name(&self) -> String {
        self.vendor.names()[0].to_owned()
    }

    fn triad(&self, abc: &[Span<'_, Memory>; 3]) -> Result<Duration, Error> {
        self.instruments()?;
        Ok(self.timed(|| self.enqueue_triad(abc))?)
    }

    fn sum(&self, of: &Span<'_, Memory>) -> Result<(u64, Duration), Error> {
        let time = self.timed(|| self.digester.enqueue_shares(&self.stream, of, true))?;
        let word = &self.slots[0].digest;
        self.digester.enqueue_total(&self.stream, of, word)?;
        self.stream.finish()?;
        Ok((word.get(), time))
    }

    fn collectives(
        &self,
        on: (&nccl::Communicator, usize),
        operation: Collective,
        pairs: &[[Span<'_, Memory>; 2]],
    ) -> Result<Duration, Error> {
        Ok(self.time_collectives(on, operation, pairs)?)
    }

    fn pin(&self, bytes: usize) -> Result<Pinned, Error> {
        Ok(Box::new(self.runtime.pinned_bytes(bytes)?))
    }

    fn tick(&self, counter: &Memory, count: usize) -> Result<Duration, Error> {
        Ok(self.ticks(&self.stream, counter, count)?)
    }

    fn tick_beside(
        &self,
        counter: &Memory,
        priority: Priority,
        (abc, count): (&[Span<'_, Memory>; 3], usize),
    ) -> Result<Duration, Error> {
        let granted = self.instruments()?.streams.iter().find(|it| it.1 == priority);
        let (stream, _) = granted.ok_or_else(no_priority)?;
        (0..count).try_for_each(|_| self.enqueue_triad(abc))?;
        let time = self.ticks(stream, counter, 1)?;
        Ok(self.stream.finish().map(|()| time)?)
    }

    fn transfer(
        &self,
        span: &Span<'_, Memory>,
        transfer: Transfer<'_>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Duration, Error> {
        let own = (span.memory, span.offset);
        let transfer = match transfer {
            Transfer::Upload(from) => gpu::Transfer::Upload(from, own),
            Transfer::Download(to) => gpu::Transfer::Download(own, to),
            Transfer::Push(to) => gpu::Transfer::Push(own, self.of_this_runtime(to)?),
        };
        let Slot { began, ended, .. } = &self.slots[0];
        Ok(self.side_stream.transfer(transfer, [began, ended], meanwhile)?)
    }

    fn remote(&self, memory: &Memory) -> Option<Remote> {
        Some(Remote(self.id.vendor, self.runtime.remote(memory)))
    }

    fn connect(&self, other: Remote) -> Result<bool, Error> {
        Ok(self.runtime.connect(&self.of_this_runtime(other)?)?)
    }

    fn open_peer(&mut self, expected: &Expected, bytes: usize) -> Result<Option<bool>, Error> {
        if expected.id.vendor != self.id.vendor {
            return Ok(None);
        }
        self.peer = None;
        let peer: Peer = self.runtime.peer(bytes)?;
        self.vendor.confirm(&peer.identity()?, expected)?;
        Ok(Some(self.peer.insert((peer, bytes)).0.direct))
    }

    fn copy_with_peer(&self, own: &Span<'_, Memory>, outward: bool) -> Result<Duration, Error> {
        let (peer, _) = self.peer.as_ref().filter(|it| it.1 == own.bytes).ok_or(NO_PEER)?;
        Ok(self.timed(|| peer.copy(&self.stream, own.memory, outward))?)
    }
}
