//! The loops that touch the data, written so that the compiler vectorises them.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use crate::{Element, Reduction};

const BLOCK: usize = 128;
pub(crate) const STRIDE: usize = 256;
const AHEAD: usize = 4096;

/// All pointers must be aligned for the type.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    /// Combines `bytes` from each source in turn. `out` must overlap none. An average divides by `count`.
    pub combine: unsafe fn(out: *mut u8, sources: &[*const u8], bytes: usize, count: usize),
    /// Combines `theirs` into `own`, and then overwrites it with `next`, for whole strides.
    pub relay: unsafe fn(own_theirs_next: [*mut u8; 3], bytes: usize, is_own_first: bool),
}

/// A stored type, and the one in which it is combined.
trait Widen<Wide>: Copy {
    fn load(from: &[Self], to: &mut [Wide]);
    fn store(from: &[Wide], to: &mut [Self]);
}

macro_rules! widen {
    ($($narrow:ty => $wide:ty: $load:expr, $store:expr;)*) => {$(
        impl Widen<$wide> for $narrow {
            #[inline(always)]
            fn load(from: &[Self], to: &mut [$wide]) {
                to.iter_mut().zip(from).for_each(|(to, &it)| *to = $load(it));
            }
            #[inline(always)]
            fn store(from: &[$wide], to: &mut [Self]) {
                to.iter_mut().zip(from).for_each(|(to, &it)| *to = $store(it));
            }
        }
    )*};
    ($($integer:ty),*) => {
        widen!($($integer => i128: i128::from, |it| it as $integer;)*);
    };
}

widen!(i8, u8, i16, u16, i32, u32, i64, u64);
widen!(bf16 => f32: |it: bf16| f32::from_bits(u32::from(it.to_bits()) << 16), round_to_bf16;);

/// As `bf16::from_f32`, but without a branch.
#[inline(always)]
fn round_to_bf16(value: f32) -> bf16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7FFF + (bits >> 16 & 1));
    bf16::from_bits(((if value.is_nan() { bits | 0x40_0000 } else { rounded }) >> 16) as u16)
}

impl Widen<f32> for f16 {
    fn load(from: &[Self], to: &mut [f32]) {
        from.convert_to_f32_slice(to);
    }

    fn store(from: &[f32], to: &mut [Self]) {
        to.convert_from_f32_slice(from);
    }
}

