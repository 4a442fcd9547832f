//! A GPU that Windows also draws with, under its display driver model (WDDM).
//!
//! Windows resets a card on which one launch takes 2 s, and silently pages to the host what a process
//! holds beyond its budget. Either would give a false verdict. So long products run in bands, and
//! nothing runs on more memory than the budget.

mod bands;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use accelkit_model::{Logged, PciAddress, format_bytes};
use accelkit_os::display::{Budget, VideoMemory};
use bands::{Bands, COARSE_ROWS};

use crate::{
    Backend, Buffer, Capabilities, Choice, Engine, Error, Gemm, Mismatches, Pattern, Priority,
    Product, Region, Size,
};

/// A fifth of the limit leaves room for a hot card, and for the slower algorithms that tuning tries.
const LONGEST_LAUNCH: Duration = Duration::from_millis(400);
/// The bands that an identical card chose may be this much longer here. Then noise does not part the two.
const ADOPTION_MARGIN: f64 = 2.0;
/// A launch that fails after this long has met the limit.
const RESET_AFTER: Duration = Duration::from_millis(1800);
/// No GPU needs 2 s for a product of this side, so it is safe to time first.
const PROBE_SIDE: usize = 1024;

pub(crate) struct Wddm {
    inner: Box<dyn Backend>,
    budget: Box<dyn Fn() -> io::Result<Option<Budget>>>,
    /// Only in NVIDIA's TCC mode is a card without a budget known not to be paged.
    is_tcc: bool,
    longest_launch: Duration,
    /// `None` while the prepared product is one launch.
    bands: Option<Bands>,
    pending: VecDeque<Submitted>,
}

enum Submitted {
    Done(Product),
    Queued(Instant),
}

fn unreadable(error: io::Error) -> Error {
    Error::Unavailable(format!("Windows' memory budget for it cannot be read: {error}"))
}

/// Engines take or refuse a side by what divides it, so the probe keeps that. Otherwise it might time
/// matrix units for a product that only the portable kernel takes.
fn probe_side(side: usize) -> usize {
    side - side.saturating_sub(PROBE_SIDE).next_multiple_of(COARSE_ROWS)
}

fn as_reset<T>(launched: Instant, outcome: Result<T, Error>) -> Result<T, Error> {
    outcome.map_err(|error| match error {
        Error::Lost(cause) if launched.elapsed() >= RESET_AFTER => Error::Reset(cause),
        other => other,
    })
}

impl Wddm {
    /// A card that DXGI does not list, such as one for compute alone, has no budget that we can read.
    /// It may still have a watchdog.
    pub(crate) fn around(
        inner: Box<dyn Backend>,
        address: Option<PciAddress>,
        vendor_id: Option<u64>,
        is_tcc: bool,
    ) -> Result<Box<dyn Backend>, Error> {
        let memory = VideoMemory::of(address, vendor_id.map(|id| id as u32)).map_err(unreadable)?;
        let budget = move || memory.as_ref().map(VideoMemory::budget).transpose();
        Ok(Box::new(Self { is_tcc, ..Self::new(inner, budget) }))
    }

    fn new(
        inner: Box<dyn Backend>,
        budget: impl Fn() -> io::Result<Option<Budget>> + 'static,
    ) -> Self {
        let (budget, longest_launch) = (Box::new(budget), LONGEST_LAUNCH);
        Self { inner, budget, is_tcc: false, longest_launch, bands: None, pending: VecDeque::new() }
    }

    /// The budget shrinks when another program wants the memory.
    fn require_room(&self, more: usize) -> Result<(), Error> {
        let Some(Budget { granted_bytes, used_bytes }) = (self.budget)().map_err(unreadable)?
        else {
            return Ok(());
        };
        let needed = used_bytes.saturating_add(more as u64);
        if needed <= granted_bytes {
            return Ok(());
        }
        let [granted, needed] = [granted_bytes, needed].map(format_bytes);
        Err(Error::OutOfMemory(format!(
            "Windows grants {granted} of the device's memory, and would page the rest of {needed} to the host"
        )))
    }

