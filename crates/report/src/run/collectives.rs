//! The collective test's figures, within the node and with other nodes.

use accelkit_model::{Collectives, Network, NodePair, Run, counted, format_bytes, id_ranges};

use crate::Align::{Left, Right};
use crate::page::{Cell, Sheet, Tone};
use crate::table::Narrow;
use crate::three_digits;

/// Each table with what it shows. Without `details`, they have only the largest size.
pub(super) fn sheets(run: &Run, details: bool) -> impl Iterator<Item = (Sheet, String)> {
    run.collectives.iter().map(move |it| within(it, details)).chain(run.network.iter().map(between))
}

fn within(all: &Collectives, details: bool) -> (Sheet, String) {
    let largest = all.figures.iter().map(|it| it.bytes).max();
    let rows = all.figures.iter().filter(|it| details || Some(it.bytes) == largest).map(|it| {
        let numbers =
            [it.microseconds, it.algorithm_gigabytes_per_second, it.bus_gigabytes_per_second];
        let texts = [it.operation.clone(), format_bytes(it.bytes)].into_iter();
        texts.chain(numbers.map(three_digits)).map(Cell::from).collect()
    });
    let columns =
        [("Collective", Left), ("Size", Right), ("µs", Right), ("algbw", Right), ("busbw", Right)];
    let (library, devices) = (&all.library, id_ranges::compress(all.devices.iter().copied()));
    let way = if all.staged { ", staged through the host's memory" } else { "" };
    let legend =
        format!("{library} on {devices}{way}. Bandwidths are in GB/s, as nccl-tests defines them.");
    (Sheet::new("Collectives", &columns, rows.collect()), legend)
}

fn between(network: &Network) -> (Sheet, String) {
    let row = |it: &NodePair| {
        let texts = [
            it.round.to_string(),
            it.partner.clone(),
            it.adapter.clone().unwrap_or_default(),
            it.ranks.to_string(),
            it.bus_gigabytes_per_second().map(three_digits).unwrap_or_default(),
        ];
        let fault = Cell::toned(it.fault.clone().unwrap_or_default(), Tone::Bad);
        texts.map(Cell::from).into_iter().chain([fault]).collect()
    };
    let columns = [
        ("Round", Right),
        ("With", Left),
        ("Card", Left),
        ("Ranks", Right),
        ("busbw", Right),
        ("Fault", Left),
    ];
    let sheet = Sheet::new("Between nodes", &columns, network.pairs.iter().map(row).collect());
    let Network { met, nodes, .. } = network;
    let rounds = counted(network.rounds, "round");
    let legend = format!(
        "{met} of the job's {nodes} nodes met for {rounds} of pairs. busbw is that of all_to_all, in GB/s."
    );
    (sheet.narrowed(&[Narrow::Wrap("Fault", 36)]), legend)
}
