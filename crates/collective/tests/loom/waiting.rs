//! Waiting, by spinning alone.
//!
//! The real sleep is not modelled. It stores one word and then loads another, which is right only
//! under sequential consistency, and loom treats such accesses as merely acquire and release.

use crate::Error;
use crate::rank::Rank;
use crate::segment::Waker;

#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    pub own: &'a Rank,
}

impl Waiter<'_> {
    pub fn pace(&self) {}

    pub fn wait(
        &self,
        _: &Waker,
        is_ready: impl Fn() -> bool,
        _: (impl Fn() -> Vec<usize>, bool),
    ) -> Result<(), Error> {
        while !is_ready() {
            loom::thread::yield_now();
        }
        Ok(())
    }
}
