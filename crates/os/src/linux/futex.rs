//! Sleeping on a word that other processes may share.

use std::sync::atomic::AtomicU32;
use std::time::Duration;

use rustix::thread::futex::{self, Flags, Timespec};

/// Returns at once unless the word is `seen`, and may return early.
pub fn sleep(word: &AtomicU32, seen: u32, at_most: Option<Duration>) {
    let time = at_most.and_then(|it| Timespec::try_from(it).ok());
    let _ = futex::wait(word, Flags::empty(), seen, time.as_ref());
}

/// Wakes those that sleep on the value which the word has just lost.
pub fn wake_all(word: &AtomicU32, _lost: u32) {
    let _ = futex::wake(word, Flags::empty(), i32::MAX as u32);
}
