//! A child that shares our output, and whose end a thread of its own notices at once.

use std::io;
use std::process::Command;
use std::sync::Arc;

use accelkit_model::Logged;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::affinity;
use super::job::Job;
use crate::Exit;

/// Dropping this kills the child and its descendants.
#[derive(Debug)]
pub struct Resident {
    pid: u32,
    job: Arc<Job>,
}

impl Resident {
    /// Starts it on whichever of `processors` it may use. `ended` is called on another thread.
    /// It shares our console if it may write to our own streams.
    pub fn start(
        mut command: Command,
        processors: &[usize],
        shares_console: bool,
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let job = Arc::new(Job::new()?);
        // Either way it hears no Ctrl-C.
        let flags = if shares_console { CREATE_NEW_PROCESS_GROUP } else { CREATE_NO_WINDOW };
        let mut child = job.start(&mut command, flags)?;
        affinity::confine(&child, processors);
        let resident = Self { pid: child.id(), job: Arc::clone(&job) };
        std::thread::Builder::new().name("accelkit-child".into()).spawn(move || {
            let exit = child.wait().logged().map_or(Exit::Unknown, Exit::of);
            // Its descendants go with it.
            job.kill();
            ended(exit);
        })?;
        Ok(resident)
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    pub fn kill(&self) {
        self.job.kill();
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        self.kill();
    }
}
