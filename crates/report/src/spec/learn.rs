//! Writes the specification that a node meets, with comments.

use std::fmt::Display;
use std::path::PathBuf;

use accelkit_model::{Adapter, Code, Port, PortState, Problem, Vendor, counted, plain};

use super::file::Floor;
use super::floors::{Learnt, Speeds};
use super::node::{Card, Node, least};
use super::values::Rate;

const HEAD: &str = "\
# For `accelkit check --spec FILE`. A key that is left out is not checked. A text may have the
# wildcards * and ?, or be a list of which any will do.
";

const OVERRIDE: &str = r#"
# A finding can be raised to a failure, lowered to a warning, or waived:
#
# [[override]]
# code = "pcie-degraded"
# action = "waive"
# reason = "a new riser is on order"
# expires = 2030-01-31
# hosts = "gpu017"
"#;

/// JSON's strings are TOML's too.
fn text(value: impl Display) -> String {
    serde_json::Value::from(plain(&value.to_string())).to_string()
}

fn list(values: impl IntoIterator<Item = impl Display>) -> String {
    format!("[{}]", values.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", "))
}

/// Nothing for a value that was not read.
fn line(key: &str, value: Option<impl Display>, comment: &str) -> String {
    let comment = if comment.is_empty() { String::new() } else { format!("  # {comment}") };
    value.map(|value| format!("{key} = {value}{comment}\n")).unwrap_or_default()
}

/// Gathers the items whose lines are the same, in the order of their first.
fn grouped<T>(
    items: impl IntoIterator<Item = T>,
    lines: impl Fn(&T) -> String,
) -> Vec<(String, Vec<T>)> {
    let mut groups: Vec<(String, Vec<T>)> = Vec::new();
    for item in items {
        let own = lines(&item);
        match groups.iter_mut().find(|(lines, _)| *lines == own) {
            Some((_, alike)) => alike.push(item),
            None => groups.push((own, vec![item])),
        }
    }
    groups
}

fn numa_nodes(nodes: impl Iterator<Item = Option<u32>>, comment: &str) -> String {
    line("numa_nodes", nodes.collect::<Option<Vec<_>>>().map(list), comment)
}

fn card_lines(card: &Card) -> String {
    let links = card.peer_links.filter(|links| *links > 0 && !card.links_are_hidden);
    let can_be_split = [Vendor::Nvidia, Vendor::Amd].contains(&card.id.vendor);
    [
        line("vendor", Some(text(card.id.vendor)), ""),
        line("model", Some(text(&card.model)), ""),
        line("memory", card.memory.map(text), "within 2%"),
        line("driver", card.driver.as_ref().map(text), ""),
        line("firmware", card.firmware.as_ref().map(text), ""),
        line("ecc", card.ecc, ""),
        line(
            "partitioned",
            can_be_split.then_some(card.partitioned),
            "MIG, or AMD's compute partitions",
        ),
        line("power_limit", card.power_limit.map(text), ""),
        line(
            "pcie_width",
            card.pcie_width.filter(|_| !card.narrows_when_idle),
            "at least, up to the root port",
        ),
        line("pcie_generation", card.pcie_generation, "at least"),
        line("peer_links", links, "at least so many links to other GPUs are up"),
    ]
    .concat()
}

fn floor_line(Learnt { floor, median, count }: &Learnt) -> String {
    let Floor { precision, size, engine, at_least } = floor;
    let [size, engine] = [size, engine].map(|it| text(it.as_deref().unwrap_or_default()));
    format!(
        "    {{ precision = {}, size = {size}, engine = {engine}, at_least = {} }},  # the median of {} is {median}\n",
        text(precision),
        text(at_least),
        counted(*count, "result"),
    )
}

fn gpus(lines: &str, cards: &[&Card], floors: &[Learnt]) -> String {
    let nodes =
        numa_nodes(cards.iter().map(|card| card.numa_node), "one for each card, in any order");
    let floors = match floors.iter().map(floor_line).collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("floors = [  # for --level full\n{lines}]\n"),
    };
    format!("\n[[node.gpus]]\ncount = {}\n{lines}{nodes}{floors}", cards.len())
}

fn port_lines(&(adapter, port): &(&Adapter, &Port)) -> String {
    [
        line("link_layer", port.link_layer.as_ref().map(text), ""),
        line("rate", port.gigabits_per_second.map(Rate).map(text), "at least"),
        line("firmware", adapter.firmware.as_ref().map(text), ""),
        line("pcie_width", least(&adapter.attachment, |link| link.width), ""),
        line("pcie_generation", least(&adapter.attachment, |link| link.generation), ""),
    ]
    .concat()
}

fn ports(adapters: &[Adapter]) -> String {
    let all =
        adapters.iter().flat_map(|adapter| adapter.ports.iter().map(move |port| (adapter, port)));
    let (active, others): (Vec<_>, Vec<_>) =
        all.partition(|it| it.1.state == Some(PortState::Active));
    let names = |ports: &[(&Adapter, &Port)]| {
        list(ports.iter().map(|(adapter, port)| text(format!("{}:{}", adapter.name, port.number))))
    };
    let table = |(lines, alike): (String, Vec<(&Adapter, &Port)>)| {
        let nodes = numa_nodes(
            alike.iter().map(|it| it.0.attachment.numa_node),
            "in the order of the names",
        );
        format!(
            "\n[[node.ports]]\nnames = {}  # each must be active\n{lines}{nodes}",
            names(&alike)
        )
    };
    let mut tables: String = grouped(active, port_lines).into_iter().map(table).collect();
    if !others.is_empty() {
        tables +=
            &format!("\n# These ports were not active, and are left out: {}\n", names(&others));
    }
    tables
}

/// `results` are files or folders to learn floors from. What was left out of them is returned too.
pub fn learn(node: &Node<'_>, results: &[PathBuf]) -> Result<(String, Vec<Problem>), Problem> {
    let (speeds, cards) = (Speeds::read(results)?, node.cards());
    if !results.is_empty() && cards.iter().all(|card| speeds.floors(card).is_empty()) {
        return Err(Problem::new(
            Code::UnreadableInput,
            "the results have no passing GEMM of 5 s or more on this node's models at their power limits",
            "Name the files of `burn --full` or `check --level full` from nodes like this one.",
        ));
    }
    let models = grouped(&cards, |card| card.model.clone());
    let name: Vec<_> =
        models.iter().map(|(model, all)| format!("{} x {model}", all.len())).collect();
    let table =
        |(lines, alike): (String, Vec<&Card>)| gpus(&lines, &alike, &speeds.floors(alike[0]));
    let tables: String = grouped(&cards, |card| card_lines(card)).into_iter().map(table).collect();
    let spec = format!(
        "{HEAD}\n[[node]]  # learnt from {}\nname = {}\n# hosts = \"gpu[001-128]\"  # without this, a node is held against the kind that is nearest\n{tables}{}{OVERRIDE}",
        plain(node.host),
        text(name.join(", ")),
        ports(&node.topology.adapters),
    );
    Ok((spec, speeds.left_out))
}
