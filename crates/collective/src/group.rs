//! A group, and the order in which its operations run.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use accelkit_driver::gpu::Card;

use crate::op_queue::OpQueue;
use crate::transports::{GpuTransport, VendorLibrary};
use crate::waiting::{Rank, Waiter};
use crate::{Call, Error, Interrupt, Operation, Roster, Store, Work, pipes, rounds, urgency};

const PRIORITY_VARIABLES: [&str; 2] = ["TORCH_NCCL_HIGH_PRIORITY", "TORCH_XCCL_HIGH_PRIORITY"];
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub is_high_priority_stream: bool,
    /// For each wait on other ranks.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self { is_high_priority_stream: false, timeout: Duration::from_secs(1800) }
    }
}

impl Options {
    /// By the option or by one of torch's variables, which are read as torch reads them.
    pub fn wants_high_priority(self) -> bool {
        let is_on = |name| {
            let value = std::env::var(name).unwrap_or_default().to_lowercase();
            matches!(value.trim(), "1" | "y" | "yes" | "t" | "true")
        };
        self.is_high_priority_stream || PRIORITY_VARIABLES.into_iter().any(is_on)
    }
}

#[derive(Debug)]
struct Shared {
    own: Rank,
    posted: AtomicU64,
    /// For the collectives, for receives from anyone, and to and from each rank.
    lanes: Vec<Arc<OpQueue>>,
    gpus: GpuTransport,
}

/// Collectives run in the order of their calls. Sends and receives go on beside them.
#[derive(Debug)]
pub struct ProcessGroup {
    shared: Arc<Shared>,
    process: u32,
}

impl ProcessGroup {
    pub fn new(
        store: &dyn Store,
        rank: usize,
        size: usize,
        options: Options,
    ) -> Result<Self, Error> {
        let roster = Roster::gather(store, ("", ""), (rank, size), options.timeout, &|| false)?;
        Self::form(&roster, options, &|| false)
    }

    pub fn form(
        roster: &Roster,
        options: Options,
        interrupt: Interrupt<'_>,
    ) -> Result<Self, Error> {
        Self::form_on_gpus(roster, options, None, interrupt)
    }

    /// With a library, which all ranks must name alike, each rank needs a GPU of its own. Nothing
    /// is loaded until all of them make a collective on their GPUs' memory.
    pub fn form_on_gpus(
        roster: &Roster,
        options: Options,
        library: Option<VendorLibrary>,
        interrupt: Interrupt<'_>,
    ) -> Result<Self, Error> {
        let segment = roster.segment()?;
        // Two groups with one rank would write the same slots at once.
        if segment.common().seats[roster.rank].is_taken.swap(1, SeqCst) != 0 {
            return Err(Error::Invalid("a roster forms only one group".to_owned()));
        }
        let (size, cores) =
            (segment.size(), std::thread::available_parallelism().map_or(1, usize::from));
        let own = Rank {
            segment,
            rank: roster.rank,
            processes: roster.members.iter().map(|it| it.process).collect(),
            timeout: options.timeout,
            is_urgent: options.wants_high_priority(),
            is_crowded: size > cores,
        };
        let lanes = (0..2 + 2 * size).map(|_| Arc::default()).collect();
        let gpus = GpuTransport::new(library);
        let shared = Arc::new(Shared { own, posted: 0.into(), lanes, gpus });
        let group = Self { shared, process: std::process::id() };
        // SAFETY: a barrier has no buffers.
        unsafe { group.run_raw(Operation::bare(Call::Barrier), interrupt) }.map(|_| group)
    }

    pub fn rank(&self) -> usize {
        self.shared.own.rank
    }

    pub fn size(&self) -> usize {
        self.shared.own.segment.size()
    }

    pub fn is_high_priority(&self) -> bool {
        self.shared.own.is_urgent
    }

    /// Whether a vendor's library was named, and has not failed to start.
    pub fn may_use_vendor_library(&self) -> bool {
        self.shared.gpus.is_possible()
    }

    /// Whether the vendor's library has started, and now carries collectives on the GPUs' memory.
    pub fn uses_vendor_library(&self) -> bool {
        self.shared.gpus.has_started()
    }

    /// Fails this rank's unfinished operations, and those of other ranks that need it.
    pub fn close(&self) {
        if self.process == std::process::id() {
            self.shared.own.leave();
            self.shared.gpus.close();
        }
    }

    /// Tells the other ranks that this one's next collective had wrong arguments.
    pub fn refuse(&self) {
        // SAFETY: it has no buffers.
        let _ = unsafe { self.shared.start(Operation::bare(Call::Refused), None, ()) };
    }

