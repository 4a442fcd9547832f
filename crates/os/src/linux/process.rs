//! One of our own children: its process group, its socket and the pipe of what it prints.

use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use accelkit_model::Logged;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};
use rustix::process::{
    Pid, PidfdFlags, Signal, WaitId, WaitIdOptions, kill_process_group, pidfd_open, waitid,
};

use super::Signals;
use super::lifeline::Lifeline;
use crate::Exit;

/// How often to look for exits on a kernel without pidfd.
const EXIT_POLL: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub(crate) struct Process {
    process: std::process::Child,
    pidfd: Option<OwnedFd>,
    channel: UnixStream,
    channel_open: bool,
    output: Option<OwnedFd>,
    exit: Option<Exit>,
    /// A forked copy of the parent must leave the child alone.
    parent: u32,
    _lifeline: Lifeline,
}

impl Process {
    pub(crate) fn spawn(mut command: Command, send_deadline: Duration) -> io::Result<Self> {
        let (channel, theirs) = UnixStream::pair()?;
        channel.set_write_timeout(Some(send_deadline))?;
        let (output, output_writer) = super::descriptor::pipe()?;
        let lifeline = Lifeline::attach(&mut command)?;
        command.stdin(OwnedFd::from(theirs)).stdout(output_writer.try_clone()?);
        let process = command.stderr(output_writer).spawn()?;
        Ok(Self {
            pidfd: pidfd_open(Pid::from_child(&process), PidfdFlags::empty()).logged(),
            process,
            channel,
            channel_open: true,
            output: Some(output),
            exit: None,
            parent: std::process::id(),
            _lifeline: lifeline,
        })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.id()
    }

    pub(crate) fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.channel.write_all(bytes)
    }

    pub(crate) fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        // Once the child is collected its number may belong to a stranger.
        if self.exit.is_none() && self.parent == std::process::id() {
            let _ = kill_process_group(Pid::from_child(&self.process), signal);
        }
    }

    /// Never blocks.
    pub(crate) fn exit(&mut self) -> Option<Exit> {
        if self.exit.is_some() {
            return self.exit;
        }
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        self.exit = match waitid(WaitId::Pid(Pid::from_child(&self.process)), options) {
            Ok(None) | Err(Errno::INTR) => None,
            Ok(Some(status)) => {
                // Its descendants go with it, while its number still names their group.
                self.signal(Signal::KILL);
                self.process.wait().logged();
                let code = status.exit_status().map(Exit::Code);
                code.or(status.terminating_signal().map(Exit::Signal))
            }
            Err(_) => Some(Exit::Unknown),
        };
        self.exit
    }

    /// Whether anything had come. Never blocks.
    pub(crate) fn read_channel(&mut self, into: &mut Vec<u8>) -> bool {
        let mut chunk = [0; 16 << 10];
        match recv(&self.channel, &mut chunk, RecvFlags::DONTWAIT) {
            Ok((length @ 1.., _)) => {
                into.extend_from_slice(&chunk[..length]);
                return true;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(_) | Err(_) => self.channel_open = false,
        }
        false
    }

    /// How much had been printed. Never blocks.
    pub(crate) fn read_output(&mut self, into: &mut [u8]) -> usize {
        match self.output.as_ref().map(|output| rustix::io::read(output, into)) {
            Some(Ok(length @ 1..)) => return length,
            None | Some(Err(Errno::AGAIN | Errno::INTR)) => {}
            Some(Ok(_) | Err(_)) => self.output = None,
        }
        0
    }

    /// From now on only its end wakes [`wait`].
    pub(crate) fn stop_reading(&mut self) {
        (self.channel_open, self.output) = (false, None);
    }

    fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let channel = self.channel_open.then(|| self.channel.as_fd());
        channel.into_iter().chain(self.output.iter().chain(&self.pidfd).map(AsFd::as_fd))
    }
}

pub(crate) fn suspend_if_asked<'a>(
    signals: &Signals,
    children: impl Iterator<Item = &'a Process> + Clone,
) {
    if signals.take_suspension() {
        children.clone().for_each(|child| child.signal(Signal::STOP));
        let _ = signal_hook::low_level::raise(libc::SIGSTOP);
        children.for_each(|child| child.signal(Signal::CONT));
    }
}

pub(crate) fn wait<'a>(children: impl Iterator<Item = &'a Process>, mut time: Duration) {
    let mut watched = Vec::new();
    for child in children {
        watched.extend(child.descriptors().map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        if child.pidfd.is_none() {
            time = time.min(EXIT_POLL);
        }
    }
    let _ = poll(&mut watched, Timespec::try_from(time).ok().as_ref());
}
