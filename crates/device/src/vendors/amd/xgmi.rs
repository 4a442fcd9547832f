//! Where a card's xGMI links lead, from KFD's topology.

use accelkit_model::{PciAddress, PeerLinks, RouteKind};
use accelkit_os::sysroot::number_field;

use super::kfd::{self, Node};
use crate::Sysroot;
use crate::source::Wiring;

const XGMI: u64 = 11;
/// The weight of one hop. The kernel lists longer ways too, with no bandwidth to rely on.
const ONE_HOP: u64 = 15;

/// `cards` has the address of the card of each GPU node.
pub(super) fn wiring(root: &Sysroot, own: &Node, cards: &[(u32, PciAddress)]) -> Wiring {
    let folder = |node: u64| root.at(kfd::TOPOLOGY).at(node.to_string());
    let card_of = |node: u64| cards.iter().find(|it| u64::from(it.0) == node).map(|it| it.1);
    let mut wiring = Wiring::default();
    for (_, link) in folder(own.number.into()).at("io_links").numbered("") {
        let properties = link.at("properties").text();
        let get = |key| number_field(&properties, key);
        let Some(node) = get("node_to").filter(|_| get("type") == Some(XGMI)) else { continue };
        let Some(to) = card_of(node) else {
            // A GPU that a cgroup withholds cannot be read, and is no processor.
            let cores = number_field(&folder(node).at("properties").text(), "cpu_cores_count");
            wiring.bypasses_pcie |= cores > Some(0);
            continue;
        };
        let is_known = wiring.peer_links.iter().any(|known| known.to == Some(to));
        if is_known || card_of(own.number.into()) == Some(to) {
            continue;
        }
        // Megabytes a second: of all the links to that card, and of one.
        let all = get("max_bandwidth").filter(|all| *all > 0 && get("weight") == Some(ONE_HOP));
        let links = all.and_then(|all| all.checked_div(get("min_bandwidth")?));
        wiring.peer_links.push(PeerLinks {
            kind: RouteKind::Xgmi,
            to: Some(to),
            links: links.unwrap_or(1).clamp(1, 64) as u32,
            gigabytes_per_second: all.map(|all| all as f64 / 1e3),
        });
    }
    wiring
}
