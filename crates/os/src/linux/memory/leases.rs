//! Tells when no process holds some shared memory any more.
//!
//! A GPU's memory must not be freed while another process maps it. So a byte of shared memory travels
//! with its handle, and the kernel counts the holders, those that die and messages in flight included.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::retry_on_intr;

use crate::memory::Shared;

#[derive(Debug)]
pub struct Leases(OwnedFd);

impl Leases {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC)?))
    }

    /// Returns the number by which [`Self::released`] will name it.
    pub fn watch(&self, lease: &Shared) -> io::Result<i32> {
        let file = lease.descriptor()?;
        let path = format!("/proc/thread-self/fd/{}", file.as_fd().as_raw_fd());
        Ok(inotify::add_watch(&self.0, path, WatchFlags::DELETE_SELF)?)
    }

    /// Waits until some have lost their last holder. `None` means that news was lost: ask
    /// [`Self::watched`].
    pub fn released(&self) -> io::Result<Option<Vec<i32>>> {
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let (mut reader, mut gone) = (inotify::Reader::new(&self.0, &mut buffer), Some(Vec::new()));
        loop {
            let (events, number) =
                retry_on_intr(|| reader.next().map(|it| (it.events(), it.wd())))?;
            gone = gone.filter(|_| !events.contains(ReadFlags::QUEUE_OVERFLOW));
            if let Some(gone) = gone.as_mut().filter(|_| events.contains(ReadFlags::DELETE_SELF)) {
                gone.push(number);
            }
            if reader.is_buffer_empty() {
                return Ok(gone);
            }
        }
    }

    /// Those that still have a holder.
    pub fn watched(&self) -> io::Result<Vec<i32>> {
        let text = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", self.0.as_raw_fd()))?;
        let number = |line: &str| {
            i32::from_str_radix(line.strip_prefix("inotify wd:")?.split(' ').next()?, 16).ok()
        };
        Ok(text.lines().filter_map(number).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lease_is_released_by_its_last_holder() {
        let leases = Leases::new().unwrap();
        let [first, second] = [(); 2].map(|()| Shared::new(1).unwrap());
        let numbers = [&first, &second].map(|it| leases.watch(it).unwrap());
        let other_holder = first.descriptor().unwrap().as_fd().try_clone_to_owned().unwrap();
        drop((first, second));
        assert_eq!(leases.released().unwrap(), Some(vec![numbers[1]]));
        assert_eq!(leases.watched().unwrap(), [numbers[0]]);
        drop(other_holder);
        assert_eq!(leases.released().unwrap(), Some(vec![numbers[0]]));
    }
}
