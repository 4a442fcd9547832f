//! Priority on the CPU: between chunks, a process's normal groups stand aside for its urgent ones.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// For each chunk. An urgent operation may itself be waiting for a rank that is in a normal one.
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// Paused work is not woken, because it would take the core from the caller that woke it.
const NAP: Duration = Duration::from_micros(200);

/// Urgent operations that are running and not asleep.
static ACTIVE: AtomicU32 = AtomicU32::new(0);

pub(crate) fn enter() {
    ACTIVE.fetch_add(1, SeqCst);
}

pub(crate) fn leave() {
    ACTIVE.fetch_sub(1, SeqCst);
}

/// Counts a thread's operation as running, if it is urgent, until this is dropped.
pub(crate) struct Scope(bool);

impl Scope {
    pub fn new(is_urgent: bool) -> Self {
        is_urgent.then(enter);
        Self(is_urgent)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        self.0.then(leave);
    }
}

pub(crate) fn is_wanted() -> bool {
    ACTIVE.load(SeqCst) > 0
}

pub(crate) fn give_way() {
    if !is_wanted() {
        return;
    }
    let start = Instant::now();
    while is_wanted() && start.elapsed() < LONGEST_PAUSE {
        std::thread::sleep(NAP);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normal_work_pauses_for_urgent_work_but_not_for_ever() {
        enter();
        let start = Instant::now();
        give_way();
        assert!(start.elapsed() >= LONGEST_PAUSE && is_wanted());
        leave();
        assert!(!is_wanted());
    }
}
