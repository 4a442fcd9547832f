//! Every case of `tests/cases/visibility.json`, through `ls`, and `env` under each one's masks.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::machine::{h100s, level_zero, mixed};
use crate::program::{BINARY, Host, assert_mentions, column};

/// Builds a case's machine. Returns the case's name for each of our ids.
fn build(host: &Host, vendor: &str, machine: &Value) -> HashMap<String, String> {
    let (mut names, mut cards) = (HashMap::new(), Vec::new());
    let devices = machine["devices"].as_array().unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    for (index, device) in devices.iter().enumerate() {
        let (pci, empty) = (text(&device["pci"]), Vec::new());
        let units = device["mig"].as_array().or(device["tiles"].as_array()).unwrap_or(&empty);
        match vendor {
            "nvidia" => {
                host.add_h100(index);
                host.fill(
                    &format!("machine/nvidia/{index}"),
                    &format!("uuid {}", text(&device["uuid"])),
                );
                units
                    .iter()
                    .enumerate()
                    .for_each(|(slot, unit)| host.add_mig(index, slot, &text(&unit["uuid"])));
            }
            "amd" => host.add_mi300x(index, &pci, device["unique_id"].as_u64().unwrap()),
            _ => host.add_intel(
                index,
                &pci,
                if units.is_empty() { 0xE20B } else { 0x0BD5 },
                units.len(),
            ),
        }
        if device["render_node"] == "absent" {
            host.remove(&format!("root/dev/dri/renderD{}", 128 + index));
        }
        cards.extend(pci.ends_with(".0").then_some(index));
        let card = format!("{vendor}:{}", cards.len() - 1);
        names.insert(format!("{card}.{}", &pci[11..]), text(&device["id"]));
        names.entry(card.clone()).or_insert(text(&device["id"]));
        names.extend(
            units.iter().enumerate().map(|(at, unit)| (format!("{card}.{at}"), text(&unit["id"]))),
        );
    }
    names
}

/// The ids that the runtime shows, in the order of their ordinals.
fn shown(host: &Host) -> Vec<String> {
    let mut gpus = host.gpus("--all").as_array().unwrap().clone();
    gpus.retain(|gpu| !gpu["ordinal"].is_null());
    gpus.sort_by_key(|gpu| gpu["ordinal"].as_u64());
    gpus.iter().map(|gpu| gpu["id"].as_str().unwrap().to_owned()).collect()
}

/// The host as a process that `env` has pinned would see it.
fn pinned(host: &Host, id: &str) -> Host {
    let (pin, mut host) = (host.json(&format!("env {id}"), 0), host.clone());
    for name in pin["unset"].as_array().unwrap() {
        host = host.without(name.as_str().unwrap());
    }
    pin["set"]
        .as_object()
        .unwrap()
        .iter()
        .fold(host, |host, (name, value)| host.with(name, value.as_str().unwrap()))
}

fn check_cases(vendor: &str, apis: &[&str], count: usize) {
    let all: Value = serde_json::from_str(include_str!("../cases/visibility.json")).unwrap();
    let cases = all["cases"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|case| apis.contains(&case["api"].as_str().unwrap()));
    assert_eq!(cases.clone().count(), count);
    for case in cases {
        let Some(host) = h100s(0).zip(level_zero()).map(|(host, it)| host.with_library(it)) else {
            return;
        };
        let names = build(&host, vendor, &all["machines"][case["machine"].as_str().unwrap()]);
        let variables = case["env"].as_object().unwrap().iter();
        let host =
            variables.fold(host, |host, (name, value)| host.with(name, value.as_str().unwrap()));
        let ids = shown(&host);
        assert_eq!(
            json!(ids.iter().map(|id| &names[id]).collect::<Vec<_>>()),
            case["expected"],
            "{}",
            case["id"]
        );
        for id in ids {
            let inner = pinned(&host, &id);
            assert_eq!(shown(&inner), std::slice::from_ref(&id), "{}", case["id"]);
            if let Some(tiles) = case["subdevices"].get(&names[&id]) {
                let split = inner.with("ONEAPI_DEVICE_SELECTOR", "level_zero:*.*");
                assert_eq!(
                    json!(shown(&split).iter().map(|id| &names[id]).collect::<Vec<_>>()),
                    *tiles
                );
            }
        }
    }
}

