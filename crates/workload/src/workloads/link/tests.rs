//! The judgement of paths, on made-up measurements.

use accelkit_model::{
    Attachment, Bridge, BridgeRole, DeviceId, LinkPath, PathState, PciAddress, PcieLink, PeerLinks,
    Placement, RouteKind, Topology,
};

use super::blame::{Culprit, explain};
use super::protocol::{Measured, Path};
use super::record::Record;
use super::sites::{Site, Sites};
use super::{speed, steps};
use crate::random::Key;

const BYTES: u64 = 256 << 20;

fn id(number: usize) -> DeviceId {
    format!("nvidia:{number}").parse().unwrap()
}

fn switch(card: usize) -> PciAddress {
    PciAddress::packed(0, (card as u64 / 2) << 8)
}

/// Two cards are below each PCIe switch, and four on each NUMA node.
fn machine(cards: usize, has_nvswitches: bool) -> Topology {
    let link =
        PcieLink { level: 0, width: 16, design_width: 16, generation: 5, design_generation: 5 };
    let nvlinks = PeerLinks {
        kind: RouteKind::Nvswitch,
        to: None,
        links: 18,
        gigabytes_per_second: Some(478.0),
    };
    let place = |card| Placement {
        id: id(card),
        attachment: Attachment {
            numa_node: Some(card as u32 / 4),
            bridges: vec![Bridge {
                pci: switch(card),
                role: BridgeRole::UpstreamPort,
                acs_redirects: None,
            }],
            pcie_links: vec![link],
            ..Attachment::default()
        },
        peer_links: Vec::from_iter(has_nvswitches.then_some(nvlinks)),
    };
    Topology { devices: (0..cards).map(place).collect(), ..Topology::default() }
}

/// Measures every path at the speed that `rate` gives, and the slow ones again.
fn measured(topology: &Topology, bytes: u64, mut rate: impl FnMut(Path) -> f64) -> Record<'_> {
    let site = |it: &Placement| Site {
        id: it.id,
        model: "H100".to_owned(),
        is_card: true,
        is_local: true,
        is_used: false,
    };
    let sites =
        Sites { topology, all: topology.devices.iter().map(site).collect(), has_neighbours: false };
    let steps = steps::all(topology.devices.len(), |_| true);
    let mut record = Record::new(sites, bytes, &steps);
    for wanted in [PathState::Untested, PathState::Slow] {
        for (step, &path) in
            steps.iter().flat_map(|step| step.paths.iter().map(move |it| (step, it)))
        {
            if record.path(step.traffic, path).state == wanted {
                let (seconds, direct) =
                    (vec![bytes as f64 / 1e9 / rate(path)], path.from.and(path.to).map(|_| true));
                record.add(
                    step.traffic,
                    path,
                    Measured { seconds, direct, checked: 1, ..Measured::default() },
                );
            }
        }
        speed::judge(&mut record.paths, &record.sites, bytes);
    }
    record
}

fn healthy(path: Path) -> f64 {
    if path.ends().count() == 2 { 370.0 } else { 52.0 }
}

fn slow(record: &Record<'_>) -> Vec<Culprit> {
    let found = explain(&record.paths, |it| it.state == PathState::Slow, record.sites.topology);
    found.into_iter().map(|it| it.0).collect()
}

