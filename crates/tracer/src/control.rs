//! The entry points by which a program profiles a part of itself, and names its ranges.

use std::ffi::c_char;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::flusher::{self, Occasion};
use crate::linux::{c_text, now, thread_id};
use crate::record::Record;
use crate::{cupti, pti, spool};

/// # Safety
/// The text ends in a NUL.
unsafe fn path(text: *const c_char) -> PathBuf {
    // SAFETY: the caller vouches for it.
    String::from_utf8_lossy(unsafe { c_text(text) }).into_owned().into()
}

/// The flags ask for the two tracers that can join a runtime after its start.
///
/// # Safety
/// The folder's name ends in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accelkit_profile_begin(
    folder: *const c_char,
    cuda: bool,
    level_zero: bool,
) {
    flusher::flush(Occasion::Boundary);
    // SAFETY: the caller vouches for it.
    spool::add(&unsafe { path(folder) });
    if cuda {
        cupti::start();
    }
    if level_zero {
        pti::start();
    }
}

/// After the last profile, other profilers can have the vendors' interfaces again.
///
/// # Safety
/// The folder's name ends in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accelkit_profile_end(folder: *const c_char) {
    flusher::flush(Occasion::Boundary);
    // SAFETY: the caller vouches for it.
    spool::remove(&unsafe { path(folder) });
    if !spool::is_recording() {
        cupti::stop();
        pti::stop();
    }
}

/// # Safety
/// The name ends in a NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn accelkit_range_start(name: *const c_char) -> u64 {
    static RANGES: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the caller vouches for it.
    let (id, name) = (RANGES.fetch_add(1, Relaxed), unsafe { c_text(name) });
    spool::write(Record::RangeStart { id, thread: thread_id(), time: now(), name });
    id
}

#[unsafe(no_mangle)]
pub extern "C" fn accelkit_range_end(id: u64) {
    spool::write(Record::RangeEnd { id, time: now() });
}
