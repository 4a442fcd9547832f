//! Sleeping until a descriptor is ready.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use accelkit_model::Logged;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;

/// A signal, or nothing to do after all, is no failure.
fn log_failure<T>(outcome: Result<T, Errno>) {
    if !matches!(outcome, Err(Errno::INTR | Errno::AGAIN)) {
        outcome.logged();
    }
}

/// The positions of those that can be read. There may be none after a signal, or when the time is up.
pub fn readable<'a>(
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
    time: Duration,
) -> impl Iterator<Item = usize> {
    let mut watched: Vec<_> =
        descriptors.map(|descriptor| PollFd::from_borrowed_fd(descriptor, PollFlags::IN)).collect();
    log_failure(poll(&mut watched, Timespec::try_from(time).ok().as_ref()));
    watched.into_iter().enumerate().filter(|(_, one)| !one.revents().is_empty()).map(|(at, _)| at)
}

/// Waits for a key for at most `time`. Returns whether the terminal is still there.
pub fn wait_for_terminal(time: Duration) -> bool {
    let input = io::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    log_failure(poll(&mut watched, Timespec::try_from(time).ok().as_ref()));
    !watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR | PollFlags::NVAL)
}

pub fn wait_for_room(descriptor: impl AsFd) {
    log_failure(poll(&mut [PollFd::new(&descriptor, PollFlags::OUT)], None));
}

/// Descriptors with keys, of which the readable ones take turns. It is readable whenever one of them is.
#[derive(Debug)]
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(epoll::create(CreateFlags::CLOEXEC)?))
    }

    pub fn add(&self, descriptor: impl AsFd, key: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, descriptor, EventData::new_u64(key), EventFlags::IN)?)
    }

    /// It takes its turn whenever it can be written.
    pub fn add_for_room(&self, descriptor: impl AsFd, key: u64) -> io::Result<()> {
        Ok(epoll::add(&self.0, descriptor, EventData::new_u64(key), EventFlags::OUT)?)
    }

    pub fn remove(&self, descriptor: impl AsFd) {
        epoll::delete(&self.0, descriptor).logged();
    }

    /// `None` when the time is up. A signal is an error.
    pub fn next(&self, time: Option<Duration>) -> io::Result<Option<u64>> {
        let (time, mut events) =
            (time.and_then(|time| Timespec::try_from(time).ok()), [MaybeUninit::uninit()]);
        let (ready, _) = epoll::wait(&self.0, &mut events, time.as_ref())?;
        Ok(ready.first().map(|event| event.data.u64()))
    }
}

impl AsFd for Poller {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Wakes a thread that polls it.
#[derive(Debug)]
pub struct Waker(OwnedFd);

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?))
    }

    pub fn wake(&self) {
        log_failure(rustix::io::write(&self.0, &1u64.to_ne_bytes()));
    }

    pub fn reset(&self) {
        log_failure(rustix::io::read(&self.0, &mut [0; 8]));
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
