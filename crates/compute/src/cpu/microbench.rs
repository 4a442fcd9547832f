//! Memory's speed on all threads, and what it costs to hand them work.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::{Cpu, Isa};
use crate::microbench::MicrobenchRuntime;
use crate::runtime::Span;
use crate::{Error, Pinned, Priority, Transfer, triad};
use accelkit_os::memory::HUGE_PAGE;

type Triad = unsafe fn(&mut [u64], &[u64], &[u64]);
type Sum = unsafe fn(&[u64]) -> u64;

#[inline(always)]
fn plain_triad(a: &mut [u64], b: &[u64], c: &[u64]) {
    a.iter_mut().zip(b.iter().zip(c)).for_each(|(a, (b, c))| *a = triad(*b, *c));
}

#[inline(always)]
fn plain_sum(words: &[u64]) -> u64 {
    words.iter().fold(0, |sum, word| sum.wrapping_add(*word))
}

/// The processor must support the instruction set before these are called.
fn routines(isa: Isa) -> (Triad, Sum) {
    match isa {
        #[cfg(target_arch = "x86_64")]
        Isa::Avx512 | Isa::Avx2 if is_x86_feature_detected!("avx2") => {
            #[target_feature(enable = "avx2")]
            fn triad(a: &mut [u64], b: &[u64], c: &[u64]) {
                plain_triad(a, b, c);
            }
            #[target_feature(enable = "avx2")]
            fn sum(words: &[u64]) -> u64 {
                plain_sum(words)
            }
            (triad, sum)
        }
        _ => (plain_triad, plain_sum),
    }
}

impl MicrobenchRuntime for Cpu {
    fn name(&self) -> String {
        format!("cpu-{}", self.isa)
    }

    fn triad(&self, [a, b, c]: &[Span<'_, Self::Memory>; 3]) -> Result<Duration, Error> {
        let (mut a, b, c) = (a.memory.borrow_mut(), b.memory.borrow(), c.memory.borrow());
        let chunks = a.chunks_mut(HUGE_PAGE).zip(b.chunks(HUGE_PAGE).zip(c.chunks(HUGE_PAGE)));
        let ((triad, _), start) = (routines(self.isa), Instant::now());
        self.team.share(chunks, |(a, (b, c))| {
            let [b, c] = [b, c].map(bytemuck::cast_slice);
            // SAFETY: `routines` saw that the processor supports the instruction set.
            unsafe { triad(bytemuck::cast_slice_mut(a), b, c) }
        });
        Ok(start.elapsed())
    }

    fn sum(&self, of: &Span<'_, Self::Memory>) -> Result<(u64, Duration), Error> {
        let ((_, sum), total, start) = (routines(self.isa), AtomicU64::new(0), Instant::now());
        self.team.share(of.memory.borrow().chunks(HUGE_PAGE), |chunk| {
            // SAFETY: as above.
            total.fetch_add(unsafe { sum(bytemuck::cast_slice(chunk)) }, Ordering::Relaxed);
        });
        Ok((total.into_inner(), start.elapsed()))
    }

    fn pin(&self, _: usize) -> Result<Pinned, Error> {
        Err(is_the_host())
    }

    fn transfer(
        &self,
        _: &Span<'_, Self::Memory>,
        _: Transfer<'_>,
        _: &mut dyn FnMut(),
    ) -> Result<Duration, Error> {
        Err(is_the_host())
    }

    fn tick(&self, counter: &Self::Memory, count: usize) -> Result<Duration, Error> {
        let mut counter = counter.borrow_mut();
        let word: &mut u64 = bytemuck::from_bytes_mut(&mut counter[..8]);
        let (ticks, start) = (AtomicU64::new(*word), Instant::now());
        self.team.hand_over(count, || _ = ticks.fetch_add(1, Ordering::Relaxed));
        *word = ticks.into_inner();
        Ok(start.elapsed())
    }

    fn tick_beside(
        &self,
        _: &Self::Memory,
        _: Priority,
        _: (&[Span<'_, Self::Memory>; 3], usize),
    ) -> Result<Duration, Error> {
        Err(Error::Unsupported("the CPU has no streams".to_owned()))
    }
}

fn is_the_host() -> Error {
    Error::Unsupported("the CPU's memory is the host's".to_owned())
}
