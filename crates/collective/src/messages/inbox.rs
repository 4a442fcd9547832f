//! Matches receives with messages.

use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use super::receipts::{answer, misfit};
use super::transfer::Transfer;
use crate::hosts::{Note, Peers};
use crate::op_queue::{Completion, OpQueues};
use crate::operation::Signature;
use crate::rank::Rank;
use crate::waiting::Waiter;
use crate::{Buffer, Call, Error, Interrupt, Operation, Owner, lock, pipes, urgency};

/// A message that has come before its receive.
struct Arrival {
    from: usize,
    number: u64,
    signature: Signature,
    /// `None` while another host still has them.
    bytes: Option<Vec<u8>>,
}

#[derive(Default)]
struct Unmatched {
    receives: VecDeque<Arc<Transfer>>,
    arrivals: VecDeque<Arrival>,
}

pub(crate) struct Inbox {
    own: Arc<Rank>,
    peers: Option<Arc<Peers>>,
    unmatched: Mutex<Unmatched>,
    /// By seat: a thread is reading that pipe.
    is_read: Vec<AtomicBool>,
    /// By source, for receives that the caller does not wait for.
    waits: OpQueues<Option<usize>>,
    /// By source, for bytes from other hosts, which come in the order of our answers.
    crossings: OpQueues<usize>,
    answering: Mutex<()>,
}

fn source(receive: &Transfer) -> Option<usize> {
    receive.it.call.parts().2
}

fn wants(receive: &Transfer, from: usize, signature: Signature) -> bool {
    matches!(receive.it.call, Call::Receive { tag, .. } if tag == signature.tag())
        && source(receive).is_none_or(|it| it == from)
}

impl Unmatched {
    fn take_receive(&mut self, from: usize, signature: Signature) -> Option<Arc<Transfer>> {
        let at = self.receives.iter().position(|it| wants(it, from, signature))?;
        self.receives.remove(at)
    }
}

impl Inbox {
    pub fn new(own: Arc<Rank>, peers: Option<Arc<Peers>>) -> Self {
        Self {
            is_read: own.neighbours().iter().map(|_| false.into()).collect(),
            own,
            peers,
            unmatched: Mutex::default(),
            waits: OpQueues::default(),
            crossings: OpQueues::default(),
            answering: Mutex::default(),
        }
    }

    /// With an `interrupt`, the caller's thread waits for the message.
    ///
    /// # Safety
    /// The operation must be a checked receive, whose buffer is live until it has ended.
    pub unsafe fn receive(
        self: &Arc<Self>,
        it: Operation,
        owner: Owner,
        interrupt: Option<Interrupt<'_>>,
    ) -> Result<Completion, Error> {
        let receive = Transfer::new(&self.own, it, owner);
        if let Some(peers) = &self.peers {
            let mut far = self.sources(&receive).filter(|&it| self.own.seat_of(it).is_none());
            far.try_for_each(|rank| peers.listen(rank))?;
        }
        let mut unmatched = lock(&self.unmatched);
        let found = unmatched.arrivals.iter().position(|it| wants(&receive, it.from, it.signature));
        let arrival = found.and_then(|at| unmatched.arrivals.remove(at));
        if arrival.is_none() {
            unmatched.receives.push_back(receive.clone());
        }
        drop(unmatched);
        if let Some(arrival) = arrival {
            self.deliver(&receive, arrival);
        }
        if let Some(interrupt) = interrupt {
            self.serve(&receive, interrupt);
        } else if !receive.is_released() {
            let (inbox, own) = (self.clone(), receive.clone());
            let job = Box::new(move || inbox.serve(&own, &|| false));
            if let Err(error) = self.waits.of(source(&receive)).push(job) {
                self.fail(&receive, error);
            }
        }
        Ok(receive.completion.clone())
    }

    /// A message that another host offers, with its bytes if they are few.
    pub fn offered(&self, from: usize, number: u64, signature: Signature, bytes: &[u8]) {
        let bytes = (bytes.len() == signature.bytes()).then(|| bytes.to_vec());
        self.arrive(Arrival { from, number, signature, bytes });
    }

    fn sources(&self, receive: &Transfer) -> std::ops::Range<usize> {
        source(receive).map_or(0..self.own.layout.size(), |it| it..it + 1)
    }

    fn arrive(&self, arrival: Arrival) {
        let mut unmatched = lock(&self.unmatched);
        let Some(receive) = unmatched.take_receive(arrival.from, arrival.signature) else {
            return unmatched.arrivals.push_back(arrival);
        };
        drop(unmatched);
        // SAFETY: a receive's buffer is live until it has finished.
        unsafe { self.deliver(&receive, arrival) };
    }

