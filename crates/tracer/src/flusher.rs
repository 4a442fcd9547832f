//! Has each tracer deliver its records: every so often, when a profile ends, and at exit.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::linux::{self, PerProcess, lock};
use crate::record::{Api, Record, State};
use crate::spool;

/// About what a crash can lose.
const PERIOD: Duration = Duration::from_millis(50);
/// Work may be waiting for something that the program does only later.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Periodic,
    /// A profile begins or ends, and work that is under way is waited for.
    Boundary,
    /// Nothing may be waited for.
    Exit,
}

type Flush = fn(Occasion);

#[derive(Default)]
struct Flusher {
    /// Locked only briefly, since runtimes register while they hold locks of their own.
    tracers: Mutex<Vec<(Api, Flush)>>,
    /// Locked for the whole of a flush.
    has_exited: Mutex<bool>,
}

static FLUSHER: PerProcess<Flusher> = PerProcess::new();

/// Call it after the vendor's library has started, so that our exit handler runs before its own.
pub fn register(api: Api, flush_tracer: Flush) {
    extern "C" fn at_exit() {
        flush(Occasion::Exit);
    }
    let repeat = || {
        loop {
            std::thread::sleep(PERIOD);
            flush(Occasion::Periodic);
        }
    };
    let mut tracers = lock(&FLUSHER.get().tracers);
    if tracers.iter().any(|(known, _)| *known == api) {
        return;
    }
    if tracers.is_empty()
        && let Err(error) = linux::spawn(repeat)
    {
        spool::set_status(api, State::Unavailable, &format!("no thread could be started: {error}"));
    }
    tracers.push((api, flush_tracer));
    linux::at_exit(at_exit);
}

pub fn flush(occasion: Occasion) {
    let mut has_exited = lock(&FLUSHER.get().has_exited);
    if *has_exited {
        return;
    }
    *has_exited = occasion == Occasion::Exit;
    let tracers = lock(&FLUSHER.get().tracers).clone();
    for (api, flush_tracer) in tracers {
        flush_tracer(occasion);
        if occasion != Occasion::Periodic {
            spool::write(Record::Status { api, state: State::Flushed, text: b"" });
        }
    }
}

/// Calls `deliver` once, or at a boundary until it answers that nothing is left.
pub fn until_delivered(occasion: Occasion, mut deliver: impl FnMut() -> bool) {
    let start = Instant::now();
    while !deliver() && occasion == Occasion::Boundary && start.elapsed() < PATIENCE {
        std::thread::sleep(Duration::from_millis(1));
    }
}
