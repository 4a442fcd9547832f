//! Holds a node against a specification.

use std::fmt::Display;

use accelkit_model::{
    Adapter, CheckFinding, Code, DeviceId, PortState, Problem, Vendor, Verdict, counted, plain,
    word,
};
use accelkit_os::system_log;
use toml::Spanned;

use super::file::{Gpus, Kind, Ports, Spec};
use super::node::{Card, Node, least};
use super::values::{PortName, Rate};

/// Drivers differ by less than this in what they reserve.
const MEMORY_TOLERANCE: f64 = 0.02;
const SET_IT_BACK: &str = "Set it back, or change the specification if this is meant.";
const INSTALL: &str = "Install the accepted version, or add this one to the specification.";
const REPLACED: &str = "If the card was replaced or moved on purpose, change the specification.";
const RESEAT: &str = "Reseat the card, check its riser, and see the slot's settings in the BIOS.";
const CABLE: &str = "Check its cable, its switch's port and the subnet manager. See `ibstat`.";

/// A node, and the kind that it was taken for.
#[derive(Debug, Default)]
pub struct Match<'a> {
    pub name: Option<String>,
    pub findings: Vec<CheckFinding>,
    pub has_no_gpus: bool,
    /// The table that describes each card.
    pub(super) tables: Vec<(DeviceId, &'a Gpus)>,
}

pub(super) fn unchecked(message: String, remedy: &str) -> CheckFinding {
    CheckFinding::new(Problem::new(Code::SpecUnchecked, message, remedy), Verdict::Inconclusive)
}

/// `what` is a whole subject, such as `the driver of nvidia:0`.
pub(super) fn difference(
    (code, remedy): (Code, &str),
    what: &str,
    expected: impl Display,
    found: impl Display,
) -> CheckFinding {
    let problem = Problem::new(code, format!("{what}: expected {expected}, found {found}"), remedy);
    let verdict = if code == Code::ExtraGpu { Verdict::Pass } else { Verdict::Fail };
    let (expected, found) = (Some(expected.to_string()), Some(found.to_string()));
    CheckFinding { expected, found, ..CheckFinding::new(problem, verdict) }
}

/// Gathers the differences of one card or port.
struct Differences {
    subject: String,
    findings: Vec<CheckFinding>,
}

impl Differences {
    fn of(subject: impl Display) -> Self {
        Self { subject: subject.to_string(), findings: Vec::new() }
    }

    /// What cannot be read is never taken to agree.
    fn hold<E: Display, F: Display>(
        &mut self,
        rule: (Code, &str),
        property: &str,
        (expected, found): (Option<E>, Option<F>),
        admits: impl Fn(&E, &F) -> bool,
    ) {
        let what = format!("{} {property}", self.subject);
        self.findings.extend(match (expected, found) {
            (Some(expected), None) => Some(unchecked(
                format!("{what}: expected {expected}, but it cannot be read"),
                "`accelkit ls --json` gives the cause. Mend that, or take the key out of the specification.",
            )),
            (Some(expected), Some(found)) if !admits(&expected, &found) => {
                Some(difference(rule, &what, expected, found))
            }
            _ => None,
        });
    }

    fn equal<T: Display + PartialEq>(
        &mut self,
        rule: (Code, &str),
        property: &str,
        both: (Option<T>, Option<T>),
    ) {
        self.hold(rule, property, both, T::eq);
    }

    fn link(&mut self, property: &str, both: (Option<u32>, Option<u32>)) {
        self.hold((Code::NarrowLink, RESEAT), property, both, u32::le);
    }
}

