//! A GPU in someone else's program, such as one that uses torch: its memory, and sharing that.
//!
//! Any thread may call, and each call leaves that thread's current device as it found it.

use std::fmt;
use std::sync::Arc;

use accelkit_model::Logged;

use super::Api;
use super::api::Identity;
use crate::{Error, Priority};

/// What names memory or an event to another process.
pub type Handle = [u8; 64];

/// The unsafe methods need live handles of this runtime.
pub(crate) trait Hosted: Api + Send + Sync {
    /// What `leave` takes to make the present device current again.
    fn current(&self) -> Result<usize, Error>;
    fn leave(&self, to: usize);
    fn synchronize(&self) -> Result<(), Error>;
    /// The handle and the start of the allocation that an address lies in.
    fn export_memory(&self, address: usize) -> Result<(Handle, usize), Error>;
    fn import_memory(&self, handle: Handle) -> Result<usize, Error>;
    fn create_shared_event(&self) -> Result<usize, Error>;
    fn import_event(&self, handle: Handle) -> Result<usize, Error>;
    unsafe fn export_event(&self, event: usize) -> Result<Handle, Error>;
    unsafe fn close_memory(&self, address: usize) -> Result<(), Error>;
}

/// Something of the runtime's, which is given back when this is dropped.
pub struct Held {
    api: Arc<dyn Hosted>,
    /// For memory, its address.
    pub handle: usize,
    release: unsafe fn(&dyn Hosted, usize) -> Result<(), Error>,
    /// A forked child must not call the runtime.
    process: u32,
}

impl fmt::Debug for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Held({:#x})", self.handle)
    }
}

fn within<T>(api: &dyn Hosted, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let before = api.current()?;
    let outcome = api.enter().and_then(|()| work());
    api.leave(before);
    outcome
}

impl Drop for Held {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            // SAFETY: the handle came from this runtime, and is given back once.
            within(&*self.api, || unsafe { (self.release)(&*self.api, self.handle) }).logged();
        }
    }
}

/// A point in a card's stream, which other processes can wait for while this lives.
#[derive(Debug)]
pub struct Mark(Held, pub Handle);

impl Mark {
    pub fn wait(&self) -> Result<(), Error> {
        // SAFETY: the event is alive.
        within(&*self.0.api, || unsafe { self.0.api.wait_for_event(self.0.handle) })
    }
}

/// One device, with a stream of our own.
#[derive(Debug)]
pub struct Card {
    stream: Held,
    /// What the stream was granted.
    pub priority: Priority,
}

impl Card {
    pub(crate) fn new(api: Arc<dyn Hosted>, priority: Priority) -> Result<Self, Error> {
        let (handle, priority) = within(&*api, || super::create_stream(&*api, priority))?;
        // SAFETY: `Held` passes back the stream that was made.
        let release = |api: &dyn Hosted, it| unsafe { api.destroy_stream(it) };
        Ok(Self { stream: Held { api, handle, release, process: std::process::id() }, priority })
    }

    fn with<T>(&self, work: impl FnOnce(&dyn Hosted) -> Result<T, Error>) -> Result<T, Error> {
        within(&*self.stream.api, || work(&*self.stream.api))
    }

    fn hold(
        &self,
        make: impl FnOnce(&dyn Hosted) -> Result<usize, Error>,
        release: unsafe fn(&dyn Hosted, usize) -> Result<(), Error>,
    ) -> Result<Held, Error> {
        let (api, process) = (self.stream.api.clone(), std::process::id());
        Ok(Held { handle: self.with(make)?, api, release, process })
    }

    /// Runs `work` with this device current, as the runtime's other libraries expect.
    pub fn as_current<T>(&self, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        self.with(|_| work())
    }

    pub fn identity(&self) -> Result<Identity, Error> {
        self.with(|api| api.identity())
    }

    /// As DLPack takes it.
    pub fn stream(&self) -> usize {
        self.stream.handle
    }

    /// Waits for our stream.
    pub fn finish(&self) -> Result<(), Error> {
        // SAFETY: the stream is alive.
        self.with(|api| unsafe { api.wait_for_stream(self.stream()) })
    }

    /// Waits for all of this process's work on the device.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.with(|api| api.synchronize())
    }

    pub fn allocate(&self, bytes: usize) -> Result<Held, Error> {
        // SAFETY: `Held` passes back the address that was allocated.
        self.hold(|api| api.allocate(bytes), |api, it| unsafe { api.free(it) })
    }

    /// Copies on our stream, and waits.
    ///
    /// # Safety
    /// Each address must start `bytes` of live memory.
    pub unsafe fn copy(
        &self,
        host: *mut u8,
        device: usize,
        bytes: usize,
        up: bool,
    ) -> Result<(), Error> {
        // SAFETY: as the caller promises, and the stream is alive.
        self.with(|api| unsafe {
            if up {
                api.upload(device, host.cast(), bytes, self.stream())?;
            } else {
                api.download(host.cast(), device, bytes, self.stream())?;
            }
            api.wait_for_stream(self.stream())
        })
    }

    /// The handle of the allocation that an address lies in, and the address's offset there.
    pub fn export(&self, address: usize) -> Result<(Handle, usize), Error> {
        self.with(|api| api.export_memory(address)).map(|(handle, base)| (handle, address - base))
    }

    /// Maps another process's allocation.
    pub fn import(&self, handle: Handle) -> Result<Held, Error> {
        // SAFETY: `Held` passes back the address that was mapped.
        self.hold(|api| api.import_memory(handle), |api, it| unsafe { api.close_memory(it) })
    }

    /// Marks the end of what our stream has been given so far.
    pub fn mark(&self) -> Result<Mark, Error> {
        // SAFETY: the event and the stream are alive.
        unsafe {
            let event =
                self.hold(|api| api.create_shared_event(), |api, it| api.destroy_event(it))?;
            self.with(|api| api.record(event.handle, self.stream()))?;
            self.with(|api| api.export_event(event.handle)).map(|handle| Mark(event, handle))
        }
    }

    /// Waits for another process's [`Mark`].
    pub fn wait_for(&self, handle: Handle) -> Result<(), Error> {
        // SAFETY: `Held` passes back the event that was opened.
        let event =
            self.hold(|api| api.import_event(handle), |api, it| unsafe { api.destroy_event(it) });
        Mark(event?, handle).wait()
    }
}
