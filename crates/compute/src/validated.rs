//! Checks each request, so that a runtime sees only live memory, whole matrices and valid ranges.

use std::collections::VecDeque;
use std::time::Duration;

use accelkit_model::Logged;

use crate::collective::{Joined, staged};
use crate::microbench::MicrobenchRuntime;
use crate::runtime::{Pending, Runtime, Span};
use crate::{
    ALIGNMENT, Backend, Buffer, Capabilities, Check, Choice, Collective, Communicator, Engine,
    Error, Expected, GRANULE, Gemm, LARGEST_SWEEP, Microbench, Mismatches, Pattern, Pinned,
    Priority, Product, Region, Remote, Size, Transfer,
};

pub(crate) struct Validated<R: Runtime> {
    /// With the depth of the queue.
    prepared: Option<(Gemm, R::Plan, usize)>,
    /// Each with its output.
    pending: VecDeque<(Pending, Region)>,
    buffers: Buffers<R::Memory>,
    runtime: R,
}

/// Slots are never reused, so a released buffer stays invalid.
struct Buffers<M>(Vec<Option<(M, usize)>>);

impl<M> Buffers<M> {
    fn span(&self, region: Region, bytes: usize, alignment: usize) -> Result<Span<'_, M>, Error> {
        let Some(Some((memory, capacity))) = self.0.get(region.buffer.0) else {
            return Err(Error::Invalid("the buffer was released"));
        };
        require(region.bytes == bytes && bytes > 0, "the region has the wrong length")?;
        let end = region.offset.checked_add(bytes);
        require(end.is_some_and(|end| end <= *capacity), "the region leaves its buffer")?;
        require(region.offset.is_multiple_of(alignment), "the region is not aligned")?;
        Ok(Span { memory, offset: region.offset, bytes })
    }

    fn granules(&self, region: Region) -> Result<Span<'_, M>, Error> {
        let fits = region.bytes.is_multiple_of(GRANULE) && region.bytes <= LARGEST_SWEEP;
        require(fits, "no sweep can have this length")?;
        self.span(region, region.bytes, GRANULE)
    }

    /// A whole buffer of whole granules.
    fn array(&self, region: Region) -> Result<Span<'_, M>, Error> {
        let span = self.span(region, region.bytes, GRANULE)?;
        let whole = self.0[region.buffer.0].as_ref().is_some_and(|it| it.1 == region.bytes);
        require(whole && region.bytes.is_multiple_of(GRANULE), "the region is no array")
            .map(|()| span)
    }

    fn arrays(&self, [a, b, c]: [Region; 3]) -> Result<[Span<'_, M>; 3], Error> {
        require(a.buffer != b.buffer && a.buffer != c.buffer, "the output shares a buffer")?;
        require(a.bytes == b.bytes && a.bytes == c.bytes, "the arrays differ in length")?;
        Ok([self.array(a)?, self.array(b)?, self.array(c)?])
    }

    fn operands(&self, gemm: Gemm, [a, b, c]: [Region; 3]) -> Result<[Span<'_, M>; 3], Error> {
        require(c.buffer != a.buffer && c.buffer != b.buffer, "the output shares a buffer")?;
        let [a_bytes, b_bytes, c_bytes] = gemm.operand_bytes();
        let matrix = |region, bytes| self.span(region, bytes, ALIGNMENT);
        Ok([matrix(a, a_bytes)?, matrix(b, b_bytes)?, matrix(c, c_bytes)?])
    }
}

fn require(holds: bool, message: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::Invalid(message)) }
}

impl<R: Runtime> Validated<R> {
    pub(crate) fn new(runtime: R) -> Self {
        Self { prepared: None, pending: VecDeque::new(), buffers: Buffers(Vec::new()), runtime }
    }

    fn require_idle(&self) -> Result<(), Error> {
        require(self.pending.is_empty(), "products are under way")
    }
}