    fn checked(&self, mut operation: Operation) -> Result<Operation, Error> {
        let checked = operation.check(self.rank(), self.size());
        if checked.is_err() && !matches!(operation.call, Call::Send { .. } | Call::Receive { .. }) {
            self.refuse();
        }
        checked.map(|()| operation)
    }

    /// # Safety
    /// The buffers must be live, and used by nothing else, until this returns.
    pub unsafe fn run_raw(
        &self,
        operation: Operation,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        // SAFETY: as the caller promises.
        unsafe { self.shared.run(self.checked(operation)?, None, interrupt) }
    }

    /// For a collective whose buffers are on this rank's GPU, and ready for the card's stream.
    ///
    /// # Safety
    /// As for [`Self::run_raw`].
    pub unsafe fn run_on_gpu(
        &self,
        operation: Operation,
        card: Arc<Card>,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        // SAFETY: as the caller promises.
        unsafe { self.shared.run(self.checked(collective(operation)?)?, Some(card), interrupt) }
    }

    /// As [`Self::run_on_gpu`], without waiting.
    ///
    /// # Safety
    /// As for [`Self::start_raw`].
    pub unsafe fn start_on_gpu(
        &self,
        operation: Operation,
        card: Arc<Card>,
        owner: impl Send + 'static,
    ) -> Result<Work, Error> {
        // SAFETY: as the caller promises.
        unsafe { self.shared.start(self.checked(collective(operation)?)?, Some(card), owner) }
    }

    /// # Safety
    /// The buffers must be live for as long as `owner` is, and used by nothing else until the end.
    pub unsafe fn start_raw(
        &self,
        operation: Operation,
        owner: impl Send + 'static,
    ) -> Result<Work, Error> {
        // SAFETY: as the caller promises.
        unsafe { self.shared.start(self.checked(operation)?, None, owner) }
    }
}

fn collective(operation: Operation) -> Result<Operation, Error> {
    match operation.call {
        Call::Send { .. } | Call::Receive { .. } => {
            Err(Error::Invalid("a message must be in the host's memory".to_owned()))
        }
        _ => Ok(operation),
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.close();
    }
}

/// These need a checked operation with live buffers.
#[allow(unsafe_op_in_unsafe_fn)]
impl Shared {
    fn op_queue(&self, call: Call) -> &Arc<OpQueue> {
        &self.lanes[match call {
            Call::Send { to, .. } => 2 + 2 * to,
            Call::Receive { from, .. } => from.map_or(1, |from| 3 + 2 * from),
            _ => 0,
        }]
    }

    unsafe fn run(
        self: &Arc<Self>,
        it: Operation,
        card: Option<Arc<Card>>,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        let execute = || self.execute(&it, card.as_ref(), interrupt);
        if let Some(outcome) = self.op_queue(it.call).run_at_once(execute) {
            return outcome;
        }
        let work = self.start(it, card, ())?;
        loop {
            if let Some(outcome) = work.wait_for(TICK) {
                return outcome;
            }
            if interrupt() {
                self.own.leave();
                // The buffers are in use until it has ended.
                return work.wait().and(Err(Error::Interrupted));
            }
        }
    }

    unsafe fn start(
        self: &Arc<Self>,
        it: Operation,
        card: Option<Arc<Card>>,
        owner: impl Send + 'static,
    ) -> Result<Work, Error> {
        let (shared, work, op_queue) = (self.clone(), Work::default(), self.op_queue(it.call));
        let handle = work.clone();
        op_queue.push(Box::new(move || {
            let outcome = shared.execute(&it, card.as_ref(), &|| false);
            drop(owner);
            work.finish(outcome);
        }))?;
        Ok(handle)
    }

    unsafe fn execute(
        self: &Arc<Self>,
        it: &Operation,
        card: Option<&Arc<Card>>,
        interrupt: Interrupt<'_>,
    ) -> Result<usize, Error> {
        self.own.check()?;
        let waiter = Waiter { own: &self.own, kind: it.call.parts().0, interrupt };
        self.own.is_urgent.then(urgency::enter);
        let outcome = match it.call {
            Call::Send { to, .. } => pipes::send(waiter, to, it).map(|()| to),
            Call::Receive { from: Some(from), .. } => {
                pipes::receive(waiter, from, it).map(|()| from)
            }
            Call::Receive { from: None, .. } => pipes::any_sender(waiter),
            _ if card.is_some() || self.gpus.is_possible() => {
                self.gpus.run(waiter, &self.posted, it, card).map(|()| self.own.rank)
            }
            _ => rounds::run(waiter, &self.posted, it).map(|()| self.own.rank),
        };
        self.own.is_urgent.then(urgency::leave);
        match it.call {
            Call::Receive { from: None, tag } => {
                let call = Call::Receive { from: Some(outcome?), tag };
                self.run(Operation { call, ..it.clone() }, None, interrupt)
            }
            _ => outcome,
        }
    }
}
