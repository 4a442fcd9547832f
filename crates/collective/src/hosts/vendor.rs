//! NCCL or RCCL as the network between leaders, through each one's GPU.

use std::sync::{Arc, Mutex};

use accelkit_driver::ccl::UniqueId;
use accelkit_driver::ccl::nccl::{Call, Element};
use accelkit_driver::gpu::{Card, Held};

use super::network::{Channel, Network};
use crate::communicator::{Slot, VendorLibrary};
use crate::layout::Layout;
use crate::{Buffer, Error, lock};

#[derive(Debug)]
pub(crate) struct VendorNetwork {
    library: VendorLibrary,
    slot: Slot,
    layout: Layout,
    host: usize,
    /// Until the first exchange has joined with it.
    id: Mutex<Option<UniqueId>>,
    /// On the GPU, with its size.
    memory: Mutex<Option<(Held, usize)>>,
}

impl VendorNetwork {
    pub fn new(
        (library, card): (VendorLibrary, Arc<Card>),
        layout: &Layout,
        host: usize,
        id: UniqueId,
    ) -> Self {
        let (id, layout) = (Some(id).into(), layout.clone());
        Self { library, slot: Slot::new(card), layout, host, id, memory: None.into() }
    }

    unsafe fn through_the_gpu(
        &self,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<(), accelkit_driver::Error> {
        let (card, mut memory) = (&self.slot.card, lock(&self.memory));
        if let Some(id) = lock(&self.id).take() {
            self.slot.join(self.library, &id, self.host, self.layout.hosts.len())?;
        }
        // Several hosts are often sent the same bytes.
        let (mut places, mut needed) = (Vec::<(Buffer, usize)>::new(), 0);
        for &(_, part) in sends.iter().chain(receives) {
            let same =
                places.last().filter(|it| (it.0.address, it.0.bytes) == (part.address, part.bytes));
            let offset = same.map_or(needed, |it| it.1);
            needed = needed.max((offset + part.bytes).next_multiple_of(256));
            places.push((part, offset));
        }
        if memory.as_ref().is_none_or(|it| it.1 < needed) {
            *memory =
                Some((card.allocate(needed.next_power_of_two())?, needed.next_power_of_two()));
        }
        let start = memory.as_ref().map_or(0, |it| it.0.handle);
        let (outgoing, incoming) = places.split_at(sends.len());
        for same in outgoing.chunk_by(|a, b| a.1 == b.1) {
            card.copy(same[0].0.at(0), start + same[0].1, same[0].0.bytes, true)?;
        }
        let calls = sends.iter().chain(receives).zip(&places).enumerate().map(
            |(at, (&(rank, part), place))| {
                let (address, count, peer) =
                    (start + place.1, part.bytes, self.layout.host_of(rank));
                if at < sends.len() {
                    Call::Send { from: address, count, peer }
                } else {
                    Call::Receive { to: address, count, peer }
                }
            },
        );
        self.slot.run(&(calls.collect(), Element::U8), card)?;
        incoming
            .iter()
            .try_for_each(|(part, offset)| card.copy(part.at(0), start + offset, part.bytes, false))
    }
}

impl Network for VendorNetwork {
    unsafe fn exchange(
        &self,
        _: Channel,
        sends: &[(usize, Buffer)],
        receives: &[(usize, Buffer)],
    ) -> Result<(), Error> {
        self.slot.check()?;
        let outcome = self.through_the_gpu(sends, receives);
        outcome.map_err(|it| Error::System(format!("{} failed: {it}", self.library.name())))?;
        self.slot.check()
    }

    fn break_off(&self) {
        self.slot.abort();
    }

    fn needs_exact_lengths(&self) -> bool {
        true
    }
}