#[test]
fn cuda_cases() {
    check_cases("nvidia", &["cuda"], 23);
}

#[test]
fn hip_cases() {
    check_cases("amd", &["hip"], 38);
}

#[test]
fn pin_on_a_mixed_machine_hides_every_other_vendor() {
    let Some(host) = mixed() else { return };
    let host = host.with("ROCR_VISIBLE_DEVICES", "1,0").with("ZE_AFFINITY_MASK", "0");
    for id in ["nvidia:1", "amd:0", "amd:1", "intel:0"] {
        assert_eq!(shown(&pinned(&host, id)), [id]);
    }
    assert!(shown(&pinned(&host, "cpu")).is_empty());
    let amd = json!({
        "ACCELKIT_DEVICE": "amd:1", "ACCELKIT_DEVICE_ORDINAL": "0", "CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "0",
        "ROCR_VISIBLE_DEVICES": "GPU-00c0ffee12345678", "ZE_AFFINITY_MASK": "-1",
    });
    assert_eq!(host.json("env amd:1", 0)["set"], amd);
}

#[test]
fn amd_pin_sets_hips_mask_too_since_ray_and_vllm_refuse_rocrs_alone() {
    let host = Host::new();
    (0..2)
        .for_each(|index| host.add_mi300x(index, &format!("0000:4{index}:00.0"), 7 + index as u64));
    let set = &host.json("env amd:1", 0)["set"];
    assert_eq!(
        [&set["HIP_VISIBLE_DEVICES"], &set["CUDA_VISIBLE_DEVICES"]],
        [&json!("0"), &json!(null)]
    );
    assert_eq!(shown(&pinned(&host, "amd:1")), ["amd:1"]);
}

#[test]
fn rocr_reads_a_long_number_as_a_number_and_a_bare_prefix_as_nothing() {
    let host = Host::new();
    host.add_mi300x(0, "0000:41:00.0", 7);
    let under = |mask| shown(&host.clone().with("ROCR_VISIBLE_DEVICES", mask));
    assert_eq!(under("0x000"), ["amd:0"]);
    assert!(under("GPU-").is_empty());
}

#[test]
fn hidden_intel_gpu_names_the_variable_that_hid_it() {
    let host = Host::new().with("ZE_AFFINITY_MASK", "0,1");
    (0..3).for_each(|index| host.add_intel(index, &format!("0000:8{index}:00.0"), 0xE20B, 0));
    assert_eq!(
        column(&host.with("ONEAPI_DEVICE_SELECTOR", "level_zero:0").gpus("--all"), "hidden_by"),
        json!([null, "ONEAPI_DEVICE_SELECTOR", "ZE_AFFINITY_MASK"])
    );
}

#[test]
fn shell_lines_keep_a_drivers_text_as_text() {
    let Some(host) = h100s(1) else { return };
    host.set("nvidia/0/uuid", "GPU-'; touch spoilt; '$(touch spoilt)");
    let script = format!("eval \"$({BINARY} env 0)\"; printenv CUDA_VISIBLE_DEVICES");
    let printed = accelkit_test_support::succeed(host.command("sh").args(["-c", &script]));
    assert_eq!(printed, "GPU-'; touch spoilt; '$(touch spoilt)\n");
    assert!(!host.path("spoilt").exists());
}

#[test]
fn cards_that_differ_take_their_ordinals_from_the_driver_and_keep_their_own_readings() {
    let Some(host) = h100s(2) else { return };
    host.set("nvidia/order", "1 0");
    assert_eq!(shown(&host), ["nvidia:0", "nvidia:1"]);
    host.fill("machine/nvidia/0", "name Tesla T4\ntemperature 77");
    assert_eq!(
        shown(&host.clone().with("CUDA_DEVICE_ORDER", "PCI_BUS_ID")),
        ["nvidia:0", "nvidia:1"]
    );
    assert!(!host.path("machine/nvidia/cuda_was_started").exists());

    let masked = host.clone().with("CUDA_VISIBLE_DEVICES", "1").gpus("");
    assert_eq!(
        [column(&masked, "id"), column(&masked, "temperature_celsius")],
        [json!(["nvidia:0"]), json!([77])]
    );
    host.set("nvidia/cuda_init", "!crash");
    assert_eq!(column(&host.json("ls", 0)["problems"], "code"), json!(["order-unknown"]));
}

