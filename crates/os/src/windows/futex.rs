//! Sleeping on a word that other processes may share.
//!
//! `WaitOnAddress` works within one process only. So each value of a word has a named event, which exists
//! while somebody sleeps on that value. A word must not return to a value that it has had.

use std::ptr::from_ref;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use accelkit_model::Logged;

use super::handles::{event, is_signalled, set_event, wide};
use crate::memory::Shared;

/// The pause of a sleeper that could have no event.
const TICK: Duration = Duration::from_millis(10);

fn name(word: &AtomicU32, value: u32) -> Vec<u16> {
    let address = from_ref(word).addr();
    let (owner, offset) = match Shared::around(address) {
        Some(memory) => (memory.id(), address - memory.start().addr()),
        None => (std::process::id().into(), address),
    };
    wide(format!(r"Local\accelkit-{owner:x}-{offset:x}-{value:x}"))
}

/// Returns at once unless the word is `seen`, and may return early.
pub fn sleep(word: &AtomicU32, seen: u32, at_most: Option<Duration>) {
    match event(Some(&name(word, seen))).logged() {
        Some(left) => _ = word.load(SeqCst) == seen && is_signalled(left, at_most),
        None => std::thread::sleep(TICK),
    }
}

/// Wakes those that sleep on the value which the word has just lost.
pub fn wake_all(word: &AtomicU32, lost: u32) {
    if let Some(left) = event(Some(&name(word, lost))).logged() {
        set_event(left, true);
    }
}
