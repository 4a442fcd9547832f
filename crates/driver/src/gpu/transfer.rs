//! Copies that are timed by the device while the host does something else.

use std::time::Duration;

use super::api::Owner;
use super::{Event, Memory, Runtime, Stream};
use crate::Error;

/// Memory of a device that another thread has opened. A runtime refuses it once it has been freed.
#[derive(Clone, Copy, Debug)]
pub struct Remote {
    address: usize,
    bytes: usize,
    owner: Owner,
}

/// Device memory comes with an offset.
#[derive(Debug)]
pub enum Transfer<'a> {
    Upload(&'a [u8], (&'a Memory, usize)),
    Download((&'a Memory, usize), &'a mut [u8]),
    /// It fills the whole of the other device's memory.
    Push((&'a Memory, usize), Remote),
}

impl Remote {
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Runtime {
    pub fn remote(&self, memory: &Memory) -> Remote {
        Remote { address: memory.0.handle, bytes: memory.1, owner: self.0.owner() }
    }

    /// Lets this device reach the memory of the other, once. False if the hardware cannot.
    pub fn connect(&self, other: &Remote) -> Result<bool, Error> {
        self.0.connect(other.owner)
    }
}

impl Stream {
    /// Calls `meanwhile` once the copy is under way, and then waits for it.
    pub fn transfer(
        &self,
        transfer: Transfer<'_>,
        [began, ended]: [&Event; 2],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Duration, Error> {
        let (api, stream) = (&self.0.api, self.handle());
        self.record(began)?;
        // SAFETY: the ranges are checked, and the host's memory is borrowed until after the wait.
        unsafe {
            match transfer {
                Transfer::Upload(from, (to, at)) => {
                    api.upload(to.address(at, from.len()), from.as_ptr().cast(), from.len(), stream)
                }
                Transfer::Download((from, at), to) => api.download(
                    to.as_mut_ptr().cast(),
                    from.address(at, to.len()),
                    to.len(),
                    stream,
                ),
                Transfer::Push((from, at), to) => {
                    let from = (from.address(at, to.bytes), api.owner());
                    api.copy((to.address, to.owner), from, to.bytes, stream)
                }
            }
        }?;
        let recorded = self.record(ended).inspect(|()| meanwhile());
        // An event's wait sleeps, and a stream's spins.
        recorded.and_then(|()| ended.wait()).and(self.finish())?;
        ended.since(began)
    }
}