#[test]
fn torch_counts_integrated_graphics_only_when_it_is_alone() {
    let host = Host::new().with("ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1");
    host.add_intel(0, "0000:00:02.0", 0xA780, 0);
    host.add_intel(1, "0000:03:00.0", 0x56A0, 0);
    let gpus = host.gpus("");
    assert_eq!(
        [column(&gpus, "ordinal"), column(&gpus, "torch_device")],
        [json!([0, 1]), json!([null, "xpu:0"])]
    );
    assert_eq!(
        column(&host.with("ZE_AFFINITY_MASK", "0").gpus(""), "torch_device"),
        json!(["xpu:0"])
    );
}

#[test]
fn every_spelling_of_a_device_resolves() {
    let Some(host) = mixed() else { return };
    for (id, spellings) in [
        (
            "nvidia:1",
            "NVIDIA:1 GPU-5a1c0012-13b2-4c9d-8e01-aa10bb20cc30 5A1C0012-13B2-4C9D-8E01-AA10BB20CC30 GPU-5a1c0012 00000000:12:00.0 12:00.0",
        ),
        (
            "amd:0",
            "GPU-946d7e1ef9b172dd 946d7e1ef9b172dd 10695343361578070749 39343664-3765-3165-6639-623137326464",
        ),
        (
            "amd:0",
            "94ff74a1-0000-1000-806d-7e1ef9b172dd aaff74a1-0000-1000-80bb-000000000000 0000:41:00.0",
        ),
        ("intel:0", "intel xpu:0 XPU 86800be2-0000-0000-8100-000000000000"),
    ] {
        for spelling in spellings.split(' ') {
            assert_eq!(host.json(&format!("env {spelling}"), 0)["device"], id, "{spelling}");
        }
    }
    let listed = host.json("ls -d amd:1,,cpu,nvidia,amd:1", 0);
    assert_eq!(column(&listed["devices"], "id"), json!(["amd:1", "cpu", "nvidia:0", "nvidia:1"]));
    for (spelling, words) in [
        ("1", ["ambiguous", "nvidia:1, amd:1"]),
        ("cuda:0", ["ambiguous", "nvidia:0, amd:0"]),
        ("GPU-5a1c", ["ambiguous", "nvidia:0, nvidia:1"]),
        ("amd", ["amd:0, amd:1", "Name one"]),
        ("nvidia:2", ["no device", "nvidia:0, nvidia:1, amd:0"]),
        ("ask", ["needs a terminal", "accelkit ls"]),
    ] {
        assert_mentions(host.run(&format!("env {spelling}")).expect(2).err, &words);
    }
}

#[test]
fn hidden_device_is_refused_by_the_name_of_its_mask_and_never_replaced_by_the_cpu() {
    let Some(host) = h100s(2) else { return };
    let one = host.clone().with("CUDA_VISIBLE_DEVICES", "1");
    assert_eq!(one.json("env 0", 0)["device"], "nvidia:1");
    assert_mentions(
        one.run("burn -d nvidia:0").expect(2).err,
        &["hidden by CUDA_VISIBLE_DEVICES=\"1\""],
    );
    assert_mentions(one.run("burn -d 1").expect(2).err, &["under CUDA_VISIBLE_DEVICES"]);
    assert_eq!(column(&one.gpus("--all"), "hidden_by"), json!(["CUDA_VISIBLE_DEVICES", null]));
    assert_eq!(
        host.with("CUDA_VISIBLE_DEVICES", "").json("burn", 3)["error"]["code"],
        "hidden-device"
    );
}

#[test]
fn integrated_graphics_without_a_runtime_gives_way_to_the_cpu_with_a_note() {
    let host = Host::new();
    host.add_intel(0, "0000:00:02.0", 0xA780, 0);
    let run = host.json("burn -s 8 -i 1", 0);
    assert_eq!(column(&run["warnings"], "code"), json!(["integrated-left-out", "no-gpu"]));
    assert_eq!(host.json("burn -d intel:0 -s 8 -i 1", 3)["results"][0]["verdict"], "inconclusive");
    host.json("burn -d all -s 8 -i 1", 3);
}

mod heavy {
    use super::*;

    #[test]
    fn level_zero_and_sycl_cases() {
        check_cases("intel", &["level_zero", "sycl"], 32);
    }
}
