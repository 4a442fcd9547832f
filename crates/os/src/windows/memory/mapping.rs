//! Making a section, and mapping one.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::ptr::null;
use std::sync::atomic::AtomicU32;

use accelkit_model::Logged;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_COPY, FILE_MAP_READ, FILE_MAP_WRITE, MEM_RESET,
    MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_NOACCESS, PAGE_READWRITE, UnmapViewOfFile,
    VirtualAlloc, VirtualProtect,
};

use crate::windows::handles::{
    checked, copy_from, only_on_linux, own_process, owned, random_id, wide,
};
use crate::windows::object::{AsFd, BorrowedFd, Object, OwnedFd};

/// Memory that other processes may write at any time, so it is never lent as a slice.
#[derive(Debug)]
pub struct Mapping {
    start: *mut u8,
    bytes: usize,
    /// Its handle gives no right to write, so writes go to copies of its pages.
    is_private: bool,
}

// SAFETY: a view belongs to no thread, and is lent only as a pointer or as atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

pub fn page_size() -> usize {
    4096
}

pub(super) fn name_of(id: u64) -> Vec<u16> {
    wide(format!(r"Local\accelkit-{id:016x}"))
}

/// A section of zeros, and its random id. Windows sets aside memory or paging file for all of it.
pub fn create(bytes: usize) -> io::Result<(OwnedFd, u64)> {
    let (id, high, low) = (random_id(), (bytes >> 32) as u32, bytes as u32);
    // SAFETY: the name ends in a NUL, and the handle is new.
    let section = unsafe {
        let name = name_of(id);
        owned(CreateFileMappingW(
            INVALID_HANDLE_VALUE,
            null(),
            PAGE_READWRITE,
            high,
            low,
            name.as_ptr(),
        ))
    };
    let refused = |error| {
        io::Error::new(
            io::ErrorKind::OutOfMemory,
            format!("Windows refused {bytes} bytes: {error}"),
        )
    };
    Ok((OwnedFd::new(Object::Plain(section.map_err(refused)?)), id))
}

/// The same with its mapping. The handle, which is what others get, lets nobody change it.
pub(crate) fn create_read_only(bytes: usize) -> io::Result<(OwnedFd, u64, Mapping)> {
    let (file, id) = create(bytes)?;
    let (mapping, handle) = (Mapping::of(&file, bytes)?, file.as_fd().plain()?.as_raw_handle());
    let weaker = copy_from(own_process(), handle.addr(), Some(FILE_MAP_READ))?;
    Ok((OwnedFd::new(Object::Plain(weaker)), id, mapping))
}

impl Mapping {
    pub fn of(file: impl AsFd, bytes: usize) -> io::Result<Self> {
        let section = file.as_fd().plain()?.as_raw_handle();
        let map = |access| {
            // SAFETY: the handle is open. A view that is longer than the section is refused.
            let start = unsafe { MapViewOfFile(section, access, 0, 0, bytes) }.Value.cast::<u8>();
            checked((!start.is_null()).into()).map(|()| Self {
                start,
                bytes,
                is_private: access == FILE_MAP_COPY,
            })
        };
        map(FILE_MAP_WRITE).or_else(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => map(FILE_MAP_COPY),
            _ => Err(error),
        })
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether what is written here stays in this process.
    pub fn is_read_only(&self) -> bool {
        self.is_private
    }

    /// The memory as counters.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: a view is aligned, any bits are a valid word, and atomics allow other writers.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.bytes / 4) }
    }

    /// No call takes fresh pages in one go.
    pub fn populate(&self) {}

    /// Only a fork, or a bridge between hosts, needs this.
    ///
    /// # Safety
    /// Nothing is required here.
    pub unsafe fn make_private(&self, _: BorrowedFd<'_>) -> io::Result<()> {
        only_on_linux()
    }

    /// Makes any further access a violation.
    pub fn forbid(&self) {
        // SAFETY: the range is ours.
        checked(unsafe { VirtualProtect(self.start.cast(), self.bytes, PAGE_NOACCESS, &mut 0) })
            .logged();
    }

    /// Lets Windows drop the pages from `offset` on. They may then hold anything.
    pub fn discard_from(&self, offset: usize) {
        let (start, bytes) = (self.start.wrapping_add(offset).cast(), self.bytes - offset);
        // SAFETY: the range is ours, and nothing holds a reference into it.
        let reset = unsafe { VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE) };
        checked((!reset.is_null()).into()).logged();
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let view = MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.cast() };
        // SAFETY: the view is ours, and nothing borrows it.
        checked(unsafe { UnmapViewOfFile(view) }).logged();
    }
}
