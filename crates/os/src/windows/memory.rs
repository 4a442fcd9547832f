//! Memory that is mapped directly: private pages, and sections that other processes open by name.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::ops::{Deref, DerefMut};
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::null;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use accelkit_model::Logged;
use memmap2::MmapMut;
use serde::{Deserialize, Serialize};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile,
    OpenFileMappingW, PAGE_READWRITE, UnmapViewOfFile,
};

use super::handles::{checked, owned, wide};

/// Sizes are rounded to it as on Linux, although large pages need a privilege that users lack.
pub const HUGE_PAGE: usize = 2 << 20;

#[derive(Debug)]
pub struct Pages(MmapMut);

impl Pages {
    pub fn new(bytes: usize) -> io::Result<Self> {
        MmapMut::map_anon(bytes).map(Self).map_err(|error| {
            io::Error::other(format!("the system refused {bytes} bytes of memory: {error}"))
        })
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// What another process needs to open a [`Shared`], for as long as any holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Whereabouts {
    id: u64,
    bytes: usize,
}

impl Whereabouts {
    fn name(self) -> Vec<u16> {
        wide(format!(r"Local\accelkit-{:016x}", self.id))
    }
}

#[derive(Debug)]
pub struct Shared {
    at: Whereabouts,
    start: *mut AtomicU32,
    _section: OwnedHandle,
}

// SAFETY: the view belongs to no thread, and is lent only as atomics.
unsafe impl Send for Shared {}
// SAFETY: as above.
unsafe impl Sync for Shared {}

impl Shared {
    pub fn new(bytes: usize) -> io::Result<Arc<Self>> {
        let at = Whereabouts { id: RandomState::new().hash_one(()), bytes };
        let (high, low, name) = ((bytes >> 32) as u32, bytes as u32, at.name());
        // SAFETY: the name ends in a NUL, and the handle is new.
        Self::map(at, unsafe {
            owned(CreateFileMappingW(
                INVALID_HANDLE_VALUE,
                null(),
                PAGE_READWRITE,
                high,
                low,
                name.as_ptr(),
            ))?
        })
    }

    pub fn open(at: Whereabouts) -> io::Result<Arc<Self>> {
        let name = at.name();
        // SAFETY: the name ends in a NUL, and the handle is new.
        Self::map(at, unsafe { owned(OpenFileMappingW(FILE_MAP_WRITE, 0, name.as_ptr()))? })
    }

    fn map(at: Whereabouts, section: OwnedHandle) -> io::Result<Arc<Self>> {
        // SAFETY: the handle is open. A view that is longer than the section is refused.
        let view =
            unsafe { MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, at.bytes) };
        checked((!view.Value.is_null()).into())?;
        Ok(Arc::new(Self { at, start: view.Value.cast(), _section: section }))
    }

    pub fn whereabouts(&self) -> Whereabouts {
        self.at
    }

    /// The memory as counters.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: a view is aligned, any bits are a valid word, and atomics allow other writers.
        unsafe { std::slice::from_raw_parts(self.start, self.at.bytes / 4) }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        // SAFETY: the view is ours, and nothing borrows it.
        checked(unsafe {
            UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.cast() })
        })
        .logged();
    }
}
