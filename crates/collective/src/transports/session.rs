//! A group's communicator. The library's calls can block for ever, so they get a thread of their
//! own, while the ranks tell each other in shared memory how theirs is doing.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use accelkit_driver::ccl::UniqueId;
use accelkit_driver::ccl::nccl::{Buffers, Call, Communicator, Element, Nccl, Reduction};
use accelkit_driver::gpu::Card;

use super::calls::Calls;
use crate::error::named;
use crate::op_queue::OpQueue;
use crate::waiting::Waiter;
use crate::{Error, Work, lock, rounds};

const TICK: Duration = Duration::from_millis(50);
/// For the device to stop, once its work has been aborted.
const ABORT_TIME: Duration = Duration::from_secs(10);
/// After this, a library that has not started is given up, and arrays are staged.
const START_TIME: Duration = Duration::from_secs(120);
const ID_BYTES: usize = 128;

const DONE: u8 = 0;
const RUNNING: u8 = 1;
const LATE: u8 = 2;
const FAILED: u8 = 3;

type Answer<T> = Result<T, accelkit_driver::Error>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum VendorLibrary {
    Nccl,
    Rccl,
}

impl VendorLibrary {
    fn name(self) -> &'static str {
        if self == Self::Nccl { "NCCL" } else { "RCCL" }
    }

    fn load(self) -> Answer<Nccl> {
        if self == Self::Nccl { Nccl::nvidia() } else { Nccl::amd() }
    }
}

/// What the library's thread shares with the group's.
#[derive(Debug)]
struct Slot {
    communicator: Mutex<Option<Communicator>>,
    is_aborted: AtomicBool,
    card: Arc<Card>,
}

impl Slot {
    /// # Safety
    /// The calls' ranges must be live memory of the card.
    unsafe fn run(&self, (calls, element): &Calls, card: &Card) -> Answer<()> {
        if let Some(communicator) = &*lock(&self.communicator) {
            card.as_current(|| communicator.enqueue(calls, *element, card.stream()))?;
        }
        self.drop_if_aborted();
        card.finish()
    }

    /// The library connects its ranks only for the first collective, which should not be the caller's.
    fn try_out(&self, ranks: usize) -> Answer<()> {
        let (card, mut word) = (&self.card, 1u32.to_ne_bytes());
        let held = card.allocate(word.len())?;
        let buffers = Buffers { from: held.handle, to: held.handle, count: 1 };
        // SAFETY: both the word and its copy on the card are live until the end.
        unsafe {
            card.copy(word.as_mut_ptr(), held.handle, word.len(), true)?;
            self.run(&(vec![Call::AllReduce(buffers, Reduction::Sum)], Element::U32), card)?;
            card.copy(word.as_mut_ptr(), held.handle, word.len(), false)?;
        }
        let is_right = u32::from_ne_bytes(word) as usize == ranks;
        is_right
            .then_some(())
            .ok_or(accelkit_driver::Error::MissingFeature("all-reduce that adds rightly"))
    }

