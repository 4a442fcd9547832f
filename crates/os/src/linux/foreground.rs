//! A user's own command, which keeps our terminal and our process group.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use accelkit_model::{EnvChange, Logged};
use rustix::process::{
    Pid, Signal, getpgid, getpgrp, kill_process, set_parent_process_death_signal,
};

use super::forwarding::{Due, Forwarding, Group};
use super::job_signals::{SignalReader, release_job_signals};
use super::{JobSignal, Signals};
use crate::Farewell;

#[derive(Debug)]
pub struct ForegroundChild {
    pid: Pid,
    held: SignalReader,
    forwarding: Forwarding<()>,
}

impl ForegroundChild {
    /// Call this from the main thread: the command is killed when the calling thread ends.
    pub fn start(program: &OsString, arguments: &[OsString], env: &EnvChange) -> io::Result<Self> {
        let (mut command, held) = (Command::new(program), SignalReader::open()?);
        env.apply_to(&mut command);
        let settle = || {
            release_job_signals();
            Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
        };
        // SAFETY: `settle` makes only async-signal-safe calls.
        unsafe { command.pre_exec(settle) };
        let pid = Pid::from_child(&command.args(arguments).spawn()?);
        Ok(Self { pid, held, forwarding: Forwarding::start(Group::Ours) })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Passes on the signals that have come, except those that the command has had from their sender.
    /// After a Ctrl-Z it returns when this process is continued.
    pub fn pass_on_signals(&mut self, signals: &Signals) {
        let interruption = signals.take_interruption().map(JobSignal::from);
        self.held.take().chain(interruption).for_each(|it| self.forwarding.push(it, ()));
        // One such as `timeout` leaves our group, and then misses what is sent to that.
        let is_with_us = || getpgid(Some(self.pid)) == Ok(getpgrp());
        let has_terminal = || {
            let terminal = std::fs::File::open("/dev/tty");
            terminal.is_ok_and(|it| rustix::termios::tcgetpgrp(it) == Ok(getpgrp()))
        };
        for Due { signal, was_broadcast, .. } in self.forwarding.take_due() {
            let is_typed = || signal.0 == libc::SIGINT && has_terminal();
            if !((was_broadcast || is_typed()) && is_with_us()) {
                signal.send(self.pid.as_raw_pid());
            }
        }
        if signals.take_suspension() {
            let is_told = has_terminal() && is_with_us();
            let tell = |signal| (!is_told).then(|| kill_process(self.pid, signal).logged());
            tell(Signal::TSTP);
            signal_hook::low_level::raise(libc::SIGSTOP).logged();
            tell(Signal::CONT);
        }
    }

    /// How it ended, if it has. After that, its pid may be another process's.
    pub fn farewell(&mut self) -> Option<Farewell> {
        let mut status = 0;
        // SAFETY: all zeros is a valid `rusage`, and both pointers are to live values.
        let (ended, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(self.pid.as_raw_pid(), &mut status, libc::WNOHANG, &mut usage), usage)
        };
        let status = if libc::WIFEXITED(status) {
            libc::WEXITSTATUS(status)
        } else {
            128 + libc::WTERMSIG(status)
        };
        (ended > 0).then_some(Farewell {
            status: status as u8,
            largest_resident_bytes: 1024 * usage.ru_maxrss as u64,
        })
    }
}
