//! Which operations NCCL can carry, and the calls that carry them.

use accelkit_driver::ccl::nccl::{self, Buffers, Element};

use crate::communicator::Calls;
use crate::{Buffer, Call, Operation, Reduction};

/// How well one rank's buffers suit the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fit {
    Unfit,
    Scattered,
    /// The parts for all ranks follow each other, so that one call takes them.
    Contiguous,
}

/// `None` where the library has no such thing, or would give another answer than we promise: its
/// `min` and `max` drop a NaN, and its average of integers overflows differently.
fn arithmetic(it: &Operation, how: Reduction) -> Option<(Element, nccl::Reduction)> {
    let (element, is_float) = match it.element.name() {
        b"int8" => (Element::I8, false),
        b"uint8" => (Element::U8, false),
        b"int32" => (Element::I32, false),
        b"uint32" => (Element::U32, false),
        b"int64" => (Element::I64, false),
        b"uint64" => (Element::U64, false),
        b"float16" => (Element::F16, true),
        b"bfloat16" => (Element::Bf16, true),
        b"float32" => (Element::F32, true),
        b"float64" => (Element::F64, true),
        _ => return None,
    };
    let reduction = match how {
        Reduction::Sum => nccl::Reduction::Sum,
        Reduction::Product => nccl::Reduction::Product,
        Reduction::Average if is_float => nccl::Reduction::Average,
        Reduction::Min if !is_float => nccl::Reduction::Min,
        Reduction::Max if !is_float => nccl::Reduction::Max,
        _ => return None,
    };
    Some((element, reduction))
}

impl Fit {
    pub fn of(it: &Operation, rank: usize) -> Self {
        let overlap = |a: &Buffer, b: &Buffer| {
            a.address < b.address + b.bytes && b.address < a.address + a.bytes
        };
        // The only overlap that the library allows is of a rank's own part with itself.
        let in_place = match it.call {
            Call::AllGather => Some((0, rank)),
            Call::ReduceScatter(_) => Some((rank, 0)),
            _ => None,
        };
        let clashes = it.inputs.iter().enumerate().any(|(from, input)| {
            it.outputs.iter().enumerate().any(|(to, output)| {
                overlap(input, output)
                    && !(in_place == Some((from, to)) && input.address == output.address)
            })
        });
        let follow = |parts: &[Buffer]| {
            parts.windows(2).all(|pair| pair[0].address + pair[0].bytes == pair[1].address)
        };
        if clashes || it.call.parts().1.is_some_and(|how| arithmetic(it, how).is_none()) {
            Self::Unfit
        } else if follow(&it.inputs) && follow(&it.outputs) {
            Self::Contiguous
        } else {
            Self::Scattered
        }
    }
}

/// For a checked operation that is fit. Whatever is only moved goes as bytes.
pub(super) fn of(it: &Operation, rank: usize, is_contiguous: bool) -> Calls {
    let arithmetic = it.call.parts().1.and_then(|how| arithmetic(it, how));
    let (element, reduction) = arithmetic.unwrap_or((Element::U8, nccl::Reduction::Sum));
    let width = arithmetic.map_or(1, |_| it.element.width());
    let between = |from: &Buffer, to: &Buffer| Buffers {
        from: from.address,
        to: to.address,
        count: to.bytes / width,
    };
    let (inputs, outputs) = (&it.inputs, &it.outputs);
    // The parts go to, or come from, the ranks from `first` on.
    let messages =
        |first_receiver: usize, first_sender: usize| {
            let sends = (first_receiver..).zip(inputs).filter(|(_, part)| part.bytes > 0).map(
                |(peer, part)| nccl::Call::Send { from: part.address, count: part.bytes, peer },
            );
            let receives = (first_sender..).zip(outputs).filter(|(_, part)| part.bytes > 0).map(
                |(peer, part)| nccl::Call::Receive { to: part.address, count: part.bytes, peer },
            );
            sends.chain(receives).collect()
        };
    let calls = match it.call {
        Call::AllReduce(_) => {
            vec![nccl::Call::AllReduce(between(&outputs[0], &outputs[0]), reduction)]
        }
        Call::Reduce(_, root) => {
            vec![nccl::Call::Reduce { buffers: between(&outputs[0], &outputs[0]), reduction, root }]
        }
        Call::Broadcast(root) => {
            vec![nccl::Call::Broadcast { buffers: between(&outputs[0], &outputs[0]), root }]
        }
        Call::AllGather if is_contiguous => {
            vec![nccl::Call::AllGather(between(&inputs[0], &outputs[0]))]
        }
        Call::AllGather => Vec::from_iter(outputs.iter().enumerate().map(|(root, part)| {
            let from = if root == rank { &inputs[0] } else { part };
            nccl::Call::Broadcast { buffers: between(from, part), root }
        })),
        Call::ReduceScatter(_) if is_contiguous => {
            vec![nccl::Call::ReduceScatter(between(&inputs[0], &outputs[0]), reduction)]
        }
        Call::ReduceScatter(_) => Vec::from_iter(inputs.iter().enumerate().map(|(root, part)| {
            let to = if root == rank { &outputs[0] } else { part };
            nccl::Call::Reduce { buffers: between(part, to), reduction, root }
        })),
        Call::Gather(root) => messages(root, 0),
        Call::Scatter(root) => messages(0, root),
        Call::AllToAll => messages(0, 0),
        Call::Barrier | Call::Send { .. } | Call::Receive { .. } | Call::Refused => Vec::new(),
    };
    (calls, element)
}
