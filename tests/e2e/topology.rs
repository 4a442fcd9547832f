//! `ls --topology`.

use accelkit_model::{DeviceId, Topology};
use serde_json::{Value, json};

use crate::machine::{assert_has, h100s, mixed};
use crate::program::{Host, assert_mentions, column};

fn read(host: &Host) -> Value {
    host.json("ls --topology", 0)
}

/// Its kind, its links and its rate.
fn route(document: &Value, from: &str, to: &str) -> Value {
    let mut routes = document["routes"].as_array().unwrap().iter();
    let route = routes.find(|route| route["from"] == from && route["to"] == to).unwrap();
    json!([route["kind"], route["links"], route["gigabytes_per_second"]])
}

fn why(host: &Host, a: &str, b: &str) -> String {
    let topology: Topology = serde_json::from_value(read(host)).unwrap();
    let [a, b]: [DeviceId; 2] = [a, b].map(|id| id.parse().unwrap());
    topology.why_no_peer_access(a, b)
}

const ROOT_PORT: &str = "0000:00:01.0";
const SWITCH: &str = "0000:01:00.0";

/// Two H100s with no NVLink under one switch.
fn under_a_switch() -> Option<Host> {
    let host = h100s(2)?;
    host.plug("0000:11:00.0", 0, &[ROOT_PORT, SWITCH, "0000:02:01.0"]);
    host.plug("0000:12:00.0", 0, &[ROOT_PORT, SWITCH, "0000:02:02.0"]);
    Some(host)
}

#[test]
fn matrix_in_the_docs_is_that_of_the_simulated_node() {
    let Some(host) = mixed() else { return };
    host.wire_mixed();
    let shown = host.run("ls --topology").expect(0).out;
    assert!(include_str!("../../docs/topology.md").contains(&shown), "{shown}");
    let document = read(&host);
    assert_eq!(route(&document, "nvidia:0", "nvidia:1"), json!(["nvswitch", 18, 450.0]));
    assert_eq!(route(&document, "amd:0", "amd:1"), json!(["xgmi", 1, 64.0]));
    assert_eq!(route(&document, "amd:0", "intel:0"), json!(["numa-node", 1, 31.504]));
    assert_eq!(route(&document, "nvidia:1", "mlx5_1"), json!(["system", 1, 63.008]));
    let port = json!({"number": 1, "state": "active", "link_layer": "InfiniBand", "gigabits_per_second": 400.0});
    assert_has(
        &document["adapters"][1],
        json!({"name": "mlx5_1", "numa_node": 1, "ports": [port]}),
    );
}

#[test]
fn nvlinks_count_if_they_are_up_or_asleep_and_cards_without_them_use_pcie() {
    let Some(host) = h100s(3) else { return };
    ["1111", "000022", "11"].iter().enumerate().for_each(|(card, ends)| host.nvlinks(card, ends));
    host.set("nvidia/0/nvlinks", "1201");
    host.set("nvidia/2/field164", "53125");
    host.set("nvidia/1/field164", "53125");
    let document = read(&host);
    assert_eq!(route(&document, "nvidia:0", "nvidia:1"), json!(["nvlink", 3, 75.0]));
    assert_eq!(route(&document, "nvidia:1", "nvidia:2"), json!(["nvlink", 2, 100.0]));
    assert_eq!(route(&document, "nvidia:0", "nvidia:2"), json!(["numa-node", 1, 63.008]));
    host.remove("machine/nvidia/0/field90");
    assert_eq!(route(&read(&host), "nvidia:0", "nvidia:1"), json!(["nvlink", 3, null]));
}

#[test]
fn xgmi_over_two_hops_has_no_rate_and_a_link_to_the_processor_replaces_pcie() {
    let Some(host) = mixed() else { return };
    host.xgmi(0, 1, 4);
    assert_eq!(route(&read(&host), "amd:0", "amd:1"), json!(["xgmi", 4, 256.0]));
    let links = "root/sys/class/kfd/kfd/topology/nodes/1/io_links";
    host.write(
        &format!("{links}/2/properties"),
        "type 11\nnode_to 2\nweight 30\nmax_bandwidth 50000\n",
    );
    host.write(&format!("{links}/0/properties"), "type 11\nnode_to 0\nweight 15\n");
    host.set("nvidia/0/field170", "10");
    let document = read(&host);
    assert_eq!(route(&document, "amd:0", "amd:1"), json!(["xgmi", 1, null]));
    let has_link = |at: usize| document["devices"][at]["host_link"].is_object();
    assert_eq!([0, 1, 2, 3].map(has_link), [false, true, false, true]);
}

#[test]
fn host_link_is_the_narrowest_and_an_idle_cards_slow_link_counts_at_its_design() {
    let Some(host) = under_a_switch() else { return };
    host.set("nvidia/0/generation", "1");
    host.set("nvidia/1/width", "4");
    let links = column(&read(&host)["devices"], "host_link");
    assert_has(
        &links[0],
        json!({"generation": 1, "design_generation": 5, "gigabytes_per_second": 63.008}),
    );
    assert_has(&links[1], json!({"width": 4, "design_width": 16, "gigabytes_per_second": 15.752}));

    // The switch's own link is no part of the way between the two.
    host.set("nvidia/1/width", "16");
    [SWITCH, ROOT_PORT].iter().for_each(|end| host.train_link(end, 16, "8.0"));
    let document = read(&host);
    let slow = json!({"generation": 3, "gigabytes_per_second": 15.76, "design_gigabytes_per_second": 63.008});
    assert_has(&document["devices"][0]["host_link"], slow);
    assert_eq!(route(&document, "nvidia:0", "nvidia:1"), json!(["pcie-switch", 1, 63.008]));
    assert_mentions(host.run("ls --topology").out, &["x16 gen3 (of gen5)"]);

    // A root port that can do no more is no fault.
    host.design_link(ROOT_PORT, 16, "8.0");
    let designed = json!({"design_generation": 3, "design_gigabytes_per_second": 15.76});
    assert_has(&read(&host)["devices"][0]["host_link"], designed);
}

