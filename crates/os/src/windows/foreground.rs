//! A user's own command, which keeps our console.

use std::ffi::OsString;
use std::io;
use std::os::windows::io::AsHandle;
use std::process::{Child, Command};

use accelkit_model::EnvChange;

use super::Signals;
use super::job::Job;
use super::process_tree::memory_of;
use crate::{Exit, Farewell};

#[derive(Debug)]
pub struct ForegroundChild {
    child: Child,
    job: Job,
}

impl ForegroundChild {
    /// The command is killed if this process dies before it.
    pub fn start(program: &OsString, arguments: &[OsString], env: &EnvChange) -> io::Result<Self> {
        let (mut command, job) = (Command::new(program), Job::new()?);
        env.apply_to(&mut command);
        Ok(Self { child: job.start(command.args(arguments), 0)?, job })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The console has told the command too.
    pub fn pass_on_signals(&mut self, signals: &Signals) {
        signals.take_interruption();
    }

    /// How it ended, if it has.
    pub fn farewell(&mut self) -> Option<Farewell> {
        let exit = Exit::so_far(&self.child)?;
        self.job.release();
        let peak = memory_of(self.child.as_handle()).map_or(0, |it| it.PeakWorkingSetSize);
        Some(Farewell { status: exit.status(), largest_resident_bytes: peak as u64 })
    }
}
