//! How devices, NUMA nodes and network cards are connected, for `ls --topology`.

use std::collections::BTreeSet;

use accelkit_model::{
    Adapter, Attachment, DeviceId, Finding, HostLink, Iommu, Port, Route, RouteKind, Topology, word,
};
use accelkit_os::host_name;
use serde_json::json;

use crate::Align::{Left, Right};
use crate::{Layout, Table, three_digits, to_json};

const MISSING: &str = "-";

/// Its mark in the matrix, which is nvidia-smi's where that has one, and the legend's words.
fn mark(kind: RouteKind) -> (&'static str, &'static str) {
    match kind {
        RouteKind::SameCard => ("X", "the same card"),
        RouteKind::Nvlink => ("NV#", "so many NVLinks between the two"),
        RouteKind::Nvswitch => ("NVS#", "so many NVLinks to the NVSwitches"),
        RouteKind::Xgmi => ("XGMI#", "so many xGMI links"),
        RouteKind::PcieSwitch => ("PIX", "PCIe, under one switch"),
        RouteKind::HostBridge => ("PHB", "PCIe, through one host bridge"),
        RouteKind::NumaNode => ("NODE", "PCIe, between the host bridges of one NUMA node"),
        RouteKind::System => ("SYS", "PCIe, and the link between NUMA nodes"),
        RouteKind::Unknown => ("?", "not known"),
    }
}

/// Such as `x16 gen5`, or `x8 gen5 (of x16)`.
fn link(attachment: Option<&Attachment>) -> [String; 2] {
    let Some(link) = attachment.and_then(Attachment::host_link) else {
        return [MISSING; 2].map(str::to_owned);
    };
    let HostLink { width, design_width, generation, design_generation, .. } = link;
    let design = [
        (width < design_width).then(|| format!("x{design_width}")),
        (generation < design_generation).then(|| format!("gen{design_generation}")),
    ];
    let design = design.into_iter().flatten().collect::<Vec<_>>().join(" ");
    let design = if design.is_empty() { design } else { format!(" (of {design})") };
    [format!("x{width} gen{generation}{design}"), three_digits(link.gigabytes_per_second)]
}

fn place(attachment: Option<&Attachment>) -> impl Iterator<Item = String> {
    let pci = attachment.and_then(|it| it.pci).map(|it| it.to_string());
    let node = attachment.and_then(|it| it.numa_node).map(|it| it.to_string());
    let switch = attachment.and_then(|it| it.switches().first().map(ToString::to_string));
    let cells = [pci, node, switch].map(|cell| cell.unwrap_or_else(|| MISSING.to_owned()));
    cells.into_iter().chain(link(attachment))
}

