//! Tells which devices of different runs are one card, whichever slot or host it was in.

use std::collections::HashMap;

use accelkit_model::{DeviceId, Vendor};

use super::summary::{Runs, Summary, Unit};

/// A card in one run.
#[derive(Clone, Copy)]
pub(super) struct Appearance<'a> {
    pub host: &'a str,
    pub run: &'a Summary,
    pub unit: &'a Unit,
    /// Its run is of the round that is being judged, and not of an earlier one.
    pub is_judged: bool,
}

/// The oldest come first, and the last is judged.
pub(super) type Card<'a> = Vec<Appearance<'a>>;

/// From the best to the worst. A serial number and an address are shared by a card's sub-units.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Identity<'a> {
    Uuid(&'a str),
    Serial(&'a str, Option<u32>),
    Address(&'a str, &'a str, Option<u32>),
    Id(&'a str, &'a str),
}

impl<'a> Appearance<'a> {
    /// An id shifts when a card before it is lost, and an address does not.
    pub(super) fn slot(&self) -> (&'a str, &'a str) {
        (self.host, self.unit.pci.as_deref().unwrap_or(&self.unit.id))
    }

    fn identities(&self) -> [Option<Identity<'a>>; 4] {
        let Unit { id, uuid, serial, pci, .. } = self.unit;
        let parsed = id.parse::<DeviceId>().ok();
        let part = parsed.and_then(|id| id.unit);
        // Intel's are made from the PCI address, and OpenCL promises nothing beyond one machine.
        let is_unique = parsed.is_some_and(|id| matches!(id.vendor, Vendor::Nvidia | Vendor::Amd));
        let filled = |text: &'a Option<Box<str>>| text.as_deref().filter(|text| !text.is_empty());
        [
            filled(uuid).filter(|_| is_unique).map(Identity::Uuid),
            filled(serial).map(|serial| Identity::Serial(serial, part)),
            filled(pci).map(|pci| Identity::Address(self.host, pci, part)),
            Some(Identity::Id(self.host, id)),
        ]
    }

    /// Whether its run ended before the other's began.
    pub(super) fn precedes(&self, other: &Self) -> bool {
        self.run.started < other.run.started && self.run.finished <= other.run.started
    }

    /// Whether one card cannot have been both this and the next.
    fn excludes(&self, next: &Self) -> bool {
        let (own, other) = (self.run, next.run);
        let is_same_job = own.job.is_some() && own.job == other.job;
        std::ptr::eq(own, other)
            || (self.host != next.host && (is_same_job || !self.precedes(next)))
    }
}

/// What has been seen of an identity. Some drivers give every card the same one, such as `unknown`.
struct Usage<'a> {
    last: Appearance<'a>,
    count: usize,
    host_changes: usize,
    was_in_two_places: bool,
}

impl Usage<'_> {
    fn is_one_card(&self) -> bool {
        let is_always_moving = self.host_changes > 1 && 2 * self.host_changes > self.count;
        !self.was_in_two_places && !is_always_moving
    }
}

/// The cards of the runs that are judged, each with its appearances in `earlier` runs too.
pub(super) fn follow<'a>(runs: &'a Runs, earlier: &'a Runs) -> Vec<Card<'a>> {
    let marked = earlier.iter().map(|it| (it, false)).chain(runs.iter().map(|it| (it, true)));
    let mut whole: Vec<_> = marked.filter(|((_, run), _)| run.whole).collect();
    whole.sort_by_key(|((_, run), _)| run.started);
    let all = || {
        whole.iter().flat_map(|&((host, run), is_judged)| {
            run.devices.iter().map(move |unit| Appearance { host, run, unit, is_judged })
        })
    };
    let mut cards = Vec::new();
    let mut left: Vec<Appearance<'a>> = all().collect();
    for rank in 0..4 {
        let key = |it: &Appearance<'a>| Some((&*it.unit.model, it.identities()[rank]?));
        let mut usages = HashMap::new();
        for (key, seen) in left.iter().filter_map(|it| Some((key(it)?, *it))) {
            let first = Usage { last: seen, count: 1, host_changes: 0, was_in_two_places: false };
            let note = |usage: &mut Usage<'a>| {
                usage.was_in_two_places |= usage.last.excludes(&seen);
                usage.host_changes += usize::from(usage.last.host != seen.host);
                (usage.last, usage.count) = (seen, usage.count + 1);
            };
            usages.entry(key).and_modify(note).or_insert(first);
        }
        let mut places = HashMap::new();
        left.retain(|seen| {
            let Some(key) = key(seen).filter(|key| usages[key].is_one_card()) else { return true };
            let at = *places.entry(key).or_insert_with(|| {
                cards.push(Card::with_capacity(usages[&key].count));
                cards.len() - 1
            });
            cards[at].push(*seen);
            false
        });
    }
    for card in &mut cards {
        card.truncate(card.iter().rposition(|it| it.is_judged).map_or(0, |last| last + 1));
    }
    cards.retain(|card| !card.is_empty());
    cards
}
