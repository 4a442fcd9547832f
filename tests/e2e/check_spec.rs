//! `check --learn` and `check --spec`.

use serde_json::{Value, json};

use crate::check::{SHORT, findings, idle};
use crate::machine::{assert_has, mixed};
use crate::program::{Host, assert_mentions, column};

const CHECK: &str = "check --spec spec.toml";

fn learnt(host: Host) -> Host {
    host.write("spec.toml", host.run("check --learn").expect(0).out);
    host
}

fn spec(host: &Host) -> String {
    std::fs::read_to_string(host.path("spec.toml")).unwrap()
}

fn add(host: &Host, text: &str) {
    host.write("spec.toml", spec(host) + text);
}

fn overriding(code: &str, action: &str, more: &str) -> String {
    format!("\n[[override]]\ncode = '{code}'\naction = '{action}'\nreason = 'ticket 7'\n{more}\n")
}

/// Two H100s, and a network card.
fn node() -> Option<Host> {
    let host = idle(2)?.with("SLURMD_NODENAME", "gpu001");
    host.add_adapter("mlx5_0", "0000:21:00.0");
    Some(host)
}

/// Each difference as `code expected found`.
fn differences(host: &Host, status: i32) -> Vec<String> {
    let check = host.json(CHECK, status);
    let text = |it: &Value| {
        ["code", "expected", "found"].map(|key| it[key].as_str().unwrap_or("-").to_owned())
    };
    let all = check["findings"].as_array().unwrap().iter().filter(|it| it["verdict"] != "pass");
    all.map(|it| text(it).join(" | ")).collect()
}

#[test]
fn specification_in_the_docs_is_the_one_that_is_learnt() {
    let Some(host) = node().map(learnt) else { return };
    let tables = spec(&host).split("\n# A finding can").next().unwrap().to_owned();
    assert!(include_str!("../../docs/check.md").contains(&tables), "{tables}");
    assert_eq!(host.run(CHECK).expect(0).out, "PASS: 2 GPUs passed the passive check\n");
}

#[test]
fn node_of_several_vendors_and_odd_names_meets_what_it_teaches() {
    let Some(host) = mixed() else { return };
    host.wire_mixed();
    host.adapter_port("mlx5_1", "state 1: DOWN");
    host.set("nvidia/0/name", "a \"b\" \\ c\n[[node]]");
    host.add_mig(1, 0, "MIG-3d6e1f52-90ab-5c47-8d21-1111aaaa2222");
    host.run("check --learn -o spec.toml").expect(0);
    assert_eq!(spec(&host).matches("\n[[node.gpus]]").count(), 4);
    assert_mentions(
        spec(&host),
        &["partitioned = true", "not active, and are left out: [\"mlx5_1:1\"]"],
    );
    assert_eq!(differences(&host, 0), [""; 0]);
}

#[test]
fn each_difference_of_a_card_is_listed_with_what_was_expected_and_found() {
    let Some(host) = node().map(learnt) else { return };
    // These are within the tolerance, or what an idle card does.
    host.fill("machine/nvidia/0", "memory 85000000000 0\npower_limit 700500\ngeneration 1");
    let changes =
        "name NVIDIA H200\nvbios 96.00.99\nmemory 42000000000 0\necc_mode 0\npower_limit 500000
                   width 8\nmax_generation 4\ngeneration 4\nnvlinks 1111";
    host.fill("machine/nvidia/1", changes);
    host.on_bus("0000:12:00.0", "numa_node 0");
    let expected = [
        "unexpected-model | NVIDIA H100 80GB HBM3 | NVIDIA H200",
        "unexpected-firmware | 96.00.74.00.01 | 96.00.99",
        "unexpected-memory | 79.6 GiB | 39.1 GiB",
        "unexpected-ecc | on | off",
        "unexpected-power-limit | 700 W | 500 W",
        "narrow-link | 16 | 8",
        "narrow-link | 5 | 4",
        "narrow-link | 18 | 4",
        "unexpected-numa-node | 1 | 0",
    ];
    assert_eq!(differences(&host, 1), expected);
    let ended = host.run(CHECK);
    assert_mentions(ended.err, &["nvidia:1 power limit: expected 700 W, found 500 W."]);
    assert!(ended.out.starts_with("FAIL: unexpected-model: nvidia:1 model: expected NVIDIA H100"));
    // A job that has only the other card is not held to them.
    host.with("CUDA_VISIBLE_DEVICES", "GPU-5a1c0011").run(CHECK).expect(0);
}