    fn launch<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Backend) -> Result<T, Error>,
    ) -> Result<T, Error> {
        as_reset(Instant::now(), work(&mut *self.inner))
    }

    /// Operations per second on a small product, which is if anything too few.
    fn probe(&mut self, gemm: Gemm, choice: &Choice) -> Result<f64, Error> {
        let [m, n, k] = gemm.size.sides().map(probe_side);
        let small = Gemm { size: Size { m, n, k }, ..gemm };
        let quick = if *choice == Choice::Fastest { &Choice::First } else { choice };
        match self.inner.prepare(small, quick) {
            // A library may offer that algorithm only for the full size.
            Err(Error::Unavailable(_)) if matches!(choice, Choice::Named(_)) => {
                self.inner.prepare(small, &Choice::First)?
            }
            prepared => prepared?,
        };
        let mut held = Vec::new();
        let mut time = || {
            for bytes in small.operand_bytes() {
                held.push(self.allocate(bytes)?);
            }
            let mut once = || self.launch(|it| it.multiply(held[0], held[1], held[2]));
            Ok::<_, Error>(once()?.min(once()?))
        };
        let time = time();
        held.into_iter().for_each(|region| self.inner.release(region.buffer));
        Ok(small.flops() / time?.as_secs_f64())
    }

    /// Other bands might give other bits, so those `named` by an identical card are kept if they are safe.
    fn bands_for(
        &mut self,
        gemm: Gemm,
        choice: &Choice,
        named: Option<Bands>,
    ) -> Result<Bands, Error> {
        let safe = Gemm::square(gemm.precision, PROBE_SIDE).flops();
        let flops = if gemm.flops() <= safe {
            safe
        } else {
            self.probe(gemm, choice)? * self.longest_launch.as_secs_f64()
        };
        let adopted = named.filter(|it| it.gemm().flops() <= ADOPTION_MARGIN * flops);
        adopted.or_else(|| Bands::within(gemm, flops)).ok_or_else(|| {
            let size = gemm.size;
            Error::Unavailable(format!(
                "at size {size}, one launch could take so long that Windows resets the device"
            ))
        })
    }
}

impl Backend for Wddm {
    fn capabilities(&self, size: Size) -> Capabilities {
        let own = self.inner.capabilities(size);
        let budget = (self.budget)().logged();
        let room = budget.flatten().map(|it| it.granted_bytes.saturating_sub(it.used_bytes));
        Capabilities {
            free_bytes: own.free_bytes.into_iter().chain(room).min(),
            may_be_paged: !self.is_tcc && matches!(budget, Some(None)),
            ..own
        }
    }

    fn priority(&self) -> Priority {
        self.inner.priority()
    }

    fn allocate(&mut self, bytes: usize) -> Result<Region, Error> {
        self.require_room(bytes)?;
        self.inner.allocate(bytes)
    }

    fn release(&mut self, buffer: Buffer) {
        self.pending.clear();
        self.inner.release(buffer);
    }

    fn write(&mut self, to: Region, data: &[u8]) -> Result<(), Error> {
        self.inner.write(to, data)
    }

    fn read(&mut self, from: Region, out: &mut [u8]) -> Result<(), Error> {
        self.inner.read(from, out)
    }

    fn prepare(&mut self, gemm: Gemm, choice: &Choice) -> Result<Engine, Error> {
        self.bands = None;
        let own = |name: &String| Bands::named(gemm, name).0.to_owned();
        let (inner, named) = match choice {
            Choice::Named(name) => (Choice::Named(own(name)), Some(Bands::named(gemm, name).1)),
            Choice::Except(names) => (Choice::Except(names.iter().map(own).collect()), None),
            other => (other.clone(), None),
        };
        let bands = self.bands_for(gemm, &inner, named)?;
        let engine = self.inner.prepare(bands.gemm(), &inner)?;
        self.bands = Some(bands).filter(|it| !it.is_whole());
        Ok(Engine { algorithm: bands.name(engine.algorithm), ..engine })
    }

    fn multiply(&mut self, a: Region, b: Region, c: Region) -> Result<Duration, Error> {
        self.require_room(0)?;
        let Some(bands) = self.bands else { return self.launch(|it| it.multiply(a, b, c)) };
        let parts = bands.parts(a, c).ok_or(Error::Invalid("the region has the wrong length"))?;
        parts.map(|[a, c]| self.launch(|it| it.multiply(a, b, c))).sum()
    }

    fn submit(&mut self, a: Region, b: Region, c: Region) -> Result<(), Error> {
        let submitted = if self.bands.is_some() {
            Submitted::Done(Product { time: self.multiply(a, b, c)?, digest: self.digest(c)? })
        } else {
            self.require_room(0)?;
            let now = Instant::now();
            self.launch(|it| it.submit(a, b, c)).map(|()| Submitted::Queued(now))?
        };
        self.pending.push_back(submitted);
        Ok(())
    }

    fn collect(&mut self) -> Result<Product, Error> {
        match self.pending.pop_front().ok_or(Error::Invalid("nothing was submitted"))? {
            Submitted::Done(product) => Ok(product),
            Submitted::Queued(since) => as_reset(since, self.inner.collect()),
        }
    }

    fn digest(&mut self, of: Region) -> Result<u64, Error> {
        self.launch(|it| it.digest(of))
    }

    fn fill(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.require_room(0)?;
        self.launch(|it| it.fill(region, pattern, first))
    }

    fn check(&mut self, region: Region, pattern: Pattern, first: u64) -> Result<Mismatches, Error> {
        self.require_room(0)?;
        self.launch(|it| it.check(region, pattern, first))
    }
}
