//! Sends: into a pipe on this host, or as an offer to another.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::receipts::{Receipt, Receipts};
use super::transfer::Transfer;
use crate::hosts::{ATTACHED_BYTES, Note, Peers};
use crate::op_queue::{Completion, OpQueues};
use crate::operation::Signature;
use crate::rank::Rank;
use crate::waiting::Waiter;
use crate::{Buffer, Error, Interrupt, Operation, Owner, lock, pipes, urgency};

pub(crate) struct Outbox {
    own: Arc<Rank>,
    peers: Option<Arc<Peers>>,
    /// By seat.
    receipts: Vec<Arc<Receipts>>,
    /// Those that other hosts have not answered, by their numbers.
    offers: Mutex<HashMap<u64, Arc<Transfer>>>,
    offered: AtomicU64,
    /// By receiver.
    sends: OpQueues<usize>,
    /// By receiver, for bytes to other hosts, which go in the order of their answers.
    crossings: OpQueues<usize>,
}

impl Outbox {
    pub fn new(own: Arc<Rank>, peers: Option<Arc<Peers>>) -> Self {
        let receipts = |seat| Arc::new(Receipts::new(own.clone(), seat));
        Self {
            receipts: (0..own.neighbours().len()).map(receipts).collect(),
            own,
            peers,
            offers: Mutex::default(),
            offered: 0.into(),
            sends: OpQueues::default(),
            crossings: OpQueues::default(),
        }
    }

    /// With an `interrupt`, the caller's thread may be made to wait.
    ///
    /// # Safety
    /// The operation must be a checked send to that rank, whose buffer is live until it has ended.
    pub unsafe fn send(
        self: &Arc<Self>,
        (it, to): (Operation, usize),
        owner: Owner,
        interrupt: Option<Interrupt<'_>>,
    ) -> Result<(Completion, Option<Arc<Receipt>>), Error> {
        let (own, send) = (&self.own, Transfer::new(&self.own, it, owner));
        let Some(seat) = own.seat_of(to) else {
            return self.offer(&send, to, interrupt).map(|()| (send.completion.clone(), None));
        };
        self.receipts[seat].late_refusal(false)?;
        let (receipt, queue) =
            (Arc::new(Receipt::new(self.receipts[seat].clone())), self.sends.of(to));
        let fits = || {
            let needed =
                size_of::<Signature>() + send.it.bytes() + pipes::held(own, own.seat, seat);
            send.it.stages.is_empty() && needed <= own.segment.pipe_bytes()
        };
        let at_once = || {
            let interrupt = interrupt.or(fits().then_some(&|| false))?;
            self.write(&send, &receipt, to, interrupt);
            Some(())
        };
        if queue.run_at_once(at_once).flatten().is_none() {
            let (outbox, send, receipt) = (self.clone(), send.clone(), receipt.clone());
            queue.push(Box::new(move || outbox.write(&send, &receipt, to, &|| false)))?;
        }
        Ok((send.completion.clone(), Some(receipt)))
    }

    /// The first refusal that no send has reported.
    pub fn unreported_refusal(&self) -> Result<(), Error> {
        self.receipts.iter().try_for_each(|it| it.late_refusal(true))
    }

    unsafe fn write(
        &self,
        send: &Transfer,
        receipt: &Receipt,
        to: usize,
        interrupt: Interrupt<'_>,
    ) {
        let (waiter, seat) =
            (Waiter::new(&self.own, &send.it, interrupt), self.own.layout.seat_of(to));
        let _urgent = urgency::Scope::new(self.own.is_urgent);
        let attempt = || {
            self.own.check()?;
            let number = pipes::write(waiter, seat, Buffer::of(&send.it.signature().0))?;
            send.it.pass_message(|piece| pipes::write(waiter, seat, piece).map(drop))?;
            receipt.written.get_or_init(|| (number, Instant::now()));
            Ok(to)
        };
        send.finish(attempt());
    }

    unsafe fn offer(
        self: &Arc<Self>,
        send: &Arc<Transfer>,
        to: usize,
        interrupt: Option<Interrupt<'_>>,
    ) -> Result<(), Error> {
        let (it, peers) = (&send.it, self.peers.as_ref().expect("the group has checked for it"));
        let mut attached = vec![0u8; if it.bytes() <= ATTACHED_BYTES { it.bytes() } else { 0 }];
        it.read(it.inputs[0], 0, Buffer::of_mut(&mut attached))?;
        peers.listen(to)?;
        let number = self.offered.fetch_add(1, SeqCst);
        lock(&self.offers).insert(number, send.clone());
        let told = peers.tell(to, &Note::Offer { number, signature: it.signature() }, &attached);
        let watched = told.and_then(|_| {
            if let Some(interrupt) = interrupt {
                self.watch(send, (to, number), interrupt);
                return Ok(());
            }
            let (outbox, send) = (self.clone(), send.clone());
            self.sends.of(to).push(Box::new(move || outbox.watch(&send, (to, number), &|| false)))
        });
        watched.unwrap_or_else(|error| self.fail(send, number, error));
        Ok(())
    }

    /// Another host has matched an offer with a receive.
    pub fn answered(&self, to: usize, number: u64, refusal: Option<Error>) {
        let Some(send) = lock(&self.offers).remove(&number) else { return };
        let (None, true, Some(peers)) = (&refusal, send.it.bytes() > ATTACHED_BYTES, &self.peers)
        else {
            return send.finish(refusal.map_or(Ok(to), Err));
        };
        let (peers, own) = (peers.clone(), send.clone());
        // SAFETY: a send's buffer is live until it has finished.
        let pushed = self.crossings.of(to).push(Box::new(move || unsafe { own.cross(&peers, to) }));
        pushed.unwrap_or_else(|error| send.finish(Err(error)));
    }

    fn watch(&self, send: &Transfer, (to, number): (usize, u64), interrupt: Interrupt<'_>) {
        let waiter = Waiter::new(&self.own, &send.it, interrupt);
        let _urgent = urgency::Scope::new(self.own.is_urgent);
        while !send.is_released() {
            let steps = send.steps();
            let has_moved = || send.is_released() || send.steps() != steps;
            if let Err(error) =
                waiter.wait(&self.own.own_seat().waker, has_moved, (|| vec![to], true))
            {
                return self.fail(send, number, error);
            }
        }
    }

    fn fail(&self, send: &Transfer, number: u64, error: Error) {
        let was_withdrawn = lock(&self.offers).remove(&number).is_some();
        send.give_up(error, was_withdrawn, self.peers.as_deref());
    }
}
