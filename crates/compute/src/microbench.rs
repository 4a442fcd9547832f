//! What the benchmarks and the link test time on a backend, beyond its products.

use std::ops::DerefMut;
use std::time::Duration;

use accelkit_driver::ccl::nccl;
use accelkit_driver::gpu;
use accelkit_model::Vendor;

use crate::runtime::{Runtime, Span};
use crate::{
    Backend, Collective, Communicator, Error, Expected, Mismatches, Pattern, Priority, Region,
};

/// Host memory that a device reaches with no staging copy.
pub type Pinned = Box<dyn DerefMut<Target = [u8]>>;

/// A buffer of a GPU that another thread of this process has opened.
#[derive(Clone, Copy, Debug)]
pub struct Remote(pub(crate) Vendor, pub(crate) gpu::Remote);

impl Remote {
    /// Whether one runtime drives both GPUs, and so can copy between them.
    pub fn shares_runtime(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

/// What is copied to or from a region, which has the same length.
#[derive(Debug)]
pub enum Transfer<'a> {
    Upload(&'a [u8]),
    Download(&'a mut [u8]),
    Push(Remote),
}

/// [`Backend::check`], for use while a copy is under way.
pub type Check<'a> = &'a dyn Fn(Region, Pattern, u64) -> Result<Mismatches, Error>;

/// One word of the triad. `kernels/triad.c` is the same function for devices.
#[inline(always)]
pub fn triad(b: u64, c: u64) -> u64 {
    b.wrapping_add(c.wrapping_mul(3))
}

/// Every region is a whole buffer of whole [granules](crate::GRANULE), and every call waits.
pub trait Microbench: Backend {
    /// Such as `cuda`.
    fn name(&self) -> String;

    /// Sets each word of `a` to the [`triad`] of `b`'s and `c`'s.
    fn triad(&mut self, abc: [Region; 3]) -> Result<Duration, Error>;

    /// Adds up a region's words.
    fn sum(&mut self, of: Region) -> Result<(u64, Duration), Error>;

    /// Runs a collective from each input to its output, back to back, and returns the time of all
    /// but the first, which lines the ranks up. These regions may be any part of their buffers.
    fn collectives(
        &mut self,
        on: &Communicator,
        operation: Collective,
        pairs: &[[Region; 2]],
    ) -> Result<Duration, Error>;

    fn pin(&mut self, bytes: usize) -> Result<Pinned, Error>;

    /// Launches `count` kernels that each add one to the counter's first word.
    fn tick(&mut self, counter: Region, count: usize) -> Result<Duration, Error>;

    /// Queues `count` triads, and times one tick on a second stream while they run.
    fn tick_beside(
        &mut self,
        counter: Region,
        priority: Priority,
        busy: ([Region; 3], usize),
    ) -> Result<Duration, Error>;

    /// Allocates on the second GPU that the process sees, and says whether copies to it are direct.
    /// `None` if this runtime cannot reach that GPU.
    fn open_peer(&mut self, peer: &Expected, bytes: usize) -> Result<Option<bool>, Error>;

    /// Copies a region of the peer's length to the peer, or from it.
    fn copy_with_peer(&mut self, own: Region, outward: bool) -> Result<Duration, Error>;

    /// Names a buffer to other threads. `None` if this runtime does not copy between devices.
    fn remote(&mut self, whole: Region) -> Result<Option<Remote>, Error>;

    /// Asks, once, for direct access to another GPU of this runtime. False if there is none.
    fn connect(&mut self, other: Remote) -> Result<bool, Error>;

    /// Copies to or from any region, on a stream of its own, and returns the time by the device's
    /// clock. `meanwhile` is called while the copy is under way.
    fn transfer(
        &mut self,
        region: Region,
        transfer: Transfer<'_>,
        meanwhile: &mut dyn FnMut(Check<'_>),
    ) -> Result<Duration, Error>;
}

/// [`Microbench`], as each kind of device implements it.
pub(crate) trait MicrobenchRuntime: Runtime {
    fn name(&self) -> String;
    /// The buffers differ, and have one length.
    fn triad(&self, abc: &[Span<'_, Self::Memory>; 3]) -> Result<Duration, Error>;
    fn sum(&self, of: &Span<'_, Self::Memory>) -> Result<(u64, Duration), Error>;
    /// With the number of ranks.
    fn collectives(
        &self,
        _on: (&nccl::Communicator, usize),
        _operation: Collective,
        _pairs: &[[Span<'_, Self::Memory>; 2]],
    ) -> Result<Duration, Error> {
        Err(Error::Unsupported(format!("the library cannot reach {}'s memory", self.name())))
    }
    fn pin(&self, bytes: usize) -> Result<Pinned, Error>;
    fn tick(&self, counter: &Self::Memory, count: usize) -> Result<Duration, Error>;
    fn tick_beside(
        &self,
        counter: &Self::Memory,
        priority: Priority,
        busy: (&[Span<'_, Self::Memory>; 3], usize),
    ) -> Result<Duration, Error>;

    fn transfer(
        &self,
        span: &Span<'_, Self::Memory>,
        transfer: Transfer<'_>,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Duration, Error>;

    /// A runtime that copies between its devices overrides these four.
    fn remote(&self, _: &Self::Memory) -> Option<Remote> {
        None
    }
    fn connect(&self, _: Remote) -> Result<bool, Error> {
        Err(NO_PEER)
    }
    fn open_peer(&mut self, _: &Expected, _bytes: usize) -> Result<Option<bool>, Error> {
        Ok(None)
    }
    fn copy_with_peer(&self, _: &Span<'_, Self::Memory>, _: bool) -> Result<Duration, Error> {
        Err(NO_PEER)
    }
}

pub(crate) const NO_PEER: Error = Error::Invalid("no peer of this length is open");

pub(crate) fn no_priority() -> Error {
    Error::Unsupported("its runtime grants no stream priority".to_owned())
}
