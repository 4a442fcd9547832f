//! The buffers that CUPTI and PTI ask for, fill with records and hand back.

/// A crash loses what is in the current one, so it is small.
pub const BYTES: usize = 256 << 10;

type Buffer = [u64; BYTES / 8];

pub fn lend() -> *mut u8 {
    Box::into_raw(vec![0u64; BYTES / 8].into_boxed_slice()).cast()
}

/// # Safety
/// It came from [`lend`], and is not used again.
pub unsafe fn take_back(buffer: *mut u8) {
    // SAFETY: the caller vouches for it.
    drop(unsafe { Box::from_raw(buffer.cast::<Buffer>()) });
}
