//! A section that is kept open, and how another process finds it.

use std::io;

use serde::{Deserialize, Serialize};
use windows_sys::Win32::System::Memory::{FILE_MAP_READ, FILE_MAP_WRITE, OpenFileMappingW};

use super::mapping::name_of;
use crate::memory::Descriptor;
use crate::windows::handles::owned;
use crate::windows::object::{AsFd, BorrowedFd, Object, OwnedFd};

/// Where another process of the same session can open a section, for as long as any keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    bytes: usize,
    is_sealed: bool,
    pub(crate) id: u64,
}

impl From<Whereabouts> for (u32, u32, i32, u64) {
    fn from(Whereabouts { bytes, is_sealed, id }: Whereabouts) -> Self {
        ((bytes >> 32) as u32, bytes as u32, is_sealed.into(), id)
    }
}

impl From<(u32, u32, i32, u64)> for Whereabouts {
    fn from((high, low, sealed, id): (u32, u32, i32, u64)) -> Self {
        Self { bytes: (high as usize) << 32 | low as usize, is_sealed: sealed != 0, id }
    }
}

impl Whereabouts {
    pub(crate) fn of(file: &Kept, bytes: usize, is_sealed: bool) -> Self {
        Self { bytes, is_sealed, id: file.1 }
    }

    pub(crate) fn open_with_size(self) -> io::Result<(OwnedFd, usize)> {
        let rights = FILE_MAP_READ | if self.is_sealed { 0 } else { FILE_MAP_WRITE };
        // SAFETY: the name ends in a NUL, and the handle is new.
        let section = unsafe { owned(OpenFileMappingW(rights, 0, name_of(self.id).as_ptr())) }?;
        Ok((OwnedFd::new(Object::Plain(section)), self.bytes))
    }
}

/// With its id. A process may have 16 million handles.
#[derive(Debug)]
pub struct Kept(OwnedFd, u64);

impl Kept {
    pub fn new(file: OwnedFd, id: u64) -> Self {
        Self(file, id)
    }

    pub fn descriptor(&self) -> io::Result<Descriptor<'_>> {
        Ok(Descriptor::Borrowed(self.0.as_fd()))
    }

    pub fn with_descriptor(
        &self,
        work: impl FnOnce(BorrowedFd<'_>) -> io::Result<()> + Send + 'static,
    ) -> io::Result<()> {
        work(self.0.as_fd())
    }
}
