//! The tracer, as a file that runtimes can load and as calls of this process.
#![allow(unsafe_code)]

use std::ffi::{CString, c_char};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use accelkit_model::{Code, Problem, io_cause};
use accelkit_os::loader;
use accelkit_tracer::LIBRARY;
use accelkit_tracer::record::{FOLDERS_VARIABLE, LIBRARY_VARIABLE};

#[derive(Debug)]
pub(crate) struct Library {
    pub path: PathBuf,
    begin: unsafe extern "C" fn(*const c_char, bool, bool),
    end: unsafe extern "C" fn(*const c_char),
    range_start: unsafe extern "C" fn(*const c_char) -> u64,
    range_end: extern "C" fn(u64),
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "")).expect("it has no NUL")
}

impl Library {
    /// That of the profile under which this process was started, if any, since it may be loaded already.
    pub(crate) fn get() -> Result<&'static Self, Problem> {
        static LOADED: OnceLock<Result<Library, String>> = OnceLock::new();
        let load = || {
            let inherited =
                std::env::var_os(LIBRARY_VARIABLE).map(PathBuf::from).filter(|it| it.exists());
            let path = inherited
                .map_or_else(|| loader::publish(LIBRARY), Ok)
                .map_err(|it| io_cause(&it))?;
            Self::load(path)
                .map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
        };
        if LIBRARY.is_empty() {
            let remedy =
                "Give a trace of torch's, or a summary of Nsight Systems', to `accelkit report`.";
            return Err(Problem::new(
                Code::NoTracer,
                "profiles are recorded only on Linux",
                remedy,
            ));
        }
        LOADED.get_or_init(load).as_ref().map_err(|cause| {
            let remedy = "It needs /proc, and leave to run code from a memfd: see vm.memfd_noexec.";
            Problem::new(
                Code::NoTracer,
                format!("accelkit's tracer cannot be loaded: {cause}"),
                remedy,
            )
        })
    }

    fn load(path: PathBuf) -> Result<Self, libloading::Error> {
        // SAFETY: it is our own library, whose functions have these types, and it stays loaded.
        unsafe {
            let library = Box::leak(Box::new(libloading::Library::new(&path)?));
            Ok(Self {
                path,
                begin: *library.get("accelkit_profile_begin")?,
                end: *library.get("accelkit_profile_end")?,
                range_start: *library.get("accelkit_range_start")?,
                range_end: *library.get("accelkit_range_end")?,
            })
        }
    }

    /// The flags ask for the tracers that can join a runtime after its start.
    pub(crate) fn begin(&self, folder: &Path, cuda: bool, level_zero: bool) {
        // SAFETY: the name ends in a NUL.
        unsafe { (self.begin)(c_string(&folder.to_string_lossy()).as_ptr(), cuda, level_zero) }
    }

    /// Waits for the work that is under way.
    pub(crate) fn end(&self, folder: &Path) {
        // SAFETY: the name ends in a NUL.
        unsafe { (self.end)(c_string(&folder.to_string_lossy()).as_ptr()) }
    }
}

/// A named stretch of this thread's time. The work that is launched in it counts towards it.
#[derive(Debug)]
pub struct Range(u64, &'static Library);

impl Range {
    /// `None` unless this process is being profiled.
    pub fn start(name: &str) -> Result<Option<Self>, Problem> {
        if std::env::var_os(FOLDERS_VARIABLE).is_none() {
            return Ok(None);
        }
        let library = Library::get()?;
        // SAFETY: the name ends in a NUL.
        Ok(Some(Self(unsafe { (library.range_start)(c_string(name).as_ptr()) }, library)))
    }

    pub fn end(&self) {
        (self.1.range_end)(self.0);
    }
}
