//! The tests between nodes, gathered from the files of the nodes that took part.
//!
//! A node that they name has failed its own run, and is a suspect for that.

use std::collections::BTreeMap;

use accelkit_model::{Network, NetworkSuspect, hostlist, shortened};
use serde::Serialize;

use crate::Align::{Left, Right};
use crate::page::{Cell, Sheet, Tone};
use crate::statistics::{median, sorted};
use crate::table::Narrow;
use crate::three_digits;

const LONGEST_LIST: usize = 200;

/// One job's, or as much of it as one node's file tells.
#[derive(Clone, Debug, Default, Serialize)]
pub struct NetworkTest {
    #[serde(skip)]
    id: String,
    pub nodes: u32,
    pub met: u32,
    pub rounds: u32,
    /// Those in which all devices of both nodes took part.
    pub pairs: usize,
    /// The lowest, the median and the highest all-to-all bus bandwidth of those pairs, in GB/s.
    pub bus_bandwidth: Option<[f64; 3]>,
    pub suspects: Vec<NetworkSuspect>,
    /// As Slurm takes them.
    pub absent: String,
    /// Each pair is in the files of both its nodes, and counts from that whose name comes first.
    #[serde(skip)]
    speeds: Vec<f64>,
}

impl NetworkTest {
    pub(super) fn of(host: &str, network: &Network) -> Self {
        let own =
            || network.pairs.iter().filter(|it| it.adapter.is_none() && host < it.partner.as_str());
        Self {
            id: network.id.clone(),
            nodes: network.nodes,
            met: network.met,
            rounds: network.rounds,
            pairs: own().count(),
            bus_bandwidth: None,
            suspects: network.suspects.clone(),
            absent: hostlist::compress(network.absent.iter().map(String::as_str)),
            speeds: own().filter_map(|pair| pair.bus_gigabytes_per_second()).collect(),
        }
    }

    fn add(&mut self, part: &Self) {
        (self.nodes, self.met) = (part.nodes, part.met);
        // A node that left early never heard how it ended.
        if part.rounds > self.rounds {
            (self.rounds, self.absent) = (part.rounds, part.absent.clone());
        }
        self.pairs += part.pairs;
        self.speeds.extend(&part.speeds);
        let new: Vec<_> = part.suspects.iter().filter(|it| !self.suspects.contains(it)).collect();
        self.suspects.extend(new.into_iter().cloned());
    }
}

pub(super) fn gather<'a>(parts: impl Iterator<Item = &'a NetworkTest>) -> Vec<NetworkTest> {
    let mut by_id = BTreeMap::<&str, NetworkTest>::new();
    for part in parts {
        by_id.entry(&part.id).or_default().add(part);
    }
    let finish = |test: NetworkTest| {
        let all = sorted(test.speeds.iter().copied());
        let middle = median(all.iter().copied());
        NetworkTest { bus_bandwidth: middle.map(|it| [all[0], it, all[all.len() - 1]]), ..test }
    };
    by_id.into_values().map(finish).collect()
}

pub(super) fn sheet(tests: &[NetworkTest]) -> Sheet {
    let row = |test: &NetworkTest| {
        let name = |it: &NetworkSuspect| match &it.adapters[..] {
            [] => it.hosts.join(" with "),
            cards => format!("{} ({})", it.hosts.join(" with "), cards.join(", ")),
        };
        let named =
            shortened(&Vec::from_iter(test.suspects.iter().map(name)).join(", "), LONGEST_LIST);
        let counts = [
            format!("{} of {}", test.met, test.nodes),
            test.rounds.to_string(),
            test.pairs.to_string(),
        ];
        let speeds = test.bus_bandwidth.map(|all| all.map(three_digits)).unwrap_or_default();
        let lists = [(named, Tone::Bad), (shortened(&test.absent, LONGEST_LIST), Tone::Doubt)];
        let numbers = counts.into_iter().chain(speeds).map(Cell::from);
        numbers.chain(lists.map(|(text, tone)| Cell::toned(text, tone))).collect()
    };
    let columns = [
        ("Nodes paired", Right),
        ("Rounds", Right),
        ("Pairs", Right),
        ("Lowest", Right),
        ("Median GB/s", Right),
        ("Highest", Right),
        ("Explains bad pairs", Left),
        ("Absent", Left),
    ];
    Sheet::new("Between nodes", &columns, tests.iter().map(row).collect())
        .captioned("Speeds are the bus bandwidth of all_to_all in a pair of nodes.".to_owned())
        .narrowed(&[
            Narrow::Drop("Highest"),
            Narrow::Wrap("Explains bad pairs", 20),
            Narrow::Wrap("Absent", 12),
        ])
}
