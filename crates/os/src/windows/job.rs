//! Job objects. A job holds a process and all its descendants, and they die when its last handle closes,
//! however its owner ends.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, PoisonError};

use accelkit_model::Logged;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicAccountingInformation, JobObjectExtendedLimitInformation,
    QueryInformationJobObject, SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

use super::handles::{checked, own_process, owned};

/// Held while a process is created, since a user's command takes every handle that can be inherited.
/// It holds the job that we ourselves are in, once such a command has been started.
pub(super) static SPAWNING: Mutex<Option<Job>> = Mutex::new(None);

#[derive(Debug)]
pub(super) struct Job(OwnedHandle);

impl Job {
    pub(super) fn new() -> io::Result<Self> {
        // SAFETY: it has no attributes and no name, and the handle is new.
        let job = Self(unsafe { owned(CreateJobObjectW(null(), null())) }?);
        job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE).map(|()| job)
    }

    fn set_limits(&self, flags: u32) -> io::Result<()> {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags;
        let (class, bytes) = (JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
        // SAFETY: the structure is that of the class.
        checked(unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                class,
                (&raw const limits).cast(),
                bytes,
            )
        })
    }

    /// Its processes may outlive it from now on.
    pub(super) fn release(&self) {
        self.set_limits(0).logged();
    }

    fn add(&self, process: impl AsHandle) -> io::Result<()> {
        let process = process.as_handle().as_raw_handle();
        // SAFETY: both handles are open.
        checked(unsafe { AssignProcessToJobObject(self.0.as_raw_handle(), process) })
    }

    /// Starts a user's command as a shell would, even a batch file. It is in the job before its first
    /// instruction, so no child of its escapes. Until then it is in our own, which ends it if we die.
    pub(super) fn start(&self, command: &mut Command, flags: u32) -> io::Result<Child> {
        let mut joined = SPAWNING.lock().unwrap_or_else(PoisonError::into_inner);
        let own = joined.take().map_or_else(Self::around_us, Ok)?;
        let own = joined.insert(own);
        own.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)?;
        let started = self.start_suspended_and_add(command, flags);
        own.release();
        started
    }

    fn start_suspended_and_add(&self, command: &mut Command, flags: u32) -> io::Result<Child> {
        let mut child = command.creation_flags(flags | CREATE_SUSPENDED).spawn()?;
        match self.add(&child).and_then(|()| resume(child.id())) {
            Ok(()) => Ok(child),
            Err(error) => child.kill().and(Err(error)),
        }
    }

    fn around_us() -> io::Result<Self> {
        let job = Self::new()?;
        job.add(own_process()).map(|()| job)
    }

    pub(super) fn kill(&self) {
        // SAFETY: the handle is open.
        checked(unsafe { TerminateJobObject(self.0.as_raw_handle(), 1) }).logged();
    }

    pub(super) fn is_empty(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (class, bytes) = (JobObjectBasicAccountingInformation, size_of_val(&counts) as u32);
        // SAFETY: the structure is that of the class.
        let asked = checked(unsafe {
            let counts = (&raw mut counts).cast();
            QueryInformationJobObject(self.0.as_raw_handle(), class, counts, bytes, null_mut())
        });
        asked.logged().is_some() && counts.ActiveProcesses == 0
    }
}

impl AsHandle for Job {
    fn as_handle(&self) -> BorrowedHandle<'_> {
        self.0.as_handle()
    }
}

/// The standard library keeps no handle to a new process's only thread.
fn resume(pid: u32) -> io::Result<()> {
    let mut entry =
        THREADENTRY32 { dwSize: size_of::<THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: each handle is new, and the entry states its size.
    unsafe {
        let all = owned(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        checked(Thread32First(all.as_raw_handle(), &mut entry))?;
        while entry.th32OwnerProcessID != pid {
            checked(Thread32Next(all.as_raw_handle(), &mut entry))?;
        }
        let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        checked((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}
