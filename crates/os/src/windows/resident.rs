//! A child that shares our output, and whose end a thread of its own notices at once.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::sync::Arc;

use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::descriptor::as_stream;
use super::job::Job;
use super::{affinity, spawn};
use crate::{Exit, Invocation};

/// Dropping this kills the child and its descendants.
#[derive(Debug)]
pub struct Resident {
    pid: u32,
    job: Arc<Job>,
}

fn null_device() -> io::Result<OwnedHandle> {
    File::options().read(true).write(true).open("NUL").map(OwnedHandle::from)
}

/// A program without a console may have no standard streams.
fn or_null(stream: BorrowedHandle<'_>) -> io::Result<OwnedHandle> {
    if stream.as_raw_handle().is_null() { null_device() } else { stream.try_clone_to_owned() }
}

impl Resident {
    /// Starts it on whichever of `processors` it may use. `ended` is called on another thread.
    pub fn start(
        invocation: &Invocation<'_>,
        processors: &[usize],
        ended: impl FnOnce(Exit) + Send + 'static,
    ) -> io::Result<Self> {
        let input = invocation.input.map_or_else(null_device, as_stream)?;
        // Either way it hears no Ctrl-C. To write to our streams, it needs our console.
        let ([output, error], flags) = match invocation.output {
            Some(both) => (both.map(as_stream), CREATE_NO_WINDOW),
            None => (
                [io::stdout().as_handle(), io::stderr().as_handle()].map(or_null),
                CREATE_NEW_PROCESS_GROUP,
            ),
        };
        let (job, streams) = (Arc::new(Job::new()?), [input, output?, error?]);
        let streams = streams.each_ref().map(AsHandle::as_handle);
        let child = spawn::in_job(&job, &invocation.without_streams(), streams, flags)?;
        affinity::confine(&child.handle, processors);
        let resident = Self { pid: child.pid, job: Arc::clone(&job) };
        std::thread::Builder::new().name("accelkit-child".into()).spawn(move || {
            let exit = Exit::of(&child.handle, None).unwrap_or(Exit::Unknown);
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
