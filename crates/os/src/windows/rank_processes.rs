//! Users' commands that run side by side in one job.

use std::io;
use std::process::{Child, ChildStderr, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use accelkit_model::Logged;
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};
use windows_sys::Win32::System::Threading::CREATE_NEW_PROCESS_GROUP;

use super::handles::checked;
use super::job::Job;
use super::{JobSignal, Signals, affinity};
use crate::Exit;

const TICK: Duration = Duration::from_millis(20);
/// A process stuck in a driver call may never die, so it is waited for only this long.
const SWEEP_DEADLINE: Duration = Duration::from_secs(5);

/// A job ends the ranks when we die, so the process that the user started is the supervisor too.
#[derive(Debug)]
pub struct Front(());

impl Front {
    pub fn take_signals(&self) -> Vec<JobSignal> {
        Vec::new()
    }

    pub fn is_gone(&self) -> bool {
        false
    }
}

pub fn keep(_: &Signals, work: impl FnOnce(&Front) -> u8) -> io::Result<Exit> {
    Ok(Exit::Code(work(&Front(())).into()))
}

/// The console can only tell a whole group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Process,
    Group,
}

#[derive(Debug)]
pub struct RankProcesses {
    /// Each with whether it is running.
    members: Vec<(Child, bool)>,
    job: Option<Job>,
}

impl RankProcesses {
    pub fn beside_other_children() -> Self {
        Self { members: Vec::new(), job: None }
    }

    /// Starts a command in a process group of its own, on whichever of `processors` it may use.
    pub fn start(
        &mut self,
        mut command: Command,
        processors: &[usize],
    ) -> io::Result<(ChildStdout, ChildStderr)> {
        let job = self.job.take().map_or_else(Job::new, Ok)?;
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.job.insert(job).start(&mut command, CREATE_NEW_PROCESS_GROUP)?;
        affinity::confine(&child, processors);
        let streams = child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        self.members.push((child, true));
        Ok(streams)
    }

    /// By its order of starting.
    pub fn pid(&self, member: usize) -> u32 {
        self.members[member].0.id()
    }

    pub fn is_running(&self) -> bool {
        self.members.iter().any(|(_, running)| *running)
    }

    /// Waits for a moment, and returns the members that have ended, by their order of starting.
    pub fn next_exits(&mut self, _: &Front, _: &Signals) -> Vec<(usize, Exit)> {
        std::thread::sleep(TICK);
        let ended = |(at, (child, running)): (usize, &mut (Child, bool))| {
            let exit = running.then(|| Exit::so_far(&*child))??;
            *running = false;
            Some((at, exit))
        };
        self.members.iter_mut().enumerate().filter_map(ended).collect()
    }

    pub fn pass_on(&mut self, _: JobSignal, _: Reach) {
        self.ask_to_end();
    }

    pub fn has_signals_to_pass_on(&self) -> bool {
        false
    }

    /// Sends each running member's group a Ctrl-Break.
    pub fn ask_to_end(&self) {
        for (child, _) in self.members.iter().filter(|(_, running)| *running) {
            // SAFETY: the call takes no pointer.
            checked(unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, child.id()) }).logged();
        }
    }

    /// Kills the members and all their descendants. Returns whether every one has died.
    pub fn end(self) -> bool {
        let (Some(job), start) = (self.job, Instant::now()) else { return true };
        job.kill();
        while !job.is_empty() && start.elapsed() < SWEEP_DEADLINE {
            std::thread::sleep(Duration::from_millis(1));
        }
        job.is_empty()
    }
}
