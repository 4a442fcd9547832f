//! One of our own children: its job, a pipe for each direction, and the pipe of what it prints.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, OwnedHandle};
use std::process::Command;
use std::time::Duration;

use accelkit_model::Logged;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::job::Job;
use super::readiness::{self, Source};
use super::spawn::{self, Spawned};
use super::{Signals, pipe, start};
use crate::Exit;

#[derive(Debug)]
pub(crate) struct Process {
    process: Spawned,
    job: Job,
    orders: File,
    /// These two are kept until their end.
    messages: Option<OwnedHandle>,
    output: Option<OwnedHandle>,
    send_deadline: Duration,
    exit: Option<Exit>,
}

/// How much had come. Never blocks.
fn read(pipe: &mut Option<OwnedHandle>, into: &mut [u8]) -> usize {
    match pipe.as_ref().map(|it| pipe::read_waiting(it.as_handle(), into)) {
        Some(Ok(length @ 1..)) => return length,
        Some(Err(error)) if error.kind() == io::ErrorKind::WouldBlock => {}
        Some(ended) => (_, *pipe) = (ended.logged(), None),
        None => {}
    }
    0
}

/// Sets each of ours that the command neither sets nor removes.
fn inherit_variables(command: &mut Command) {
    for (name, value) in std::env::vars_os() {
        if !command.get_envs().any(|(changed, _)| changed.eq_ignore_ascii_case(&name)) {
            command.env(name, value);
        }
    }
}

impl Process {
    pub(crate) fn spawn(mut command: Command, send_deadline: Duration) -> io::Result<Self> {
        let ((input, orders), (messages, name)) = (pipe::to_child()?, pipe::named_from_child()?);
        let ((output, printed), job) = (pipe::from_child()?, Job::new()?);
        command.env(start::CHANNEL, name);
        inherit_variables(&mut command);
        let streams = [input.as_handle(), printed.as_handle(), printed.as_handle()];
        // With a console of its own, it hears neither a Ctrl-C nor the closing of ours.
        let process = spawn::in_job(&job, &command, streams, CREATE_NO_WINDOW)?;
        let (messages, output) = (Some(messages), Some(output));
        Ok(Self { process, job, orders, messages, output, send_deadline, exit: None })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.pid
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
            // Its descendants go with it.
            self.exit = Exit::so_far(&self.process.handle).inspect(|_| self.job.kill());
        }
        self.exit
    }

    /// Whether anything had come. Never blocks.
    pub(crate) fn read_channel(&mut self, into: &mut Vec<u8>) -> bool {
        let mut chunk = [0; 64 << 10];
        let length = read(&mut self.messages, &mut chunk);
        into.extend_from_slice(&chunk[..length]);
        length > 0
    }

    /// How much had been printed. Never blocks.
    pub(crate) fn read_output(&mut self, into: &mut [u8]) -> usize {
        read(&mut self.output, into)
    }

    /// From now on only its end wakes [`wait`].
    pub(crate) fn stop_reading(&mut self) {
        (self.messages, self.output) = (None, None);
    }

    fn sources(&self) -> impl Iterator<Item = Source<'_>> {
        let pipes = self.messages.iter().chain(&self.output).map(|it| Source::Pipe(it.as_handle()));
        pipes.chain([Source::Signal(self.process.handle.as_handle())])
    }
}

/// A console has no key that suspends a program.
pub(crate) fn suspend_if_asked<'a>(_: &Signals, _: impl Iterator<Item = &'a Process>) {}

pub(crate) fn wait<'a>(children: impl Iterator<Item = &'a Process>, time: Duration) {
    readiness::sleep(&Vec::from_iter(children.flat_map(Process::sources)), Some(time));
}
