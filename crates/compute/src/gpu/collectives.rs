//! NCCL's and RCCL's collectives on a GPU's own stream.

use std::time::Duration;

use accelkit_driver::ccl::nccl::{Communicator, Element};
use accelkit_driver::gpu::Memory;

use super::device::Gpu;
use super::kernels::{Answer, address};
use crate::collective::{Collective, calls};
use crate::runtime::Span;

impl Gpu {
    /// The spans have the lengths that the operation takes, and there are at least two pairs.
    pub(super) fn time_collectives(
        &self,
        (communicator, ranks): (&Communicator, usize),
        operation: Collective,
        pairs: &[[Span<'_, Memory>; 2]],
    ) -> Answer<Duration> {
        let enqueue = |pair: &[Span<'_, Memory>; 2]| {
            let size = pair[0].bytes.max(pair[1].bytes);
            let calls = calls(operation, pair.each_ref().map(address), size, ranks);
            // SAFETY: the calls stay within the spans, and freeing memory waits for the device.
            unsafe { communicator.enqueue(&calls, Element::F32, self.stream.handle()) }
        };
        enqueue(&pairs[0])?;
        let time = self.timed(|| pairs[1..].iter().try_for_each(enqueue))?;
        communicator.async_error().map(|()| time)
    }
}
