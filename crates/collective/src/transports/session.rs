//! A group's communicator. The library's calls can block for ever, so they get a thread of their
//! own, while the ranks tell each other in the hosts' memory how theirs is doing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use accelkit_driver::ccl::UniqueId;
use accelkit_driver::ccl::nccl::{Buffers, Call, Element, Reduction};
use accelkit_driver::gpu::Card;

use super::through_host::HostTransport;
use crate::communicator::{Answer, Calls, Slot};
use crate::error::named;
use crate::op_queue::{Completion, OpQueue};
use crate::waiting::{TICK, Waiter};
use crate::{Error, VendorLibrary};

/// For the device to stop, once its work has been aborted.
const ABORT_TIME: Duration = Duration::from_secs(10);
/// After this, a library that has not started is given up, and arrays are staged.
const START_TIME: Duration = Duration::from_secs(120);
const ID_BYTES: usize = 128;

const DONE: u8 = 0;
const RUNNING: u8 = 1;
const LATE: u8 = 2;
const FAILED: u8 = 3;

/// The library connects its ranks only for the first collective, which should not be the caller's.
fn try_out(slot: &Slot, ranks: usize) -> Answer<()> {
    let (card, mut word) = (&*slot.card, 1u32.to_ne_bytes());
    let held = card.allocate(word.len())?;
    let buffers = Buffers { from: held.handle, to: held.handle, count: 1 };
    // SAFETY: both the word and its copy on the card are live until the end.
    unsafe {
        card.copy(word.as_mut_ptr(), held.handle, word.len(), true)?;
        slot.run(&(vec![Call::AllReduce(buffers, Reduction::Sum)], Element::U32), card)?;
        card.copy(word.as_mut_ptr(), held.handle, word.len(), false)?;
    }
    let is_right = u32::from_ne_bytes(word) as usize == ranks;
    is_right
        .then_some(())
        .ok_or(accelkit_driver::Error::MissingFeature("all-reduce that adds rightly"))
}

#[derive(Debug)]
pub(super) struct Session {
    library: VendorLibrary,
    slot: Arc<Slot>,
    thread: Arc<OpQueue>,
}

impl Session {
    /// All ranks get a session, or all get `None`.
    ///
    /// # Safety
    /// Nothing else may use `host` meanwhile.
    pub unsafe fn start(
        library: VendorLibrary,
        card: &Arc<Card>,
        waiter: Waiter<'_>,
        host: &HostTransport,
    ) -> Result<Option<Self>, Error> {
        let (rank, size) = (waiter.own.rank, waiter.own.layout.size());
        let decline = |why: &dyn std::fmt::Display| {
            tracing::info!("GPU arrays are staged, since {} did not start: {why}", library.name());
            Ok(None)
        };
        let loaded = if rank == 0 {
            library.unique_id(card).map(|it| it.0)
        } else {
            library.load(card).map(|_| Vec::new())
        };
        let mut own = [DONE; 1 + ID_BYTES];
        match &loaded {
            Ok(id) => own[1..=id.len()].copy_from_slice(id),
            Err(_) => own[0] = FAILED,
        }
        let all = host.share(waiter, None, own)?;
        let failed: Vec<_> = (0..size).filter(|&rank| all[rank][0] == FAILED).collect();
        match loaded {
            Err(error) => return decline(&error),
            Ok(_) if !failed.is_empty() => return decline(&format!("see {}", named(&failed))),
            Ok(_) => {}
        }
        let session =
            Self { library, slot: Arc::new(Slot::new(card.clone())), thread: Arc::default() };
        let id = UniqueId(all[0][1..].to_vec());
        let work = session.begin(waiter, move |slot| {
            slot.join(library, &id, rank, size)?;
            try_out(slot, size)
        })?;
        match session.finish_together((&work, START_TIME), waiter, host)? {
            Ok(()) => Ok(Some(session)),
            Err(error) => decline(&error),
        }
    }

    /// # Safety
    /// The calls' ranges must be live memory of the card, and nothing else may use `host`.
    pub unsafe fn run(
        &self,
        calls: Calls,
        card: &Arc<Card>,
        waiter: Waiter<'_>,
        host: &HostTransport,
    ) -> Result<(), Error> {
        let card = card.clone();
        let work = self.begin(waiter, move |slot| slot.run(&calls, &card))?;
        let outcome = self.finish_together((&work, Duration::MAX), waiter, host);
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
        self.slot.abort();
    }

    fn begin(
        &self,
        waiter: Waiter<'_>,
        job: impl FnOnce(&Slot) -> Answer<()> + Send + 'static,
    ) -> Result<Completion, Error> {
        let slot = self.slot.clone();
        let started = self.thread.start(move || {
            let outcome = job(&slot);
            slot.drop_if_aborted();
            outcome.map_err(|error| Error::System(error.to_string()))
        });
        started.inspect_err(|_| waiter.own.leave())
    }

    /// The inner result is the library's, and is of the same kind on all ranks. The outer error is
    /// the group's own, such as a rank's death.
    unsafe fn finish_together(
        &self,
        (work, longest): (&Completion, Duration),
        waiter: Waiter<'_>,
        host: &HostTransport,
    ) -> Result<Result<(), Error>, Error> {
        let (start, timeout, name) =
            (Instant::now(), waiter.timeout().min(longest), self.library.name());
        loop {
            let ended = work.wait_for(TICK.min(timeout / 2));
            let error = ended.clone().and_then(Result::err).or_else(|| self.slot.check().err());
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
            let all = host.share(waiter, None, [own])?;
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
        self.abort();
    }
}