fn of_card(gpus: &Gpus, card: &Card) -> Vec<CheckFinding> {
    let mut all = Differences::of(card.id);
    for (rule, property, expected, found) in [
        ((Code::UnexpectedModel, REPLACED), "model", &gpus.model, Some(&card.model)),
        ((Code::UnexpectedDriver, INSTALL), "driver", &gpus.driver, card.driver.as_ref()),
        ((Code::UnexpectedFirmware, INSTALL), "firmware", &gpus.firmware, card.firmware.as_ref()),
    ] {
        all.hold(rule, property, (expected.as_ref(), found), |it, found| it.admit(found));
    }
    let memory = (gpus.memory.filter(|_| !card.partitioned && card.id.unit.is_none()), card.memory);
    all.hold((Code::UnexpectedMemory, REPLACED), "memory", memory, |expected, found| {
        (found.0 as f64 / expected.0 as f64 - 1.0).abs() <= MEMORY_TOLERANCE
    });
    let mode = |is_on: bool| if is_on { "on" } else { "off" };
    all.equal((Code::UnexpectedEcc, SET_IT_BACK), "ECC", (gpus.ecc.map(mode), card.ecc.map(mode)));
    let partitioned = (gpus.partitioned.map(mode), Some(mode(card.partitioned)));
    let partitioning = if card.id.vendor == Vendor::Nvidia { "MIG" } else { "partitioning" };
    all.equal((Code::UnexpectedPartitioning, SET_IT_BACK), partitioning, partitioned);
    let limits = (gpus.power_limit, card.power_limit);
    all.hold((Code::UnexpectedPowerLimit, SET_IT_BACK), "power limit", limits, |a, b| {
        (a.0 - b.0).abs() <= 1.0
    });
    all.link("PCIe width", (gpus.pcie_width.map(|it| it.0), card.pcie_width));
    all.link("PCIe generation", (gpus.pcie_generation.map(|it| it.0), card.pcie_generation));
    let links = gpus.peer_links.filter(|_| !card.links_are_hidden).map(|it| it.0);
    all.link("links to other GPUs", (links, card.peer_links));
    all.findings
}

/// Each card takes one of the table's numbers, in any order.
fn of_numa_nodes(mut left: Vec<u32>, cards: &[&Card]) -> Vec<CheckFinding> {
    let mut is_misplaced = |card: &&&Card| {
        let at = left.iter().position(|node| Some(*node) == card.numa_node);
        at.map(|at| left.remove(at)).is_none()
    };
    let misplaced: Vec<_> = cards.iter().filter(|card| is_misplaced(card)).collect();
    let of_card = |(card, expected): (&&Card, u32)| {
        let mut all = Differences::of(card.id);
        all.equal(
            (Code::UnexpectedNumaNode, REPLACED),
            "NUMA node",
            (Some(expected), card.numa_node),
        );
        all.findings
    };
    misplaced.into_iter().zip(left).flat_map(of_card).collect()
}

fn of_port(ports: &Ports, at: usize, adapters: &[Adapter]) -> Vec<CheckFinding> {
    let name @ PortName { adapter, number } = &ports.names[at];
    let adapter = adapters.iter().find(|it| it.name == *adapter);
    let port = adapter.and_then(|it| it.ports.iter().find(|port| port.number == *number));
    let Some((Adapter { firmware, attachment, .. }, port)) = adapter.zip(port) else {
        let rule = (Code::PortDown, "Look for the network card with `lspci`, and see `dmesg`.");
        return vec![difference(rule, &format!("port {name}"), "active", "none")];
    };
    let mut all = Differences::of(format!("port {name}"));
    all.equal(
        (Code::PortDown, CABLE),
        "state",
        (Some(word(PortState::Active)), port.state.map(word)),
    );
    // A port that is down has a rate, but only a default one.
    let rate = ports.rate.filter(|_| port.state == Some(PortState::Active));
    all.hold((Code::SlowPort, CABLE), "rate", (rate, port.gigabits_per_second.map(Rate)), Rate::le);
    for (rule, property, expected, found) in [
        (
            (Code::UnexpectedLinkLayer, SET_IT_BACK),
            "link layer",
            &ports.link_layer,
            &port.link_layer,
        ),
        ((Code::UnexpectedFirmware, INSTALL), "firmware", &ports.firmware, firmware),
    ] {
        all.hold(rule, property, (expected.as_ref(), found.as_ref()), |it, found| it.admit(found));
    }
    all.link("PCIe width", (ports.pcie_width.map(|it| it.0), least(attachment, |it| it.width)));
    let generation = least(attachment, |link| link.generation);
    all.link("PCIe generation", (ports.pcie_generation.map(|it| it.0), generation));
    let nodes = (ports.numa_nodes.as_ref().map(|all| all[at]), attachment.numa_node);
    all.equal((Code::UnexpectedNumaNode, REPLACED), "NUMA node", nodes);
    all.findings
}

impl Kind {
    fn gpus(&self) -> impl Iterator<Item = &Gpus> {
        self.gpus.iter().map(Spanned::get_ref)
    }

