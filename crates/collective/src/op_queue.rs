//! Runs operations one after another: on the caller's thread if it waits and nothing is queued.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::hash::Hash;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::{Error, lock};

/// An operation's thread lingers for the next, and then ends, so that nothing runs while idle.
const LINGER: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

/// The outcome of a job, once it has one. Its value is the peer of a send or a receive.
#[derive(Clone, Debug, Default)]
pub(crate) struct Completion(Arc<(Mutex<Ending>, Condvar)>);

#[derive(Debug, Default)]
struct Ending {
    outcome: Option<Result<usize, Error>>,
    was_seen: bool,
    waiters: u32,
}

impl Completion {
    pub fn of(outcome: Result<usize, Error>) -> Self {
        let made = Self::default();
        made.finish(outcome);
        made
    }

    pub fn finish(&self, outcome: Result<usize, Error>) {
        let mut ending = lock(&self.0.0);
        ending.outcome = Some(outcome);
        let has_waiters = ending.waiters > 0;
        drop(ending);
        if has_waiters {
            self.0.1.notify_all();
        }
    }

    /// Whether someone has had its outcome.
    pub fn was_seen(&self) -> bool {
        lock(&self.0.0).was_seen
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(lock(&self.0.0).outcome, Some(Ok(_)))
    }

    /// `None` if it has not ended within this time.
    pub fn wait_for(&self, time: Duration) -> Option<Result<usize, Error>> {
        let mut ending = lock(&self.0.0);
        ending.waiters += 1;
        let waited = self.0.1.wait_timeout_while(ending, time, |it| it.outcome.is_none());
        let mut ending = waited.unwrap_or_else(PoisonError::into_inner).0;
        ending.waiters -= 1;
        // A poll is not told of a failure.
        ending.was_seen |= ending.outcome.as_ref().is_some_and(|it| it.is_ok() || !time.is_zero());
        ending.outcome.clone()
    }

    pub fn wait(&self) -> Result<usize, Error> {
        loop {
            if let Some(outcome) = self.wait_for(Duration::from_secs(3600)) {
                return outcome;
            }
        }
    }
}

/// A queue for each key, made when it is first used.
pub(crate) struct OpQueues<Key>(Mutex<HashMap<Key, Arc<OpQueue>>>);

impl<Key> Default for OpQueues<Key> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Eq + Hash> OpQueues<Key> {
    pub fn of(&self, key: Key) -> Arc<OpQueue> {
        lock(&self.0).entry(key).or_default().clone()
    }
}

#[derive(Default)]
struct State {
    queue: VecDeque<Job>,
    is_busy: bool,
    has_thread: bool,
}

#[derive(Default)]
pub(crate) struct OpQueue(Mutex<State>, Condvar);

impl fmt::Debug for OpQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("OpQueue")
    }
}

impl OpQueue {
    /// `None` if something is ahead of it.
    #[inline]
    pub fn run_at_once<T>(&self, job: impl FnOnce() -> T) -> Option<T> {
        let mut state = lock(&self.0);
        if !state.queue.is_empty() || std::mem::replace(&mut state.is_busy, true) {
            return None;
        }
        drop(state);
        let outcome = job();
        let mut state = lock(&self.0);
        state.is_busy = false;
        if !state.queue.is_empty() {
            self.1.notify_one();
        }
        Some(outcome)
    }

    pub fn start(
        self: &Arc<Self>,
        job: impl FnOnce() -> Result<(), Error> + Send + 'static,
    ) -> Result<Completion, Error> {
        let completion = Completion::default();
        let own = completion.clone();
        self.push(Box::new(move || own.finish(job().map(|()| 0)))).map(|()| completion)
    }

    pub fn push(self: &Arc<Self>, job: Job) -> Result<(), Error> {
        let mut state = lock(&self.0);
        if !state.has_thread {
            let (op_queue, thread) =
                (self.clone(), std::thread::Builder::new().name("accelkit-group".into()));
            let failed = |error| Error::System(format!("a thread could not be started: {error}"));
            thread.spawn(move || op_queue.serve()).map_err(failed)?;
            state.has_thread = true;
        }
        state.queue.push_back(job);
        drop(state);
        self.1.notify_one();
        Ok(())
    }

    fn serve(&self) {
        loop {
            let must_wait = |it: &mut State| it.is_busy || it.queue.is_empty();
            let waited = self.1.wait_timeout_while(lock(&self.0), LINGER, must_wait);
            let mut state = waited.unwrap_or_else(PoisonError::into_inner).0;
            state.has_thread = !state.queue.is_empty();
            if !state.has_thread {
                return;
            }
            if !state.is_busy
                && let Some(job) = state.queue.pop_front()
            {
                state.is_busy = true;
                drop(state);
                job();
                lock(&self.0).is_busy = false;
            }
        }
    }
}
