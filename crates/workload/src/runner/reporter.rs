//! What a worker knows so far. The parent gets a copy many times a second.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::encoded::Encoded;
use super::protocol::{Question, Stage, Update};
use super::stats::JobStats;

/// That of one thread, whose jobs come one after another.
pub(crate) struct ProgressReporter<'a> {
    steps: AtomicU64,
    orders: AtomicU64,
    latest: Mutex<Update>,
    deliver: &'a (dyn Fn(&Update) + Sync),
}

impl<'a> ProgressReporter<'a> {
    pub(crate) fn new(deliver: &'a (dyn Fn(&Update) + Sync)) -> Self {
        Self {
            steps: AtomicU64::new(0),
            orders: AtomicU64::new(0),
            latest: Mutex::default(),
            deliver,
        }
    }

    pub(crate) fn step(&self) {
        self.steps.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn record<T>(&self, change: impl FnOnce(&mut JobStats) -> T) -> T {
        change(&mut self.latest().stats)
    }

    /// Records something that must reach the parent even if the worker dies next.
    pub(crate) fn announce(&self, change: impl FnOnce(&mut JobStats)) {
        self.record(change);
        self.publish();
    }

    /// The job is waiting until it enters a stage.
    pub(crate) fn begin(&self, job: usize) {
        *self.latest() = Update { job, waiting: true, ..Update::default() };
    }

    pub(crate) fn wait<T>(&self, wait: impl FnOnce() -> T) -> T {
        let was_waiting = std::mem::replace(&mut self.latest().waiting, true);
        self.publish();
        let outcome = wait();
        self.latest().waiting = was_waiting;
        self.step();
        self.publish();
        outcome
    }

    /// The parent replies to each question once.
    pub(crate) fn ask(&self, question: Question) {
        self.latest().question = Some(question);
        self.publish();
    }

    /// Answers the last order of a team test, and waits for the next.
    pub(crate) fn next_order(&self, ask: &dyn Fn(Question) -> Encoded, answer: Encoded) -> Encoded {
        let question = Question::NextOrder(self.orders.fetch_add(1, Ordering::Relaxed), answer);
        self.wait(|| ask(question))
    }

    pub(crate) fn enter(&self, stage: Stage) {
        let mut latest = self.latest();
        (latest.stage, latest.waiting) = (stage, false);
        drop(latest);
        self.step();
        self.publish();
    }

    /// Delivery happens under the lock, so an older update never follows a newer one.
    pub(crate) fn publish(&self) {
        let mut latest = self.latest();
        latest.steps = self.steps.load(Ordering::Relaxed);
        (self.deliver)(&latest);
    }

    fn latest(&self) -> MutexGuard<'_, Update> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