    fn counts(&self, node: &Node<'_>) -> impl Iterator<Item = CheckFinding> {
        Vendor::all().filter_map(|vendor| {
            let own = self.gpus().filter(|gpus| gpus.vendor == vendor);
            let (expected, found) =
                (own.map(|it| it.count.0 as usize).sum::<usize>(), node.count(vendor));
            let rule = match found.cmp(&expected) {
                std::cmp::Ordering::Equal => return None,
                std::cmp::Ordering::Less => (
                    Code::MissingGpu,
                    concat!("Look for the rest on the PCI bus, and see ", system_log!(), "."),
                ),
                std::cmp::Ordering::Greater => {
                    (Code::ExtraGpu, "Add them to the specification, or nothing is known of them.")
                }
            };
            Some(difference(rule, &format!("{} GPUs", vendor.title()), expected, found))
        })
    }

    /// The cards of each table. The best fits are taken first, so a card that differs gets the
    /// place that is left over.
    fn assign<'a>(&self, cards: &'a [Card]) -> Vec<Vec<&'a Card>> {
        let mut pairs = Vec::new();
        for (table, gpus) in self.gpus().enumerate() {
            let is_placed = |card: &Card| {
                let nodes = gpus.numa_nodes.as_ref();
                nodes.is_none_or(|all| card.numa_node.is_some_and(|node| all.contains(&node)))
            };
            for (at, card) in cards.iter().enumerate().filter(|it| it.1.id.vendor == gpus.vendor) {
                let is_other = gpus.model.as_ref().is_some_and(|model| !model.admit(&card.model));
                let misfit = (is_other, of_card(gpus, card).len(), !is_placed(card));
                pairs.push((misfit, at, table, gpus.count.0 as usize));
            }
        }
        pairs.sort_unstable();
        let (mut members, mut is_taken) =
            (vec![Vec::new(); self.gpus.len()], vec![false; cards.len()]);
        for (_, at, table, room) in pairs {
            if members[table].len() < room && !std::mem::replace(&mut is_taken[at], true) {
                members[table].push(&cards[at]);
            }
        }
        members.iter_mut().for_each(|cards| cards.sort_by_key(|card| card.id));
        members
    }

    fn against(&self, node: &Node<'_>) -> Match<'_> {
        let (cards, mut tables) = (node.cards(), Vec::new());
        let mut findings: Vec<CheckFinding> = self.counts(node).collect();
        for (gpus, cards) in self.gpus().zip(self.assign(&cards)) {
            findings.extend(cards.iter().flat_map(|card| of_card(gpus, card)));
            findings
                .extend(gpus.numa_nodes.iter().flat_map(|all| of_numa_nodes(all.clone(), &cards)));
            tables.extend(cards.iter().map(|card| (card.id, gpus)));
        }
        match node.topology.adapters_error.as_ref().filter(|_| !self.ports.is_empty()) {
            Some(cause) => findings.push(unchecked(
                format!("the network cards cannot be read: {cause}"),
                "See `dmesg` for a card whose firmware hangs.",
            )),
            None => findings.extend(self.ports.iter().map(Spanned::get_ref).flat_map(|ports| {
                (0..ports.names.len()).flat_map(|at| of_port(ports, at, &node.topology.adapters))
            })),
        }
        Match { name: Some(plain(&self.name)), findings, has_no_gpus: self.gpus.is_empty(), tables }
    }
}

impl Spec {
    /// Whether holding a node against it needs the topology.
    pub fn describes_nodes(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// Takes the kinds that name the host, or else those that name none. Of them, the nearest counts.
    pub fn against(&self, node: &Node<'_>) -> Match<'_> {
        let kinds = || self.kinds.iter().map(Spanned::get_ref);
        let names_it = |kind: &&Kind| kind.hosts.as_ref().is_some_and(|it| it.contains(node.host));
        let is_named = kinds().any(|kind| names_it(&kind));
        let candidates =
            kinds().filter(|it| if is_named { names_it(it) } else { it.hosts.is_none() });
        // A node that has more than one kind asks for may well be another kind with a fault.
        let distance = |it: &Match<'_>| {
            let count = |code| it.findings.iter().filter(|it| it.problem.code == code).count();
            (count(Code::ExtraGpu), count(Code::UnexpectedModel), it.findings.len())
        };
        candidates.map(|kind| kind.against(node)).min_by_key(distance).unwrap_or_else(|| {
            let message = format!(
                "{} is none of the specification's {} of node",
                node.host,
                counted(self.kinds.len(), "kind")
            );
            let stranger = unchecked(message, "Add it to the hosts of one.");
            Match {
                findings: Vec::from_iter(self.describes_nodes().then_some(stranger)),
                ..Match::default()
            }
        })
    }
}