#[inline(always)]
#[allow(clippy::mut_from_ref, reason = "it is made from the pointer")]
unsafe fn slices<'a, T: 'a>(
    (out, sources, bytes): (*mut u8, &'a [*const u8], usize),
) -> (&'a mut [T], impl Fn(usize) -> &'a [T]) {
    let count = bytes / size_of::<T>();
    // SAFETY: as a `Kernel`'s caller promises. Any bits are a valid number.
    unsafe {
        let source = move |at: usize| std::slice::from_raw_parts(sources[at].cast(), count);
        (std::slice::from_raw_parts_mut(out.cast(), count), source)
    }
}

#[inline(always)]
unsafe fn direct<T: Copy>(
    arguments: (*mut u8, &[*const u8], usize),
    join: impl Fn(T, T) -> T,
    finish: impl Fn(T) -> T,
) {
    // SAFETY: as a `Kernel`'s caller promises.
    let (count, (out, source)) = (arguments.1.len(), unsafe { slices::<T>(arguments) });
    if count == 2 {
        let pairs = source(0).iter().zip(source(1));
        return out.iter_mut().zip(pairs).for_each(|(out, (&a, &b))| *out = finish(join(a, b)));
    }
    for (at, out) in (0..).step_by(8 * BLOCK).zip(out.chunks_mut(8 * BLOCK)) {
        out.copy_from_slice(&source(0)[at..at + out.len()]);
        for rank in 1..count {
            out.iter_mut().zip(&source(rank)[at..]).for_each(|(out, &it)| *out = join(*out, it));
        }
        out.iter_mut().for_each(|out| *out = finish(*out));
    }
}

#[inline(always)]
unsafe fn widened<T: Widen<W>, W: Copy + Default>(
    arguments: (*mut u8, &[*const u8], usize),
    join: impl Fn(W, W) -> W,
    finish: impl Fn(W) -> W,
) {
    // SAFETY: as a `Kernel`'s caller promises.
    let (count, (out, source)) = (arguments.1.len(), unsafe { slices::<T>(arguments) });
    let [mut total, mut next] = [[W::default(); BLOCK]; 2];
    for (at, out) in (0..).step_by(BLOCK).zip(out.chunks_mut(BLOCK)) {
        let (total, next) = (&mut total[..out.len()], &mut next[..out.len()]);
        T::load(&source(0)[at..at + out.len()], total);
        for rank in 1..count {
            T::load(&source(rank)[at..at + out.len()], next);
            total.iter_mut().zip(&*next).for_each(|(total, &it)| *total = join(*total, it));
        }
        total.iter_mut().for_each(|total| *total = finish(*total));
        T::store(total, out);
    }
}

#[repr(align(64))]
struct Stride([u8; STRIDE]);

/// A kernel from one of the loops above, in the widest build that the processor runs.
macro_rules! kernel {
    ($body:expr, $join:expr) => {
        kernel!($body, $join, _count => |it| it)
    };
    ($body:expr, $join:expr, $count:ident => $finish:expr) => {{
        #[inline(always)]
        unsafe fn plain(out: *mut u8, sources: &[*const u8], bytes: usize, $count: usize) {
            let body = $body;
            let (join, finish) = ($join, $finish);
            // SAFETY: as a `Kernel`'s caller promises.
            unsafe { body((out, sources, bytes), join, finish) }
        }
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
        unsafe fn wide(out: *mut u8, sources: &[*const u8], bytes: usize, count: usize) {
            // SAFETY: as above.
            unsafe { plain(out, sources, bytes, count) }
        }
        #[inline(always)]
        unsafe fn relay(places: [*mut u8; 3], bytes: usize, is_own_first: bool) {
            for at in (0..bytes).step_by(STRIDE) {
                let [own, theirs, next] = places.map(|it| it.wrapping_add(at));
                prefetch(next.wrapping_add(AHEAD));
                // SAFETY: as a `Kernel`'s caller promises.
                unsafe {
                    let [first, second] = if is_own_first { [own, theirs] } else { [theirs, own] };
                    let mut total = Stride([0; STRIDE]);
                    plain(total.0.as_mut_ptr(), &[first.cast_const(), second.cast_const()], STRIDE, 2);
                    own.copy_from_nonoverlapping(total.0.as_ptr(), STRIDE);
                    theirs.copy_from_nonoverlapping(next, STRIDE);
                }
            }
        }
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
        unsafe fn wide_relay(places: [*mut u8; 3], bytes: usize, is_own_first: bool) {
            // SAFETY: as above.
            unsafe { relay(places, bytes, is_own_first) }
        }
        if has_avx2() { Kernel { combine: wide, relay: wide_relay } } else { Kernel { combine: plain, relay } }
    }};
}

fn has_avx2() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("avx2");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

macro_rules! float {
    ($how:expr, $body:expr, $wide:ty) => {
        match $how {
            Reduction::Sum => kernel!($body, |a: $wide, b: $wide| a + b),
            Reduction::Product => kernel!($body, |a: $wide, b: $wide| a * b),
            // A NaN must not get lost.
            Reduction::Min => kernel!($body, |a: $wide, b: $wide| if b < a || b.is_nan() { b } else { a }),
            Reduction::Max => kernel!($body, |a: $wide, b: $wide| if b > a || b.is_nan() { b } else { a }),
            Reduction::Average => {
                kernel!($body, |a: $wide, b: $wide| a + b, count => move |it: $wide| it / count as $wide)
            }
            _ => return None,
        }
    };
}

macro_rules! integer {
    ($how:expr, $type:ty) => {
        match $how {
            Reduction::Sum => kernel!(direct::<$type>, <$type>::wrapping_add),
            Reduction::Product => kernel!(direct::<$type>, <$type>::wrapping_mul),
            Reduction::Min => kernel!(direct::<$type>, <$type>::min),
            Reduction::Max => kernel!(direct::<$type>, <$type>::max),
            Reduction::And => kernel!(direct::<$type>, |a: $type, b: $type| a & b),
            Reduction::Or => kernel!(direct::<$type>, |a: $type, b: $type| a | b),
            Reduction::Xor => kernel!(direct::<$type>, |a: $type, b: $type| a ^ b),
            Reduction::Average => {
                kernel!(widened::<$type, i128>, i128::wrapping_add, count => move |it: i128| it / count as i128)
            }
        }
    };
}

/// `None` if this type has no such reduction.
pub(crate) fn kernel(element: &Element, how: Reduction) -> Option<Kernel> {
    use Reduction::{And, Average, Max, Min, Or, Product, Sum, Xor};
    let of = |name, width, how| kernel(&Element::new(name, width), how);
    Some(match (element.name(), element.width(), how) {
        (b"float32", 4, _) | (b"complex64", 8, Sum | Average) => float!(how, direct::<f32>, f32),
        (b"float64", 8, _) | (b"complex128", 16, Sum | Average) => float!(how, direct::<f64>, f64),
        (b"bfloat16", 2, _) => float!(how, widened::<bf16, f32>, f32),
        (b"float16", 2, _) => float!(how, widened::<f16, f32>, f32),
        (b"int8", 1, _) => integer!(how, i8),
        (b"uint8", 1, _) | (b"bool", 1, Xor) => integer!(how, u8),
        (b"int16", 2, _) => integer!(how, i16),
        (b"uint16", 2, _) => integer!(how, u16),
        (b"int32", 4, _) => integer!(how, i32),
        (b"uint32", 4, _) => integer!(how, u32),
        (b"int64", 8, _) => integer!(how, i64),
        (b"uint64", 8, _) => integer!(how, u64),
        (b"bool", 1, Sum | Max | Or) => of("uint8", 1, Max)?,
        (b"bool", 1, Product | Min | And) => of("uint8", 1, Min)?,
        _ => return None,
    })
}

/// Asks for a stride that will be read soon. Any address will do.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(start: *const u8) {
    #[cfg(target_arch = "x86_64")]
    for at in (0..STRIDE).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        // SAFETY: it never faults.
        unsafe { _mm_prefetch(start.wrapping_add(at).cast(), _MM_HINT_T1) };
    }
}