    /// A thread that is inside the library holds the lock, and calls this when it comes out.
    fn drop_if_aborted(&self) {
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

#[derive(Debug)]
pub(super) struct Session {
    library: VendorLibrary,
    slot: Arc<Slot>,
    thread: Arc<OpQueue>,
    /// A forked child must not call the library.
    process: u32,
}

impl Session {
    /// All ranks get a session, or all get `None`.
    ///
    /// # Safety
    /// Nothing else may run on `posted` meanwhile.
    pub unsafe fn start(
        library: VendorLibrary,
        card: &Arc<Card>,
        waiter: Waiter<'_>,
        posted: &AtomicU64,
    ) -> Result<Option<Self>, Error> {
        let (rank, size) = (waiter.own.rank, waiter.own.segment.size());
        let decline = |why: &dyn std::fmt::Display| {
            tracing::info!("GPU arrays are staged, since {} did not start: {why}", library.name());
            Ok(None)
        };
        let loaded = card.as_current(|| {
            let nccl = library.load()?;
            Ok((nccl, if rank == 0 { nccl.unique_id()?.0 } else { Vec::new() }))
        });
        let mut own = [DONE; 1 + ID_BYTES];
        match &loaded {
            Ok((_, id)) => own[1..=id.len()].copy_from_slice(id),
            Err(_) => own[0] = FAILED,
        }
        let all = rounds::share(waiter, posted, None, own)?;
        let failed: Vec<_> = (0..size).filter(|&rank| all[rank][0] == FAILED).collect();
        let nccl = match loaded {
            Err(error) => return decline(&error),
            Ok(_) if !failed.is_empty() => return decline(&format!("see {}", named(&failed))),
            Ok((nccl, _)) => nccl,
        };
        let slot = Slot { communicator: None.into(), is_aborted: false.into(), card: card.clone() };
        let (thread, process) = (Arc::default(), std::process::id());
        let session = Self { library, slot: Arc::new(slot), thread, process };
        let id = UniqueId(all[0][1..].to_vec());
        let work = session.begin(waiter, move |slot| {
            let joined = slot.card.as_current(|| nccl.join(&id, rank, size))?;
            *lock(&slot.communicator) = Some(joined);
            slot.try_out(size)
        })?;
        match session.finish_together((&work, START_TIME), waiter, posted)? {
            Ok(()) => Ok(Some(session)),
            Err(error) => decline(&error),
        }
    }

    /// # Safety
    /// The calls' ranges must be live memory of the card, and nothing else may run on `posted`.
    pub unsafe fn run(
        &self,
        calls: Calls,
        card: &Arc<Card>,
        waiter: Waiter<'_>,
        posted: &AtomicU64,
    ) -> Result<(), Error> {
        let card = card.clone();
        let work = self.begin(waiter, move |slot| slot.run(&calls, &card))?;
        let outcome = self.finish_together((&work, Duration::MAX), waiter, posted);
        let outcome = outcome.and_then(|of_library| of_library);
        if outcome.is_err() {
            waiter.own.leave();
            self.abort();
            // The buffers are in use until it has ended.
            if work.wait_for(ABORT_TIME).is_none() {
                tracing::warn!("{} has not stopped, though it was aborted", self.library.name());
            }
        }
        outcome
    }

    pub fn abort(&self) {
        self.slot.is_aborted.store(true, SeqCst);
        self.slot.drop_if_aborted();
    }

    fn begin(
        &self,
        waiter: Waiter<'_>,
        job: impl FnOnce(&Slot) -> Answer<()> + Send + 'static,
    ) -> Result<Work, Error> {
        let (slot, work) = (self.slot.clone(), Work::default());
        let handle = work.clone();
        let pushed = self.thread.push(Box::new(move || {
            let outcome = job(&slot);
            slot.drop_if_aborted();
            work.finish(outcome.map(|()| 0).map_err(|error| Error::System(error.to_string())));
        }));
        pushed.inspect_err(|_| waiter.own.leave()).map(|()| handle)
    }

    /// An aborted operation also ends, so its end alone is no success.
    fn trouble(&self) -> Option<Error> {
        if self.slot.is_aborted.load(SeqCst) {
            return Some(Error::System("the group was closed".to_owned()));
        }
        let error = self.slot.communicator.try_lock().ok()?.as_ref()?.async_error().err()?;
        Some(Error::System(error.to_string()))
    }

    /// The inner result is the library's, and is of the same kind on all ranks. The outer error is
    /// the group's own, such as a rank's death.
    unsafe fn finish_together(
        &self,
        (work, longest): (&Work, Duration),
        waiter: Waiter<'_>,
        posted: &AtomicU64,
    ) -> Result<Result<(), Error>, Error> {
        let (start, timeout, name) =
            (Instant::now(), waiter.own.timeout.min(longest), self.library.name());
        loop {
            let ended = work.wait_for(TICK.min(timeout / 2));
            let error = ended.clone().and_then(Result::err).or_else(|| self.trouble());
            let own = match (&error, ended) {
                (Some(_), _) => FAILED,
                (None, Some(_)) => DONE,
                (None, None) if start.elapsed() >= timeout => LATE,
                (None, None) => RUNNING,
            };
            if own == RUNNING && (waiter.interrupt)() {
                waiter.own.leave();
                return Err(Error::Interrupted);
            }
            if own != DONE {
                waiter.own.check()?;
            }
            let all = rounds::share(waiter, posted, None, [own])?;
            let those = |states: &[u8]| {
                Vec::from_iter((0..all.len()).filter(|&rank| states.contains(&all[rank][0])))
            };
            return Ok(match all.iter().map(|it| it[0]).max() {
                Some(RUNNING) => continue,
                Some(LATE) => Err(Error::Timeout {
                    ranks: those(&[RUNNING, LATE]),
                    what: format!("at the end of a call to {name} within {timeout:?}"),
                }),
                Some(FAILED) => Err(error.unwrap_or_else(|| {
                    Error::System(format!("{name} failed on {}", named(&those(&[FAILED]))))
                })),
                _ => Ok(()),
            });
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            self.abort();
        } else {
            std::mem::forget(self.slot.clone());
        }
    }
}
