//! A communicator of NCCL or RCCL, which another thread may abort while one is blocked in it.
#![allow(unsafe_op_in_unsafe_fn, reason = "this relies on the contract of `run`")]

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use accelkit_driver::ccl::UniqueId;
use accelkit_driver::ccl::nccl::{Call, Communicator, Element, Nccl};
use accelkit_driver::gpu::Card;

use crate::{Error, lock};

pub(crate) type Answer<T> = Result<T, accelkit_driver::Error>;
/// With the type of their elements.
pub(crate) type Calls = (Vec<Call>, Element);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VendorLibrary {
    Nccl,
    Rccl,
}

impl VendorLibrary {
    pub(crate) fn name(self) -> &'static str {
        if self == Self::Nccl { "NCCL" } else { "RCCL" }
    }

    pub fn load(self, card: &Card) -> Answer<Nccl> {
        card.as_current(if self == Self::Nccl { Nccl::nvidia } else { Nccl::amd })
    }

    pub(crate) fn unique_id(self, card: &Card) -> Answer<UniqueId> {
        let library = self.load(card)?;
        card.as_current(|| library.unique_id())
    }
}

#[derive(Debug)]
pub(crate) struct Slot {
    communicator: Mutex<Option<Communicator>>,
    is_aborted: AtomicBool,
    pub card: Arc<Card>,
}

impl Slot {
    pub fn new(card: Arc<Card>) -> Self {
        Self { communicator: None.into(), is_aborted: false.into(), card }
    }

    /// Waits for all ranks, for ever if one does not come.
    pub fn join(
        &self,
        library: VendorLibrary,
        id: &UniqueId,
        rank: usize,
        size: usize,
    ) -> Answer<()> {
        let library = library.load(&self.card)?;
        let joined = self.card.as_current(|| library.join(id, rank, size))?;
        *lock(&self.communicator) = Some(joined);
        self.drop_if_aborted();
        Ok(())
    }

    /// # Safety
    /// The calls' ranges must be live memory of the card.
    pub unsafe fn run(&self, (calls, element): &Calls, card: &Card) -> Answer<()> {
        if let Some(communicator) = &*lock(&self.communicator) {
            card.as_current(|| communicator.enqueue(calls, *element, card.stream()))?;
        }
        self.drop_if_aborted();
        card.finish()
    }

    /// An aborted operation also ends, so its end alone is no success.
    pub fn check(&self) -> Result<(), Error> {
        if self.is_aborted.load(SeqCst) {
            return Err(Error::System("the group was closed".to_owned()));
        }
        let error = || self.communicator.try_lock().ok()?.as_ref()?.async_error().err();
        error().map_or(Ok(()), |it| Err(Error::System(it.to_string())))
    }

    pub fn abort(&self) {
        self.is_aborted.store(true, SeqCst);
        self.drop_if_aborted();
    }

    /// A thread that is inside the library holds the lock, and calls this when it comes out.
    pub fn drop_if_aborted(&self) {
        let taken = self.is_aborted.load(SeqCst).then(|| self.communicator.try_lock().ok()?.take());
        let Some(communicator) = taken.flatten() else { return };
        let dropped = self.card.as_current(|| {
            drop(communicator);
            Ok(())
        });
        if let Err(error) = dropped {
            tracing::debug!("the communicator's device could not be made current: {error}");
        }
    }
}
