//! Making a memfd, and mapping one.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU32;

use accelkit_model::Logged;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use rustix::fs::{
    MemfdFlags, Mode, SealFlags, fchmod, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate,
    memfd_create,
};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use rustix::rand::{GetRandomFlags, getrandom};

/// Memory that other processes may write at any time, so it is never lent as a slice.
#[derive(Debug)]
pub struct Mapping(MmapRaw, Writes);

#[derive(Debug, PartialEq)]
enum Writes {
    Shared,
    /// The file is sealed against them, so they go to copies of its pages.
    Private,
}

pub fn name_of(id: u64) -> String {
    format!("accelkit-{id:016x}")
}

/// A file of zeros that cannot shrink, and its random id.
pub fn create(bytes: usize) -> io::Result<(OwnedFd, u64)> {
    let (file, id) = create_unsealed(bytes)?;
    fcntl_add_seals(&file, SealFlags::SEAL)?;
    Ok((file, id))
}

/// The same with its mapping, which is the only way in which anybody can ever change it.
pub(crate) fn create_read_only(bytes: usize) -> io::Result<(OwnedFd, u64, Mapping)> {
    let (file, id) = create_unsealed(bytes)?;
    let mapping = Mapping::of(&file, bytes)?;
    fcntl_add_seals(&file, SealFlags::FUTURE_WRITE | SealFlags::SEAL)?;
    Ok((file, id, mapping))
}

/// Its size is fixed, but further seals can be added.
fn create_unsealed(bytes: usize) -> io::Result<(OwnedFd, u64)> {
    let refuse = |why: String| Err(io::Error::new(io::ErrorKind::OutOfMemory, why));
    // Beyond this limit the kernel would answer with a signal.
    if let Some(most) = getrlimit(Resource::Fsize).current.filter(|&most| most < bytes as u64) {
        return refuse(format!("`ulimit -f` allows only {most} of the {bytes} bytes needed"));
    }
    let system = rustix::system::sysinfo();
    if bytes as u64 > (system.totalram + system.totalswap) * u64::from(system.mem_unit) {
        return refuse(format!("{bytes} bytes are more memory than this machine has"));
    }
    let mut id = [0; 8];
    getrandom(&mut id, GetRandomFlags::empty())?;
    let id = u64::from_ne_bytes(id);
    let file = memfd_create(name_of(id), MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    match fchmod(&file, Mode::RUSR | Mode::WUSR) {
        // A sandbox allows no change of mode.
        Ok(()) | Err(Errno::PERM) => {}
        Err(error) => return Err(error.into()),
    }
    ftruncate(&file, bytes as u64)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW)?;
    Ok((file, id))
}

impl Mapping {
    pub fn of(file: impl AsFd, bytes: usize) -> io::Result<Self> {
        // Touching a page beyond the end of the file would raise SIGBUS.
        let seals = fcntl_get_seals(&file).unwrap_or(SealFlags::empty());
        if !seals.contains(SealFlags::SHRINK) || (fstat(&file)?.st_size as u64) < bytes as u64 {
            let why = format!("the descriptor is no sealed memfd of {bytes} bytes");
            return Err(io::Error::new(io::ErrorKind::InvalidData, why));
        }
        let (mut options, file) = (MmapOptions::new(), file.as_fd().as_raw_fd());
        options.len(bytes);
        let mapped = if seals.intersects(SealFlags::WRITE | SealFlags::FUTURE_WRITE) {
            // SAFETY: it becomes a raw mapping at once, so no reference into it is ever made.
            unsafe { options.no_reserve_swap().map_copy(file) }
                .map(|it| Self(it.into(), Writes::Private))
        } else {
            options.map_raw(file).map(|it| Self(it, Writes::Shared))
        };
        mapped.map_err(|error| match error.kind() {
            io::ErrorKind::OutOfMemory => io::Error::new(
                error.kind(),
                "this process can map no more: see vm.max_map_count and `ulimit -v`",
            ),
            _ => error,
        })
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_mut_ptr()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }

    /// Whether what is written here stays in this process.
    pub fn is_read_only(&self) -> bool {
        self.1 == Writes::Private
    }

    /// The memory as counters.
    pub fn words(&self) -> &[AtomicU32] {
        // SAFETY: a mapping is aligned, any bits are a valid word, and atomics allow other writers.
        unsafe { std::slice::from_raw_parts(self.start().cast(), self.bytes() / 4) }
    }

    /// Takes all pages in one go, which is quicker than a fault for each.
    pub fn populate(&self) {
        self.0.advise(Advice::PopulateWrite).logged();
    }

    /// Makes it copy-on-write, at the same address. The kernel swaps the mappings in one step, so no
    /// write of another thread's is lost, and their count stays the same.
    ///
    /// # Safety
    /// `file` must be the one that is mapped.
    pub unsafe fn make_private(&self, file: BorrowedFd<'_>) -> io::Result<()> {
        let remap = |flags| {
            let (start, access) = (self.start().cast(), libc::PROT_READ | libc::PROT_WRITE);
            // SAFETY: the range is ours, and has the same contents afterwards.
            let mapped = unsafe {
                libc::mmap(
                    start,
                    self.bytes(),
                    access,
                    flags | libc::MAP_FIXED,
                    file.as_raw_fd(),
                    0,
                )
            };
            if mapped == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // A failure may have removed the old mapping.
        remap(libc::MAP_PRIVATE | libc::MAP_NORESERVE)
            .or_else(|error| remap(libc::MAP_SHARED).and(Err(error)))
    }

    /// Makes any further access a segmentation fault.
    pub fn forbid(&self) {
        // SAFETY: the range is ours. It is one whole mapping, so this cannot fail.
        unsafe { libc::mprotect(self.start().cast(), self.bytes(), libc::PROT_NONE) };
    }

    /// Frees the pages from `offset` on, for every process. They then read as zeros.
    pub fn discard_from(&self, offset: usize) {
        // SAFETY: nothing holds a reference into the memory.
        let discarded = unsafe {
            self.0.unchecked_advise_range(UncheckedAdvice::Remove, offset, self.bytes() - offset)
        };
        discarded.logged();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_that_is_too_short_or_could_shrink_is_refused() {
        let (short, _) = create(100).unwrap();
        let loose = rustix::fs::memfd_create("loose", rustix::fs::MemfdFlags::CLOEXEC).unwrap();
        rustix::fs::ftruncate(&loose, 1 << 20).unwrap();
        for file in [short, loose] {
            let refusal = Mapping::of(file, 1 << 20).unwrap_err();
            assert_eq!(refusal.kind(), io::ErrorKind::InvalidData);
        }
    }
}
