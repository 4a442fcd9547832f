//! The backend that CUDA and HIP share.
//!
//! Products run on one stream, timed by its events. Each digest runs on a second stream, beside the
//! next product, so the device never waits for the host.
#![allow(unsafe_code)]

mod collectives;
mod device;
mod kernels;
mod library;
mod manifest;
mod matrix;
mod matrix_kernel;
mod microbench;
mod portable;
mod trial;

use std::time::Duration;

use accelkit_driver::gpu::Memory;
use accelkit_model::Logged;
use device::Method;
pub(crate) use device::{Gpu, QUEUE_DEPTH, Vendor, WORKSPACE_BYTES};
pub use kernels::Program;
use kernels::address;
use library::Library;
use matrix::Matrix;
use portable::Portable;
use trial::Trial;

use crate::engine::{self, GemmEngine};
use crate::runtime::{Pending, Runtime, Span};
use crate::{
    Capabilities, Choice, Engine, Error, Gemm, Mismatches, Pattern, Preference, Priority, Product,
    Size,
};

impl Gpu {
    /// Shows `visit` the engines, in order of preference.
    fn with_engines<T>(&self, visit: impl FnOnce(&[&dyn GemmEngine<Method>]) -> T) -> T {
        match self.preference {
            Preference::Library => visit(&[&Library(self), &Matrix(self), &Portable(self)]),
            Preference::Matrix => visit(&[&Matrix(self), &Library(self), &Portable(self)]),
            Preference::Portable => visit(&[&Portable(self)]),
        }
    }
}

impl Runtime for Gpu {
    type Memory = Memory;
    type Plan = Method;

    fn capabilities(&self, size: Size) -> Capabilities {
        let offer = |precision| {
            self.with_engines(|engines| engine::best_offer(engines, Gemm { precision, size }))
        };
        Capabilities {
            free_bytes: self.runtime.free_bytes().logged(),
            compute_units: Some(self.compute_units),
            queue_depth: QUEUE_DEPTH,
            ..Capabilities::new(offer)
        }
    }

    fn priority(&self) -> Priority {
        self.priority
    }

    fn allocate(&self, bytes: usize) -> Result<Memory, Error> {
        let memory = self.runtime.allocate(bytes.next_multiple_of(8))?;
        self.stream.fill(&memory)?;
        Ok(memory)
    }

    fn write(&self, to: Span<'_, Memory>, data: &[u8]) -> Result<(), Error> {
        Ok(self.stream.write(to.memory, to.offset, data)?)
    }

    fn read(&self, from: Span<'_, Memory>, out: &mut [u8]) -> Result<(), Error> {
        Ok(self.stream.read(from.memory, from.offset, out)?)
    }

    fn prepare(&self, gemm: Gemm, choice: &Choice) -> Result<(Method, Engine), Error> {
        let mut trial = Trial::new(self, gemm);
        let (method, engine) = self.with_engines(|engines| {
            engine::choose(engines, gemm, choice, |method| trial.run(method))
        })?;
        let peak = self.arch.and_then(|arch| arch.flops_per_cycle(gemm.precision));
        let engine = Engine {
            identity: Some(self.identity.clone()),
            library_error: self.library_error.clone(),
            queue_depth: QUEUE_DEPTH,
            peak_flops_per_cycle: peak.map(|each| each * f64::from(self.compute_units)),
            ..engine
        };
        Ok((method, engine))
    }

    fn multiply(
        &self,
        method: &mut Method,
        abc: &[Span<'_, Memory>; 3],
    ) -> Result<Duration, Error> {
        // SAFETY: the spans are whole matrices, and are borrowed until the product has ended.
        Ok(unsafe { self.time(method, abc.each_ref().map(address))? })
    }

    fn fill(&self, span: &Span<'_, Memory>, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.sweeper()?.sweep(&self.stream, span, (pattern, first), false).map(drop)
    }

    fn check(
        &self,
        span: &Span<'_, Memory>,
        pattern: Pattern,
        first: u64,
    ) -> Result<Mismatches, Error> {
        self.sweeper()?.sweep(&self.stream, span, (pattern, first), true)
    }

    fn digest(&self, of: &Span<'_, Memory>) -> Result<u64, Error> {
        let word = &self.slots[0].digest;
        self.digester.enqueue(&self.stream, of, word)?;
        self.stream.finish()?;
        Ok(word.get())
    }

    fn submit(&self, method: &mut Method, abc: &[Span<'_, Memory>; 3]) -> Result<Pending, Error> {
        let index = self.submitted.replace(self.submitted.get() + 1) % QUEUE_DEPTH;
        let slot = &self.slots[index];
        // SAFETY: the spans are whole matrices, and no buffer is released while products are pending.
        unsafe { self.enqueue(method, abc.each_ref().map(address), slot)? };
        self.side_stream.follow(&slot.ended)?;
        self.digester.enqueue(&self.side_stream, &abc[2], &slot.digest)?;
        self.side_stream.record(&slot.digested)?;
        Ok(Pending::Queued(index))
    }

    fn collect(&self, index: usize) -> Result<Product, Error> {
        let slot = &self.slots[index];
        slot.digested.wait()?;
        Ok(Product { time: slot.ended.since(&slot.began)?, digest: slot.digest.get() })
    }
}
