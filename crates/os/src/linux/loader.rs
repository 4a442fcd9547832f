//! Questions for the dynamic loader.

use std::ffi::{CStr, OsStr, c_void};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A name alone is looked for on the loader's path. The error says whether the file is absent, and the cause.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open(path: &Path) -> Result<libloading::Library, (bool, String)> {
    // SAFETY: the caller vouches for it.
    unsafe { libloading::Library::new(path) }.map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error).to_string();
        (cause.starts_with(&format!("{}: cannot open", path.display())), cause)
    })
}

/// Nothing to do: a library names the folders of those that it needs.
pub fn find_dependencies_in(_: &Path) {}

/// `None`, since the loader has a path of its own.
pub fn system_folder() -> Option<PathBuf> {
    None
}

/// The libraries in this process.
pub fn loaded_files() -> Vec<PathBuf> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, files: *mut c_void) -> i32 {
        // SAFETY: the loader passes a live description, and our own vector.
        unsafe {
            let name = (!(*info).dlpi_name.is_null()).then(|| CStr::from_ptr((*info).dlpi_name));
            (*files.cast::<Vec<PathBuf>>())
                .extend(name.map(|it| OsStr::from_bytes(it.to_bytes()).into()));
        }
        0
    }
    let mut files = Vec::<PathBuf>::new();
    // SAFETY: `note` is called only before this returns.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut files).cast()) };
    files
}

/// The library in which an address lies.
///
/// # Safety
/// That library must not be unloaded meanwhile.
pub unsafe fn file_holding(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `dladdr` does not read the address, and the name lives as long as the library.
    let file = unsafe {
        let mut info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?
    };
    Some(OsStr::from_bytes(file.to_bytes()).into())
}

/// A handle to a library that this process has loaded already.
pub fn if_loaded(path: &Path) -> Option<libloading::Library> {
    let flags = libc::RTLD_NOLOAD | libc::RTLD_LAZY;
    // SAFETY: nothing is loaded, so no initialiser runs.
    unsafe { libloading::os::unix::Library::open(Some(path), flags) }.ok().map(Into::into)
}

/// Puts a library's bytes in memory, under a path that our descendants can load while we live.
pub fn publish(library: &[u8]) -> io::Result<PathBuf> {
    let mut file = File::from(super::memory::create(library.len())?.0);
    file.write_all(library)?;
    // In a namespace, our number in /proc need not be our own pid.
    let process = std::fs::read_link("/proc/self")?;
    Ok(Path::new("/proc").join(process).join(format!("fd/{}", file.into_raw_fd())))
}

/// The address of a symbol that the whole process sees, or null.
pub fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in a NUL.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}