impl<R: Runtime> Backend for Validated<R> {
    fn capabilities(&self, size: Size) -> Capabilities {
        self.runtime.capabilities(size)
    }

    fn priority(&self) -> Priority {
        self.runtime.priority()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region, Error> {
        self.require_idle()?;
        require(bytes > 0 && isize::try_from(bytes).is_ok(), "no buffer can have this length")?;
        self.buffers.0.push(Some((self.runtime.allocate(bytes)?, bytes)));
        Ok(Region { buffer: Buffer(self.buffers.0.len() - 1), offset: 0, bytes })
    }

    /// Products that an error left uncollected are waited for first.
    fn release(&mut self, buffer: Buffer) {
        while !self.pending.is_empty() {
            self.collect().logged();
        }
        self.buffers.0.get_mut(buffer.0).and_then(Option::take);
    }

    fn write(&mut self, to: Region, data: &[u8]) -> Result<(), Error> {
        self.require_idle()?;
        self.runtime.write(self.buffers.span(to, data.len(), 1)?, data)
    }

    fn read(&mut self, from: Region, out: &mut [u8]) -> Result<(), Error> {
        self.require_idle()?;
        self.runtime.read(self.buffers.span(from, out.len(), 1)?, out)
    }

    fn prepare(&mut self, gemm: Gemm, choice: &Choice) -> Result<Engine, Error> {
        self.require_idle()?;
        let fits = gemm.size.sides().iter().all(|side| (1..=Size::MAX_SIDE).contains(side));
        require(fits, "no matrix can have this size")?;
        if let Some(reason) = self.capabilities(gemm.size).lacks(gemm.precision) {
            return Err(Error::Unavailable(reason.to_owned()));
        }
        self.prepared = None;
        let (plan, engine) = self.runtime.prepare(gemm, choice)?;
        self.prepared = Some((gemm, plan, engine.queue_depth));
        Ok(engine)
    }

    fn multiply(&mut self, a: Region, b: Region, c: Region) -> Result<Duration, Error> {
        self.require_idle()?;
        let (gemm, plan, _) =
            self.prepared.as_mut().ok_or(Error::Invalid("nothing is prepared"))?;
        self.runtime.multiply(plan, &self.buffers.operands(*gemm, [a, b, c])?)
    }

    fn submit(&mut self, a: Region, b: Region, c: Region) -> Result<(), Error> {
        let (gemm, plan, depth) =
            self.prepared.as_mut().ok_or(Error::Invalid("nothing is prepared"))?;
        require(self.pending.len() < *depth, "the queue is full")?;
        require(self.pending.iter().all(|(_, output)| *output != c), "the output is in use")?;
        let pending = self.runtime.submit(plan, &self.buffers.operands(*gemm, [a, b, c])?)?;
        self.pending.push_back((pending, c));
        Ok(())
    }

    fn collect(&mut self) -> Result<Product, Error> {
        match self.pending.pop_front().ok_or(Error::Invalid("nothing was submitted"))?.0 {
            Pending::Done(product) => Ok(product),
            Pending::Queued(number) => self.runtime.collect(number),
        }
    }

    fn digest(&mut self, of: Region) -> Result<u64, Error> {
        self.require_idle()?;
        self.runtime.digest(&self.buffers.span(of, of.bytes, 8)?)
    }

    fn fill(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.require_idle()?;
        self.runtime.fill(&self.buffers.granules(region)?, pattern, first)
    }

    fn check(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<Mismatches, Error> {
        self.require_idle()?;
        self.runtime.check(&self.buffers.granules(region)?, pattern, first)
    }
}

impl<R: MicrobenchRuntime> Microbench for Validated<R> {
    fn name(&self) -> String {
        self.runtime.name()
    }

    fn triad(&mut self, abc: [Region; 3]) -> Result<Duration, Error> {
        self.require_idle()?;
        self.runtime.triad(&self.buffers.arrays(abc)?)
    }

    fn sum(&mut self, of: Region) -> Result<(u64, Duration), Error> {
        self.require_idle()?;
        self.runtime.sum(&self.buffers.array(of)?)
    }

    fn collectives(
        &mut self,
        on: &Communicator,
        operation: Collective,
        pairs: &[[Region; 2]],
    ) -> Result<Duration, Error> {
        self.require_idle()?;
        require(pairs.len() > 1, "there is nothing to time")?;
        let size = pairs[0][0].bytes.max(pairs[0][1].bytes);
        require(size.is_multiple_of(size_of::<f32>() * on.ranks), "the parts are not equal")?;
        let lengths = operation.lengths(size, on.ranks);
        let spans = |&[from, to]: &[Region; 2]| {
            require(from.buffer != to.buffer, "the output shares a buffer")?;
            Ok([self.buffers.span(from, lengths[0], 16)?, self.buffers.span(to, lengths[1], 16)?])
        };
        let pairs = pairs.iter().map(spans).collect::<Result<Vec<_>, Error>>()?;
        let library = match &on.joined {
            Joined::OnHost(library) => library,
            Joined::OnDevice(library) => {
                return self.runtime.collectives((library, on.ranks), operation, &pairs);
            }
        };
        let mut host = lengths.map(|bytes| vec![0.0; bytes / size_of::<f32>()]);
        let times = pairs.into_iter().map(|[from, to]| {
            let download = |out: &mut [u8]| self.runtime.read(from, out);
            staged(library, operation, &mut host, download, |data| self.runtime.write(to, data))
        });
        Ok(times.collect::<Result<Vec<_>, _>>()?[1..].iter().sum())
    }

    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error> {
        require(bytes > 0 && isize::try_from(bytes).is_ok(), "no buffer can have this length")?;
        self.runtime.pin(bytes)
    }

    fn tick(&mut self, counter: Region, count: usize) -> Result<Duration, Error> {
        self.require_idle()?;
        self.runtime.tick(self.buffers.array(counter)?.memory, count)
    }

    fn tick_beside(
        &mut self,
        counter: Region,
        priority: Priority,
        (abc, count): ([Region; 3], usize),
    ) -> Result<Duration, Error> {
        self.require_idle()?;
        let (counter, abc) = (self.buffers.array(counter)?, self.buffers.arrays(abc)?);
        self.runtime.tick_beside(counter.memory, priority, (&abc, count))
    }

    fn open_peer(&mut self, peer: &Expected, bytes: usize) -> Result<Option<bool>, Error> {
        self.runtime.open_peer(peer, bytes)
    }

    fn copy_with_peer(&mut self, own: Region, outward: bool) -> Result<Duration, Error> {
        self.require_idle()?;
        self.runtime.copy_with_peer(&self.buffers.array(own)?, outward)
    }

    fn remote(&mut self, whole: Region) -> Result<Option<Remote>, Error> {
        Ok(self.runtime.remote(self.buffers.array(whole)?.memory))
    }

    fn connect(&mut self, other: Remote) -> Result<bool, Error> {
        self.runtime.connect(other)
    }

    fn transfer(
        &mut self,
        region: Region,
        transfer: Transfer<'_>,
        meanwhile: &mut dyn FnMut(Check<'_>),
    ) -> Result<Duration, Error> {
        self.require_idle()?;
        let bytes = match &transfer {
            Transfer::Upload(from) => from.len(),
            Transfer::Download(to) => to.len(),
            Transfer::Push(to) => to.1.bytes(),
        };
        let check = |other: Region, pattern, first| {
            require(other.buffer != region.buffer, "the buffer is being copied")?;
            self.runtime.check(&self.buffers.granules(other)?, pattern, first)
        };
        let span = self.buffers.span(region, bytes, 1)?;
        self.runtime.transfer(&span, transfer, &mut || meanwhile(&check))
    }
}
