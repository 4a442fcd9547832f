//! Caps on a sandbox's processes and memory, kept by a thread of the parent.
//!
//! `RLIMIT_NPROC` counts all of a user's threads and ignores root, and a cgroup takes privilege. So
//! each fork waits for this thread's answer. `RLIMIT_DATA` holds for one process's private memory
//! only, so the thread also adds up what is resident.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::retry_on_intr;

use crate::linux::Private;
use crate::linux::process_tree::resident_bytes;
use crate::sandbox_policy::Caps;
use crate::sysroot::Sysroot;

const MEMORY_INTERVAL: Duration = Duration::from_millis(100);
/// How long a fork that would be refused waits for earlier ones to show their outcome.
const SETTLING: Duration = Duration::from_secs(1);

impl Caps {
    pub(super) fn is_any(&self) -> bool {
        self.memory.is_some() || self.max_processes.is_some()
    }

    /// Until the group has ended. If the thread fails, the group is killed.
    pub(super) fn enforce(
        self,
        listener: Private,
        leader: u32,
        kill: impl FnOnce() + Send + 'static,
        exceeded: impl FnOnce(u64) + Send + 'static,
    ) -> io::Result<()> {
        let mut group = Group { leader, members: vec![leader], forking: HashMap::new() };
        let watch = move || {
            self.watch(&listener, &mut group).logged().flatten().map(exceeded);
            kill();
        };
        std::thread::Builder::new().name("accelkit-caps".into()).spawn(watch).map(drop)
    }

    /// Returns the bytes held if they are too many.
    fn watch(self, listener: &Private, group: &mut Group) -> io::Result<Option<u64>> {
        let interval = self.memory.and(Timespec::try_from(MEMORY_INTERVAL).ok());
        let mut measured = Instant::now();
        loop {
            let mut watched = [PollFd::new(listener, PollFlags::IN)];
            retry_on_intr(|| poll(&mut watched, interval.as_ref()))?;
            if watched[0].revents().contains(PollFlags::IN) {
                answer(listener, |thread| group.admit(thread, self.max_processes))?;
            } else if !watched[0].revents().is_empty() {
                return Ok(None);
            }
            if let Some(cap) = self.memory.filter(|_| measured.elapsed() >= MEMORY_INTERVAL) {
                let held = group.resident_bytes()?;
                if held > cap {
                    return Ok(Some(held));
                }
                measured = Instant::now();
            }
        }
    }
}

/// Takes one waiting fork, and lets it go on or fail with `EAGAIN`.
fn answer(listener: &Private, admit: impl FnOnce(u32) -> io::Result<bool>) -> io::Result<()> {
    let listener = listener.as_fd().as_raw_fd();
    let failure = || match io::Error::last_os_error() {
        // The thread was interrupted or killed meanwhile.
        error if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINTR)) => Ok(()),
        error => Err(error),
    };
    // SAFETY: zeros are a valid request, and each command gets the structure that it is declared with.
    unsafe {
        let mut request: libc::seccomp_notif = std::mem::zeroed();
        if libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut request) < 0 {
            return failure();
        }
        let go_on = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
        let (error, flags) = if admit(request.pid)? { (0, go_on) } else { (-libc::EAGAIN, 0) };
        let mut response = libc::seccomp_notif_resp { id: request.id, val: 0, error, flags };
        while libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut response) < 0 {
            if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
                return failure();
            }
        }
    }
    Ok(())
}

struct Group {
    leader: u32,
    members: Vec<u32>,
    /// Threads whose fork was admitted and may not have finished, with their user time then.
    forking: HashMap<u32, Option<u64>>,
}

/// Whether a thread may be inside a fork, as one that sleeps or has ended is not, and its user time.
fn activity(thread: u32) -> Option<(bool, u64)> {
    let stat = Sysroot::new(format!("/proc/{thread}/task/{thread}/stat")).text();
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((matches!(fields.next()?, "R" | "D"), fields.nth(10)?.parse().ok()?))
}

impl Group {
    fn refresh(&mut self) -> io::Result<()> {
        // In this order, a new process is in one list or the other.
        self.forking.retain(|&thread, then| {
            activity(thread).is_some_and(|(is_busy, time)| is_busy && Some(time) == *then)
        });
        // SAFETY: it takes only an integer. rustix's own refuses the group 0 of the kernel's threads.
        let is_member = |&pid: &u32| unsafe { libc::getpgid(pid as i32) } == self.leader as i32;
        let names = Sysroot::new("/proc").entries()?;
        self.members = names.iter().filter_map(|it| it.parse().ok()).filter(is_member).collect();
        Ok(())
    }

    fn admit(&mut self, thread: u32, cap: Option<usize>) -> io::Result<bool> {
        self.forking.remove(&thread);
        let start = Instant::now();
        while let Some(cap) = cap {
            self.refresh()?;
            if self.members.len() + self.forking.len() < cap {
                break;
            }
            if self.members.len() >= cap || start.elapsed() >= SETTLING {
                return Ok(false);
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.forking.insert(thread, activity(thread).map(|(_, time)| time));
        Ok(true)
    }

    fn resident_bytes(&mut self) -> io::Result<u64> {
        if !self.forking.is_empty() || self.members.len() > 1 {
            self.refresh()?;
        }
        let folder = |pid| Sysroot::new(format!("/proc/{pid}"));
        Ok(resident_bytes(&self.members.iter().map(folder).collect::<Vec<_>>()))
    }
}
