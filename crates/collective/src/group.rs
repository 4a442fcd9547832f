//! A group, and the order in which its operations run.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use accelkit_driver::gpu::Card;

use crate::forming::{Formed, form};
use crate::hosts::{Note, Peers};
use crate::messages::{Inbox, Outbox};
use crate::op_queue::{Completion, OpQueue};
use crate::rank::Rank;
use crate::transports::{GpuTransport, HostTransport};
use crate::waiting::{TICK, Waiter};
use crate::{
    Call, Error, Interrupt, Libraries, Operation, Options, Owner, Roster, Store, Work, lock,
    urgency,
};

struct Shared {
    own: Arc<Rank>,
    collectives: Arc<OpQueue>,
    host: HostTransport,
    gpus: GpuTransport,
    inbox: Arc<Inbox>,
    outbox: Arc<Outbox>,
    peers: Option<Arc<Peers>>,
    /// Collectives and sends that were started, and whose outcome nobody has had yet.
    unseen: Mutex<Vec<Work>>,
}

/// Collectives run in the order of their calls. Sends and receives go on beside them.
pub struct ProcessGroup {
    shared: Arc<Shared>,
    process: u32,
}

impl std::fmt::Debug for ProcessGroup {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "ProcessGroup({} of {})", self.rank(), self.size())
    }
}

impl ProcessGroup {
    pub fn new(
        store: &dyn Store,
        rank: usize,
        size: usize,
        options: Options,
    ) -> Result<Self, Error> {
        let roster = Roster::gather(store, ("", ""), (rank, size), options.timeout, &|| false)?;
        Self::form(&roster, options, Libraries::default(), &|| false)
    }

    pub fn form(
        roster: &Roster,
        options: Options,
        libraries: Libraries,
        interrupt: Interrupt<'_>,
    ) -> Result<Self, Error> {
        let Formed { own, hosts, peers } =
            form(roster, options, libraries.between_hosts, interrupt)?;
        let shared = Arc::new(Shared {
            inbox: Arc::new(Inbox::new(own.clone(), peers.clone())),
            outbox: Arc::new(Outbox::new(own.clone(), peers.clone())),
            own,
            collectives: Arc::default(),
            host: HostTransport::new(hosts),
            gpus: GpuTransport::new(libraries.for_gpus),
            peers,
            unseen: Mutex::default(),
        });
        let group = Self { shared, process: std::process::id() };
        group.shared.hear_other_hosts()?;
        // SAFETY: a barrier has no buffers.
        unsafe { group.run_raw(Operation::bare(Call::Barrier), None, interrupt) }.map(|_| group)
    }

    pub fn rank(&self) -> usize {
        self.shared.own.rank
    }

    pub fn size(&self) -> usize {
        self.shared.own.layout.size()
    }

    pub fn is_high_priority(&self) -> bool {
        self.shared.own.is_urgent
    }

    /// The collectives that this rank has begun since the group formed.
    pub fn collectives(&self) -> u64 {
        self.shared.own.entered().saturating_sub(1)
    }

    /// It holds for waits that have begun too.
    pub fn set_timeout(&self, timeout: Duration) {
        self.shared.own.set_timeout(timeout);
    }

    /// Whether a vendor's library was named, and has not failed to start.
    pub fn may_use_vendor_library(&self) -> bool {
        self.shared.gpus.is_possible()
    }

    /// Whether the vendor's library has started, and now carries collectives on the GPUs' memory.
    pub fn uses_vendor_library(&self) -> bool {
        self.shared.gpus.has_started()
    }

    /// Waits for the collectives and sends that have been started. Fails if one has failed and
    /// nobody has been told.
    pub fn drain(&self, interrupt: Interrupt<'_>) -> Result<(), Error> {
        let mut works = std::mem::take(&mut *lock(&self.shared.unseen));
        works.retain(|it| !it.completion.was_seen());
        let outcomes =
            Vec::from_iter(works.iter().map(|it| self.shared.finish(it, interrupt).map(drop)));
        outcomes.into_iter().chain([self.shared.outbox.unreported_refusal()]).collect()
    }

    /// Fails this rank's unfinished operations, and those of other ranks that need it.
    pub fn close(&self) {
        let shared = &self.shared;
        if self.process == std::process::id() {
            if let Err(error) = shared.outbox.unreported_refusal() {
                tracing::warn!("{error}");
            }
            shared.own.leave();
            shared.gpus.close();
            shared.peers.iter().for_each(|it| it.close());
            shared.host.hosts.iter().for_each(|it| it.close());
        }
    }

    /// Tells the other ranks that this one's next collective had wrong arguments.
    pub fn refuse(&self) {
        // SAFETY: it has no buffers.
        let started =
            unsafe { self.shared.start(Operation::bare(Call::Refused), None, Box::new(()), None) };
        started.err().iter().for_each(|it| tracing::debug!("the other ranks were not told: {it}"));
    }

    fn checked(&self, mut it: Operation, is_on_gpu: bool) -> Result<Operation, Error> {
        let (own, is_collective) = (&self.shared.own, it.call.is_collective());
        let checked = it.check(self.rank(), self.size());
        if checked.is_err() && is_collective {
            self.refuse();
        }
        checked?;
        if is_on_gpu && !is_collective {
            return Err(Error::Invalid(
                "a message must be staged, or in the host's memory".to_owned(),
            ));
        }
        let is_far = |peer| own.seat_of(peer).is_none();
        if !is_collective && self.shared.peers.is_none() && it.call.parts().2.is_some_and(is_far) {
            let message =
                "only Gloo carries sends and receives between hosts: install torch on each";
            return Err(Error::Invalid(message.to_owned()));
        }
        Ok(it)
    }

