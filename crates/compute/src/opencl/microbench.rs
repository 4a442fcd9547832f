//! Transfers and small launches under OpenCL, timed by the host unless a copy has a queue of its own.

use std::time::{Duration, Instant};

use accelkit_driver::opencl::{self, Argument, Memory, Queue};

use super::device::{Instruments, Opencl};
use super::queue::{PRELUDE, failed, items_per_group, unavailable};
use crate::microbench::{MicrobenchRuntime, NO_PEER, no_priority};
use crate::runtime::Span;
use crate::{Error, GRANULE, Pinned, Priority, Transfer, kernels};

impl Opencl {
    fn instruments(&self) -> Result<&Instruments, Error> {
        let prelude = || format!("#define ITEMS {}\n{PRELUDE}", items_per_group(&self.queue));
        let load = || {
            Ok(Instruments {
                triad: self.queue.compile(&(prelude() + kernels::TRIAD), c"triad")?,
                tick: self.queue.compile(&(prelude() + kernels::TICK), c"tick")?,
                queues: [
                    self.queue.sibling(Priority::Normal)?,
                    self.queue.sibling(Priority::High)?,
                ],
            })
        };
        self.instruments.get_or_init(|| load().map_err(unavailable)).as_ref().map_err(Error::clone)
    }

    fn enqueue_triad(&self, abc: &[Span<'_, Memory>; 3]) -> Result<(), Error> {
        let items = items_per_group(&self.queue);
        // A GPU wants many short groups, and a CPU few long ones.
        let words = if items == 1 { GRANULE / 8 } else { 8 * items };
        let [a, b, c] = abc.each_ref().map(|span| Argument::Memory(span.memory));
        let (kernel, groups) = (&self.instruments()?.triad, [abc[0].bytes / 8 / words, 1]);
        let arguments = [a, b, c, Argument::U64(words as u64)];
        // SAFETY: the groups cover the buffers exactly.
        unsafe { self.queue.launch(kernel, &arguments, groups, [items, 1]) }.map_err(failed)
    }

    fn ticks(&self, queue: &Queue, counter: &Memory, count: usize) -> Result<Duration, Error> {
        let (kernel, counter) = (&self.instruments()?.tick, [Argument::Memory(counter)]);
        let start = Instant::now();
        (0..count)
            // SAFETY: the kernel touches one word.
            .try_for_each(|_| unsafe { queue.launch(kernel, &counter, [1, 1], [1, 1]) })
            .and_then(|()| queue.finish())
            .map_err(failed)?;
        Ok(start.elapsed())
    }
}

impl MicrobenchRuntime for Opencl {
    fn name(&self) -> String {
        "opencl".to_owned()
    }

    fn triad(&self, abc: &[Span<'_, Memory>; 3]) -> Result<Duration, Error> {
        let start = Instant::now();
        self.enqueue_triad(abc)?;
        self.queue.finish().map_err(failed).map(|()| start.elapsed())
    }

    fn sum(&self, of: &Span<'_, Memory>) -> Result<(u64, Duration), Error> {
        let start = Instant::now();
        self.digester.enqueue_shares(&self.queue, of, true)?;
        self.queue.finish().map_err(failed)?;
        let time = start.elapsed();
        Ok((self.digester.total(&self.queue, of)?, time))
    }

    fn pin(&self, bytes: usize) -> Result<Pinned, Error> {
        Ok(Box::new(self.queue.pinned_bytes(bytes).map_err(super::queue::refused)?))
    }

    fn transfer(
        &self,
        span: &Span<'_, Memory>,
        transfer: Transfer<'_>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Duration, Error> {
        let queue = self.copy_queue.get_or_init(|| self.queue.profiled().map_err(unavailable));
        let transfer = match transfer {
            Transfer::Upload(from) => opencl::Transfer::Upload(from),
            Transfer::Download(to) => opencl::Transfer::Download(to),
            Transfer::Push(_) => return Err(NO_PEER),
        };
        let queue = queue.as_ref().map_err(Error::clone)?;
        let event = queue.transfer(transfer, (span.memory, span.offset), meanwhile);
        super::pipeline::elapsed(&[event.map_err(failed)?])
    }

    fn tick(&self, counter: &Memory, count: usize) -> Result<Duration, Error> {
        // The backend's own queue may be profiled, which costs time at every launch.
        self.ticks(&self.instruments()?.queues[0], counter, count)
    }

    fn tick_beside(
        &self,
        counter: &Memory,
        priority: Priority,
        (abc, count): (&[Span<'_, Memory>; 3], usize),
    ) -> Result<Duration, Error> {
        let granted = self.instruments()?.queues.iter().find(|it| it.priority == priority);
        let queue = granted.ok_or_else(no_priority)?;
        (0..count).try_for_each(|_| self.enqueue_triad(abc))?;
        self.queue.flush().map_err(failed)?;
        let time = self.ticks(queue, counter, 1)?;
        self.queue.finish().map_err(failed).map(|()| time)
    }
}
