//! What a rank asks for, whether that makes sense, and how ranks compare their requests.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use crate::error::named;
use crate::{Element, Error, Reduction, reduce};

/// The most of a staged array that is in the host's memory as one piece.
pub(crate) const WINDOW: usize = 4 << 20;

/// Each takes the buffers shown, as inputs → outputs. Where there is one for each rank, a single
/// buffer may stand for them, cut into equal parts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// none → 1, in place.
    AllReduce(Reduction),
    /// none → 1, changed only on the root.
    Reduce(Reduction, usize),
    /// none → 1, from the root.
    Broadcast(usize),
    /// 1 → each.
    AllGather,
    /// 1 → each, on the root.
    Gather(usize),
    /// each, on the root → 1.
    Scatter(usize),
    /// each → 1.
    ReduceScatter(Reduction),
    /// each → each, of any lengths.
    AllToAll,
    Barrier,
    /// 1 → none. A pair's messages with one tag arrive in order.
    Send {
        to: usize,
        tag: i32,
    },
    /// none → 1.
    Receive {
        from: Option<usize>,
        tag: i32,
    },
    /// Stands in for a call with wrong arguments, so that the other ranks fail too.
    Refused,
}

pub(crate) const KINDS: [&str; 12] = [
    "all_reduce",
    "reduce",
    "broadcast",
    "all_gather",
    "gather",
    "scatter",
    "reduce_scatter",
    "all_to_all",
    "barrier",
    "send",
    "recv",
    "a call with wrong arguments",
];

impl Call {
    pub(crate) fn is_collective(self) -> bool {
        !matches!(self, Self::Send { .. } | Self::Receive { .. })
    }

    /// Whether this rank's outputs hold its own data at the start.
    pub(crate) fn reads_outputs(self, rank: usize) -> bool {
        matches!(self, Self::AllReduce(_) | Self::Reduce(..)) || self == Self::Broadcast(rank)
    }

    pub(crate) fn writes_outputs(self, rank: usize) -> bool {
        match self {
            Self::Reduce(_, root) => root == rank,
            other => other != Self::Broadcast(rank),
        }
    }

    /// Its place in [`KINDS`], its reduction, and its root or peer.
    pub(crate) fn parts(self) -> (u8, Option<Reduction>, Option<usize>) {
        match self {
            Self::AllReduce(how) => (0, Some(how), None),
            Self::Reduce(how, root) => (1, Some(how), Some(root)),
            Self::Broadcast(root) => (2, None, Some(root)),
            Self::AllGather => (3, None, None),
            Self::Gather(root) => (4, None, Some(root)),
            Self::Scatter(root) => (5, None, Some(root)),
            Self::ReduceScatter(how) => (6, Some(how), None),
            Self::AllToAll => (7, None, None),
            Self::Barrier => (8, None, None),
            Self::Send { to, .. } => (9, None, Some(to)),
            Self::Receive { from, .. } => (10, None, from),
            Self::Refused => (11, None, None),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Buffer {
    pub address: usize,
    pub bytes: usize,
    /// Which of its operation's stages the address belongs to, if it is not the host's.
    pub stage: Option<u32>,
}

/// Memory that the ranks cannot address, such as a GPU's or a strided array's.
pub trait Stage: fmt::Debug + Send + Sync {
    /// Copies between the host's buffer and as many bytes from `address` on, and waits. Any thread
    /// may call it. Pieces start at multiples of 64 bytes from the start of their part.
    ///
    /// # Safety
    /// Both ranges must be live.
    unsafe fn copy(&self, address: usize, host: Buffer, is_to_host: bool) -> Result<(), Error>;
}

/// Offsets and lengths. There is always one, since even an empty operation must be agreed on.
pub(crate) fn pieces(bytes: usize, most: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes.max(1)).step_by(most).map(move |at| (at, most.min(bytes - at)))
}

impl Buffer {
    pub fn host(address: usize, bytes: usize) -> Self {
        Self { address, bytes, stage: None }
    }

    pub(crate) fn of<T>(values: &[T]) -> Self {
        Self::host(values.as_ptr().expose_provenance(), size_of_val(values))
    }

    pub(crate) fn of_mut<T>(values: &mut [T]) -> Self {
        Self::host(values.as_mut_ptr().expose_provenance(), size_of_val(values))
    }

    pub(crate) fn part(self, offset: usize, bytes: usize) -> Self {
        assert!(offset + bytes <= self.bytes);
        Self { address: self.address + offset, bytes, ..self }
    }

    pub(crate) fn at(self, offset: usize) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address + offset)
    }
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub call: Call,
    pub element: Element,
    pub inputs: Vec<Buffer>,
    pub outputs: Vec<Buffer>,
    pub stages: Vec<Arc<dyn Stage>>,
    /// For each of its waits, in place of the group's.
    pub timeout: Option<Duration>,
}

