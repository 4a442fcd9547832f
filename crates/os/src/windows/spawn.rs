//! Creates a process inside a job, with its three standard streams and no other handle of ours.
//!
//! The standard library can do neither. With it, a parent that ends during the call leaves a suspended
//! child behind for ever, and a child keeps open the pipes that another thread has made for `subprocess`.

use std::ffi::OsString;
use std::io;
use std::marker::PhantomData;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::{null, null_mut};

use shell_escape::windows::escape;
use windows_sys::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_UNICODE_ENVIRONMENT, CreateProcessW, DeleteProcThreadAttributeList,
    EXTENDED_STARTUPINFO_PRESENT, InitializeProcThreadAttributeList,
    PROC_THREAD_ATTRIBUTE_HANDLE_LIST, PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION,
    STARTF_USESTDHANDLES, STARTUPINFOEXW, UpdateProcThreadAttribute,
};

use super::handles::{checked, owned, wide};
use super::job::{Job, SPAWNING};
use super::loader::system_folder;

#[derive(Debug)]
pub(super) struct Spawned {
    pub(super) pid: u32,
    pub(super) handle: OwnedHandle,
}

/// A list that points to its lists of handles.
struct Attributes<'a>(Vec<usize>, PhantomData<&'a [HANDLE]>);

impl<'a> Attributes<'a> {
    fn new(lists: &[(u32, &'a [HANDLE])]) -> io::Result<Self> {
        let (count, mut bytes) = (lists.len() as u32, 0);
        // SAFETY: without a list, the call fails and tells the size.
        unsafe { InitializeProcThreadAttributeList(null_mut(), count, 0, &mut bytes) };
        let mut room = vec![0usize; bytes.div_ceil(size_of::<usize>())];
        let list = room.as_mut_ptr().cast();
        // SAFETY: it has that size.
        checked(unsafe { InitializeProcThreadAttributeList(list, count, 0, &mut bytes) })?;
        let attributes = Self(room, PhantomData);
        for &(kind, handles) in lists {
            let (start, bytes) = (handles.as_ptr().cast(), size_of_val(handles));
            // SAFETY: the handles outlive the list.
            checked(unsafe {
                UpdateProcThreadAttribute(list, 0, kind as usize, start, bytes, null_mut(), null())
            })?;
        }
        Ok(attributes)
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list was initialised.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr().cast()) };
    }
}

fn invalid(cause: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, cause)
}

/// A bare name is looked for on the child's `PATH`, and not in the current folder.
fn executable(command: &Command) -> io::Result<PathBuf> {
    let name = Path::new(command.get_program());
    let path = command.get_envs().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let folders = std::env::split_paths(path.and_then(|(_, value)| value).unwrap_or_default());
    let places: Vec<PathBuf> = match name.components().count() {
        1 => folders.filter(|it| it.is_absolute()).map(|it| it.join(name)).collect(),
        _ => vec![name.into()],
    };
    let with_suffix = |it: &PathBuf| OsString::from_iter([it.as_os_str(), ".exe".as_ref()]).into();
    let mut files = places.into_iter().flat_map(|it| [with_suffix(&it), it]);
    files
        .find(|it| it.is_file())
        .ok_or(io::Error::new(io::ErrorKind::NotFound, "program not found"))
}

/// The file to run, and its command line. A shim, such as pyenv's, is a batch file.
fn command_line(command: &Command) -> io::Result<(PathBuf, String)> {
    let program = executable(command)?;
    let words = [program.as_os_str()].into_iter().chain(command.get_args());
    let words = words.map(|it| it.to_str().filter(|it| !it.contains('\0')));
    let words: Vec<&str> = words
        .collect::<Option<_>>()
        .ok_or(invalid("an argument holds a NUL, or is not Unicode"))?;
    let extension = program.extension().unwrap_or_default().to_ascii_lowercase();
    if extension == "bat" || extension == "cmd" {
        let line = words.into_iter().map(for_cmd).collect::<io::Result<Vec<_>>>()?.join(" ");
        let system = system_folder().ok_or(io::ErrorKind::NotFound)?;
        return Ok((system.join("cmd.exe"), format!("cmd.exe /d /v:off /s /c \"{line}\"")));
    }
    let line = Vec::from_iter(words.into_iter().map(|it| escape(it.into()))).join(" ");
    Ok((program, line))
}

/// Quotes keep `cmd.exe` from reading a word as anything but text, unless it has one of a few characters.
fn for_cmd(word: &str) -> io::Result<String> {
    if word.contains(['"', '%', '\r', '\n']) || word.ends_with('\\') {
        return Err(invalid(&format!("a batch file cannot be given {word:?}, so name a program")));
    }
    let is_plain =
        !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '-');
    Ok(if is_plain { word.to_owned() } else { format!("\"{word}\"") })
}

fn environment_block(command: &Command) -> io::Result<Vec<u16>> {
    let mut block = Vec::new();
    for (name, value) in command.get_envs().filter_map(|(name, value)| Some((name, value?))) {
        let entry = OsString::from_iter([name, "=".as_ref(), value]);
        if entry.as_encoded_bytes().contains(&0) {
            return Err(invalid("a variable holds a NUL"));
        }
        block.extend(wide(entry));
    }
    block.extend([0, 0]);
    Ok(block)
}

fn inheritable(stream: BorrowedHandle<'_>) -> io::Result<OwnedHandle> {
    let copy = stream.try_clone_to_owned()?;
    // SAFETY: the handle is open.
    checked(unsafe {
        SetHandleInformation(copy.as_raw_handle(), HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT)
    })?;
    Ok(copy)
}

/// The child has only the variables that `command` sets, and `streams` in place of the command's own.
pub(super) fn in_job(
    job: &Job,
    command: &Command,
    streams: [BorrowedHandle<'_>; 3],
    flags: u32,
) -> io::Result<Spawned> {
    let ((program, line), variables) = (command_line(command)?, environment_block(command)?);
    let (program, mut line) = (wide(program), wide(line));
    let folder = command.get_current_dir().map(wide);

    let _alone = SPAWNING.lock();
    let [input, output, error] = streams.map(inheritable);
    let streams = [input?, output?, error?];
    let handles = streams.each_ref().map(AsRawHandle::as_raw_handle);
    let jobs = [job.as_handle().as_raw_handle()];
    let mut attributes = Attributes::new(&[
        (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs),
        (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &handles),
    ])?;
    let list = attributes.0.as_mut_ptr().cast();
    let mut startup = STARTUPINFOEXW { lpAttributeList: list, ..Default::default() };
    let info = &mut startup.StartupInfo;
    (info.cb, info.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
    [info.hStdInput, info.hStdOutput, info.hStdError] = handles;
    let mut made = PROCESS_INFORMATION::default();
    // SAFETY: every text ends in a NUL, the structure states its size, and both handles are new.
    unsafe {
        checked(CreateProcessW(
            program.as_ptr(),
            line.as_mut_ptr(),
            null(),
            null(),
            true.into(),
            flags | CREATE_UNICODE_ENVIRONMENT | EXTENDED_STARTUPINFO_PRESENT,
            variables.as_ptr().cast(),
            folder.as_ref().map_or(null(), Vec::as_ptr),
            (&raw const startup).cast(),
            &mut made,
        ))?;
        drop(owned(made.hThread));
        Ok(Spawned { pid: made.dwProcessId, handle: owned(made.hProcess)? })
    }
}
