//! An open OpenCL device, with its queue and its kernels.

use std::cell::OnceCell;

use accelkit_driver::opencl::{Kernel, Memory, Queue};
use accelkit_model::OpenclDevice;

use super::gemm::Multiplier;
use super::pipeline::Pipeline;
use super::queue::unavailable;
use super::{digest, pattern, pipeline};
use crate::runtime::{Runtime, Span};
use crate::{Arch, Error, Expected, Gemm, Preference, Priority, Product};

pub(crate) struct Opencl {
    pub(super) digester: digest::Digester,
    /// Without one, the host waits for each product and times it.
    pub(super) pipeline: Option<Pipeline>,
    sweeper: OnceCell<Result<pattern::Sweeper, Error>>,
    pub(super) instruments: OnceCell<Result<Instruments, Error>>,
    /// A profiled one, for timed copies.
    pub(super) copy_queue: OnceCell<Result<Queue, Error>>,
    pub(super) queue: Queue,
    pub(super) device: OpenclDevice,
    pub(super) arch: Option<&'static Arch>,
    pub(super) preference: Preference,
    pub(super) library_error: Option<String>,
}

impl Opencl {
    pub(crate) fn open(
        device: &OpenclDevice,
        preference: Preference,
        priority: Priority,
    ) -> Result<Self, Error> {
        let found = accelkit_device::find_opencl_device(device).map_err(Error::Unavailable)?;
        let queue = Queue::open(found, priority).map_err(unavailable)?;
        let is_queued = queue_depth(device) > 1;
        let queue = if is_queued { queue.profiled().map_err(unavailable)? } else { queue };
        let digester = digest::Digester::new(&queue)?;
        Ok(Self {
            pipeline: if is_queued { Pipeline::new(&queue, &digester)? } else { None },
            digester,
            sweeper: OnceCell::new(),
            instruments: OnceCell::new(),
            copy_queue: OnceCell::new(),
            queue,
            device: device.clone(),
            arch: None,
            library_error: None,
            preference,
        })
    }

    /// A vendor's GPU, whose architecture the inventory knows.
    pub(crate) fn open_pinned(
        device: &OpenclDevice,
        expected: &Expected,
        priority: Priority,
    ) -> Result<Self, Error> {
        let opened = Self::open(device, expected.preference, priority)?;
        Ok(Self {
            arch: Arch::named(&expected.architecture),
            library_error: expected.library_error.clone(),
            ..opened
        })
    }

    pub(super) fn ceiling_flops(&self, per_unit: f64) -> f64 {
        per_unit * self.device.compute_units.unwrap_or(1024) as f64
    }

    /// One product of a candidate, on memory whose every bit is set. `buffers` keeps that memory
    /// for as long as the trials have one size.
    pub(super) fn trial(
        &self,
        multiplier: &mut Multiplier,
        buffers: &mut Option<(Gemm, [Memory; 2])>,
    ) -> Result<Product, Error> {
        let (gemm, [a, b, c]) = (multiplier.gemm, multiplier.gemm.operand_bytes());
        let kept = match buffers.take().filter(|kept| kept.0 == gemm) {
            Some(kept) => kept,
            None => (gemm, [self.allocate(a.max(b))?, self.allocate(c)?]),
        };
        let (_, [input, output]) = &*buffers.insert(kept);
        let span = |memory, bytes| Span { memory, offset: 0, bytes };
        let abc = [span(input, a), span(input, b), span(output, c)];
        Ok(Product { time: self.multiply(multiplier, &abc)?, digest: self.digest(&abc[2])? })
    }

    pub(super) fn sweeper(&self) -> Result<&pattern::Sweeper, Error> {
        self.sweeper
            .get_or_init(|| pattern::Sweeper::new(&self.queue))
            .as_ref()
            .map_err(Error::clone)
    }
}

/// Only a GPU would stand idle while the host works.
pub(super) fn queue_depth(device: &OpenclDevice) -> usize {
    if device.gpu { pipeline::QUEUE_DEPTH } else { 1 }
}

/// What only benchmarks need.
pub(super) struct Instruments {
    pub(super) triad: Kernel,
    pub(super) tick: Kernel,
    /// Asked for with normal and with high priority.
    pub(super) queues: [Queue; 2],
}
