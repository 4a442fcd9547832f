//! Descriptors that a forked copy of this process must not keep open.
//!
//! Others learn of our death when these close. A copy that held them, such as a data loader's
//! process, would hide it.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// A bit for each descriptor. A lock could be held by another thread at the moment of a fork.
static MARKED: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];
static WORDS_USED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub struct Private(OwnedFd);

fn bit(descriptor: &OwnedFd) -> (usize, u64) {
    let number = descriptor.as_raw_fd() as usize;
    (number / 64, 1 << (number % 64))
}

impl From<OwnedFd> for Private {
    fn from(descriptor: OwnedFd) -> Self {
        let (word, bit) = bit(&descriptor);
        WORDS_USED.fetch_max(word + 1, Relaxed);
        MARKED.get(word).map(|it| it.fetch_or(bit, Relaxed));
        Self(descriptor)
    }
}

impl AsFd for Private {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl io::Read for Private {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        Ok(rustix::io::read(&self.0, into)?)
    }
}

impl io::Write for Private {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(&self.0, data)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Private {
    fn drop(&mut self) {
        let (word, bit) = bit(&self.0);
        MARKED.get(word).map(|it| it.fetch_and(!bit, Relaxed));
    }
}

/// For a forked child: each [`Private`] becomes `/dev/null`, so that its number stays its own.
///
/// # Safety
/// No other thread may drop a [`Private`] meanwhile, or its number could by then be another file's.
pub unsafe fn disown_private() {
    let Ok(null) = std::fs::File::open("/dev/null") else { return };
    for (word, bits) in MARKED.iter().enumerate().take(WORDS_USED.load(Relaxed)) {
        let bits = bits.load(Relaxed);
        for number in (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| 64 * word + bit) {
            // SAFETY: the number is open, and stays so.
            unsafe { libc::dup3(null.as_raw_fd(), number as i32, libc::O_CLOEXEC) };
        }
    }
}
