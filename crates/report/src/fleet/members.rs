//! The devices of one model, and what is found by holding them against each other.

use std::collections::{BTreeMap, HashMap, HashSet};

use accelkit_model::Problem;

use super::cards::{Appearance, Card};
use super::summary::{Checksum, Figure, Unit};
use super::suspect::Suspect;

/// Of two, nothing says which is the odd one.
pub(super) const FEWEST_PEERS: usize = 3;

/// A figure, with its host and its device.
pub(super) type Entry<'a> = (&'a str, &'a Unit, &'a Figure);

/// A card that ran several times has each figure here once, from its latest run that measured it.
#[derive(Default)]
pub(super) struct Members<'a> {
    pub cards: usize,
    /// By host and id.
    pub hosts: BTreeMap<&'a str, BTreeMap<&'a str, &'a Unit>>,
    /// By the kind of run, each with its host.
    pub units: BTreeMap<&'a str, Vec<(&'a str, &'a Unit)>>,
    /// By the kind of run and the label.
    pub figures: BTreeMap<(&'a str, &'a str), Vec<Entry<'a>>>,
    /// Other bits are not made good by a later run, so these have every value that a card gave.
    pub checksums: Vec<(&'a str, &'a Unit, &'a Checksum)>,
}

pub(super) fn by_model<'a>(cards: &[Card<'a>]) -> BTreeMap<&'a str, Members<'a>> {
    let numbered =
        cards.iter().enumerate().flat_map(|(at, card)| card.iter().map(move |it| (at, *it)));
    let mut judged: Vec<_> = numbered.filter(|(_, seen)| seen.is_judged).collect();
    judged
        .sort_by_key(|(_, it)| (it.host, it.run.started, std::ptr::from_ref(it.run), &it.unit.id));
    let mut models = BTreeMap::<&str, Members<'_>>::new();
    let mut counted = HashSet::new();
    for own in judged.chunk_by(|a, b| a.1.host == b.1.host) {
        let host = own[0].1.host;
        for (card, unit) in installed(own) {
            let members = models.entry(&unit.model).or_default();
            members.hosts.entry(host).or_default().insert(&unit.id, unit);
            members.cards += usize::from(counted.insert(card));
        }
        let slot = |it: &Appearance<'a>| (&*it.run.kind, &*it.unit.id, it.slot());
        let occupants: HashMap<_, _> = own.iter().map(|it| (slot(&it.1), it)).collect();
        for (card, seen) in own {
            let (Appearance { run, unit, .. }, all) = (*seen, &cards[*card]);
            let later = || {
                let later = all.iter().rev().take_while(|it| !std::ptr::eq(it.unit, unit));
                later.filter(|it| it.is_judged && it.run.kind == run.kind)
            };
            let members = models.entry(&unit.model).or_default();
            let is_repeated = |own: &&Checksum| later().any(|it| it.unit.checksums.contains(own));
            let checksums = unit.checksums.iter().filter(|own| !is_repeated(own));
            members.checksums.extend(checksums.map(|checksum| (host, unit, checksum)));
            let latest = later().next();
            // Two cards in one slot at once are in two machines that have one name.
            let (occupant, last) = occupants[&slot(seen)];
            let is_replaced = occupant != card && seen.precedes(last);
            if is_replaced || latest.is_some_and(|it| slot(it) != slot(seen)) {
                continue;
            }
            let is_latest = |own: &&Figure| {
                !later().flat_map(|it| &it.unit.figures).any(|figure| figure.label == own.label)
            };
            let figures: Vec<_> = unit.figures.iter().filter(is_latest).collect();
            if latest.is_none() || !figures.is_empty() {
                members.units.entry(&run.kind).or_default().push((host, unit));
            }
            for figure in figures {
                members
                    .figures
                    .entry((&run.kind, &figure.label))
                    .or_default()
                    .push((host, unit, figure));
            }
        }
    }
    models
}

/// The cards that one host has, from its runs in their order. A run on most of a model's devices
/// shows all that are left of them, and one on fewer is a second look at those.
fn installed<'a>(own: &[(usize, Appearance<'a>)]) -> Vec<(usize, &'a Unit)> {
    let mut layouts = BTreeMap::<_, BTreeMap<&str, (usize, Appearance<'a>)>>::new();
    for of_run in own.chunk_by(|a, b| std::ptr::eq(a.1.run, b.1.run)) {
        let mut tested = BTreeMap::<_, BTreeMap<&str, _>>::new();
        for &(card, seen) in of_run {
            let key = (&*seen.unit.model, &*seen.run.kind);
            tested.entry(key).or_default().insert(&seen.unit.id, (card, seen));
        }
        for (key, tested) in tested {
            let layout = layouts.entry(key).or_default();
            if 2 * tested.keys().filter(|id| layout.contains_key(*id)).count() > layout.len() {
                layout.clear();
            }
            layout.extend(tested);
        }
    }
    let mut all: Vec<_> = layouts.into_values().flat_map(BTreeMap::into_values).collect();
    all.sort_by_key(|(_, it)| (&it.unit.model, &it.unit.id, std::cmp::Reverse(it.run.started)));
    all.dedup_by_key(|(_, it)| (&it.unit.model, &it.unit.id));
    all.into_iter().map(|(card, seen)| (card, seen.unit)).collect()
}

#[derive(Default)]
pub(super) struct Found {
    pub suspects: Vec<Suspect>,
    pub warnings: Vec<Problem>,
}
