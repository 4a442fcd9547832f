//! What CUDA and HIP have in common, as owning types. Their folders supply names and constants.
//!
//! A runtime is opened on one of the devices that the process sees, and belongs to the thread that
//! opened it.

#[macro_use]
mod api;
mod launch_config;
#[macro_use]
pub(crate) mod matrices;
mod card;
mod launch;
mod peer;
mod transfer;

use std::cell::Cell;
use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::time::Duration;

use accelkit_model::Logged;
pub use api::Identity;
pub(crate) use api::{Api, Launches, Owner, Peers};
pub(crate) use card::Hosted;
pub use card::{Card, Handle, Held, Mark};
pub use launch_config::{Argument, LaunchConfig, TensorLayout, TensorMap};
pub use matrices::{Algorithm, Format, Matrices, Operands, Shape};
pub use peer::Peer;
pub use transfer::{Remote, Transfer};

use crate::{Error, Priority};

#[derive(Clone)]
pub struct Runtime(pub(crate) Rc<dyn Api>);

/// A handle that is given back when it is dropped.
struct Owned {
    api: Rc<dyn Api>,
    handle: usize,
    release: unsafe fn(&dyn Api, usize) -> Result<(), Error>,
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: the handle came from this runtime, and is given back once.
        unsafe { (self.release)(&*self.api, self.handle) }.logged();
    }
}

pub struct Memory(Owned, usize);
/// Host memory that the device can write while the host goes on.
pub struct PinnedWord(Owned);
/// Host memory for copies that are waited for.
pub struct PinnedBytes(Owned, usize);
pub struct Event(Owned);
pub struct Stream(Owned);
pub struct Kernel {
    module: Owned,
    function: usize,
    /// The dynamic shared memory that it has been allowed so far.
    shared_bytes: Cell<u32>,
}

macro_rules! opaque {
    ($($type:ty),*) => {$(
        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(stringify!($type))
            }
        }
    )*};
}
opaque!(Runtime, Memory, PinnedWord, PinnedBytes, Event, Stream, Kernel);

/// In both runtimes, lower is more urgent.
fn create_stream(api: &dyn Api, priority: Priority) -> Result<(usize, Priority), Error> {
    let (least, greatest) = api.priority_range()?;
    let stream = api.create_stream(match priority {
        Priority::Low => least,
        Priority::Normal => 0,
        Priority::High => greatest,
    })?;
    // SAFETY: the stream is alive.
    let granted = match unsafe { api.stream_priority(stream)? } {
        ..0 => Priority::High,
        0 => Priority::Normal,
        1.. => Priority::Low,
    };
    Ok((stream, granted))
}

impl Runtime {
    fn own(
        &self,
        handle: usize,
        release: unsafe fn(&dyn Api, usize) -> Result<(), Error>,
    ) -> Owned {
        Owned { api: Rc::clone(&self.0), handle, release }
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        self.0.identity()
    }

    pub fn compute_units(&self) -> Result<u32, Error> {
        self.0.compute_units().map(|count| count.max(0) as u32)
    }

    pub fn free_bytes(&self) -> Result<u64, Error> {
        self.0.free_bytes().map(|bytes| bytes as u64)
    }

    pub fn allocate(&self, bytes: usize) -> Result<Memory, Error> {
        // SAFETY: `Owned` passes back the address that was allocated.
        Ok(Memory(self.own(self.0.allocate(bytes)?, |api, it| unsafe { api.free(it) }), bytes))
    }

    fn pinned(&self, bytes: usize) -> Result<Owned, Error> {
        // SAFETY: as above.
        Ok(self.own(self.0.allocate_pinned(bytes)?, |api, it| unsafe { api.free_pinned(it) }))
    }

    pub fn pinned_word(&self) -> Result<PinnedWord, Error> {
        self.pinned(8).map(PinnedWord)
    }

    pub fn pinned_bytes(&self, bytes: usize) -> Result<PinnedBytes, Error> {
        let pinned = PinnedBytes(self.pinned(bytes)?, bytes);
        // SAFETY: the runtime has just allocated this much.
        unsafe { pinned.start().write_bytes(0, bytes) };
        Ok(pinned)
    }

    /// Waiting for it sleeps, so that eight workers do not spin on eight cores.
    pub fn event(&self) -> Result<Event, Error> {
        // SAFETY: as above.
        Ok(Event(self.own(self.0.create_event()?, |api, it| unsafe { api.destroy_event(it) })))
    }

