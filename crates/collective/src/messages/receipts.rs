//! How a sender on the same host learns whether its message fitted.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::operation::Signature;
use crate::rank::Rank;
use crate::waiting::wait_briefly;
use crate::{Error, lock};

/// A send that the pipe has taken waits this long for its receive. Two ranks that both send before
/// they receive would wait for ever, so after one such wait a pair's sends no longer do.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) fn misfit(
    (from, sent): (usize, Signature),
    (to, expected): (usize, Signature),
) -> Error {
    Error::Mismatch(format!("rank {from} sent {sent}, but rank {to} expected {expected}"))
}

/// A message's number is the count of bytes in its pipe up to the end of its signature.
pub(super) fn answer(own: &Rank, from: usize, number: u64, misfit: Option<[Signature; 2]>) {
    /// Several threads may deliver messages from one pipe.
    static TURN: Mutex<()> = Mutex::new(());
    let head = own.segment.pipe(from, own.seat).0;
    if let Some(signatures) = misfit {
        let _turn = lock(&TURN);
        // If no place is free, the sender has earlier refusals still to learn of.
        if let Some(free) = head.refused.iter().position(|it| it.load(SeqCst) == 0) {
            signatures.iter().zip(&head.misfits[free]).for_each(|(it, to)| it.store(to));
            head.refused[free].store(number, SeqCst);
        }
    }
    head.answered.0.fetch_max(number, SeqCst);
    own.segment.common().seats[from].waker.ring_if(|| true);
}

/// A sender's side of one pipe.
#[derive(Debug)]
pub(super) struct Receipts {
    own: Arc<Rank>,
    to: usize,
    has_waited_in_vain: AtomicBool,
    /// The last message whose send has returned.
    settled: AtomicU64,
}

impl Receipts {
    pub fn new(own: Arc<Rank>, to: usize) -> Self {
        let is_own = to == own.seat;
        Self { own, to, has_waited_in_vain: is_own.into(), settled: 0.into() }
    }

    fn take_refusal(&self, is_wanted: impl Fn(u64) -> bool) -> Option<Error> {
        let (own, head) = (&self.own, self.own.segment.pipe(self.own.seat, self.to).0);
        let is_it =
            |it: &AtomicU64| Some(it.load(SeqCst)).is_some_and(|it| it != 0 && is_wanted(it));
        let at = head.refused.iter().position(is_it)?;
        let [sent, expected] = head.misfits[at].each_ref().map(Signature::load);
        head.refused[at].store(0, SeqCst);
        Some(misfit((own.rank, sent), (own.neighbours()[self.to], expected)))
    }

    /// Of a message whose send has returned already, or with `is_closing` of any.
    pub fn late_refusal(&self, is_closing: bool) -> Result<(), Error> {
        match self.take_refusal(|it| is_closing || it <= self.settled.load(SeqCst)) {
            Some(Error::Mismatch(what)) => Err(Error::Mismatch(format!("earlier, {what}"))),
            _ => Ok(()),
        }
    }
}

/// The answer to one message.
#[derive(Debug)]
pub(crate) struct Receipt {
    receipts: Arc<Receipts>,
    /// Its number, and when the pipe had taken all of it.
    pub(super) written: OnceLock<(u64, Instant)>,
    outcome: OnceLock<Result<(), Error>>,
}

impl Receipt {
    pub(super) fn new(receipts: Arc<Receipts>) -> Self {
        Self { receipts, written: OnceLock::new(), outcome: OnceLock::new() }
    }

    /// `None` if it is still awaited after this time.
    pub fn wait_for(&self, time: Duration) -> Option<Result<(), Error>> {
        let (&(number, since), receipts) = (self.written.get()?, &self.receipts);
        let (own, to) = (&receipts.own, receipts.own.neighbours()[receipts.to]);
        let answered = &own.segment.pipe(own.seat, receipts.to).0.answered.0;
        let is_over = || {
            answered.load(SeqCst) >= number
                || receipts.has_waited_in_vain.load(SeqCst)
                || own.fate(to, false).is_some()
                || own.check().is_err()
        };
        let left = PATIENCE.saturating_sub(since.elapsed());
        if !wait_briefly(own, is_over, time.min(left)) {
            if time < left {
                return None;
            }
            receipts.has_waited_in_vain.store(true, SeqCst);
        }
        let settle = || {
            let refusal = receipts.take_refusal(|it| it == number);
            receipts.settled.fetch_max(number, SeqCst);
            refusal.map_or(Ok(()), Err)
        };
        Some(self.outcome.get_or_init(settle).clone())
    }
}