/// The kind, reduction and width; the root or tag; the bytes; and the element's name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(transparent)]
pub(crate) struct Signature(pub [u64; 6]);
pub(crate) type SharedSignature = [AtomicU64; 6];

impl Operation {
    pub fn bare(call: Call) -> Self {
        let (element, timeout) = (Element::default(), None);
        Self { call, element, inputs: Vec::new(), outputs: Vec::new(), stages: Vec::new(), timeout }
    }

    /// Fills `host` from one of its buffers, from this offset on.
    ///
    /// # Safety
    /// Both must be live, and must not overlap.
    pub(crate) unsafe fn read(&self, from: Buffer, at: usize, host: Buffer) -> Result<(), Error> {
        // SAFETY: as the caller promises.
        unsafe { self.copy(from, at, host, true) }
    }

    /// # Safety
    /// As for [`Self::read`].
    pub(crate) unsafe fn write(&self, to: Buffer, at: usize, host: Buffer) -> Result<(), Error> {
        // SAFETY: as the caller promises.
        unsafe { self.copy(to, at, host, false) }
    }

    unsafe fn copy(
        &self,
        own: Buffer,
        at: usize,
        host: Buffer,
        is_to_host: bool,
    ) -> Result<(), Error> {
        if host.bytes == 0 {
            return Ok(());
        }
        let own = own.part(at, host.bytes);
        let (to, from) = if is_to_host { (host, own) } else { (own, host) };
        // SAFETY: as the callers promise.
        unsafe {
            if let Some(stage) = own.stage {
                return self.stages[stage as usize].copy(own.address, host, is_to_host);
            }
            reduce::copy(to.at(0), from.at(0), host.bytes);
        }
        Ok(())
    }

    /// Has `pass` send or fill a message's bytes, a window at a time in the host's memory.
    ///
    /// # Safety
    /// It must be a checked send or receive, with a live buffer.
    pub(crate) unsafe fn pass_message(
        &self,
        mut pass: impl FnMut(Buffer) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (is_out, whole) =
            (self.outputs.is_empty(), *self.inputs.first().unwrap_or_else(|| &self.outputs[0]));
        let mut mirror =
            vec![0u128; whole.stage.map_or(0, |_| whole.bytes.min(WINDOW).div_ceil(16))];
        pieces(whole.bytes, WINDOW).try_for_each(|(at, bytes)| {
            if whole.stage.is_none() {
                return pass(whole.part(at, bytes));
            }
            let host = Buffer::of_mut(&mut mirror).part(0, bytes);
            // SAFETY: as the caller promises, and the mirror is live.
            unsafe {
                if is_out {
                    self.read(whole, at, host).and_then(|()| pass(host))
                } else {
                    pass(host).and_then(|()| self.write(whole, at, host))
                }
            }
        })
    }

    /// Afterwards it has the buffers that its call takes, and each is as long as it must be.
    pub(crate) fn check(&mut self, rank: usize, size: usize) -> Result<(), Error> {
        let (kind, how, root) = self.call.parts();
        let (name, width) = (KINDS[usize::from(kind)], self.element.width());
        let wrong = |why: fmt::Arguments<'_>| Err(Error::Invalid(format!("{name} {why}")));
        if let Some(root) = root.filter(|&root| root >= size) {
            return wrong(format_args!("names rank {root}, but there are {size}"));
        }
        let on_root = if root == Some(rank) { size } else { 0 };
        let counts = match self.call {
            Call::AllGather => [1, size],
            Call::Gather(_) => [1, on_root],
            Call::Scatter(_) => [on_root, 1],
            Call::ReduceScatter(_) => [size, 1],
            Call::AllToAll => [size, size],
            Call::Send { .. } => [1, 0],
            Call::Barrier | Call::Refused => [0, 0],
            _ => [0, 1],
        };
        let sides = [(&mut self.inputs, "input"), (&mut self.outputs, "output")];
        for ((buffers, side), count) in sides.into_iter().zip(counts) {
            match **buffers {
                _ if count == 0 => buffers.clear(),
                _ if buffers.len() == count => {}
                [whole] if whole.bytes % (count * width) == 0 => {
                    let bytes = whole.bytes / count;
                    *buffers = (0..count).map(|at| whole.part(at * bytes, bytes)).collect();
                }
                _ => return wrong(format_args!("needs its {side} in {count} equal parts")),
            }
        }
        let (all, bytes) = (|| self.inputs.iter().chain(&self.outputs), self.bytes());
        if let Some(odd) = all().find(|it| it.bytes != bytes && self.call != Call::AllToAll) {
            let (one, other) = (bytes / width, odd.bytes / width);
            return wrong(format_args!(
                "needs parts of one length, but has {one} and {other} elements"
            ));
        }
        let is_unfit = |how| reduce::kernel(&self.element, how).is_none();
        if let Some(how) = how.filter(|&how| is_unfit(how)) {
            let (how, element) =
                (Reduction::ALL[how as usize].1, self.element.name().escape_ascii());
            return wrong(format_args!("has no `{how}` for {element}"));
        }
        if how.is_some()
            && all()
                .any(|it| it.bytes % width != 0 || (it.bytes > 0 && it.address % width.min(8) != 0))
        {
            return wrong(format_args!("needs aligned elements"));
        }
        Ok(())
    }