    /// Tells the sender whether the message fits.
    fn answer(&self, receive: &Transfer, arrival: &Arrival) -> Result<usize, Error> {
        let (&Arrival { from, number, signature, .. }, expected) =
            (arrival, receive.it.signature());
        let refusal =
            (signature != expected).then(|| misfit((from, signature), (self.own.rank, expected)));
        match (self.own.seat_of(from), &self.peers) {
            (Some(seat), _) => {
                answer(&self.own, seat, number, refusal.is_some().then_some([signature, expected]));
            }
            (None, Some(peers)) => {
                peers.tell(from, &Note::Answer { number, refusal: refusal.clone() }, &[])?;
            }
            (None, None) => {}
        }
        refusal.map_or(Ok(from), Err)
    }

    unsafe fn deliver(&self, receive: &Arc<Transfer>, arrival: Arrival) {
        let (it, turn) = (&receive.it, lock(&self.answering));
        let answered = self.answer(receive, &arrival);
        if let (Ok(from), None, Some(peers)) = (&answered, &arrival.bytes, &self.peers) {
            let (from, peers, own) = (*from, peers.clone(), receive.clone());
            let pushed = self.crossings.of(from).push(Box::new(move || own.cross(&peers, from)));
            return pushed.unwrap_or_else(|error| receive.finish(Err(error)));
        }
        drop(turn);
        let bytes = Buffer::of(arrival.bytes.as_deref().unwrap_or_default());
        receive.finish(answered.and_then(|from| it.write(it.outputs[0], 0, bytes).map(|()| from)));
    }

    /// Reads one message from a pipe that this thread has claimed.
    unsafe fn read(&self, waiter: Waiter<'_>, seat: usize) -> Result<(), Error> {
        let (mut signature, from) = (Signature::default(), self.own.neighbours()[seat]);
        let number = pipes::read(waiter, seat, Buffer::of_mut(&mut signature.0))?;
        let mut arrival = Arrival { from, number, signature, bytes: None };
        let Some(receive) = lock(&self.unmatched).take_receive(from, signature) else {
            let mut bytes = Vec::new();
            bytes.try_reserve_exact(signature.bytes()).map_err(|_| {
                Error::System(format!("there is no memory to keep {signature} from rank {from}"))
            })?;
            let room = Buffer::of_mut(&mut bytes.spare_capacity_mut()[..signature.bytes()]);
            pipes::read(waiter, seat, room)?;
            bytes.set_len(signature.bytes());
            arrival.bytes = Some(bytes);
            self.arrive(arrival);
            return Ok(());
        };
        receive.release();
        let answered = self.answer(&receive, &arrival);
        let take = |piece| pipes::read(waiter, seat, piece).map(drop);
        let moved = match answered {
            Ok(_) => receive.it.pass_message(take),
            Err(_) => take(Buffer::host(0, signature.bytes())),
        };
        receive.finish(moved.clone().and(answered));
        moved
    }

    /// Reads its sources' pipes, for whichever receive wants the messages, until this one has its own.
    unsafe fn serve(&self, receive: &Arc<Transfer>, interrupt: Interrupt<'_>) {
        let (own, waiter) = (&*self.own, Waiter::new(&self.own, &receive.it, interrupt));
        let seats = match source(receive) {
            Some(rank) => own.seat_of(rank).map_or(0..0, |it| it..it + 1),
            None => 0..own.neighbours().len(),
        };
        let has_sent = |seat| pipes::held(own, seat, own.seat) > 0;
        let is_unread = |&seat: &usize| has_sent(seat) && !self.is_read[seat].load(SeqCst);
        // A sender that has gone may have left messages, which another thread is still reading.
        let absent = || {
            let is_busy = seats.clone().any(|it| self.is_read[it].load(SeqCst));
            let is_other = |&it: &usize| it != own.rank || source(receive).is_some();
            Vec::from_iter(self.sources(receive).filter(is_other).filter(|_| !is_busy))
        };
        let _urgent = urgency::Scope::new(own.is_urgent);
        while !receive.is_released() {
            let steps = receive.steps();
            let has_moved = || receive.is_released() || receive.steps() != steps;
            let is_ready = || has_moved() || seats.clone().any(|it| is_unread(&it));
            let mut outcome = waiter.wait(&own.own_seat().waker, is_ready, (absent, false));
            if outcome.is_ok()
                && !has_moved()
                && let Some(seat) = seats.clone().find(is_unread)
                && !self.is_read[seat].swap(true, SeqCst)
            {
                if has_sent(seat) {
                    outcome = self.read(waiter, seat);
                }
                self.is_read[seat].store(false, SeqCst);
                own.own_seat().waker.ring_if(|| true);
            }
            if let Err(error) = outcome {
                return self.fail(receive, error);
            }
        }
    }

    fn fail(&self, receive: &Arc<Transfer>, error: Error) {
        let mut unmatched = lock(&self.unmatched);
        let at = unmatched.receives.iter().position(|it| Arc::ptr_eq(it, receive));
        let was_withdrawn = at.and_then(|at| unmatched.receives.remove(at)).is_some();
        drop(unmatched);
        receive.give_up(error, was_withdrawn, self.peers.as_deref());
    }
}
