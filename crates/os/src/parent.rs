//! The child's side of the channel. Messages are lines of JSON.

use std::io::{self, BufRead, BufReader, Write};
use std::sync::{Mutex, PoisonError};

use accelkit_model::Logged;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::system::start::{self, Channel};
use crate::{log, recording};

/// The connection to the process that started this one. Threads may share it.
#[derive(Debug)]
pub struct Parent {
    reader: Mutex<BufReader<Channel>>,
    writer: Mutex<Channel>,
}

impl Parent {
    /// Takes over the channel that arrived as standard input, which is empty afterwards.
    pub fn connect() -> io::Result<Self> {
        let (reader, writer) = start::connect()?;
        Ok(Self { reader: Mutex::new(BufReader::new(reader)), writer: Mutex::new(writer) })
    }

    /// Sends this process's log and its recording to the parent from now on, if the parent keeps them.
    pub fn with_log(self) -> &'static Self {
        let parent: &'static Self = Box::leak(Box::new(self));
        let forward = |line| parent.send_marked(log::MARK, &line);
        recording::forward_if_asked(|note| parent.send_marked(recording::MARK, &note));
        log::requested().and_then(|filter| log::start(&filter, forward).logged());
        parent
    }

    /// Waits for a message. `None` means that the parent has closed the channel.
    pub fn receive<T: DeserializeOwned>(&self) -> io::Result<Option<T>> {
        let mut line = String::new();
        let mut reader = self.reader.lock().unwrap_or_else(PoisonError::into_inner);
        if reader.read_line(&mut line)? == 0 {
            return Ok(None);
        }
        Ok(Some(serde_json::from_str(&line)?))
    }

    /// Sends a message. With nobody left to tell, the process ends at once.
    pub fn send<T: Serialize>(&self, message: &T) {
        self.write(encode(message));
    }

    fn send_marked<T: Serialize>(&self, mark: u8, message: &T) {
        self.write(encode(message).map(|json| [&[mark], &json[..]].concat()));
    }

    fn write(&self, line: io::Result<Vec<u8>>) {
        let mut writer = self.writer.lock().unwrap_or_else(PoisonError::into_inner);
        if line.and_then(|line| writer.write_all(&line)).is_err() {
            Self::leave(1);
        }
    }

    /// Makes a panic in any thread end the process, which would otherwise look alive but idle.
    pub fn leave_on_panic() {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            Self::leave(101);
        }));
    }

    /// Ends this process without exit handlers, in which vendor libraries hang and crash.
    pub fn leave(status: i32) -> ! {
        start::leave(status)
    }
}

pub(crate) fn encode<T: Serialize>(message: &T) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}
