//! The console's events, turned into flags that a supervisor reads. Each has the number of the signal
//! that it resembles, which decides the exit status.

use std::str::FromStr;
use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use std::{fmt, io};

use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};
use windows_sys::core::BOOL;

use super::handles::checked;

/// The console tells all its processes at once.
pub const SIGNAL_SPREAD: Duration = Duration::ZERO;

const CLOSED: u8 = 1;
const CTRL_C: u8 = 2;
const CTRL_BREAK: u8 = 3;
const TERMINATE: u8 = 15;

static LISTENERS: Mutex<Vec<Weak<AtomicU8>>> = Mutex::new(Vec::new());

/// An event that asked this process to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interruption(u8);

impl Interruption {
    pub fn name(self) -> &'static str {
        match self.0 {
            CTRL_C => "Ctrl-C",
            CTRL_BREAK => "Ctrl-Break",
            CLOSED => "the closing of the console",
            _ => "a request to end",
        }
    }

    pub fn exit_status(self) -> u8 {
        128 + self.0
    }
}

/// The events received so far. The default value installs no handler and never sees one.
#[derive(Clone, Debug, Default)]
pub struct Signals(Arc<AtomicU8>);

/// It runs on a thread of its own.
unsafe extern "system" fn on_event(event: u32) -> BOOL {
    let number = match event {
        CTRL_C_EVENT => CTRL_C,
        CTRL_BREAK_EVENT => CTRL_BREAK,
        _ => CLOSED,
    };
    let listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner).clone();
    listeners.iter().filter_map(Weak::upgrade).for_each(|it| it.store(number, Ordering::Relaxed));
    // After a closing, the process is ended as soon as this returns, and otherwise some seconds later.
    if number == CLOSED {
        std::thread::sleep(Duration::MAX);
    }
    1
}

impl Signals {
    pub fn install() -> io::Result<Self> {
        let signals = Self::default();
        let mut listeners = LISTENERS.lock().unwrap_or_else(PoisonError::into_inner);
        if listeners.is_empty() {
            // SAFETY: the handler lives as long as the program.
            checked(unsafe { SetConsoleCtrlHandler(Some(on_event), 1) })?;
        }
        listeners.push(Arc::downgrade(&signals.0));
        Ok(signals)
    }

    pub fn interruption(&self) -> Option<Interruption> {
        Some(Interruption(self.0.load(Ordering::Relaxed))).filter(|it| it.0 != 0)
    }

    /// As [`Self::interruption`], and then waits for another.
    pub fn take_interruption(&self) -> Option<Interruption> {
        Some(Interruption(self.0.swap(0, Ordering::Relaxed))).filter(|it| it.0 != 0)
    }

    /// Acts as a Ctrl-C would, for a caller that handles events itself.
    pub fn interrupt(&self) {
        self.0.store(CTRL_C, Ordering::Relaxed);
    }
}

/// An event that is meant for the user's command, which gets each as a Ctrl-Break.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct JobSignal(Interruption);

impl JobSignal {
    pub fn is_warning(self) -> bool {
        true
    }

    pub fn exit_status(self) -> u8 {
        self.0.exit_status()
    }
}

impl From<Interruption> for JobSignal {
    fn from(interruption: Interruption) -> Self {
        Self(interruption)
    }
}

impl fmt::Display for JobSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

impl FromStr for JobSignal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let upper = text.trim().to_uppercase();
        Ok(Self(Interruption(match upper.strip_prefix("SIG").unwrap_or(&upper) {
            "HUP" => CLOSED,
            "INT" => CTRL_C,
            "QUIT" | "BREAK" => CTRL_BREAK,
            "TERM" => TERMINATE,
            _ => return Err("Windows has only SIGINT, SIGBREAK, SIGQUIT, SIGHUP and SIGTERM"),
        })))
    }
}

/// There is no event that is only passed on.
pub fn hold_job_signals() {}