#[test]
fn bridges_inside_a_card_and_emulated_ones_are_no_switch_and_no_link() {
    let Some(host) = mixed() else { return };
    host.plug("0000:41:00.0", 0, &[ROOT_PORT, SWITCH, "0000:02:00.0"]);
    host.on_bus(SWITCH, "vendor 0x1022\ndevice 0x1500");
    host.on_bus("0000:02:00.0", "vendor 0x1002\ndevice 0x1501");
    host.train_link(SWITCH, 8, "2.5");
    host.plug("0000:11:00.0", 0, &["0000:00:02.0"]);
    host.design_link("0000:00:02.0", 1, "2.5");
    let document = read(&host);
    let (emulated, inner) = (&document["devices"][0], &document["devices"][2]);
    assert_eq!(
        column(&inner["bridges"], "role"),
        json!(["inside-card", "inside-card", "root-port"])
    );
    assert_has(&inner["host_link"], json!({"width": 8, "gigabytes_per_second": 31.504}));
    assert_has(&emulated["host_link"], json!({"width": 16, "design_generation": 5}));
    assert_eq!(route(&document, "nvidia:0", "amd:0"), json!(["host-bridge", 1, 31.504]));
}

#[test]
fn missing_peer_access_is_put_down_to_acs_then_the_iommu_then_the_topology() {
    let Some(host) = under_a_switch() else { return };
    assert_mentions(why(&host, "nvidia:0", "nvidia:1"), &["the driver refuses", "one switch"]);
    host.on_bus("0000:12:00.0", "iommu_group/type DMA-FQ");
    assert_mentions(why(&host, "nvidia:0", "nvidia:1"), &["IOMMU"]);
    let mut config = vec![0; 4096];
    config[0x100..0x108].copy_from_slice(&[0x0D, 0, 1, 0, 0x5F, 0, 0x1D, 0]);
    host.write("root/sys/bus/pci/devices/0000:02:02.0/config", config);
    assert_eq!(why(&host, "nvidia:0", "nvidia:1"), "ACS redirects their traffic at 0000:02:02.0");
    assert_mentions(host.run("ls --topology").out, &["addresses of nvidia:1.", "at 0000:02:02.0."]);

    host.add_h100(2);
    host.on_bus("0000:13:00.0", "iommu_group/type identity");
    assert_eq!(
        why(&host, "nvidia:0", "nvidia:2"),
        "the topology puts them on different NUMA nodes"
    );
}

#[test]
fn cards_take_the_nearest_active_network_cards_in_turn() {
    let Some(host) = under_a_switch() else { return };
    for (name, slot) in [("mlx5_2", 3), ("mlx5_9", 4), ("mlx5_10", 5)] {
        let pci = format!("0000:2{slot}:00.0");
        host.add_adapter(name, &pci);
        if slot > 3 {
            host.plug(&pci, 0, &[ROOT_PORT, SWITCH, &format!("0000:02:0{slot}.0")]);
        }
    }
    // A ConnectX has a switch that GPUs hang on too.
    host.on_bus("0000:02:04.0", "vendor 0x15b3");
    let nearest = || column(&read(&host)["devices"], "nearest_adapter");
    assert_eq!(nearest(), json!(["mlx5_9", "mlx5_10"]));
    host.adapter_port("mlx5_9", "state 1: DOWN");
    assert_eq!(nearest(), json!(["mlx5_10", "mlx5_10"]));
    host.adapter_port("mlx5_10", "state 2: INIT");
    assert_eq!(nearest(), json!(["mlx5_2", "mlx5_2"]));
}

#[test]
fn plain_listing_asks_nothing_of_the_topology() {
    let Some(host) = h100s(1) else { return };
    host.set("nvidia/0/nvlink_ends", "!crash");
    assert_eq!(host.json("ls", 0)["problems"], json!([]));
    assert_mentions(host.run("ls --topology").out, &["Nothing could be read of nvidia:0."]);
}

mod heavy {
    use super::*;

    #[test]
    fn hung_card_and_hung_network_card_are_named_and_the_rest_is_shown() {
        let Some(host) = h100s(3) else { return };
        (0..3).for_each(|card| host.nvlinks(card, "ss"));
        host.set("nvidia/2/nvlink_ends", "!hang");
        host.add_adapter("mlx5_0", "0000:21:00.0");
        let state = "root/sys/class/infiniband/mlx5_0/ports/1/state";
        host.remove(state);
        assert!(host.command("mkfifo").arg(state).status().unwrap().success());
        let document = read(&host);
        assert_eq!(route(&document, "nvidia:0", "nvidia:1"), json!(["nvswitch", 2, 50.0]));
        assert_eq!(route(&document, "nvidia:0", "nvidia:2"), json!(["unknown", 0, null]));
        assert_mentions(&document["adapters_error"], &["did not answer within 3 s"]);
    }
}
