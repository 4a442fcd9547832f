//! One of our own children: its job, a pipe for each direction, and the pipe of what it prints.

use std::fs::File;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle, WAIT_TIMEOUT};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, GetCurrentProcess, WaitForSingleObject,
};

use super::handles::checked;
use super::job::Job;
use super::{Exit, Signals, pipe, start};

/// An anonymous pipe cannot be waited on, so it is looked at, ever less often while it stays empty.
const FIRST_PAUSE: Duration = Duration::from_micros(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(16);

#[derive(Debug)]
pub(crate) struct Process {
    process: std::process::Child,
    job: Job,
    orders: File,
    messages: File,
    output: File,
    is_read: bool,
    send_deadline: Duration,
    exit: Option<Exit>,
}

impl Process {
    /// The child does nothing until its first order, which is the handle for its messages. By then it is in
    /// its job, and if we die before that, it finds its input closed.
    pub(crate) fn spawn(mut command: Command, send_deadline: Duration) -> io::Result<Self> {
        // Our scripts take their standard input for a socket.
        if command.get_program() == start::PYTHON {
            let cause = "accelkit's Python parts do not run on Windows yet";
            return Err(io::Error::new(io::ErrorKind::Unsupported, cause));
        }
        let ((input, orders), (messages, theirs)) = (pipe::pair()?, pipe::pair()?);
        let ((output, printed), job) = (pipe::pair()?, Job::new()?);
        pipe::never_wait(&orders)?;
        // With a console of its own, it hears neither a Ctrl-C nor the closing of ours.
        command.creation_flags(CREATE_NO_WINDOW).stdin(input).stdout(printed.try_clone()?);
        let process = command.stderr(printed).spawn()?;
        job.add(&process)?;
        let mut given = null_mut();
        // SAFETY: the handles are open, and the new one is the child's.
        checked(unsafe {
            let (from, to) = (GetCurrentProcess(), process.as_raw_handle());
            DuplicateHandle(
                from,
                theirs.as_raw_handle(),
                to,
                &mut given,
                0,
                0,
                DUPLICATE_SAME_ACCESS,
            )
        })?;
        pipe::write_all(&orders, &given.addr().to_ne_bytes(), send_deadline)?;
        Ok(Self {
            process,
            job,
            orders,
            messages,
            output,
            is_read: true,
            send_deadline,
            exit: None,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        pipe::write_all(&self.orders, bytes, self.send_deadline)
    }

    pub(crate) fn kill(&self) {
        self.job.kill();
    }

    /// Never blocks.
    pub(crate) fn exit(&mut self) -> Option<Exit> {
        if self.exit.is_none() {
            self.exit =
                self.process.try_wait().logged().map_or(Some(Exit::Unknown), |it| it.map(Exit::of));
            // Its descendants go with it.
            self.exit.iter().for_each(|_| self.kill());
        }
        self.exit
    }

    /// Whether anything had come. Never blocks.
    pub(crate) fn read_channel(&mut self, into: &mut Vec<u8>) -> bool {
        let mut chunk = [0; 64 << 10];
        let length = pipe::read_waiting(&self.messages, &mut chunk).logged().unwrap_or(0);
        into.extend_from_slice(&chunk[..length]);
        length > 0
    }

    /// How much had been printed. Never blocks.
    pub(crate) fn read_output(&mut self, into: &mut [u8]) -> usize {
        pipe::read_waiting(&self.output, into).logged().unwrap_or(0)
    }

    /// From now on only its end wakes [`wait`].
    pub(crate) fn stop_reading(&mut self) {
        self.is_read = false;
    }

    fn has_news(&self) -> bool {
        // SAFETY: the handle is open.
        let has_ended =
            || unsafe { WaitForSingleObject(self.process.as_raw_handle(), 0) } != WAIT_TIMEOUT;
        self.is_read && [&self.messages, &self.output].into_iter().any(|it| pipe::waiting(it) > 0)
            || has_ended()
    }
}

/// A console has no key that suspends a program.
pub(crate) fn suspend_if_asked<'a>(_: &Signals, _: impl Iterator<Item = &'a Process>) {}

pub(crate) fn wait<'a>(children: impl Iterator<Item = &'a Process>, time: Duration) {
    let (children, start, mut pause) = (children.collect::<Vec<_>>(), Instant::now(), FIRST_PAUSE);
    while start.elapsed() < time && !children.iter().any(|child| child.has_news()) {
        std::thread::sleep(pause.min(time.saturating_sub(start.elapsed())));
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}
