//! A child that shares our output, and whose end a thread of its own notices at once.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::affinity;
use super::lifeline::Lifeline;
use crate::{Exit, Invocation};

/// Dropping this kills the child and its descendants.
#[derive(Debug)]
pub struct Resident {
    pid: Pid,
    /// Once the child is collected its number may belong to a stranger.
    collected: Arc<Mutex<bool>>,
    parent: u32,
    _lifeline: Lifeline,
}

pub(super) fn command_for(invocation: &Invocation<'_>) -> io::Result<Command> {
    let mut command = invocation.without_streams();
    command
        .stdin(invocation.input.map_or(Ok(Stdio::null()), |it| it.try_clone().map(Stdio::from))?);
    if let Some([output, error]) = invocation.output {
        command.stdout(output.try_clone()?).stderr(error.try_clone()?);
    }
    Ok(command)
}

impl Resident {
    /// Starts it on whichever of `processors` it may use. `ended` is called on another thread.
    pub fn start(
        invocation: &Invocation<'_>,
        processors: &[usize],
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        Self::start_with(command_for(invocation)?, processors, |_| (), ended)
    }

    /// What `last` has the child do before its program comes after all of ours.
    pub(crate) fn start_with(
        mut command: Command,
        processors: &[usize],
        last: impl FnOnce(&mut Command),
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let (lifeline, allowed) = (Lifeline::attach(&mut command)?, affinity::among(processors));
        let settle = move || {
            allowed.iter().for_each(|it| _ = rustix::thread::sched_setaffinity(None, it));
            // SAFETY: ignoring a signal installs no code. From outside the terminal's group, a
            // write could otherwise stop the child.
            unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
            Ok(())
        };
        // SAFETY: `settle` makes only async-signal-safe calls and does not allocate.
        last(unsafe { command.pre_exec(settle) });
        let mut child = command.spawn()?;
        let (pid, collected) = (Pid::from_child(&child), Arc::new(Mutex::new(false)));
        let resident = Self {
            pid,
            collected: collected.clone(),
            parent: std::process::id(),
            _lifeline: lifeline,
        };
        std::thread::Builder::new().name("accelkit-child".into()).spawn(move || {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let status = retry_on_intr(|| waitid(WaitId::Pid(pid), options)).ok().flatten();
            let mut collected = collected.lock().unwrap_or_else(PoisonError::into_inner);
            if status.is_some() {
                // Its descendants go with it, while its number still names their group.
                let _ = (kill_process_group(pid, Signal::KILL), child.wait());
            }
            *collected = true;
            drop(collected);
            let signal = status.and_then(|it| it.terminating_signal()).map(Exit::Signal);
            let code = status.and_then(|it| it.exit_status()).map(Exit::Code);
            ended(code.or(signal).unwrap_or(Exit::Unknown));
        })?;
        Ok(resident)
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    pub fn kill(&self) {
        self.killer()();
    }

    pub(crate) fn killer(&self) -> impl FnOnce() + Send + 'static {
        let (pid, collected, parent) = (self.pid, self.collected.clone(), self.parent);
        move || {
            if parent == std::process::id()
                && let Ok(false) = collected.lock().as_deref()
            {
                let _ = kill_process_group(pid, Signal::KILL);
            }
        }
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.kill();
    }
}