    /// With a card, the operation is a collective whose buffers are on this rank's GPU, and are
    /// ready for the card's stream.
    ///
    /// # Safety
    /// The buffers must be live, and used by nothing else, until this returns.
    pub unsafe fn run_raw(
        &self,
        operation: Operation,
        card: Option<Arc<Card>>,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        let (shared, it) = (&self.shared, self.checked(operation, card.is_some())?);
        // SAFETY: as the caller promises.
        let execute = || unsafe { shared.execute(&it, card.as_ref(), interrupt) };
        if let Some(outcome) =
            it.call.is_collective().then(|| shared.collectives.run_at_once(execute)).flatten()
        {
            return outcome;
        }
        // SAFETY: as the caller promises, and `finish` waits for the end.
        shared.finish(&unsafe { shared.start(it, card, Box::new(()), Some(interrupt)) }?, interrupt)
    }

    /// As [`Self::run_raw`], without waiting.
    ///
    /// # Safety
    /// The buffers must be live for as long as `owner` is, and used by nothing else until the end.
    pub unsafe fn start_raw(
        &self,
        operation: Operation,
        card: Option<Arc<Card>>,
        owner: impl Send + 'static,
    ) -> Result<Work, Error> {
        let it = self.checked(operation, card.is_some())?;
        let is_receive = matches!(it.call, Call::Receive { .. });
        // SAFETY: as the caller promises.
        let work = unsafe { self.shared.start(it, card, Box::new(owner), None) }?;
        if !is_receive {
            let mut unseen = lock(&self.shared.unseen);
            if unseen.len() == unseen.capacity() {
                unseen.retain(|it| !it.completion.was_seen() && !it.completion.has_succeeded());
                let kept = unseen.len();
                unseen.reserve(kept.max(16));
            }
            unseen.push(work.clone());
        }
        Ok(work)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.close();
        if self.process != std::process::id() {
            // A forked child must not call the libraries.
            std::mem::forget(self.shared.clone());
        }
    }
}

/// These need a checked operation with live buffers.
#[allow(unsafe_op_in_unsafe_fn)]
impl Shared {
    fn hear_other_hosts(&self) -> Result<(), Error> {
        let Some(peers) = &self.peers else { return Ok(()) };
        let (inbox, outbox) = (Arc::downgrade(&self.inbox), Arc::downgrade(&self.outbox));
        let handler =
            move |from, note, attached: &[u8]| match (note, inbox.upgrade(), outbox.upgrade()) {
                (Note::Offer { number, signature }, Some(inbox), _) => {
                    inbox.offered(from, number, signature, attached)
                }
                (Note::Answer { number, refusal }, _, Some(outbox)) => {
                    outbox.answered(from, number, refusal)
                }
                _ => {}
            };
        peers.handler.get_or_init(|| Box::new(handler));
        self.own.other_leaders().filter(|_| self.own.seat == 0).try_for_each(|it| peers.listen(it))
    }

    /// Returns only once the work has ended, since its buffers are in use until then.
    fn finish(&self, work: &Work, interrupt: Interrupt<'_>) -> Result<usize, Error> {
        loop {
            if let Some(outcome) = work.wait_for(TICK) {
                return outcome;
            }
            if interrupt() {
                self.own.leave();
                return work.wait().and(Err(Error::Interrupted));
            }
        }
    }

    /// With an `interrupt`, a message may use the caller's thread.
    unsafe fn start(
        self: &Arc<Self>,
        it: Operation,
        card: Option<Arc<Card>>,
        owner: Owner,
        interrupt: Option<Interrupt<'_>>,
    ) -> Result<Work, Error> {
        if !it.call.is_collective() {
            if let Err(error) = self.own.check() {
                return Ok(Work { completion: Completion::of(Err(error)), receipt: None });
            }
            self.own.begin(&it);
        }
        let (completion, receipt) = match it.call {
            Call::Send { to, .. } => self.outbox.send((it, to), owner, interrupt)?,
            Call::Receive { .. } => (self.inbox.receive(it, owner, interrupt)?, None),
            _ => {
                let shared = self.clone();
                let job = move || {
                    let _owner = owner;
                    shared.execute(&it, card.as_ref(), &|| false).map(drop)
                };
                (self.collectives.start(job)?, None)
            }
        };
        Ok(Work { completion, receipt })
    }

    #[inline]
    unsafe fn execute(
        &self,
        it: &Operation,
        card: Option<&Arc<Card>>,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        let (own, _urgent) = (&*self.own, urgency::Scope::new(self.own.is_urgent));
        let outcome = own.check().and_then(|()| {
            own.begin(it);
            self.gpus.run(Waiter::new(own, it, interrupt), &self.host, it, card)
        });
        match &outcome {
            Ok(()) | Err(Error::Mismatch(_)) => own.end(),
            Err(_) => {
                if own.check().is_ok() {
                    own.leave();
                }
                self.host.hosts.iter().for_each(|it| it.report_failure(own));
            }
        }
        outcome.map(|()| own.rank)
    }
}
