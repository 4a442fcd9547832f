//! The shared memory through which a host's ranks reach the network.

use std::sync::Arc;

use accelkit_os::memory::Shared;
use bytemuck::{Pod, Zeroable};

use crate::Buffer;
use crate::layout::Layout;
use crate::operation::Signature;

/// A window is put while the one before is on the wire, and a slow rank still takes the one before that.
const SETS: usize = 3;
const AREA_BYTES: usize = 8 << 20;
/// However many ranks there are, a window has this much of each part.
const SMALLEST_PART: usize = 256;

/// A rank's idea of an operation.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Intent {
    pub signature: Signature,
    pub longest_part: u64,
    /// Of the lengths in an all-to-all. Over all ranks, these add up to zero if the lengths agree.
    pub checksum: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Areas {
    memory: Arc<Shared>,
    intents: usize,
    area: usize,
}

/// The areas of one window.
#[derive(Clone, Copy, Debug)]
pub(super) struct Set {
    /// By the ranks' positions.
    pub intents: Buffer,
    pub outgoing: Buffer,
    pub incoming: Buffer,
}

fn sizes(layout: &Layout) -> (usize, usize) {
    let smallest = ((layout.most_seats + 1) * layout.size() + 1) * SMALLEST_PART;
    (layout.size() * size_of::<Intent>(), AREA_BYTES.max(smallest))
}

impl Areas {
    pub fn bytes(layout: &Layout) -> usize {
        let (intents, area) = sizes(layout);
        SETS * (intents + 2 * area)
    }

    pub fn new(memory: Arc<Shared>, layout: &Layout) -> Self {
        assert_eq!(memory.bytes(), Self::bytes(layout));
        let (intents, area) = sizes(layout);
        Self { memory, intents, area }
    }

    pub(super) fn area_bytes(&self) -> usize {
        self.area
    }

    /// For the window of this number, counted since the group formed.
    pub(super) fn set(&self, window: u64) -> Set {
        let whole = Buffer::host(self.memory.start().expose_provenance(), self.memory.bytes());
        let at = window as usize % SETS * (self.intents + 2 * self.area);
        Set {
            intents: whole.part(at, self.intents),
            outgoing: whole.part(at + self.intents, self.area),
            incoming: whole.part(at + self.intents + self.area, self.area),
        }
    }
}

impl Set {
    /// Of `count` ranks, from this position on.
    pub fn intents_at(&self, position: usize, count: usize) -> Buffer {
        self.intents.part(position * size_of::<Intent>(), count * size_of::<Intent>())
    }

    /// # Safety
    /// Nothing may be writing it.
    pub unsafe fn intent(&self, position: usize) -> Intent {
        self.intents_at(position, 1).at(0).cast::<Intent>().read()
    }

    /// # Safety
    /// Nothing may be writing them.
    pub unsafe fn have_one_signature(&self, mut positions: std::ops::Range<usize>) -> bool {
        let first = self.intent(positions.start).signature;
        positions.all(|it| self.intent(it).signature == first)
    }

    /// # Safety
    /// As above, for all ranks.
    pub unsafe fn lengths_agree(&self, size: usize) -> bool {
        (0..size).map(|it| self.intent(it).checksum).fold(0, u64::wrapping_add) == 0
    }
}
