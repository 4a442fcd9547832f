//! Collectives on GPUs' memory: through NCCL or RCCL where every rank can, and staged otherwise.
//!
//! The ranks still meet in the hosts' memory first. That finds a mismatch before the library would
//! hang on it, and lets one rank pass host memory where the others pass a GPU's.
#![allow(unsafe_op_in_unsafe_fn, reason = "all of this relies on the contract of `run`")]

mod calls;
mod session;
mod through_host;

use std::sync::{Arc, OnceLock};

use accelkit_driver::gpu::Card;
use calls::Fit;
use session::Session;
pub(crate) use through_host::HostTransport;

use crate::waiting::Waiter;
use crate::{Error, Operation, VendorLibrary};

#[derive(Debug)]
pub(crate) struct GpuTransport {
    library: Option<VendorLibrary>,
    /// Set by the same operation on every rank. It holds `None` if the library did not start.
    session: OnceLock<Option<Session>>,
}

impl GpuTransport {
    pub fn new(library: Option<VendorLibrary>) -> Self {
        Self { library, session: OnceLock::new() }
    }

    pub fn is_possible(&self) -> bool {
        self.library.is_some() && !matches!(self.session.get(), Some(None))
    }

    pub fn has_started(&self) -> bool {
        matches!(self.session.get(), Some(Some(_)))
    }

    pub fn close(&self) {
        self.session.get().into_iter().flatten().for_each(Session::abort);
    }

    /// # Safety
    /// As for [`HostTransport::run`]. With a card, the buffers are its memory.
    #[inline]
    pub unsafe fn run(
        &self,
        waiter: Waiter<'_>,
        host: &HostTransport,
        it: &Operation,
        card: Option<&Arc<Card>>,
    ) -> Result<(), Error> {
        let rank = waiter.own.rank;
        if let Some(library) = self.library.filter(|_| self.is_possible()) {
            let own = card.map_or(Fit::Unfit, |_| Fit::of(it, rank));
            let all = host.share(waiter, Some(it), [own as u8])?;
            let all_have = |fit| all.iter().all(|&[theirs]| theirs >= fit as u8);
            if let Some(card) = card.filter(|_| all_have(Fit::Scattered)) {
                if self.session.get().is_none() {
                    let started = Session::start(library, card, waiter, host)?;
                    self.session.get_or_init(|| started);
                }
                if let Some(Some(session)) = self.session.get() {
                    let calls = calls::of(it, rank, all_have(Fit::Contiguous));
                    return session.run(calls, card, waiter, host);
                }
            }
        }
        let Some(card) = card else { return host.run(waiter, it) };
        let mut staged = Operation { stages: vec![card.clone()], ..it.clone() };
        staged.inputs.iter_mut().chain(&mut staged.outputs).for_each(|it| it.stage = Some(0));
        host.run(waiter, &staged)
    }
}
