//! Each simulated machine is recorded and replayed, and gives the same output.

use accelkit_model::selftest::{Report, Snapshot};
use serde_json::{Value, json};

use crate::burn_links::put_below;
use crate::machine::{self, h100s, mixed};
use crate::program::{Host, assert_mentions, column};
use crate::replay::replay;
use crate::simulators::pocl;

/// With no time for any check, the machine is still recorded.
fn record(host: &Host) -> Snapshot {
    let document = host.json("selftest --time-limit 1ms", 3);
    serde_json::from_value::<Report>(document).unwrap().snapshots.remove(0)
}

/// As a snapshot has them.
pub fn listed_and_examined(host: &Host) -> [Value; 2] {
    let problems = host.run("doctor --json").json()["problems"].take();
    [host.json("ls --all", 0)["devices"].take(), problems]
}

pub fn without(value: &Value, keys: &[&str]) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| without(item, keys)).collect(),
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(key, _)| !keys.contains(&key.as_str()));
            kept.map(|(key, value)| (key.clone(), without(value, keys))).collect()
        }
        other => other.clone(),
    }
}

/// The replay gives what the snapshot says, which is what the machine gave but for its identifiers.
#[track_caller]
pub fn round_trip(host: &Host) -> Snapshot {
    let snapshot = record(host);
    let recorded = json!([snapshot.devices, snapshot.problems]);
    let replayed = json!(listed_and_examined(&replay(&snapshot.recording)));
    assert_eq!(without(&replayed, &["time"]), without(&recorded, &["time"]));
    let replaced = ["time", "uuid", "serial", "pid", "name", "message"];
    assert_eq!(
        without(&json!(listed_and_examined(host)), &replaced),
        without(&recorded, &replaced)
    );
    snapshot
}

#[test]
fn healthy_machine_with_every_vendor() {
    let Some(host) = mixed().zip(machine::cublas()) else { return };
    let snapshot = round_trip(&host.0.with_library(host.1));
    let ids = json!(["nvidia:0", "nvidia:1", "amd:0", "amd:1", "intel:0", "cpu"]);
    assert_eq!(column(&snapshot.devices, "id"), ids);
}

#[test]
fn parts_of_cards_under_masks_that_hold_uuids() {
    let Some(host) = mixed() else { return };
    host.add_mig(1, 0, "MIG-11111111-2222-4333-8444-555555555555");
    host.add_mi300x(2, "0000:42:00.1", 0x00c0_ffee_1234_5679);
    host.add_intel(1, "0000:82:00.0", 0x0BD5, 2);
    let host = host
        .with("CUDA_VISIBLE_DEVICES", "GPU-5a1c0012")
        .with("ROCR_VISIBLE_DEVICES", "GPU-946D7E1E")
        .with("HIP_VISIBLE_DEVICES", "0")
        .with("ZE_AFFINITY_MASK", "2");
    let devices = round_trip(&host).devices;
    let visible = devices.as_array().unwrap().iter().filter(|it| !it["ordinal"].is_null());
    assert_eq!(
        column(&visible.cloned().collect(), "id"),
        json!(["nvidia:1.0", "amd:0", "intel:1.1"])
    );
}

#[test]
fn sick_cards_and_a_narrow_bridge() {
    let Some(host) = mixed() else { return };
    host.add_h100(2);
    host.fill("machine/nvidia/0", "rows 1 1 1 0\nfield230 1\nreasons 0x80\nfabric 2 0 0");
    host.set("nvidia/2/every", "!15");
    host.set("amd/1/ecc", "0 7");
    host.write("root/sys/bus/pci/devices/0000:41:00.0/gpu_busy_percent", b"\xff\n");
    put_below(&host, "0000:42:00.0", &[(0x8086, 4, 16)]);
    let problems = round_trip(&host).problems;
    assert_mentions(column(&problems, "code"), &["device-lost", "pcie-", "ecc"]);
}

#[test]
fn old_driver_and_one_that_does_not_start() {
    let Some(library) = machine::nvml(&["-DOLD_DRIVER"]) else { return };
    let host = Host::new().with_library(library);
    host.add_h100(0);
    assert!(round_trip(&host).recording.missing_functions.contains("nvmlDeviceGetMemoryInfo_v2"));
    host.set("nvidia/init", "!18");
    assert_eq!(column(&round_trip(&host).problems, "code"), json!(["driver-mismatch"]));
}

#[test]
fn files_that_are_refused() {
    let Some(host) = mixed() else { return };
    host.write("root/proc/20/fdinfo/3", "");
    let refused = ["dev/kfd", "proc/20/fdinfo", "sys/bus/pci/devices/0000:41:00.0/serial_number"];
    for path in refused.map(|path| host.path(&format!("root/{path}"))) {
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o0)).unwrap();
    }
    let snapshot = round_trip(&host.clone().confined());
    assert_eq!(snapshot.devices[2]["unavailable"]["serial"], "permission");
    assert_eq!(column(&snapshot.problems, "code")[0], "permission");
    accelkit_test_support::succeed(host.command("chmod").args(["-R", "u+rwX", "root"]));
}

