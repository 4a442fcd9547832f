//! An operation on a GPU's memory, through copies in the host's.

use std::sync::atomic::AtomicU64;

use accelkit_driver::gpu::Card;

use crate::waiting::Waiter;
use crate::{Buffer, Call, Error, Operation, rounds};

/// # Safety
/// As for [`rounds::run`], with buffers that are the card's memory.
pub(super) unsafe fn run(
    waiter: Waiter<'_>,
    posted: &AtomicU64,
    it: &Operation,
    card: &Card,
) -> Result<(), Error> {
    let mut held: Vec<Vec<u64>> = Vec::new();
    let mut mirror = |parts: &[Buffer]| {
        Vec::from_iter(parts.iter().map(|&Buffer { bytes, .. }| {
            let mut words = vec![0; bytes.div_ceil(8)];
            let address = words.as_mut_ptr().expose_provenance();
            held.push(words);
            Buffer { address, bytes }
        }))
    };
    let host = Operation { inputs: mirror(&it.inputs), outputs: mirror(&it.outputs), ..*it };
    let copy = |host: &[Buffer], device: &[Buffer], up| {
        let mut pairs = host.iter().zip(device).filter(|(part, _)| part.bytes > 0);
        let copied = pairs.try_for_each(|(it, on)| card.copy(it.at(0), on.address, it.bytes, up));
        copied.map_err(|error| {
            waiter.own.leave();
            Error::System(format!("a copy between the GPU and the host failed: {error}"))
        })
    };
    let is_root = it.call.parts().2 == Some(waiter.own.rank);
    let (reads_outputs, writes_outputs) = match it.call {
        Call::AllReduce(_) => (true, true),
        Call::Reduce(..) => (true, is_root),
        Call::Broadcast(_) => (is_root, !is_root),
        _ => (false, true),
    };
    copy(&host.inputs, &it.inputs, false)?;
    if reads_outputs {
        copy(&host.outputs, &it.outputs, false)?;
    }
    rounds::run(waiter, posted, &host)?;
    if writes_outputs { copy(&host.outputs, &it.outputs, true) } else { Ok(()) }
}