#[test]
fn drivers_may_be_a_list_of_patterns_and_what_cannot_be_read_is_no_pass() {
    let Some(host) = idle(1).map(learnt) else { return };
    host.set("nvidia/version", "590.10");
    assert_eq!(differences(&host, 1), ["unexpected-driver | 580.65.06 | 590.10"]);
    host.write("spec.toml", spec(&host).replace("\"580.65.06\"", "['580.*', '590.*']"));
    host.run(CHECK).expect(0);
    host.set("nvidia/0/vbios", "!4");
    assert_eq!(findings(&host.json(CHECK, 3)), json!(["spec-unchecked nvidia:0 inconclusive"]));
    host.remove("machine/nvidia/0/vbios");
    host.set("nvidia/0/mig", "1");
    assert_eq!(differences(&host, 1)[0], "unexpected-partitioning | off | on");
    host.add_mig(0, 0, "MIG-3d6e1f52-90ab-5c47-8d21-1111aaaa2222");
    assert_eq!(differences(&host, 1)[0], "unexpected-partitioning | off | on");
}

#[test]
fn port_that_is_slow_down_or_gone_fails() {
    let Some(host) = node().map(learnt) else { return };
    host.adapter_port("mlx5_0", "rate 200 Gb/sec (4X HDR)\nlink_layer Ethernet");
    host.train_link("0000:21:00.0", 16, "8.0");
    let slow = [
        "slow-port | 400 Gb/s | 200 Gb/s",
        "unexpected-link-layer | InfiniBand | Ethernet",
        "narrow-link | 5 | 3",
    ];
    assert_eq!(differences(&host, 1), slow);
    host.adapter_port("mlx5_0", "state 1: DOWN\nrate 10 Gb/sec (4X SDR)");
    assert_eq!(differences(&host, 1)[..2], ["port-down | active | down", slow[1]]);
    host.remove("root/sys/class/infiniband/mlx5_0");
    assert_eq!(differences(&host, 1), ["port-down | active | none"]);
}

#[test]
fn card_that_its_driver_lost_is_missing_and_one_that_a_container_withholds_is_not() {
    let Some(host) = idle(2).map(learnt) else { return };
    host.remove("machine/nvidia/1");
    host.fill("root/dev", "nvidiactl\nnvidia0\nnvidia1");
    assert_eq!(differences(&host, 1), ["missing-gpu | 2 | 1"]);
    assert_mentions(
        host.run("check").expect(3).out,
        &["the bus has 2 NVIDIA GPUs, and their driver lists 1"],
    );
    host.remove("root/dev/nvidia1");
    host.run(CHECK).expect(0);
    assert_mentions(host.run("check --learn").expect(3).err, &["only some of this node's GPUs"]);
    host.remove("root/sys/bus/pci/devices/0000:12:00.0");
    assert_eq!(differences(&host, 1), ["missing-gpu | 2 | 1"]);

    let Some(host) = idle(2).map(learnt) else { return };
    host.set("nvidia/init", "!crash");
    assert_eq!(findings(&host.json(CHECK, 3)), json!(["library-broken - inconclusive"]));
}

#[test]
fn node_is_held_against_the_kind_that_names_it_or_else_the_nearest() {
    let Some(host) = node() else { return };
    let kind = |name: &str, count: u32, hosts: &str| {
        format!(
            "[[node]]\nname = '{name}'\n{hosts}\n[[node.gpus]]\nvendor = 'nvidia'\ncount = {count}\n"
        )
    };
    host.write(
        "spec.toml",
        [kind("one", 1, ""), kind("two", 2, ""), kind("four", 4, "hosts = 'gpu[002-009]'")]
            .concat(),
    );
    assert_eq!(host.json(CHECK, 0)["node"], "two");
    assert_eq!(host.clone().with("SLURMD_NODENAME", "gpu002").json(CHECK, 1)["node"], "four");
    // More cards than one kind has are no excuse for fewer than another has.
    host.write("spec.toml", [kind("one", 1, ""), kind("four", 4, "")].concat());
    assert_eq!(host.json(CHECK, 1)["node"], "four");
    host.write("spec.toml", kind("two", 2, "hosts = 'other'"));
    assert_mentions(host.run(CHECK).expect(3).out, &["gpu001 is none of the specification's"]);
}

#[test]
fn mistake_in_a_specification_names_its_line_and_is_never_a_pass() {
    let Some(host) = idle(1).map(learnt) else { return };
    let good = spec(&host);
    let line = 1 + good.lines().position(|line| line.starts_with("power_limit")).unwrap();
    for (wrong, cause) in [
        ("powerlimit = \"700 W\"", "unknown field `powerlimit`"),
        ("power_limit = \"700 V\"", "its unit"),
    ] {
        host.write("spec.toml", good.replace("power_limit = \"700 W\"", wrong));
        assert_mentions(
            host.run(CHECK).expect(2).err,
            &[&format!("spec.toml: in line {line}, "), cause],
        );
    }
    for empty in ["", "# soon\n"] {
        host.write("spec.toml", empty);
        assert_eq!(host.json(CHECK, 2)["error"]["code"], "unreadable-input");
    }
}

