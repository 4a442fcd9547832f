//! Anonymous pipes, whose parent's ends are used without blocking.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::windows::io::AsRawHandle;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use windows_sys::Win32::System::Pipes::{
    CreatePipe, PIPE_NOWAIT, PeekNamedPipe, SetNamedPipeHandleState,
};

use super::handles::{checked, owned};

const ROOM: u32 = 256 << 10;
/// A write that does not wait may take nothing unless all of it fits.
const PIECE: usize = 16 << 10;

/// The ends for reading and for writing. Neither is inherited.
pub(super) fn pair() -> io::Result<(File, File)> {
    let [mut reader, mut writer] = [null_mut(); 2];
    // SAFETY: both pointers are to live values, and the handles are new.
    unsafe {
        checked(CreatePipe(&mut reader, &mut writer, null(), ROOM))?;
        Ok((owned(reader)?.into(), owned(writer)?.into()))
    }
}

/// The bytes that wait in it. One that is closed has none.
pub(super) fn waiting(reader: &File) -> usize {
    let mut bytes = 0;
    // SAFETY: only the count is asked for.
    unsafe {
        PeekNamedPipe(reader.as_raw_handle(), null_mut(), 0, null_mut(), &mut bytes, null_mut())
    };
    bytes as usize
}

pub(super) fn read_waiting(mut reader: &File, into: &mut [u8]) -> io::Result<usize> {
    match waiting(reader).min(into.len()) {
        0 => Ok(0),
        length => reader.read(&mut into[..length]),
    }
}

pub(super) fn never_wait(writer: &File) -> io::Result<()> {
    // SAFETY: only the mode is given.
    checked(unsafe {
        SetNamedPipeHandleState(writer.as_raw_handle(), &PIPE_NOWAIT, null(), null())
    })
}

/// To an end that [never waits](never_wait). It fails if the reader takes nothing for so long.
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
