//! Sleeping until a descriptor is ready.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::WAIT_FAILED;
use windows_sys::Win32::System::Threading::WaitForSingleObject;

use super::handles::{event, millis, only_on_linux, set_event};
use super::object::{AsFd, BorrowedFd, Object, OwnedFd};
use super::readiness::{self, Source};

type Members = Vec<(OwnedFd, u64)>;

fn lock(members: &Mutex<Members>) -> MutexGuard<'_, Members> {
    members.lock().unwrap_or_else(PoisonError::into_inner)
}

fn source_of(descriptor: &OwnedFd) -> Option<Source<'_>> {
    match descriptor.as_fd().object() {
        Object::Reader(pipe) | Object::Socket { incoming: pipe, .. } => {
            Some(Source::Pipe(pipe.as_handle()))
        }
        Object::Event(event) => Some(Source::Signal(event.as_handle())),
        Object::Plain(_) | Object::Group(_) => None,
    }
}

fn is_ready(descriptor: &OwnedFd) -> bool {
    source_of(descriptor).is_some_and(Source::is_ready)
}

fn sleep(descriptors: &[(OwnedFd, u64)], time: Option<Duration>) {
    readiness::sleep(&Vec::from_iter(descriptors.iter().filter_map(|it| source_of(&it.0))), time);
}

/// The positions of those that can be read. There may be none when the time is up, or even before.
pub fn readable<'a>(
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
    time: Duration,
) -> impl Iterator<Item = usize> {
    let mut watched = Members::new();
    for (at, descriptor) in (0..).zip(descriptors) {
        match descriptor.object() {
            Object::Group(all) => {
                watched.extend(lock(all).iter().map(|it| (it.0.as_fd().share(), at)))
            }
            _ => watched.push((descriptor.share(), at)),
        }
    }
    sleep(&watched, Some(time));
    watched.retain(|(descriptor, _)| is_ready(descriptor));
    watched.dedup_by_key(|(_, at)| *at);
    watched.into_iter().map(|(_, at)| at as usize)
}

/// Waits for a key for at most `time`. Returns whether the terminal is still there.
pub fn wait_for_terminal(time: Duration) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { WaitForSingleObject(io::stdin().as_raw_handle(), millis(Some(time))) != WAIT_FAILED }
}

/// Nothing tells of room in a pipe, so this returns at once, and its caller pauses between tries.
pub fn wait_for_room(_: impl AsFd) {}

/// Descriptors with keys, of which the readable ones take turns. It is readable whenever one of them is.
#[derive(Debug)]
pub struct Poller(OwnedFd);

impl Poller {
    pub fn new() -> io::Result<Self> {
        Ok(Self(OwnedFd::new(Object::Group(Mutex::default()))))
    }

    fn members(&self) -> MutexGuard<'_, Members> {
        let Object::Group(members) = self.0.as_fd().object() else { unreachable!("it is a group") };
        lock(members)
    }

    /// It stays open until it is removed.
    pub fn add(&self, descriptor: impl AsFd, key: u64) -> io::Result<()> {
        self.members().push((descriptor.as_fd().share(), key));
        Ok(())
    }

    pub fn add_for_room(&self, _: impl AsFd, _: u64) -> io::Result<()> {
        only_on_linux()
    }

    pub fn remove(&self, descriptor: impl AsFd) {
        self.members().retain(|(member, _)| !member.as_fd().is(descriptor.as_fd()));
    }

    /// `None` when the time is up.
    pub fn next(&self, time: Option<Duration>) -> io::Result<Option<u64>> {
        let start = Instant::now();
        loop {
            let mut members = self.members();
            if let Some(at) = members.iter().position(|(member, _)| is_ready(member)) {
                members.rotate_left(at + 1);
                return Ok(members.last().map(|(_, key)| *key));
            }
            let left = time.map(|time| time.saturating_sub(start.elapsed()));
            if left == Some(Duration::ZERO) {
                return Ok(None);
            }
            let watched: Members =
                members.iter().map(|(it, key)| (it.as_fd().share(), *key)).collect();
            drop(members);
            sleep(&watched, left);
        }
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
        Ok(Self(OwnedFd::new(Object::Event(event(None)?))))
    }

    fn set(&self, is_set: bool) {
        let Object::Event(event) = self.0.as_fd().object() else { unreachable!("it is an event") };
        set_event(event, is_set);
    }

    pub fn wake(&self) {
        self.set(true);
    }

    pub fn reset(&self) {
        self.set(false);
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