#[test]
fn nothing_is_learnt_from_a_node_that_fails() {
    let Some(host) = idle(1) else { return };
    host.set("nvidia/0/rows", "0 1 1 0");
    let ended = host.run("check --learn").expect(1);
    assert_eq!(ended.out, "");
    assert_mentions(ended.err, &["remap-pending"]);
}

#[test]
fn overrides_raise_lower_and_waive_until_they_expire_and_a_waived_finding_is_still_shown() {
    let Some(host) = node() else { return };
    host.set("nvidia/0/rows", "0 1 1 0");
    host.set("nvidia/1/width", "8");
    host.write("spec.toml", overriding("remap-pending", "lower", "expires = 2999-01-01"));
    assert_mentions(host.run(CHECK).expect(0).out, &["2 warnings (remap-pending, pcie-degraded)"]);

    add(
        &host,
        &overriding("remap-pending", "waive", "expires = 2999-01-01\nhosts = 'gpu[001-002]'"),
    );
    add(&host, &overriding("pcie-degraded", "raise", "hosts = 'gpu002'"));
    let ended = host.run(&format!("{CHECK} --prometheus check.prom -o check.json")).expect(0);
    assert_mentions(ended.out, &["1 waived (remap-pending)"]);
    assert_mentions(ended.err, &["waived [remap-pending]", "Waived until 2999-01-01: ticket 7"]);
    let metrics = std::fs::read_to_string(host.path("check.prom")).unwrap();
    assert_mentions(metrics, &["device=\"nvidia:0\",severity=\"error\",waived=\"true\"} 1"]);
    let waived =
        json!({"waived": true, "override.reason": "ticket 7", "override.expires": "2999-01-01"});
    assert_has(&host.read_json("check.json").unwrap()["findings"][1], waived);
    let other = host.clone().with("SLURMD_NODENAME", "gpu002");
    assert_eq!(findings(&other.json(CHECK, 1))[0], "pcie-degraded nvidia:1 fail");

    host.write("spec.toml", overriding("remap-pending", "waive", "expires = 2020-01-01"));
    let codes = column(&host.json(CHECK, 1)["findings"], "code");
    assert_eq!(codes, json!(["remap-pending", "pcie-degraded", "override-expired"]));
}

mod heavy {
    use super::*;

    #[test]
    fn waiver_reaches_the_loads_results_but_makes_no_pass_of_a_wrong_one() {
        let Some(host) = idle(1) else { return };
        let short = format!("{SHORT} --spec spec.toml");
        let waivers = ["remap-failed", "wrong-value"]
            .map(|code| overriding(code, "waive", "expires = 2999-01-01"));
        host.write("spec.toml", waivers.concat());
        host.set("nvidia/0/rows", "0 1 0 1");
        host.run(&format!("{short} -o check.json")).expect(0);
        host.run("fleet check.json").expect(0);
        host.set("nvidia/0/flip_from", "1");
        assert_eq!(findings(&host.json(&short, 3))[0], "wrong-value nvidia:0 inconclusive");
    }

    #[test]
    fn floors_come_from_a_fleets_passes_and_hold_at_the_full_level_for_the_same_load() {
        let Some(host) = idle(1) else { return };
        let full = "check -l full --tests gemm -p fp32 --memory 1M -s 32";
        let mut run = host.json(&format!("{SHORT} --tests gemm -p fp32"), 0);
        // No simulated card is as fast as these. The failed one and the brief one do not count.
        let speeds = [
            (900.0, "pass", 9),
            (1000.0, "pass", 9),
            (1010.0, "pass", 9),
            (1.0, "fail", 9),
            (1.0, "pass", 1),
        ];
        for (node, (speed, verdict, seconds)) in speeds.into_iter().enumerate() {
            let result = &mut run["results"][0];
            (result["sustained_tflops"], result["verdict"], result["seconds"]) =
                (json!(speed), json!(verdict), json!(seconds));
            host.write(&format!("results/{node}.json"), run.to_string());
        }
        host.write("results/cut.json", "{");
        assert_mentions(
            host.run("check --learn results -o spec.toml").expect(0).err,
            &["cut.json"],
        );
        assert_mentions(
            spec(&host),
            &["at_least = \"900 TFLOP/s\" },  # the median of 3 results is 1000 TFLOP/s"],
        );
        host.run("check --learn results/3.json").expect(2);

        host.run(&format!("{SHORT} --spec spec.toml")).expect(0);
        let check = host.json(&format!("{full} --duration 5.5 --spec spec.toml"), 1);
        assert_has(
            &check["findings"][0],
            json!({"code": "below-floor", "device": "nvidia:0", "expected": "900 TFLOP/s"}),
        );
        let other_size =
            host.run(&format!("{full} -s 48 --duration 0.2 --spec spec.toml")).expect(3);
        assert_mentions(other_size.out, &["has a floor, but for another size"]);
    }
}
