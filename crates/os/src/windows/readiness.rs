//! Sleeping until one of several pipes can be read, or an event or a process is signalled.
//!
//! A read of no bytes takes nothing from a pipe, and ends once there is something in it. All such reads
//! of one wait share an event, so the limit of 64 handles does not apply to pipes.

use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle};
use std::ptr::null_mut;
use std::time::Duration;

use accelkit_model::Logged;
use windows_sys::Win32::Foundation::STATUS_PENDING;
use windows_sys::Win32::Storage::FileSystem::ReadFile;
use windows_sys::Win32::System::IO::{CancelIoEx, OVERLAPPED};
use windows_sys::Win32::System::Pipes::ConnectNamedPipe;
use windows_sys::Win32::System::Threading::WaitForMultipleObjects;

use super::handles::{checked, event, is_signalled, millis, set_event};
use super::pipe::{self, Contents};

const MAX_HANDLES: usize = 64;
/// How often to look at handles beyond those.
const TICK: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug)]
pub(super) enum Source<'a> {
    /// An overlapped reading end.
    Pipe(BorrowedHandle<'a>),
    Signal(BorrowedHandle<'a>),
}

impl Source<'_> {
    pub(super) fn is_ready(self) -> bool {
        match self {
            Self::Pipe(pipe) => pipe::look(pipe) != Contents::Empty,
            Self::Signal(handle) => is_signalled(handle, Some(Duration::ZERO)),
        }
    }
}

/// A read that the system has yet to end, or has ended. Dropping it ends it.
struct Watch<'a> {
    pipe: BorrowedHandle<'a>,
    ended: BorrowedHandle<'a>,
    /// A box's, which the system writes to meanwhile.
    overlapped: *mut OVERLAPPED,
    was_pending: bool,
}

impl<'a> Watch<'a> {
    fn start(pipe: BorrowedHandle<'a>, ended: BorrowedHandle<'a>) -> Self {
        let overlapped = OVERLAPPED { hEvent: ended.as_raw_handle(), ..Default::default() };
        let (handle, overlapped) = (pipe.as_raw_handle(), Box::into_raw(Box::new(overlapped)));
        // SAFETY: nothing is read, and the box is freed only once the call has ended.
        let started = unsafe {
            match checked(ReadFile(handle, [].as_mut_ptr(), 0, null_mut(), overlapped)) {
                Err(it) if pipe::is_listening(&it) => checked(ConnectNamedPipe(handle, overlapped)),
                other => other,
            }
        };
        Self {
            pipe,
            ended,
            overlapped,
            was_pending: started.is_err_and(|it| pipe::is_pending(&it)),
        }
    }

    fn is_pending(&self) -> bool {
        // SAFETY: the box is live, and this is how `HasOverlappedIoCompleted` reads it.
        let status = || unsafe { (&raw const (*self.overlapped).Internal).read_volatile() };
        self.was_pending && status() as i32 == STATUS_PENDING
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        if self.is_pending() {
            // SAFETY: the handle is open. It fails only if the read has ended meanwhile.
            unsafe { CancelIoEx(self.pipe.as_raw_handle(), self.overlapped) };
        }
        while self.is_pending() {
            set_event(self.ended, false);
            _ = self.is_pending() && is_signalled(self.ended, Some(TICK));
        }
        // SAFETY: the system has finished with it.
        drop(unsafe { Box::from_raw(self.overlapped) });
    }
}

/// It may return early.
pub(super) fn sleep(sources: &[Source<'_>], mut time: Option<Duration>) {
    if time == Some(Duration::ZERO) {
        return;
    }
    let Some(ended) = event(None).logged() else { return std::thread::sleep(TICK) };
    let (mut watches, mut handles) = (Vec::new(), vec![ended.as_raw_handle()]);
    for source in sources {
        match *source {
            Source::Pipe(pipe) => watches.push(Watch::start(pipe, ended.as_handle())),
            Source::Signal(handle) => handles.push(handle.as_raw_handle()),
        }
    }
    if handles.len() > MAX_HANDLES {
        handles.truncate(MAX_HANDLES);
        time = Some(time.map_or(TICK, |time| time.min(TICK)));
    }
    // Starting a read resets the event, which an earlier one may have set.
    if watches.iter().all(Watch::is_pending) {
        // SAFETY: the list has this many handles, all open.
        unsafe { WaitForMultipleObjects(handles.len() as u32, handles.as_ptr(), 0, millis(time)) };
    }
}
