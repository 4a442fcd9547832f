//! Questions for the dynamic loader.

use std::ffi::{CStr, OsString, c_void};
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use accelkit_model::Logged;
use libloading::os::windows::Library;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{
    AddDllDirectory, GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
    GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleFileNameW, GetModuleHandleExW,
    GetProcAddress, LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, LOAD_LIBRARY_SEARCH_SYSTEM32,
    LOAD_LIBRARY_SEARCH_USER_DIRS,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

use super::handles::{checked, wide};

const LONGEST_PATH: usize = 32 << 10;
const MOST_MODULES: usize = 4096;

/// `fill` is given room and its length, and returns how much it has used.
pub(super) fn path_from(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut name = vec![0; LONGEST_PATH];
    let length = fill(name.as_mut_ptr(), LONGEST_PATH as u32) as usize;
    Some(OsString::from_wide(name.get(..length).filter(|it| !it.is_empty())?).into())
}

pub fn system_folder() -> Option<PathBuf> {
    // SAFETY: there is as much room as the call is told.
    path_from(|room, length| unsafe { GetSystemDirectoryW(room, length) })
}

/// Lets libraries that are opened from now on find those that they need in this folder too.
pub fn find_dependencies_in(folder: &Path) {
    static ADDED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let mut added = ADDED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(folder) = std::path::absolute(folder).logged().filter(|it| !added.contains(it)) {
        // SAFETY: the name ends in a NUL.
        checked((!unsafe { AddDllDirectory(wide(&folder).as_ptr()) }.is_null()).into()).logged();
        added.push(folder);
    }
}

/// A name alone means a library that is loaded already, or one in the system's folder: the usual search would
/// try the current one, and the program's, which is often Downloads. The error says whether the file is
/// absent, and the cause.
///
/// # Safety
/// The library's initialisers run.
pub unsafe fn open(path: &Path) -> Result<libloading::Library, (bool, String)> {
    if let Some(loaded) = path.is_relative().then(|| if_loaded(path)).flatten() {
        return Ok(loaded);
    }
    let system = system_folder().ok_or((false, "the system's folder is unknown".to_owned()))?;
    // The loader takes only backslashes.
    let path = std::path::absolute(system.join(path)).map_err(|it| (false, it.to_string()))?;
    let flags = LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR
        | LOAD_LIBRARY_SEARCH_USER_DIRS
        | LOAD_LIBRARY_SEARCH_SYSTEM32;
    // SAFETY: the caller vouches for it.
    unsafe { Library::load_with_flags(&path, flags) }.map(Into::into).map_err(|error| {
        let cause = std::error::Error::source(&error).unwrap_or(&error);
        (!path.exists(), format!("{}: {cause}", path.display()))
    })
}

fn file_of(module: HMODULE) -> Option<PathBuf> {
    // SAFETY: there is as much room as the call is told, and a module that has gone is an error.
    path_from(|room, length| unsafe { GetModuleFileNameW(module, room, length) })
}

fn modules() -> impl Iterator<Item = HMODULE> {
    let (mut modules, mut bytes) = (vec![null_mut(); MOST_MODULES], 0);
    let room = size_of_val(&modules[..]) as u32;
    // SAFETY: the list has as much room as the call is told.
    checked(unsafe {
        K32EnumProcessModules(GetCurrentProcess(), modules.as_mut_ptr(), room, &mut bytes)
    })
    .logged();
    modules.into_iter().take(bytes as usize / size_of::<HMODULE>())
}

/// The libraries in this process.
pub fn loaded_files() -> Vec<PathBuf> {
    modules().filter_map(file_of).collect()
}

/// The library in which an address lies.
///
/// # Safety
/// That library must not be unloaded meanwhile.
pub unsafe fn file_holding(address: *const c_void) -> Option<PathBuf> {
    let flags =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let mut module = null_mut();
    // SAFETY: with these flags the address is not read.
    checked(unsafe { GetModuleHandleExW(flags, address.cast(), &mut module) }).logged()?;
    file_of(module)
}

/// A handle to a library that this process has loaded already.
pub fn if_loaded(path: &Path) -> Option<libloading::Library> {
    Library::open_already_loaded(path).ok().map(Into::into)
}

pub fn publish(_: &[u8]) -> io::Result<PathBuf> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "Windows loads libraries only from files"))
}

/// The address of a symbol in the first library that exports it, or null.
pub fn global_symbol(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in a NUL, and a module that has gone is an error.
    let found = modules().find_map(|it| unsafe { GetProcAddress(it, name.as_ptr().cast()) });
    found.map_or(null_mut(), |function| function as *mut c_void)
}