fn port(Port { state, link_layer, gigabits_per_second, .. }: &Port) -> String {
    let rate = gigabits_per_second.map(|rate| format!("{rate} Gb/s"));
    let words = [link_layer.clone(), state.map(word), rate];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn matrix(topology: &Topology, devices: &[DeviceId]) -> String {
    let names = devices.iter().map(DeviceId::to_string);
    let names = names.chain(topology.adapters.iter().map(|adapter| adapter.name.clone()));
    let headings = std::iter::once(String::new()).chain(names).map(|name| (name, Left));
    let mut table = Table::new(&headings.collect::<Vec<_>>());
    let mut kinds = BTreeSet::new();
    for &from in devices {
        let to_devices = devices.iter().map(|&to| topology.route(from, to));
        let to_adapters = topology.adapters.iter().map(|to| topology.route_to_adapter(from, to));
        let cell = |Route { kind, links, .. }| {
            kinds.insert(kind);
            mark(kind).0.replace('#', &links.to_string())
        };
        table.push([from.to_string()].into_iter().chain(to_devices.chain(to_adapters).map(cell)));
    }
    let legend = kinds.into_iter().map(mark).map(|(mark, words)| format!("{mark:<6} {words}\n"));
    format!("{table}\n{}", legend.collect::<String>())
}

fn places(topology: &Topology, devices: &[DeviceId]) -> Table {
    let mut table = Table::new(&[
        ("Device", Left),
        ("PCI", Left),
        ("NUMA", Right),
        ("Switch", Left),
        ("Host link", Left),
        ("GB/s", Right),
        ("Network", Left),
    ]);
    for &id in devices {
        let nearest = topology.nearest_adapter(id).map_or(MISSING, |adapter| &adapter.name);
        let place = place(topology.placement(id).map(|it| &it.attachment));
        table.push([id.to_string()].into_iter().chain(place).chain([nearest.to_owned()]));
    }
    for Adapter { name, ports, attachment, .. } in &topology.adapters {
        let ports = ports.iter().map(port).collect::<Vec<_>>().join(", ");
        table.push([name.clone()].into_iter().chain(place(Some(attachment))).chain([ports]));
    }
    table
}

/// What slows or stops traffic between peers, and what could not be read.
fn remarks(topology: &Topology, devices: &[DeviceId]) -> Vec<String> {
    let places = || devices.iter().filter_map(|id| topology.placement(*id));
    let listed =
        |names: BTreeSet<String>| (!names.is_empty()).then(|| Vec::from_iter(names).join(", "));
    let translated = places().filter(|it| it.attachment.iommu == Some(Iommu::Translating));
    let bridges = places().flat_map(|it| &it.attachment.bridges);
    let redirecting = bridges.filter(|bridge| bridge.acs_redirects == Some(true));
    let silent = devices.iter().filter(|id| topology.placement(**id).is_none());
    let remarks = [
        listed(translated.map(|it| it.id.to_string()).collect())
            .map(|ids| format!("The IOMMU translates the addresses of {ids}.")),
        listed(redirecting.map(|bridge| bridge.pci.to_string()).collect())
            .map(|ports| format!("ACS sends traffic between peers to the root port at {ports}.")),
        listed(silent.map(DeviceId::to_string).collect())
            .map(|ids| format!("Nothing could be read of {ids}.")),
        (topology.adapters_error.as_ref())
            .map(|cause| format!("The network cards could not be read: {cause}.")),
    ];
    remarks.into_iter().flatten().collect()
}

pub fn text(topology: &Topology, devices: &[DeviceId], layout: Layout) -> String {
    let remarks =
        remarks(topology, devices).into_iter().map(|it| layout.paragraph("", 2, &it) + "\n");
    let sections = [
        (!devices.is_empty()).then(|| matrix(topology, devices)),
        (!devices.is_empty() || !topology.adapters.is_empty())
            .then(|| places(topology, devices).to_string()),
        Some(remarks.collect::<String>()).filter(|remarks| !remarks.is_empty()),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n")
}

pub fn document(topology: &Topology, devices: &[DeviceId], problems: &[Finding]) -> String {
    let device = |&id: &DeviceId| {
        let mut object = topology.placement(id).map_or_else(|| json!({"id": id}), |it| json!(it));
        object["host_link"] = json!(topology.host_link(id));
        object["nearest_adapter"] = json!(topology.nearest_adapter(id).map(|it| &it.name));
        object
    };
    let route = |from: DeviceId, to: String, Route { kind, links, gigabytes_per_second }| json!({"from": from, "to": to, "kind": kind, "links": links, "gigabytes_per_second": gigabytes_per_second});
    let mut routes = Vec::new();
    for (at, &from) in devices.iter().enumerate() {
        let (later, adapters) = (devices[at + 1..].iter(), topology.adapters.iter());
        routes.extend(later.map(|&to| route(from, to.to_string(), topology.route(from, to))));
        routes.extend(
            adapters.map(|to| route(from, to.name.clone(), topology.route_to_adapter(from, to))),
        );
    }
    to_json(&json!({
        "schema": "accelkit.topology/1",
        "host": host_name(),
        "devices": devices.iter().map(device).collect::<Vec<_>>(),
        "adapters": topology.adapters,
        "adapters_error": topology.adapters_error,
        "routes": routes,
        "problems": problems,
    }))
}