#[test]
fn devices_of_a_real_opencl_runtime() {
    let Some(host) = pocl("pthread basic") else { return };
    // PoCL sizes its devices by the memory that is free.
    let snapshot = round_trip(&host.with("POCL_MEMORY_LIMIT", "1"));
    assert_eq!(column(&snapshot.devices, "id"), json!(["opencl:0", "opencl:1", "cpu"]));
}

#[test]
fn health_rules_of_a_burn_see_the_recorded_machine() {
    let (Some(host), Some(cuda)) = (h100s(1), machine::cuda()) else { return };
    host.set("nvidia/0/rows", "0 1 0 1");
    let snapshot = record(&host);
    let replayed = replay(&snapshot.recording);
    // A recording holds no products, so the simulated CUDA computes them.
    replayed.remove("replayed/libcuda.so.1");
    replayed
        .fill("machine/nvidia/0", &include_str!("../simulators/h100.txt").replace("{bus}", "11"));
    replayed.set("nvidia/0/uuid", snapshot.devices[0]["uuid"].as_str().unwrap());
    let run = replayed.with_library(cuda).json("burn -s 32 -i 2", 1);
    assert_eq!(run["results"][0]["code"], host.json("burn -s 32 -i 2", 1)["results"][0]["code"]);
    assert_mentions(&run["results"][0]["code"], &["remap"]);
}

#[test]
fn nothing_that_identifies_the_machine_or_its_users_is_saved() {
    let Some(host) = mixed() else { return };
    host.add_mig(1, 0, "MIG-11111111-2222-4333-8444-555555555555");
    host.set("nvidia/0/processes", "424242 536870912");
    host.set("intel/0/process", "424243 1048576");
    host.write("root/sys/class/kfd/kfd/proc/424244/vram_5000", "4096\n");
    for (pid, name) in
        [(424242, "merger"), (424243, "takeover"), (424244, "layoffs"), (424245, "diary")]
    {
        host.write(&format!("root/proc/{pid}/comm"), format!("{name}\n"));
        host.write(&format!("root/proc/{pid}/fdinfo/4"), "pos: 31337\n");
        host.link(&format!("root/proc/{pid}/fd/4"), "/home/annika/salaries.txt");
        host.link(&format!("root/proc/{pid}/fd/5"), "/dev/dri/renderD128");
    }
    let usage = "drm-pdev: 0000:41:00.0\ndrm-client-id: 1\ndrm-client-name: merger\n";
    host.write("root/proc/424244/fdinfo/5", usage);
    host.set("amd/0/events", "1 67932:layoffs\n");
    let host = (host.with("SLURMD_NODENAME", "vault-17").with("SLURM_JOB_ID", "987654"))
        .with("USER", "annika")
        .with("CUDA_VISIBLE_DEVICES", "GPU-5a1c0011-13b2");
    let listed = host.json("ls --all", 0)["devices"].to_string();
    assert_mentions(&listed, &["merger", "takeover", "layoffs", "1650011", "692251001124"]);

    let text = host.run("selftest -d nvidia:0 -s 32 --load 0.2 --json").expect(0).out;
    let mut secrets = Vec::from(
        [
            "merger", "takeover", "layoffs", "diary", "annika", "salaries", "31337", "vault-17",
            "987654",
        ]
        .map(str::to_owned),
    );
    let identifiers = "5a1c0011 aa10bb20cc30 555555555555 946d7e1ef9b172dd 86800be2 aaff74a1";
    secrets.extend(identifiers.split(' ').chain(["1650011", "692251001124"]).map(str::to_owned));
    secrets.push(0x946d_7e1e_f9b1_72dd_u64.to_string());
    secrets.extend(
        secrets.clone().iter().map(|it| it.bytes().map(|byte| format!("{byte:02x}")).collect()),
    );
    for pid in 424242..424246u32 {
        secrets.extend([
            format!("{pid},"),
            format!("/{pid}/"),
            format!("{:08x}", pid.swap_bytes()),
        ]);
    }
    secrets.extend([host.path("").display().to_string(), env!("CARGO_TARGET_TMPDIR").to_owned()]);
    secrets.retain(|secret| text.contains(secret));
    assert_eq!(secrets, [""; 0]);

    let report: Report = serde_json::from_str(&text).unwrap();
    let (snapshot, load) = (&report.snapshots[0], json!(report.load));
    assert_eq!(load["results"][0]["device"]["uuid"], snapshot.devices[0]["uuid"]);
    assert_eq!(snapshot.devices[0]["processes"][0]["name"], "process-1");
    let [devices, _] = listed_and_examined(&replay(&snapshot.recording));
    assert_eq!(without(&devices, &["time"]), without(&snapshot.devices, &["time"]));
}

mod heavy {
    use super::*;

    #[test]
    fn calls_that_hang_or_crash() {
        let Some(host) = h100s(2) else { return };
        host.set("nvidia/1/temperature", "!hang");
        assert_eq!(round_trip(&host).devices[1]["state"], "unresponsive");
        host.set("nvidia/init", "!crash");
        assert_mentions(round_trip(&host).problems, &["SIGSEGV"]);
    }
}
