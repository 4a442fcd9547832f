//! The CPU backend: our own blocked GEMM on all threads, in the fastest units that the CPU has.
#![allow(unsafe_code)]

mod engines;
mod gemm;
mod host_patterns;
mod isa;
mod kernel;
mod microbench;
mod pack;
mod pattern;
mod schedule;
mod simd;
mod team;

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use accelkit_os::memory::{HUGE_PAGE, Pages};
use engines::{IsaEngine, Plan};
pub use host_patterns::HostPatterns;
pub use isa::Isa;
use team::Team;
pub use team::available_threads;

use crate::engine::{self, GemmEngine};
use crate::runtime::{Runtime, Span};
use crate::{Capabilities, Choice, Engine, Error, Gemm, Mismatches, Pattern, Precision, Size};

/// Two 16-lane fused multiply-adds a cycle at 8 GHz, which no core reaches.
pub(crate) const CEILING_FLOPS_PER_THREAD: f64 = 64.0 * 8e9;
const DIGEST_CHUNK: usize = 256 << 10;

pub(crate) struct Cpu {
    team: Team,
    /// No product uses a faster one than this.
    fastest: Isa,
    /// The widest vectors within that, for all other work. The processor supports them.
    isa: Isa,
}

impl Cpu {
    pub(crate) fn open(threads: usize, fastest: Isa) -> Result<Self, Error> {
        let isa =
            fastest.and_slower().find(|&isa| engines::routine(isa, Precision::Fp32).is_some());
        let isa =
            isa.ok_or_else(|| Error::Unavailable(format!("this processor has no {fastest}")))?;
        Ok(Self { team: Team::new(threads)?, fastest, isa })
    }
}

fn no_kernel(precision: Precision) -> String {
    format!("the CPU's kernels have no {precision}")
}

pub(crate) fn capabilities(fastest: Isa, size: Size) -> Capabilities {
    Capabilities::new(|precision| {
        let engines = IsaEngine::all(fastest, 1, precision);
        engines.first().ok_or_else(|| no_kernel(precision))?.offer(Gemm { precision, size })
    })
}

/// Enough for any engine, since the first may be refused or doubted.
pub(crate) fn workspace_bytes(gemm: Gemm, threads: usize, fastest: Isa) -> u64 {
    let engines = IsaEngine::all(fastest, threads, gemm.precision);
    engines.iter().map(|engine| engine.workspace_bytes(gemm)).max().unwrap_or(0) as u64
}

impl Runtime for Cpu {
    type Memory = RefCell<Pages>;
    type Plan = Plan;

    fn capabilities(&self, size: Size) -> Capabilities {
        capabilities(self.fastest, size)
    }

    fn allocate(&self, bytes: usize) -> Result<Self::Memory, Error> {
        let mut pages = Pages::new(bytes).map_err(|error| Error::OutOfMemory(error.to_string()))?;
        self.team.share(pages.chunks_mut(HUGE_PAGE), |chunk| chunk.fill(0xFF));
        Ok(RefCell::new(pages))
    }

    fn write(&self, to: Span<'_, Self::Memory>, data: &[u8]) -> Result<(), Error> {
        to.memory.borrow_mut()[to.offset..][..to.bytes].copy_from_slice(data);
        Ok(())
    }

    fn read(&self, from: Span<'_, Self::Memory>, out: &mut [u8]) -> Result<(), Error> {
        out.copy_from_slice(&from.memory.borrow()[from.offset..][..from.bytes]);
        Ok(())
    }

    fn prepare(&self, gemm: Gemm, choice: &Choice) -> Result<(Plan, Engine), Error> {
        let engines = IsaEngine::all(self.fastest, self.team.size(), gemm.precision);
        if engines.is_empty() {
            return Err(Error::Unavailable(no_kernel(gemm.precision)));
        }
        let engines: Vec<_> = engines.iter().map(|engine| engine as &dyn GemmEngine<_>).collect();
        // Each has one candidate, which repeats by design, so there is nothing to try.
        engine::choose(&engines, gemm, choice, |_| Ok(None))
    }

    fn multiply(
        &self,
        plan: &mut Plan,
        [a, b, c]: &[Span<'_, Self::Memory>; 3],
    ) -> Result<Duration, Error> {
        let a = &a.memory.borrow()[a.offset..][..a.bytes];
        let b = &b.memory.borrow()[b.offset..][..b.bytes];
        let c = &mut c.memory.borrow_mut()[c.offset..][..c.bytes];
        let start = Instant::now();
        plan.multiply(&self.team, [a, b], c);
        Ok(start.elapsed())
    }

    fn fill(
        &self,
        span: &Span<'_, Self::Memory>,
        pattern: Pattern,
        first: u64,
    ) -> Result<(), Error> {
        pattern::fill(
            &self.team,
            self.isa,
            &mut span.memory.borrow_mut()[span.offset..][..span.bytes],
            pattern,
            first,
        );
        Ok(())
    }

    fn check(
        &self,
        span: &Span<'_, Self::Memory>,
        pattern: Pattern,
        first: u64,
    ) -> Result<Mismatches, Error> {
        Ok(pattern::check(
            &self.team,
            self.isa,
            &span.memory.borrow()[span.offset..][..span.bytes],
            pattern,
            first,
        ))
    }

    fn digest(&self, of: &Span<'_, Self::Memory>) -> Result<u64, Error> {
        let bytes = &of.memory.borrow()[of.offset..][..of.bytes];
        let (digest, sum) = (simd::digest(self.isa), AtomicU64::new(0));
        self.team.share(bytes.chunks(DIGEST_CHUNK).enumerate(), |(index, chunk)| {
            // SAFETY: `open` saw that the processor supports the instruction set.
            sum.fetch_add(unsafe { digest(chunk, index * DIGEST_CHUNK) }, Ordering::Relaxed);
        });
        Ok(sum.into_inner())
    }
}
