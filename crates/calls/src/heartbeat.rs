//! A page of shared memory by which any caller can tell how a worker is.
//!
//! The parent writes the worker's death there. A thread in the worker that needs no interpreter
//! answers when asked, so a busy worker differs from a stopped one, and an idle one sleeps.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use accelkit_os::memory::Shared;
use accelkit_os::{Exit, futex};

const ASKED: usize = 0;
const ANSWERED: usize = 1;
const DEATHS: usize = 2;
const LAST_EXIT: usize = 3;
/// Which life has got as far as answering, counting from 1.
const AWAKE: usize = 4;
const LIVES: usize = 5;
const REACH: usize = 6;
const WORDS: usize = 7;

/// Where the process is, as seen from this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Reach {
    Local,
    Remote,
    /// The connection to its host has ended.
    Disconnected,
    /// Its host has not answered in time.
    Silent,
}

/// What a page says, for its mirror on another host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(super) struct Status {
    pub answered: u32,
    pub deaths: u32,
    pub last_exit: u32,
    pub awake: u32,
    pub lives: u32,
    pub reach: Reach,
}

#[derive(Clone, Debug)]
pub struct Heartbeat(pub Arc<Shared>);

impl Heartbeat {
    pub fn new() -> io::Result<Self> {
        Shared::new(4 * WORDS).map(Self)
    }

    fn word(&self, at: usize) -> &AtomicU32 {
        &self.0.words()[at]
    }

    /// In the worker: starts the thread that answers.
    pub fn beat(&self) -> io::Result<()> {
        let heartbeat = self.clone();
        let answer = move || loop {
            let asked = heartbeat.word(ASKED).load(SeqCst);
            heartbeat.word(ANSWERED).store(asked, SeqCst);
            futex::sleep(heartbeat.word(ASKED), asked, None);
        };
        std::thread::Builder::new().name("accelkit-heartbeat".into()).spawn::<_, ()>(answer)?;
        self.word(AWAKE).store(self.deaths() + 1, SeqCst);
        Ok(())
    }

    pub fn is_awake(&self) -> bool {
        self.word(AWAKE).load(SeqCst) > self.deaths()
    }

    /// Asks again, and returns a number that has changed if the worker answered since the last time.
    pub fn feel(&self) -> u32 {
        let answered = self.word(ANSWERED).load(SeqCst);
        futex::wake_all(self.word(ASKED), self.word(ASKED).fetch_add(1, SeqCst));
        answered
    }

    pub fn note_death(&self, exit: Exit) {
        self.word(LAST_EXIT).store(exit.to_word(), SeqCst);
        futex::wake_all(self.word(DEATHS), self.word(DEATHS).fetch_add(1, SeqCst));
    }

    pub fn deaths(&self) -> u32 {
        self.word(DEATHS).load(SeqCst)
    }

    /// Sleeps unless there have been more than `seen`. It may return early.
    pub fn await_death(&self, seen: u32, at_most: Option<Duration>) {
        futex::sleep(self.word(DEATHS), seen, at_most);
    }

    pub fn last_exit(&self) -> Exit {
        Exit::from_word(self.word(LAST_EXIT).load(SeqCst))
    }

    /// The parent's count of the deaths after which it is not started again, or 0 once it is closed.
    pub fn lives(&self) -> &AtomicU32 {
        self.word(LIVES)
    }

    pub fn reach(&self) -> Reach {
        let all = [Reach::Local, Reach::Remote, Reach::Disconnected, Reach::Silent];
        all.get(self.word(REACH).load(SeqCst) as usize).copied().unwrap_or(Reach::Local)
    }

    /// Other memory that goes to another host is at least a page long.
    pub(super) fn in_memory(memory: &Arc<Shared>) -> Option<Self> {
        (memory.bytes() == 4 * WORDS).then(|| Self(memory.clone()))
    }

    pub(super) fn asked(&self) -> u32 {
        self.word(ASKED).load(SeqCst)
    }

    pub(super) fn status(&self) -> Status {
        // A death is written last, so it is read first.
        let [deaths, last_exit, answered, awake, lives] =
            [DEATHS, LAST_EXIT, ANSWERED, AWAKE, LIVES].map(|at| self.word(at).load(SeqCst));
        Status { answered, deaths, last_exit, awake, lives, reach: self.reach() }
    }

    pub(super) fn set_status(&self, status: Status) {
        let Status { answered, deaths, last_exit, awake, lives, reach } = status;
        let words = [(ANSWERED, answered), (LAST_EXIT, last_exit), (AWAKE, awake), (LIVES, lives)];
        for (at, value) in words.into_iter().chain([(REACH, reach as u32)]) {
            self.word(at).store(value, SeqCst);
        }
        let before = self.word(DEATHS).swap(deaths, SeqCst);
        if before != deaths {
            futex::wake_all(self.word(DEATHS), before);
        }
    }
}
