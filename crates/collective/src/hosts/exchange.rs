//! What a leader's network thread does.

use std::sync::{Arc, Mutex};

use super::areas::{Areas, Intent, Set};
use super::network::{Channel, Network};
use super::plan::{Step, Traffic};
use crate::rank::Rank;
use crate::reduce::copy;
use crate::{Buffer, Error, lock};

/// An operation's first message to each host has room for some of its data: this much in all.
const OPENING_BYTES: usize = 512 << 10;
/// That room for one host, where it must be sent even if it is empty.
const PADDED_OPENING_BYTES: usize = 1 << 10;

#[derive(Debug)]
pub(super) struct Exchanger {
    own: Arc<Rank>,
    pub network: Arc<dyn Network>,
    /// To and from each host. A failed exchange may go on using these and the areas.
    openings: Mutex<Vec<[Vec<u8>; 2]>>,
    room: usize,
    _areas: Areas,
}

impl Exchanger {
    pub fn new(own: Arc<Rank>, network: Arc<dyn Network>, areas: Areas) -> Self {
        let hosts = &own.layout.hosts;
        let room = if network.needs_exact_lengths() {
            PADDED_OPENING_BYTES
        } else {
            OPENING_BYTES / hosts.len()
        };
        let opening = |seats: usize| vec![0; seats * size_of::<Intent>() + room];
        let pairs = hosts.iter().map(|it| [own.neighbours().len(), it.ranks.len()].map(opening));
        Self { openings: Mutex::new(pairs.collect()), own, network, room, _areas: areas }
    }

    /// With a set, the intents in it are exchanged first, and the rest only if they agree.
    ///
    /// # Safety
    /// The traffic's buffers must lie in the areas.
    pub unsafe fn run(&self, mut traffic: Traffic, opening: Option<Set>) -> Result<(), Error> {
        if let Some(set) = opening
            && !self.open(&mut traffic.first, set)?
        {
            return Ok(());
        }
        self.step(&traffic.first)?;
        traffic.between.inspect(|it| it.run());
        self.step(&traffic.second)
    }

    unsafe fn step(&self, Step { sends, receives }: &Step) -> Result<(), Error> {
        if sends.is_empty() && receives.is_empty() {
            return Ok(());
        }
        self.network.exchange(Channel::Collectives, sends, receives)
    }

    /// Leaves in `data` what did not fit, and says whether all ranks agree.
    unsafe fn open(&self, data: &mut Step, set: Set) -> Result<bool, Error> {
        let (layout, mut openings) = (&self.own.layout, lock(&self.openings));
        let intents =
            |host: usize| set.intents_at(layout.hosts[host].first, layout.hosts[host].ranks.len());
        let own = intents(self.own.host());
        let mut pairs = Vec::from_iter(
            openings.iter_mut().map(|it| it.each_mut().map(|it| Buffer::of_mut(it))),
        );
        let take_start = |part: &mut Buffer| {
            let start = part.part(0, part.bytes.min(self.room));
            *part = part.part(start.bytes, part.bytes - start.bytes);
            start
        };
        let mut used = vec![own.bytes; pairs.len()];
        for (leader, part) in &mut data.sends {
            let (host, start) = (layout.host_of(*leader), take_start(part));
            copy(pairs[host][0].at(own.bytes), start.at(0), start.bytes);
            used[host] += start.bytes;
        }
        let others = || self.own.other_hosts();
        for host in others() {
            copy(pairs[host][0].at(0), own.at(0), own.bytes);
            if !self.network.needs_exact_lengths() {
                pairs[host][0].bytes = used[host];
            }
        }
        let side = |side: usize| others().map(|it| (layout.leader(it), pairs[it][side])).collect();
        self.step(&Step { sends: side(0), receives: side(1) })?;

        others().for_each(|it| copy(intents(it).at(0), pairs[it][1].at(0), intents(it).bytes));
        if !(set.have_one_signature(0..layout.size()) && set.lengths_agree(layout.size())) {
            return Ok(false);
        }
        for (leader, part) in &mut data.receives {
            let (host, start) = (layout.host_of(*leader), take_start(part));
            copy(start.at(0), pairs[host][1].at(intents(host).bytes), start.bytes);
        }
        [&mut data.sends, &mut data.receives]
            .into_iter()
            .for_each(|it| it.retain(|it| it.1.bytes > 0));
        Ok(true)
    }
}

impl Drop for Exchanger {
    fn drop(&mut self) {
        self.network.break_off();
    }
}
