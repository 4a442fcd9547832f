//! The OpenCL backend: our own kernels, compiled by the device's own runtime.
#![allow(unsafe_code)]

mod device;
mod digest;
mod gemm;
mod microbench;
mod pattern;
mod pipeline;
mod portable;
mod queue;
pub(crate) mod xmx;

use std::time::{Duration, Instant};

use accelkit_driver::opencl::Memory;
use accelkit_model::OpenclDevice;
pub(crate) use device::Opencl;
use device::queue_depth;
use gemm::Multiplier;
use portable::SMALLEST_TUNED;
use queue::{allocate, failed};

use crate::engine::GemmEngine;
use crate::runtime::{Pending, Runtime, Span};
use crate::{
    Arch, Capabilities, Choice, Engine, Error, Expected, Gemm, Mismatches, Pattern, Preference,
    Priority, Product, Size, engine,
};

/// The digests' sums. Tuning needs more, but frees it before the matrices are allocated.
pub(crate) const WORKSPACE_BYTES: u64 = 8 * (digest::MAX_GROUPS + 1 + pipeline::QUEUE_DEPTH) as u64;

pub(crate) fn capabilities(
    device: &OpenclDevice,
    preference: Preference,
    size: Size,
) -> Capabilities {
    let offer = |precision| {
        let portable = portable::offer(device, precision);
        let Some(units) = xmx::units(device, preference, precision) else { return portable };
        xmx::offer(units, Gemm { precision, size }).or_else(|reason| portable.map_err(|_| reason))
    };
    Capabilities {
        largest_buffer_bytes: device.largest_buffer_bytes,
        compute_units: device.compute_units.map(|count| count as u32),
        queue_depth: queue_depth(device),
        ..Capabilities::new(offer)
    }
}

/// The peak of a whole GPU, whose compute units OpenCL counts as the table does.
pub(crate) fn peak_flops_per_cycle(
    device: &OpenclDevice,
    arch: Option<&Arch>,
    gemm: Gemm,
) -> Option<f64> {
    Some(arch?.flops_per_cycle(gemm.precision)? * device.compute_units? as f64)
}

/// The GPU that this process is pinned to. `missing` names the runtime that would have been better.
pub(crate) fn find_pinned(expected: &Expected, missing: &str) -> Result<OpenclDevice, Error> {
    let offered = accelkit_device::opencl_gpus_of(expected.id.vendor);
    let mut agreeing = offered
        .iter()
        .filter(|it| it.agrees_with(expected.uuid.as_deref(), expected.pci) != Some(false));
    // One that cannot name itself is believed only if the pin has left no other.
    match agreeing.find(|it| it.identity().is_some() || offered.len() == 1) {
        Some(found) => Ok(found.clone()),
        None if offered.is_empty() => {
            let also = if missing.is_empty() { String::new() } else { format!("{missing}, and ") };
            let cause = accelkit_device::missing_opencl_loader();
            let cause =
                cause.unwrap_or_else(|| format!("no OpenCL runtime offers {}", expected.id));
            Err(Error::NoRuntime(format!("{also}{cause}")))
        }
        None => Err(Error::wrong_device(
            expected,
            &offered[0].identity().unwrap_or_else(|| "several GPUs".to_owned()),
        )),
    }
}

impl Runtime for Opencl {
    type Memory = Memory;
    type Plan = Multiplier;

    fn capabilities(&self, size: Size) -> Capabilities {
        capabilities(&self.device, self.preference, size)
    }

    fn priority(&self) -> Priority {
        self.queue.priority
    }

    fn allocate(&self, bytes: usize) -> Result<Memory, Error> {
        allocate(&self.queue, bytes)
    }

    fn write(&self, to: Span<'_, Memory>, data: &[u8]) -> Result<(), Error> {
        self.queue.write(to.memory, to.offset, data).map_err(failed)
    }

    fn read(&self, from: Span<'_, Memory>, out: &mut [u8]) -> Result<(), Error> {
        self.queue.read(from.memory, from.offset, out).map_err(failed)
    }

    fn prepare(&self, gemm: Gemm, choice: &Choice) -> Result<(Multiplier, Engine), Error> {
        let is_small = gemm.size.longest_side() < SMALLEST_TUNED;
        let choice = if is_small && *choice == Choice::Fastest { &Choice::First } else { choice };
        let xmx = xmx::units(&self.device, self.preference, gemm.precision)
            .map(|units| xmx::XmxKernels { backend: self, units });
        let portable = portable::Portable { backend: self, tuned: *choice == Choice::Fastest };
        let mut engines: Vec<&dyn GemmEngine<Multiplier>> = vec![&portable];
        if let Some(xmx) = &xmx {
            engines.insert(0, xmx);
        }
        let mut buffers = None;
        let (mut multiplier, engine) = engine::choose(&engines, gemm, choice, |multiplier| {
            // A launch that wants too many registers fails just as a lost device's does.
            let unavailable = |error: Error| Error::Unavailable(error.to_string());
            self.trial(multiplier, &mut buffers).map(Some).map_err(unavailable)
        })?;
        multiplier.gemm = gemm;
        let engine = Engine {
            identity: self.device.identity(),
            library_error: self.library_error.clone(),
            queue_depth: if self.pipeline.is_some() { pipeline::QUEUE_DEPTH } else { 1 },
            peak_flops_per_cycle: peak_flops_per_cycle(&self.device, self.arch, gemm),
            ..engine
        };
        Ok((multiplier, engine))
    }

    fn multiply(
        &self,
        multiplier: &mut Multiplier,
        abc: &[Span<'_, Memory>; 3],
    ) -> Result<Duration, Error> {
        let start = Instant::now();
        let launches = multiplier.enqueue(&self.queue, abc)?;
        self.queue.finish().map_err(failed)?;
        if self.pipeline.is_some() { pipeline::elapsed(&launches) } else { Ok(start.elapsed()) }
    }

    fn submit(
        &self,
        multiplier: &mut Multiplier,
        abc: &[Span<'_, Memory>; 3],
    ) -> Result<Pending, Error> {
        let Some(pipeline) = &self.pipeline else {
            let time = self.multiply(multiplier, abc)?;
            return Ok(Pending::Done(Product { time, digest: self.digest(&abc[2])? }));
        };
        pipeline.submit(&self.queue, (multiplier, &self.digester), abc).map(Pending::Queued)
    }

    fn collect(&self, index: usize) -> Result<Product, Error> {
        let pipeline = self.pipeline.as_ref().ok_or(Error::Invalid("nothing was queued"))?;
        pipeline.collect(&self.queue, index)
    }

    fn fill(&self, span: &Span<'_, Memory>, pattern: Pattern, first: u64) -> Result<(), Error> {
        self.sweeper()?.sweep(&self.queue, span, (pattern, first), false).map(drop)
    }

    fn check(
        &self,
        span: &Span<'_, Memory>,
        pattern: Pattern,
        first: u64,
    ) -> Result<Mismatches, Error> {
        self.sweeper()?.sweep(&self.queue, span, (pattern, first), true)
    }

    fn digest(&self, of: &Span<'_, Memory>) -> Result<u64, Error> {
        self.digester.digest(&self.queue, of)
    }
}