#[test]
fn link_at_seven_tenths_is_named_in_noise_and_a_healthy_node_is_not_accused() {
    let (topology, mut accused, mut named) = (machine(8, true), 0, [0; 4]);
    for seed in 0..1000 {
        let (key, mut draws) = (Key::new(seed), 2..);
        let mut noisy = |rate: f64| rate * (1.0 + 0.03 * key.normal(draws.next().unwrap(), 0.0));
        accused += slow(&measured(&topology, BYTES, |path| noisy(healthy(path)))).len().min(1);

        let a = key.below(0, 8) as usize;
        let b = (a + 1 + key.below(1, 7) as usize) % 8;
        let ends = |path: Path| Vec::from_iter(path.ends());
        let link = Culprit::Link(id(a.min(b)), id(a.max(b)));
        let faults: [(Culprit, &dyn Fn(Path) -> bool); 4] = [
            (link, &|path| [[a, b], [b, a]].iter().any(|it| *it == *ends(path))),
            (link, &|path| ends(path) == [a, b]),
            (Culprit::HostLink(id(a)), &|path| ends(path) == [a]),
            (Culprit::Device(id(a)), &|path| ends(path).len() == 2 && ends(path).contains(&a)),
        ];
        for (count, (culprit, is_struck)) in named.iter_mut().zip(faults) {
            let rate = |path| noisy(healthy(path) * if is_struck(path) { 0.7 } else { 1.0 });
            *count += usize::from(slow(&measured(&topology, BYTES, rate)) == [culprit]);
        }
    }
    eprintln!("of 1000: {accused} accused; link, one way, host link, device named: {named:?}");
    assert!(accused <= 1 && named.iter().all(|&count| count >= 990), "{accused} {named:?}");
}

#[test]
fn slow_device_among_three_is_named_although_most_paths_are_slow() {
    let rate = |path: Path| {
        if path.ends().count() == 2 && path.ends().any(|it| it == 1) {
            200.0
        } else {
            healthy(path)
        }
    };
    assert_eq!(slow(&measured(&machine(3, true), BYTES, rate)), [Culprit::Device(id(1))]);
}

#[test]
fn paths_that_are_all_alike_are_still_held_to_their_links() {
    let (two, eight) = (machine(2, true), machine(8, true));
    let crawling = |ends: usize| {
        move |path: Path| healthy(path) / if path.ends().count() == ends { 3.0 } else { 1.0 }
    };
    assert_eq!(slow(&measured(&two, BYTES, crawling(2))), [Culprit::Link(id(0), id(1))]);
    assert_eq!(slow(&measured(&eight, BYTES, crawling(2))), [Culprit::Route(RouteKind::Nvswitch)]);
    assert_eq!(slow(&measured(&eight, BYTES, crawling(1))), [Culprit::Host]);
    assert_eq!(slow(&measured(&machine(1, true), BYTES, crawling(1))), [Culprit::HostLink(id(0))]);
    // Such copies are over before they have reached any speed.
    assert_eq!(slow(&measured(&eight, 1 << 20, crawling(1))), []);
}

#[test]
fn cards_below_one_switch_are_not_blamed_for_it() {
    let rate = |path: Path| {
        if matches!(Vec::from_iter(path.ends())[..], [2 | 3]) { 26.0 } else { healthy(path) }
    };
    assert_eq!(slow(&measured(&machine(8, true), BYTES, rate)), [Culprit::Switch(switch(2))]);
}

#[test]
fn paths_of_other_kinds_and_a_broken_clock_are_no_measure() {
    let by_distance = |path: Path| match path.from.zip(path.to) {
        Some((0, 1)) => 5000.0,
        Some((a, b)) if a / 2 == b / 2 => 50.0,
        Some((a, b)) if a / 4 == b / 4 => 24.0 + 3.0 * (a % 4) as f64,
        Some(_) => 11.0,
        None => 52.0,
    };
    for cards in [2, 8] {
        assert_eq!(slow(&measured(&machine(cards, false), BYTES, by_distance)), []);
    }
}

#[test]
fn wrong_copies_across_all_sockets_are_the_machines_and_a_bad_card_clears_its_partners() {
    let topology = machine(8, false);
    let record = measured(&topology, BYTES, |_| 50.0);
    let wrong = |is_bad: &dyn Fn(&LinkPath) -> bool| {
        Vec::from_iter(explain(&record.paths, is_bad, &topology).into_iter().map(|it| it.0))
    };
    assert_eq!(
        wrong(&|it| it.route == Some(RouteKind::System)),
        [Culprit::Route(RouteKind::System)]
    );
    assert_eq!(wrong(&|it| it.to == Some(id(5))), [Culprit::HostLink(id(5))]);
    let two = |it: &LinkPath| [Some((id(0), id(1))), Some((id(2), id(7)))].contains(&it.pair());
    assert_eq!(wrong(&two), [Culprit::Link(id(0), id(1)), Culprit::Link(id(2), id(7))]);
}
