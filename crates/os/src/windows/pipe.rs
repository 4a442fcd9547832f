//! Pipes whose ends are used without blocking.
//!
//! Only a named pipe can be read with overlapped I/O, and so be waited on. Each has a random name and
//! one instance, which is taken at once unless a child is to open it.

use std::fs::File;
use std::io::{self, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, BorrowedHandle, OwnedHandle};
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{ERROR_BAD_PIPE, ERROR_IO_PENDING, ERROR_PIPE_LISTENING};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile,
};
use windows_sys::Win32::System::IO::{GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{
    CreateNamedPipeW, PIPE_NOWAIT, PIPE_READMODE_MESSAGE, PIPE_REJECT_REMOTE_CLIENTS,
    PIPE_TYPE_MESSAGE, PeekNamedPipe, SetNamedPipeHandleState,
};

use super::handles::{checked, event, owned, random_id, wide};

const ROOM: u32 = 256 << 10;
/// A write that does not wait may take nothing unless all of it fits.
const PIECE: usize = 16 << 10;

/// What a look into a pipe shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Contents {
    Empty,
    Bytes {
        all: usize,
        of_next_message: usize,
    },
    /// Its other end has gone, and it is empty.
    Closed,
}

/// The server's end, and the name by which the other is opened. Both may be looked into.
fn create(flags: u32, mode: u32) -> io::Result<(OwnedHandle, String)> {
    let name = format!(r"\\.\pipe\accelkit-{:016x}", random_id());
    let flags = flags | PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE;
    let mode = mode | PIPE_REJECT_REMOTE_CLIENTS;
    // SAFETY: the name ends in a NUL, and the handle is new.
    let server = unsafe {
        owned(CreateNamedPipeW(wide(&name).as_ptr(), flags, mode, 1, ROOM, ROOM, 0, null()))
    };
    Ok((server?, name))
}

fn connect(name: &str, flags: u32) -> io::Result<File> {
    File::options().read(true).write(true).custom_flags(flags).open(name)
}

/// Our reading end of a pipe of bytes, and the name by which a child opens the writing end.
pub(super) fn named_from_child() -> io::Result<(OwnedHandle, String)> {
    create(FILE_FLAG_OVERLAPPED, 0)
}

/// The same with the writing end, which blocks as programs expect.
pub(super) fn from_child() -> io::Result<(OwnedHandle, File)> {
    let (reader, name) = named_from_child()?;
    Ok((reader, connect(&name, 0)?))
}

/// A child's reading end, which blocks, and our end for [`write_all`].
pub(super) fn to_child() -> io::Result<(File, File)> {
    let (writer, name) = create(0, PIPE_NOWAIT)?;
    Ok((connect(&name, 0)?, writer.into()))
}

/// The reading end of a pipe of messages, and the writing end, which takes a whole message or nothing.
pub(super) fn for_messages() -> io::Result<(OwnedHandle, File)> {
    let (writer, name) = create(0, PIPE_TYPE_MESSAGE | PIPE_NOWAIT)?;
    let reader = connect(&name, FILE_FLAG_OVERLAPPED)?;
    // SAFETY: only the mode is given.
    checked(unsafe {
        SetNamedPipeHandleState(reader.as_raw_handle(), &PIPE_READMODE_MESSAGE, null(), null())
    })?;
    Ok((reader.into(), writer.into()))
}

/// Whether the error is that of a pipe whose other end has not been opened yet.
pub(super) fn is_listening(error: &io::Error) -> bool {
    matches!(error.raw_os_error().map(|it| it as u32), Some(ERROR_BAD_PIPE | ERROR_PIPE_LISTENING))
}

pub(super) fn is_pending(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ERROR_IO_PENDING as i32)
}

pub(super) fn look(pipe: impl AsHandle) -> Contents {
    let (pipe, mut all, mut next) = (pipe.as_handle().as_raw_handle(), 0, 0);
    // SAFETY: only the counts are asked for.
    match checked(unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut all, &mut next) }) {
        Ok(()) if all > 0 => Contents::Bytes { all: all as usize, of_next_message: next as usize },
        Err(error) if !is_listening(&error) => Contents::Closed,
        _ => Contents::Empty,
    }
}

/// From an overlapped end that holds something, so that it does not block.
pub(super) fn read(pipe: BorrowedHandle<'_>, into: &mut [u8]) -> io::Result<usize> {
    let (pipe, room) = (pipe.as_raw_handle(), into.len().try_into().unwrap_or(u32::MAX));
    let done = event(None)?;
    let mut overlapped = OVERLAPPED { hEvent: done.as_raw_handle(), ..Default::default() };
    let mut length = 0;
    // SAFETY: the buffer has this much room, and the read has ended before this returns.
    unsafe {
        match checked(ReadFile(pipe, into.as_mut_ptr(), room, null_mut(), &mut overlapped)) {
            Err(error) if !is_pending(&error) => return Err(error),
            _ => checked(GetOverlappedResult(pipe, &overlapped, &mut length, 1))?,
        }
    }
    Ok(length as usize)
}

/// Fails with `WouldBlock` if the pipe is empty, and returns 0 at its end.
pub(super) fn read_waiting(pipe: BorrowedHandle<'_>, into: &mut [u8]) -> io::Result<usize> {
    match look(pipe) {
        Contents::Empty => Err(io::ErrorKind::WouldBlock.into()),
        Contents::Bytes { .. } => read(pipe, into),
        Contents::Closed => Ok(0),
    }
}

/// It fails if the reader takes nothing for so long.
pub(super) fn write_all(mut writer: &File, mut bytes: &[u8], deadline: Duration) -> io::Result<()> {
    let mut since = Instant::now();
    while !bytes.is_empty() {
        match writer.write(&bytes[..bytes.len().min(PIECE)])? {
            0 if since.elapsed() > deadline => return Err(io::ErrorKind::TimedOut.into()),
            0 => std::thread::sleep(Duration::from_millis(1)),
            length => (bytes, since) = (&bytes[length..], Instant::now()),
        }
    }
    Ok(())
}