    /// Of each buffer.
    pub(crate) fn bytes(&self) -> usize {
        self.inputs.first().or(self.outputs.first()).map_or(0, |it| it.bytes)
    }

    pub(crate) fn signature(&self) -> Signature {
        let (kind, how, root) = match self.call {
            // A receive must match a send.
            Call::Send { tag, .. } | Call::Receive { tag, .. } => {
                (9, None, Some(tag as u32 as usize))
            }
            other => other.parts(),
        };
        let first = u64::from(kind) | how.map_or(0, |it| it as u64 + 1) << 8;
        let bytes = if self.call == Call::AllToAll { 0 } else { self.bytes() as u64 };
        let [a, b, c] = bytemuck::cast(self.element.name);
        Signature([
            first | u64::from(self.element.width) << 32,
            root.map_or(0, |it| it as u64 + 1),
            bytes,
            a,
            b,
            c,
        ])
    }
}

impl Signature {
    pub fn bytes(self) -> usize {
        self.0[2] as usize
    }

    pub fn kind(self) -> &'static str {
        KINDS.get(usize::from(self.0[0] as u8)).unwrap_or(&"?")
    }

    /// Of a message.
    pub fn tag(self) -> i32 {
        self.0[1].wrapping_sub(1) as i32
    }

    #[inline]
    pub fn store(self, to: &SharedSignature) {
        to.iter().zip(self.0).for_each(|(to, it)| to.store(it, Relaxed));
    }

    #[inline]
    pub fn load(from: &SharedSignature) -> Self {
        Self(from.each_ref().map(|it| it.load(Relaxed)))
    }
}

/// The error of ranks whose signatures differ.
pub(crate) fn disagreement(size: usize, of: impl Fn(usize) -> Signature) -> Error {
    let mut camps: Vec<(Signature, Vec<usize>)> = Vec::new();
    for rank in 0..size {
        match camps.iter().position(|it| it.0 == of(rank)) {
            Some(at) => camps[at].1.push(rank),
            None if camps.len() < 4 => camps.push((of(rank), vec![rank])),
            None => {}
        }
    }
    let said = camps.iter().map(|(signature, ranks)| format!("{} made {signature}", named(ranks)));
    Error::Mismatch(Vec::from_iter(said).join("; "))
}

/// The longest part of an all-to-all, from each rank's lengths of its inputs and then its outputs.
pub(crate) fn longest_agreed(
    it: &Operation,
    size: usize,
    length: impl Fn(usize, usize) -> usize,
) -> Result<usize, Error> {
    let mut longest = 0;
    for (from, to) in (0..size.pow(2)).map(|pair| (pair / size, pair % size)) {
        let (sent, expected) = (length(from, to), length(to, size + from));
        if sent != expected {
            let [sent, expected] = [sent, expected].map(|bytes| bytes / it.element.width());
            return Err(Error::Mismatch(format!(
                "in all_to_all, rank {from} sends {sent} elements to rank {to}, which expects {expected}"
            )));
        }
        longest = longest.max(sent);
    }
    Ok(longest)
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [first, root, bytes, name @ ..] = self.0;
        let element = Element { name: bytemuck::cast(name), width: (first >> 32) as u32 };
        let kind = self.kind();
        f.write_str(if kind == "send" { "a message" } else { kind })?;
        if let Some((_, how)) = Reduction::ALL.get(usize::from((first >> 8) as u8).wrapping_sub(1))
        {
            write!(f, " ({how})")?;
        }
        let (count, name) = (bytes as usize / element.width(), element.name().escape_ascii());
        match kind {
            _ if element.width == 0 => {}
            "all_to_all" => write!(f, " of {name}")?,
            _ => write!(f, " of {count} {name}")?,
        }
        match root.checked_sub(1) {
            Some(tag) if kind == "send" => write!(f, " with tag {}", tag as i32),
            Some(root) => write!(f, " with root {root}"),
            None => Ok(()),
        }
    }
}