    /// The stream, and the priority that it was granted.
    pub fn stream(&self, priority: Priority) -> Result<(Stream, Priority), Error> {
        let (stream, granted) = create_stream(&*self.0, priority)?;
        // SAFETY: as above.
        Ok((Stream(self.own(stream, |api, it| unsafe { api.destroy_stream(it) })), granted))
    }

    /// # Safety
    /// `image` must be PTX that ends in NUL, or a whole cubin or code object.
    pub unsafe fn kernel(&self, image: &[u8], entry: &CStr) -> Result<Kernel, Error> {
        // SAFETY: the caller vouches for the image, and the module outlives its function.
        unsafe {
            let module = self
                .own(self.0.load_module(image.as_ptr().cast())?, |api, it| api.unload_module(it));
            let function = self.0.function(module.handle, entry)?;
            Ok(Kernel { module, function, shared_bytes: Cell::new(0) })
        }
    }
}

impl Memory {
    /// The device's address for a range. Panics if that leaves the memory.
    pub fn address(&self, offset: usize, bytes: usize) -> usize {
        assert!(offset.checked_add(bytes).is_some_and(|end| end <= self.1));
        self.0.handle + offset
    }
}

impl PinnedWord {
    /// Meaningful once the copy into it has finished.
    pub fn get(&self) -> u64 {
        // SAFETY: the runtime's allocations are aligned, and any bits are a valid word.
        unsafe { std::ptr::with_exposed_provenance::<u64>(self.0.handle).read_volatile() }
    }
}

impl PinnedBytes {
    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.0.handle)
    }
}

impl Deref for PinnedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are initialised, and a device touches them only while they are lent.
        unsafe { std::slice::from_raw_parts(self.start(), self.1) }
    }
}

impl DerefMut for PinnedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.1) }
    }
}

impl Event {
    pub fn wait(&self) -> Result<(), Error> {
        // SAFETY: the event is alive.
        unsafe { self.0.api.wait_for_event(self.0.handle) }
    }

    /// By the device's own clock. Both must have happened.
    pub fn since(&self, earlier: &Self) -> Result<Duration, Error> {
        // SAFETY: both events are alive.
        let milliseconds = unsafe { self.0.api.milliseconds(earlier.0.handle, self.0.handle)? };
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Stream {
    /// As the runtime's other libraries take it.
    pub fn handle(&self) -> usize {
        self.0.handle
    }

    pub fn finish(&self) -> Result<(), Error> {
        // SAFETY: the stream is alive.
        unsafe { self.0.api.wait_for_stream(self.handle()) }
    }

    pub fn record(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both are alive.
        unsafe { self.0.api.record(event.0.handle, self.handle()) }
    }

    /// Holds back later work until the event, as last recorded, has happened.
    pub fn follow(&self, event: &Event) -> Result<(), Error> {
        // SAFETY: both are alive.
        unsafe { self.0.api.follow(self.handle(), event.0.handle) }
    }

    /// Sets every bit, and waits.
    pub fn fill(&self, memory: &Memory) -> Result<(), Error> {
        // SAFETY: the range is the whole of a live allocation.
        unsafe { self.0.api.fill(memory.0.handle, 0xFF, memory.1, self.handle()) }
            .and_then(|()| self.finish())
    }

    pub fn write(&self, to: &Memory, offset: usize, data: &[u8]) -> Result<(), Error> {
        let to = to.address(offset, data.len());
        // SAFETY: the range was checked, and `data` outlives the wait.
        unsafe { self.0.api.upload(to, data.as_ptr().cast(), data.len(), self.handle()) }
            .and_then(|()| self.finish())
    }

    pub fn read(&self, from: &Memory, offset: usize, out: &mut [u8]) -> Result<(), Error> {
        let from = from.address(offset, out.len());
        // SAFETY: the range was checked, and `out` outlives the wait.
        unsafe { self.0.api.download(out.as_mut_ptr().cast(), from, out.len(), self.handle()) }
            .and_then(|()| self.finish())
    }

    /// Queues a copy of the memory's first word. Freeing either waits for the device.
    pub fn fetch_word(&self, from: &Memory, to: &PinnedWord) -> Result<(), Error> {
        let to = std::ptr::with_exposed_provenance_mut(to.0.handle);
        // SAFETY: both hold a word.
        unsafe { self.0.api.download(to, from.address(0, 8), 8, self.handle()) }
    }
}
