//! Yielding the core during a short wait, for as long as that is quicker than sleeping.
//!
//! Beside threads that also yield, it costs almost nothing. Beside one that computes, it costs a whole
//! time slice, while a sleeper would be given the core back as soon as it was woken.

use std::cell::Cell;
use std::time::{Duration, Instant};

const TIME_SLICE: Duration = Duration::from_millis(1);
const ABSTINENCE: Duration = Duration::from_millis(100);

thread_local!(static LAST_LOSS: Cell<Option<Instant>> = const { Cell::new(None) });

/// False if the caller had better sleep.
pub fn yield_briefly() -> bool {
    let start = Instant::now();
    if LAST_LOSS.get().is_some_and(|loss| start - loss < ABSTINENCE) {
        return false;
    }
    std::thread::yield_now();
    let end = Instant::now();
    LAST_LOSS.set((end - start > TIME_SLICE).then_some(end));
    true
}
