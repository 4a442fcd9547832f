//! Copies, and sums of bytes, that tell loom what they touch.
#![allow(unsafe_op_in_unsafe_fn, reason = "the contracts are those of the real module")]

use crate::segment::note;
use crate::{Element, Reduction};

pub const STRIDE: usize = 256;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub combine: unsafe fn(*mut u8, &[*const u8], usize, usize),
    pub relay: unsafe fn([*mut u8; 3], usize, bool),
}

pub fn kernel(_: &Element, how: Reduction) -> Option<Kernel> {
    (how == Reduction::Sum).then_some(Kernel { combine, relay })
}

pub unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    combine(to, &[from], bytes, 1);
}

pub use copy as stream;

unsafe fn combine(out: *mut u8, sources: &[*const u8], bytes: usize, _count: usize) {
    sources.iter().for_each(|&source| note(source, bytes, false));
    note(out, bytes, true);
    for at in 0..bytes {
        *out.add(at) = sources.iter().map(|source| *source.add(at)).sum();
    }
}

unsafe fn relay([own, theirs, next]: [*mut u8; 3], bytes: usize, _is_own_first: bool) {
    combine(own, &[own, theirs], bytes, 2);
    copy(theirs, next, bytes);
}