/// glibc copies chunks of this size with `rep movsb`, which is slow when another core has the lines.
///
/// # Safety
/// Both must start `bytes` of memory, and must not overlap.
pub(crate) unsafe fn copy(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn wide(to: *mut u8, from: *const u8, bytes: usize) {
        use std::arch::x86_64::{_mm256_loadu_si256, _mm256_storeu_si256};
        for at in (0..bytes).step_by(32) {
            // SAFETY: `bytes` is a multiple of 32.
            unsafe {
                _mm256_storeu_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()))
            };
        }
    }
    let done = if bytes >= 256 && has_avx2() { bytes & !31 } else { 0 };
    // SAFETY: as the caller promises.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if done > 0 {
            wide(to, from, done);
        }
        if bytes > done {
            to.add(done).copy_from_nonoverlapping(from.add(done), bytes - done);
        }
    }
}

/// As [`copy`], but the destination is not read first, and stays out of the caches.
///
/// # Safety
/// As for [`copy`].
pub(crate) unsafe fn stream(to: *mut u8, from: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    unsafe fn wide(to: *mut u8, from: *const u8, bytes: usize) {
        use std::arch::x86_64::{_mm_sfence, _mm256_loadu_si256, _mm256_stream_si256};
        for at in (0..bytes).step_by(32) {
            // SAFETY: `to` and `bytes` are multiples of 64.
            unsafe {
                _mm256_stream_si256(to.add(at).cast(), _mm256_loadu_si256(from.add(at).cast()))
            };
        }
        #[allow(unused_unsafe, reason = "the oldest Rust that we allow needs it")]
        // SAFETY: it only orders the stores.
        unsafe {
            _mm_sfence();
        }
    }
    let head = to.align_offset(64).min(bytes);
    let body = if has_avx2() { (bytes - head) & !63 } else { 0 };
    // SAFETY: as the caller promises.
    unsafe {
        copy(to, from, head);
        #[cfg(target_arch = "x86_64")]
        if body > 0 {
            wide(to.add(head), from.add(head), body);
        }
        copy(to.wrapping_add(head + body), from.wrapping_add(head + body), bytes - head - body);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn streamed_copy_is_exact_at_every_alignment() {
        let from = Vec::from_iter((1..=255).cycle().take(400));
        for (start, bytes) in
            (0..70).flat_map(|start| [0, 1, 63, 64, 129, 330].map(|it| (start, it)))
        {
            let mut to = vec![0u8; 400];
            // SAFETY: both have that much.
            unsafe { stream(to.as_mut_ptr().add(start), from.as_ptr(), bytes) };
            assert_eq!(
                to,
                [&vec![0; start], &from[..bytes], &vec![0; 400 - start - bytes]].concat()
            );
        }
    }

    #[test]
    fn rounding_to_bf16_is_the_librarys() {
        for high in 0..=u32::from(u16::MAX) {
            for value in
                [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF].map(|low| f32::from_bits(high << 16 | low))
            {
                assert_eq!(round_to_bf16(value).to_bits(), bf16::from_f32(value).to_bits());
            }
        }
    }
}
