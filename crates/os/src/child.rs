//! The parent's side of a child: its messages, its output and its end.

use std::io;
use std::process::Command;
use std::time::{Duration, Instant};

use accelkit_model::{Logged, printable};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::recording::{self, Entry, Note};
use crate::system::Signals;
use crate::system::process::{self, Process};
use crate::{Exit, Stopwatch, log};

const MESSAGE_LIMIT: usize = 64 << 20;
const OUTPUT_KEPT: usize = 2048;
const SEND_DEADLINE: Duration = Duration::from_secs(3);
/// A process stuck in a driver call may never die, so it is waited for only this long.
const REAP_DEADLINE: Duration = Duration::from_millis(500);
const REAP_POLL: Duration = Duration::from_millis(20);
/// How often to look for a signal while waiting for an answer.
const ANSWER_POLL: Duration = Duration::from_millis(50);

#[derive(Debug, PartialEq)]
pub enum Event<T> {
    Message(T),
    /// The child sent something that is not a message.
    Garbled(String),
    /// The last event, after every message that the child sent.
    Exited(Exit),
}

/// Why a child gave no answer.
#[derive(Debug, PartialEq)]
pub enum Silence {
    Garbled(String),
    Exited(Exit),
    Interrupted,
    Late,
}

/// A running child. Dropping it kills the child and its descendants.
#[derive(Debug)]
pub struct Child {
    process: Process,
    inbox: Vec<u8>,
    output_tail: Vec<u8>,
    exit_reported: bool,
    killed_at: Option<Instant>,
}

impl Child {
    pub(crate) fn spawn(command: Command) -> io::Result<Self> {
        Ok(Self {
            process: Process::spawn(command, SEND_DEADLINE)?,
            inbox: Vec::new(),
            output_tail: Vec::new(),
            exit_reported: false,
            killed_at: None,
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.pid()
    }

    pub fn send<T: Serialize>(&mut self, message: &T) -> io::Result<()> {
        self.process.send(&crate::parent::encode(message)?)
    }

    /// The next event, if there is one. Never blocks. Call it until `None` before [`wait`].
    pub fn next_event<T: DeserializeOwned>(&mut self) -> Option<Event<T>> {
        // Looking for the exit first means that whatever was sent before it is read below.
        let exit = self.process.exit();
        self.read_output();
        let mut searched = 0;
        loop {
            if let Some(at) = self.inbox[searched..].iter().position(|&byte| byte == b'\n') {
                let line: Vec<u8> = self.inbox.drain(..=searched + at).collect();
                if pass_on(&line) {
                    searched = 0;
                    continue;
                }
                let parsed = serde_json::from_slice(&line);
                return Some(parsed.map_or_else(|e| Event::Garbled(e.to_string()), Event::Message));
            }
            searched = self.inbox.len();
            if searched > MESSAGE_LIMIT {
                self.inbox.clear();
                return Some(Event::Garbled("the message has no end".to_owned()));
            }
            if !self.process.read_channel(&mut self.inbox) {
                break;
            }
        }
        let exit = exit.filter(|_| !self.exit_reported)?;
        self.exit_reported = true;
        tracing::debug!("child {} ended: {exit:?}", self.pid());
        if self.killed_at.is_none() {
            recording::keep(Note { pid: self.pid(), thread: 0, entry: Entry::Crashed });
        }
        Some(Event::Exited(exit))
    }

    /// The next event, or `None` if there is none in time.
    pub fn next_event_within<T: DeserializeOwned>(&mut self, time: Duration) -> Option<Event<T>> {
        let start = Instant::now();
        loop {
            match (self.next_event(), time.checked_sub(start.elapsed())) {
                (None, Some(left)) if !self.exit_reported => wait([&*self], left),
                (event, _) => return event,
            }
        }
    }

    /// The next message, unless a signal comes first or `waited` reaches the deadline.
    pub fn answer<T: DeserializeOwned>(
        &mut self,
        waited: &mut Stopwatch,
        deadline: Duration,
        signals: &Signals,
    ) -> Result<T, Silence> {
        loop {
            match self.next_event_within(ANSWER_POLL) {
                Some(Event::Message(answer)) => return Ok(answer),
                Some(Event::Garbled(cause)) => return Err(Silence::Garbled(cause)),
                Some(Event::Exited(exit)) => return Err(Silence::Exited(exit)),
                None if signals.interruption().is_some() => return Err(Silence::Interrupted),
                None if waited.read() >= deadline => return Err(Silence::Late),
                None => {}
            }
        }
    }

    /// The end of what the child printed. It is untrusted text.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&self.output_tail).trim().to_owned()
    }

    /// Kills the child and its descendants without waiting. Its messages can still be read.
    pub fn kill(&mut self) {
        self.process.kill();
        self.killed_at.get_or_insert_with(Instant::now);
    }

    /// Reads one pipeful at most, so that a child which never stops printing cannot hold us.
    fn read_output(&mut self) {
        let mut chunk = [0; 64 << 10];
        let length = self.process.read_output(&mut chunk);
        if length > 0 {
            tracing::debug!("child {} printed: {}", self.pid(), printable(&chunk[..length]));
            self.output_tail.extend_from_slice(&chunk[..length]);
            self.output_tail.drain(..self.output_tail.len().saturating_sub(OUTPUT_KEPT));
        }
    }
}

/// Whether a line is part of the child's log or of its recording, and no message.
fn pass_on(line: &[u8]) -> bool {
    match line {
        [log::MARK, json @ ..] => _ = serde_json::from_slice(json).logged().map(log::write),
        [recording::MARK, json @ ..] => {
            _ = serde_json::from_slice(json).logged().map(recording::keep);
        }
        _ => return false,
    }
    true
}

impl Signals {
    /// After a Ctrl-Z, stops the children and this process, and returns when it is continued.
    pub fn suspend_if_asked<'a>(&self, children: impl Iterator<Item = &'a Child> + Clone) {
        process::suspend_if_asked(self, children.map(|child| &child.process));
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
        self.process.stop_reading();
        while self.process.exit().is_none()
            && self.killed_at.is_some_and(|at| at.elapsed() < REAP_DEADLINE)
        {
            wait([&*self], REAP_POLL);
        }
    }
}

/// Sleeps until one of the children may have an event, a signal arrives, or the time is up.
pub fn wait<'a>(children: impl IntoIterator<Item = &'a Child>, time: Duration) {
    let living = children.into_iter().filter(|child| !child.exit_reported);
    process::wait(living.map(|child| &child.process), time);
}
