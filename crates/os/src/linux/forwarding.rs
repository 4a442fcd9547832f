//! Holds back a signal that the user's command has had from the sender too.
//!
//! A terminal signals a whole process group, and a scheduler may signal every process of a job. No
//! process can see which signals another has had, so an idle child is kept where the command is, with
//! every signal blocked. What is pending in it has reached the command as well. It is `cat`, which
//! `pkill accelkit` does not match. Without it, every signal is passed on.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use accelkit_model::Logged;

use super::JobSignal;
use crate::sysroot::field;

/// How long a sender may take to signal all of a job's processes.
pub const SIGNAL_SPREAD: Duration = Duration::from_millis(100);

/// The process group of the user's command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Group {
    Ours,
    Separate,
}

/// A signal whose time to be passed on has come.
#[derive(Debug)]
pub(crate) struct Due<T> {
    pub signal: JobSignal,
    pub target: T,
    pub was_broadcast: bool,
}

#[derive(Debug)]
pub(crate) struct Forwarding<T> {
    group: Group,
    sentinel: Option<Sentinel>,
    queue: Vec<(Instant, Due<T>)>,
}

impl<T> Forwarding<T> {
    /// Call it once the command has started, which then misses nothing that the sentinel gets.
    pub(crate) fn start(group: Group) -> Self {
        Self { group, sentinel: Sentinel::start(group), queue: Vec::new() }
    }

    pub(crate) fn push(&mut self, signal: JobSignal, target: T) {
        let due = Due { signal, target, was_broadcast: false };
        self.queue.push((Instant::now() + SIGNAL_SPREAD, due));
    }

    /// How long it is until the next is due.
    pub(crate) fn next_in(&self) -> Option<Duration> {
        self.queue.first().map(|(at, _)| at.saturating_duration_since(Instant::now()))
    }

    pub(crate) fn take_due(&mut self) -> Vec<Due<T>> {
        let count = self.queue.partition_point(|(at, _)| *at <= Instant::now());
        if count > 0 {
            // A pending signal cannot be cleared from outside, so each sentinel is read once.
            let pending = self.sentinel.take().and_then(Sentinel::pending).unwrap_or(0);
            self.sentinel = Sentinel::start(self.group);
            for (_, due) in &mut self.queue {
                due.was_broadcast |= pending >> (due.signal.0 - 1) & 1 == 1;
            }
        }
        self.queue.drain(..count).map(|(_, due)| due).collect()
    }
}

/// It ends when its standard input closes, and so with this process.
#[derive(Debug)]
struct Sentinel(Child);

impl Sentinel {
    fn start(group: Group) -> Option<Self> {
        let mut command = Command::new("cat");
        if group == Group::Separate {
            command.process_group(0);
        }
        // SAFETY: the closure makes only async-signal-safe calls, on a set of its own.
        unsafe {
            command.pre_exec(|| {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_SETMASK, &all, std::ptr::null_mut());
                Ok(())
            })
        };
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        command.spawn().logged().map(Self)
    }

    /// A bit for each signal, from SIGHUP's up.
    fn pending(mut self) -> Option<u64> {
        self.is_running().then_some(())?;
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).logged()?;
        u64::from_str_radix(field(&status, "ShdPnd")?.trim(), 16).logged()
    }

    /// A supervisor may have collected it, and its pid may then be another's.
    fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        if self.is_running() {
            self.0.kill().and_then(|()| self.0.wait()).logged();
        }
    }
}
