//! The tracer's system calls. It cannot use `os`, since it is compiled with no other crate.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{io, ptr};

use crate::record::SEARCH_VARIABLE;

type Handler = Option<extern "C" fn()>;
type SignalSet = [u64; 16];

unsafe extern "C" {
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn dlerror() -> *const c_char;
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    fn getrlimit(resource: c_int, limits: *mut [u64; 2]) -> c_int;
    fn mmap(
        at: *mut c_void,
        bytes: usize,
        access: c_int,
        flags: c_int,
        file: c_int,
        offset: i64,
    ) -> *mut c_void;
    fn munmap(at: *mut c_void, bytes: usize) -> c_int;
    fn posix_fallocate(file: c_int, offset: i64, bytes: i64) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    safe fn atexit(handler: extern "C" fn()) -> c_int;
    safe fn pthread_atfork(before: Handler, parent: Handler, child: Handler) -> c_int;
}

/// rocprofiler's clock, which the other tracers can be told to use.
pub extern "C" fn now() -> u64 {
    const CLOCK_BOOTTIME: c_int = 7;
    let mut time = [0; 2];
    // SAFETY: the array has the layout of a `timespec`.
    unsafe { clock_gettime(CLOCK_BOOTTIME, &mut time) };
    time[0] as u64 * 1_000_000_000 + time[1] as u64
}

pub fn thread_id() -> u64 {
    const GETTID: c_long = if cfg!(target_arch = "x86_64") { 186 } else { 178 };
    fn ask() -> u64 {
        // SAFETY: the call takes no argument.
        unsafe { syscall(GETTID) as u64 }
    }
    thread_local!(static ID: u64 = ask());
    ID.with(|id| *id)
}

pub fn at_exit(handler: extern "C" fn()) {
    atexit(handler);
}

/// Starts a thread that takes none of the program's signals.
pub fn spawn(body: fn()) -> io::Result<()> {
    const SIG_SETMASK: c_int = 2;
    let mut old = [0; 16];
    // SAFETY: both sets have the size of a `sigset_t`.
    unsafe { pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &mut old) };
    let spawned = std::thread::Builder::new().name("accelkit-tracer".into()).spawn(body);
    // SAFETY: as above.
    unsafe { pthread_sigmask(SIG_SETMASK, &old, ptr::null_mut()) };
    spawned.map(drop)
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// # Safety
/// The pointer is null, or leads to a text that ends in a NUL and lives long enough.
pub unsafe fn c_text<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller vouches for it.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

pub fn buffer_text(buffer: &[c_char]) -> String {
    let bytes = buffer.iter().map(|byte| byte.to_ne_bytes()[0]).take_while(|&byte| byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}

static FORKS: AtomicU64 = AtomicU64::new(0);

/// A value that a forked child makes afresh, since the parent's may be locked, and is the parent's.
pub struct PerProcess<T>(AtomicPtr<(u64, T)>);

impl<T: Default + Sync> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn get(&self) -> &T {
        static IS_COUNTING: AtomicBool = AtomicBool::new(false);
        extern "C" fn count_fork() {
            FORKS.fetch_add(1, Relaxed);
        }
        loop {
            let (held, forks) = (self.0.load(Acquire), FORKS.load(Relaxed));
            // SAFETY: what is stored there is never freed.
            if let Some((_, value)) = unsafe { held.as_ref() }.filter(|it| it.0 == forks) {
                return value;
            }
            if !IS_COUNTING.swap(true, Relaxed) {
                pthread_atfork(None, None, Some(count_fork));
            }
            let fresh = Box::into_raw(Box::new((forks, T::default())));
            if self.0.compare_exchange(held, fresh, AcqRel, Acquire).is_err() {
                // SAFETY: nobody else has seen it.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

/// Words of a file. What is stored in them is kept however the process ends.
pub struct Mapped(&'static [AtomicU64]);

impl Mapped {
    /// Reserves the room first, since a store to a full disk would end the program.
    pub fn of(file: &File, first_word: usize, words: usize) -> io::Result<Self> {
        const RLIMIT_FSIZE: c_int = 1;
        const READ_WRITE: c_int = 3;
        const MAP_SHARED: c_int = 1;
        let (file, offset, bytes) = (file.as_raw_fd(), 8 * first_word as i64, 8 * words);
        let mut limits = [0; 2];
        // SAFETY: the array has the layout of an `rlimit`, and the mapping is a new one of a file
        // that is long enough.
        unsafe {
            // Beyond this limit the kernel would answer with a signal.
            if getrlimit(RLIMIT_FSIZE, &mut limits) == 0 && limits[0] < offset as u64 + bytes as u64
            {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            if let error @ 1.. = posix_fallocate(file, offset, bytes as i64) {
                return Err(io::Error::from_raw_os_error(error));
            }
            match mmap(ptr::null_mut(), bytes, READ_WRITE, MAP_SHARED, file, offset) {
                start if start as isize == -1 => Err(io::Error::last_os_error()),
                start => Ok(Self(std::slice::from_raw_parts(start.cast(), words))),
            }
        }
    }

    pub fn words(&self) -> &[AtomicU64] {
        self.0
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        // SAFETY: every loan of the words has ended.
        unsafe { munmap(self.0.as_ptr().cast_mut().cast(), size_of_val(self.0)) };
    }
}

/// It is never unloaded.
pub struct Library {
    handle: *mut c_void,
    pub name: String,
}

impl Library {
    fn load(path: &Path, flags: c_int) -> Result<Self, String> {
        const RTLD_LAZY: c_int = 1;
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the name ends in a NUL, and the loader's message lives until its next call.
        unsafe {
            let handle = dlopen(name.as_ptr(), RTLD_LAZY | flags);
            if handle.is_null() {
                return Err(String::from_utf8_lossy(c_text(dlerror())).into_owned());
            }
            Ok(Self { handle, name: path.file_name().unwrap_or_default().display().to_string() })
        }
    }

    /// The first of these that the program has loaded.
    pub fn loaded(names: &[impl AsRef<Path>]) -> Option<Self> {
        const RTLD_NOLOAD: c_int = 4;
        names.iter().find_map(|name| Self::load(name.as_ref(), RTLD_NOLOAD).ok())
    }

    /// The program's own copy if it has one, since two would conflict.
    pub fn open(names: &[impl AsRef<Path>]) -> Result<Self, String> {
        if let Some(own) = Self::loaded(names) {
            return Ok(own);
        }
        let search = std::env::var_os(SEARCH_VARIABLE).unwrap_or_default();
        let folders = std::env::split_paths(&search).filter(|folder| folder.is_absolute());
        let mut cause = None;
        for folder in folders.chain([PathBuf::new()]) {
            for path in names.iter().map(|name| folder.join(name)) {
                match Self::load(&path, 0) {
                    Ok(library) => return Ok(library),
                    Err(error) if path.is_absolute() && path.exists() => {
                        cause = cause.or(Some(error))
                    }
                    Err(_) => {}
                }
            }
        }
        let first = names.first().map_or(Path::new(""), AsRef::as_ref);
        Err(cause.unwrap_or_else(|| format!("{} was not found", first.display())))
    }

    /// Whatever was loaded for the whole process to see.
    pub fn global(name: &str) -> Self {
        Self { handle: ptr::null_mut(), name: name.to_owned() }
    }

    pub fn symbol(&self, name: &str) -> Option<usize> {
        let name = CString::new(name).ok()?;
        // SAFETY: the handle is the loader's, and the name ends in a NUL.
        Some(unsafe { dlsym(self.handle, name.as_ptr()) } as usize).filter(|&address| address != 0)
    }
}
