//! The signals that a launcher only passes on, such as a scheduler's SIGUSR1.
//!
//! They are blocked and read from a signalfd. Threads and children inherit the mask, so no probe dies
//! of one that is sent to every process. Users' commands unblock them before their `exec`.

use std::fmt;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::str::FromStr;

use super::Interruption;

/// All but the real-time ones, those of job control and faults, and those of [`super::Signals`].
const HELD: [(i32, &str); 14] = [
    (libc::SIGQUIT, "QUIT"),
    (libc::SIGABRT, "ABRT"),
    (libc::SIGUSR1, "USR1"),
    (libc::SIGUSR2, "USR2"),
    (libc::SIGALRM, "ALRM"),
    (libc::SIGSTKFLT, "STKFLT"),
    (libc::SIGURG, "URG"),
    (libc::SIGXCPU, "XCPU"),
    (libc::SIGXFSZ, "XFSZ"),
    (libc::SIGVTALRM, "VTALRM"),
    (libc::SIGPROF, "PROF"),
    (libc::SIGWINCH, "WINCH"),
    (libc::SIGIO, "IO"),
    (libc::SIGPWR, "PWR"),
];
const INTERRUPTIONS: [(i32, &str); 3] =
    [(libc::SIGHUP, "HUP"), (libc::SIGINT, "INT"), (libc::SIGTERM, "TERM")];

/// A signal that is meant for the user's command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobSignal(pub(crate) i32);

impl JobSignal {
    /// Whether a scheduler may mean by it that the job should save its work.
    pub fn is_warning(self) -> bool {
        self.0 != libc::SIGWINCH
    }

    /// The status by which shells tell that a signal ended a command.
    pub fn exit_status(self) -> u8 {
        128 + self.0 as u8
    }

    /// To a process, or with a negative number to a group. One that has just ended is no error.
    pub(crate) fn send(self, target: i32) {
        // SAFETY: it takes only integers.
        if unsafe { libc::kill(target, self.0) } < 0 {
            tracing::debug!("{self} did not reach {target}: {}", io::Error::last_os_error());
        }
    }
}

impl From<Interruption> for JobSignal {
    fn from(interruption: Interruption) -> Self {
        Self(interruption.0)
    }
}

impl fmt::Display for JobSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match HELD.iter().chain(&INTERRUPTIONS).find(|(number, _)| *number == self.0) {
            Some((_, name)) => write!(f, "SIG{name}"),
            None if self.0 == libc::SIGRTMIN() => f.write_str("SIGRTMIN"),
            None => write!(f, "SIGRTMIN+{}", self.0 - libc::SIGRTMIN()),
        }
    }
}

impl FromStr for JobSignal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let upper = text.trim().to_uppercase();
        let name = format!("SIG{}", upper.strip_prefix("SIG").unwrap_or(&upper));
        let mut all = held().chain(INTERRUPTIONS.map(|(number, _)| number)).map(Self);
        all.find(|it| it.to_string() == name || (name == "SIGRTMAX" && it.0 == libc::SIGRTMAX()))
            .ok_or("name a signal that can be passed on, such as SIGTERM, SIGUSR1 or SIGRTMIN+1")
    }
}

fn held() -> impl Iterator<Item = i32> {
    HELD.into_iter().map(|(number, _)| number).chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

fn held_set() -> libc::sigset_t {
    // SAFETY: all zeros is an empty set, and each number is a signal's.
    unsafe {
        let mut set = std::mem::zeroed();
        held().for_each(|number| _ = libc::sigaddset(&mut set, number));
        set
    }
}

/// From now on these signals wait to be read. Call it before any thread or child is started.
pub fn hold_job_signals() {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_BLOCK, &held_set(), std::ptr::null_mut()) };
}

/// It is async-signal-safe.
pub(crate) fn release_job_signals() {
    // SAFETY: the set is valid, and the old one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_UNBLOCK, &held_set(), std::ptr::null_mut()) };
}

/// Reads the held signals of whichever process uses it, so a forked copy reads its own.
#[derive(Debug)]
pub(crate) struct SignalReader(OwnedFd);

impl SignalReader {
    pub(crate) fn open() -> io::Result<Self> {
        // SAFETY: the set is valid, and a descriptor that is returned is new.
        unsafe {
            match libc::signalfd(-1, &held_set(), libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) {
                ..0 => Err(io::Error::last_os_error()),
                number => Ok(Self(OwnedFd::from_raw_fd(number))),
            }
        }
    }

    /// Those that have come. Never blocks.
    pub(crate) fn take(&self) -> impl Iterator<Item = JobSignal> {
        std::iter::from_fn(|| {
            let mut info = [0; size_of::<libc::signalfd_siginfo>()];
            rustix::io::read(&self.0, &mut info).ok()?;
            info.first_chunk().map(|number| JobSignal(i32::from_ne_bytes(*number)))
        })
    }
}

impl AsFd for SignalReader {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
