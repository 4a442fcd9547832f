//! `ls` on healthy machines of each vendor.

use serde_json::json;

use crate::machine::{GIB, amdsmi, assert_has, h100s, level_zero, mixed, nvml};
use crate::program::{Host, assert_mentions, column};
use crate::simulators::{pocl, with_opencl_faults};

#[test]
fn machine_without_a_gpu_lists_its_cpu_and_no_problem() {
    let Some(host) = h100s(0) else { return };
    let listing = host.json("ls", 0);
    assert_has(&listing, json!({"schema": "accelkit.devices/1", "problems": []}));
    assert_eq!(column(&listing["devices"], "id"), json!(["cpu"]));
    assert_mentions(host.run("ls").expect(0).err, &["No GPU was found"]);
}

#[test]
fn each_vendors_card_has_every_reading_in_common_units() {
    let Some(host) = mixed() else { return };
    host.write("root/proc/4242/comm", "python\n");
    host.write("root/sys/class/kfd/kfd/proc/99/vram_5000", "4096\n");
    host.write("root/sys/class/kfd/kfd/proc/99/vram_5001", "0\n");
    host.fill("machine/nvidia/0", "reasons 0x44\necc0 7\nrows 2 1 1 0");
    host.set("amd/0/throttle", format!("{} 50", 1u64 << 36 | 1));
    let gpus = host.gpus("");
    assert_eq!(column(&gpus, "id"), json!(["nvidia:0", "nvidia:1", "amd:0", "amd:1", "intel:0"]));
    assert_has(
        &gpus[0],
        json!({
            "vendor": "nvidia", "name": "NVIDIA H100 80GB HBM3", "uuid": "GPU-5a1c0011-13b2-4c9d-8e01-aa10bb20cc30",
            "pci": "0000:11:00.0", "ordinal": 0, "torch_device": "cuda:0", "state": "ok", "unified_memory": false,
            "serial": "1650011", "firmware": "96.00.74.00.01", "architecture": "sm_90", "driver": "580.65.06", "numa_node": 1,
            "memory_total_bytes": 85_520_809_984_u64, "memory_used_bytes": GIB, "utilization_percent": 55,
            "temperature_celsius": 41, "power_watts": 312.5, "power_limit_watts": 700, "clock_mhz": 1980,
            "memory_clock_mhz": 2619, "throttle_reasons": ["power-cap", "hardware-thermal"],
        }),
    );
    assert_has(
        &gpus[0],
        json!({
            "ecc_corrected_errors": 7, "ecc_uncorrected_errors": 0, "remapped_rows": 3, "remap_pending": true,
            "remap_failed": false, "pcie_generation": 5, "pcie_width": 16, "nvlinks_up": 18, "nvlinks_total": 18,
            "fabric": "ready", "events": [], "processes": [{"pid": 4242, "memory_bytes": 536_870_912, "name": "python", "unavailable": {}}],
            "memory_temperature_celsius": null, "unavailable.memory_temperature_celsius": "unsupported",
        }),
    );
    assert_has(
        &gpus[2],
        json!({
            "name": "AMD Instinct MI300X", "uuid": "GPU-946d7e1ef9b172dd", "architecture": "gfx942", "torch_device": "cuda:0",
            "serial": "692251001124", "memory_total_bytes": 192 * GIB, "memory_used_bytes": 2 * GIB, "utilization_percent": 17,
            "temperature_celsius": 47, "memory_temperature_celsius": 39, "power_watts": 141, "power_limit_watts": 750,
            "clock_mhz": 2100, "pcie_generation": 5, "pcie_replays": 2, "ecc_corrected_errors": 3,
            "throttle_reasons": ["power-cap"], "processes": [{"pid": 99, "memory_bytes": 4096, "name": null, "unavailable": {}}],
        }),
    );
    assert_eq!(gpus[3]["processes"], json!([]));
    assert_has(
        &gpus[4],
        json!({
            "name": "Intel(R) Arc(TM) B580 Graphics", "torch_device": "xpu:0", "architecture": "xe2-hpg", "serial": null,
            "firmware": "21.1137", "driver": "1.6.33276", "memory_total_bytes": 12 * GIB, "memory_used_bytes": GIB,
            "utilization_percent": 40, "temperature_celsius": 61, "memory_temperature_celsius": 56, "power_watts": 120,
            "power_limit_watts": 190, "clock_mhz": 2850, "memory_clock_mhz": 2375, "throttle_reasons": ["power-cap"],
            "ecc_corrected_errors": 4, "pcie_generation": null, "pcie_width": 16, "processes.0.pid": 555,
        }),
    );
    assert_mentions(
        host.run("ls").expect(0).out,
        &["41°C", "312/700 W", "1.0/79.6 GiB", "python[4242] 512 MiB"],
    );
    assert_mentions(
        host.run("ls --wide").expect(0).out,
        &["1650011", "gfx942", "power-cap, hardware-thermal"],
    );
}

#[test]
fn old_nvidia_driver_is_read_through_the_older_calls() {
    let Some(library) = nvml(&["-DOLD_DRIVER"]) else { return };
    let host = Host::new().with_library(library);
    host.add_h100(0);
    let expected = json!({"memory_used_bytes": GIB, "temperature_celsius": 41, "throttle_reasons": [], "processes.0.pid": 4242});
    assert_has(&host.gpus("")[0], expected);
}

#[test]
fn process_records_of_32_bytes_are_read_without_overrun() {
    let Some(host) = h100s(1) else { return };
    host.set("nvidia/long_records", "");
    for count in [1, 2, 33, 64, 65, 5000] {
        host.set(
            "nvidia/0/processes",
            (1..=count).map(|pid| format!("{pid} {}\n", pid * 3)).collect::<String>(),
        );
        let processes = &host.gpus("")[0]["processes"];
        assert_eq!(column(processes, "pid"), (1..=count).collect::<serde_json::Value>());
        assert_eq!(processes[count - 1]["memory_bytes"], count * 3);
    }
}

#[test]
fn host_pid_in_a_container_gets_no_false_name() {
    let Some(host) = h100s(1) else { return };
    host.link("root/proc/self/ns/pid", "pid:[4026532999]");
    host.fill("root/proc", "7/comm bash\n8/comm trainer");
    host.link("root/proc/7/fd/0", "/dev/pts/0");
    host.link("root/proc/8/fd/5", "/dev/nvidia0");
    host.set("nvidia/0/processes", "7 1 8 1 31337 1");
    assert_eq!(column(&host.gpus("")[0]["processes"], "name"), json!([null, "trainer", null]));
}

#[test]
fn mig_instances_answer_for_themselves_and_have_no_utilisation() {
    let Some(host) = h100s(1) else { return };
    host.add_mig(0, 0, "MIG-3d6e1f52-90ab-5c47-8d21-1111aaaa2222");
    host.add_mig(0, 3, "MIG-7b40c9e3-25df-5a18-b6f4-3333bbbb4444");
    let gpus = host.gpus("");
    assert_eq!(
        [column(&gpus, "id"), column(&gpus, "ordinal")],
        [json!(["nvidia:0.0", "nvidia:0.1"]), json!([0, null])]
    );
    assert_has(
        &gpus[1],
        json!({
            "memory_total_bytes": 10 * GIB, "temperature_celsius": 41, "processes.0.pid": 773, "pci": "0000:11:00.0",
            "utilization_percent": null, "unavailable.utilization_percent": "unsupported",
        }),
    );
    assert_eq!(host.json("env nvidia:0.1", 0)["set"]["CUDA_VISIBLE_DEVICES"], gpus[1]["uuid"]);
    assert_eq!(host.gpus("-d nvidia:0"), gpus);
}

#[test]
fn wsl2_has_no_kernel_files_and_no_memory_for_each_process() {
    let Some(host) = h100s(1) else { return };
    host.remove("root/sys");
    host.write("root/dev/dxg", "");
    host.set("nvidia/0/processes", format!("12 {}", u64::MAX));
    assert_has(
        &host.gpus("")[0],
        json!({"state": "ok", "numa_node": null, "processes.0.memory_bytes": null}),
    );
}

#[test]
fn nvidia_card_without_memory_of_its_own_is_unified() {
    let Some(host) = h100s(1) else { return };
    host.fill("machine/nvidia/0", "name NVIDIA GB10\nmemory !3\npci 0000000F:01:00.0");
    host.write("root/proc/meminfo", "MemTotal: 1000 kB\n");
    let expected = json!({"unified_memory": true, "memory_total_bytes": null, "shared_memory_total_bytes": 1_024_000, "pci": "000f:01:00.0"});
    assert_has(&host.gpus("")[0], expected);
}

#[test]
fn apu_shows_its_carve_out_and_the_host_memory_that_it_computes_in() {
    let host = Host::new();
    let card = host.add_to_bus("0000:c1:00.0", (0x1002, 0x1586), "amdgpu");
    host.fill(&card, "mem_info_vram_total 536870912\nmem_info_vram_used 1\nmem_info_gtt_total 108000000000\nmem_info_gtt_used 2");
    assert_has(
        &host.gpus("")[0],
        json!({
            "unified_memory": true, "uuid": null, "memory_total_bytes": 108_000_000_000_u64, "memory_used_bytes": 2,
            "dedicated_memory_total_bytes": 536_870_912, "shared_memory_total_bytes": 108_000_000_000_u64,
        }),
    );
    assert_mentions(host.run("ls").out, &["512 MiB of its own", "101 GiB of the host's"]);
}

#[test]
fn partitions_have_their_own_memory_and_their_cards_address() {
    let Some(host) = amdsmi().map(|it| Host::new().with_library(it)) else { return };
    host.add_mi300x(0, "0000:41:00.0", 7);
    host.add_mi300x(1, "0000:41:00.1", 7);
    host.write("root/sys/class/kfd/kfd/proc/99/vram_5001", "4096\n");
    host.fill(
        "machine/amd/1",
        &format!("location {}\necc 8 0\npower_residency +1", 1 << 28 | 0x4100),
    );
    let gpus = host.gpus("");
    assert_has(
        &gpus[0],
        json!({"id": "amd:0.0", "memory_used_bytes": 0, "ecc_corrected_errors": 3}),
    );
    assert_has(
        &gpus[1],
        json!({
            "id": "amd:0.1", "pci": "0000:41:00.0", "memory_total_bytes": 24 * GIB, "memory_used_bytes": 4096,
            "utilization_percent": null, "temperature_celsius": 47, "ecc_corrected_errors": 8, "throttle_reasons": ["power-cap"],
        }),
    );
    assert_eq!(host.json("env 0000:41:00.1", 0)["set"]["ROCR_VISIBLE_DEVICES"], "1");
}

#[test]
fn tiles_are_the_devices_unless_the_hierarchy_says_otherwise() {
    let Some(library) = level_zero() else { return };
    let kernel_only = Host::new().with("ZES_ENABLE_SYSMAN", "1");
    kernel_only.add_intel(0, "0000:81:00.0", 0x0BD5, 2);
    assert_has(
        &kernel_only.gpus("")[1],
        json!({"id": "intel:0.1", "clock_mhz": 901, "throttle_reasons": ["power-cap", "thermal"]}),
    );
    let host = kernel_only.with_library(library);
    let uuid = "86800be2-0000-0000-8100-000000000002";
    assert_has(
        &host.gpus("")[1],
        json!({"uuid": uuid, "memory_used_bytes": 2 * GIB, "power_watts": 120, "architecture": "xe-hpc"}),
    );
    let whole = host.with("ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
    assert_has(
        &whole.gpus("")[0],
        json!({"id": "intel:0", "memory_total_bytes": 24 * GIB, "memory_used_bytes": 3 * GIB}),
    );
    assert_mentions(whole.run("env intel:0.1").expect(2).err, &["ZE_FLAT_DEVICE_HIERARCHY"]);
}

#[test]
fn intel_memory_that_reads_all_free_is_unknown() {
    let Some(host) = mixed() else { return };
    host.write("root/proc/1/comm", "init\n");
    host.set("intel/0/memory", "1000 1000");
    assert_has(
        &host.gpus("")[4],
        json!({"memory_total_bytes": 1000, "memory_used_bytes": null, "unavailable.memory_used_bytes": "permission"}),
    );
}

#[test]
fn client_with_several_descriptors_counts_once_on_each_card() {
    let host = Host::new();
    host.add_intel(0, "0000:03:00.0", 0xE20B, 0);
    host.add_intel(1, "0000:04:00.0", 0xE20B, 0);
    let client = |card, id| {
        format!(
            "drm-driver:\txe\ndrm-client-id:\t{id}\ndrm-pdev:\t0000:0{card}:00.0\ndrm-resident-vram0:\t{id} MiB\n"
        )
    };
    for (file, card, id) in [
        ("20/fdinfo/3", 3, 5),
        ("20/fdinfo/4", 3, 5),
        ("20/fdinfo/5", 4, 5),
        ("20/fdinfo/6", 3, 2),
        ("21/fdinfo/3", 3, 5),
    ] {
        host.write(&format!("root/proc/{file}"), client(card, id));
    }
    let gpus = host.gpus("");
    assert_has(
        &gpus[0],
        json!({"memory_used_bytes": 7 << 20, "processes": [{"pid": 20, "memory_bytes": 7 << 20, "name": null, "unavailable": {}}]}),
    );
    assert_eq!(gpus[1]["memory_used_bytes"], 5 << 20);
}

#[test]
fn container_is_not_offered_the_devices_that_it_cannot_open() {
    let Some(host) = mixed() else { return };
    host.set("nvidia/0/open", "!4");
    host.remove("root/dev/dri/renderD128");
    host.remove("root/dev/dri/renderD160");
    host.remove("machine/intel");
    let listing = host.json("ls", 0);
    assert_eq!(
        [column(&listing["devices"], "id"), column(&listing["devices"], "ordinal")],
        [json!(["nvidia:1", "amd:1", "cpu"]), json!([0, 0, null])]
    );
    assert_eq!(listing["problems"], json!([]));
    assert_eq!(
        column(&host.gpus("--all"), "state"),
        json!(["inaccessible", "ok", "inaccessible", "ok", "inaccessible"])
    );
    assert_mentions(host.run("burn -d amd:0").expect(2).err, &["amd:0 cannot be opened"]);
}

#[test]
fn opencl_is_asked_only_when_it_can_add_something() {
    let Some(host) = pocl("pthread").and_then(with_opencl_faults).zip(nvml(&[])) else { return };
    let host = host.0.with_library(host.1).with("SIM_CL_TYPE", "4");
    host.add_h100(0);
    host.add_to_bus("0000:03:00.0", (0x1A03, 0x2000), "ast");
    let ids = |host: &Host, flags| column(&host.gpus(flags), "id");
    assert_eq!(ids(&host, ""), json!(["nvidia:0"]));
    assert_eq!(ids(&host, "--all"), json!(["nvidia:0", "opencl:0"]));
    assert_eq!(ids(&host, "-d opencl:0"), json!(["opencl:0"]));
    assert_eq!(ids(&host.clone().with("SIM_CL_BUS", "0x11"), "--all"), json!(["nvidia:0"]));
    host.add_to_bus("0000:05:00.0", (0x1ED5, 0x0101), "mtgpu");
    assert_eq!(ids(&host, ""), json!(["nvidia:0", "opencl:0"]));
}

#[test]
fn devices_are_named_by_ranges_and_by_serial_numbers() {
    let Some(host) = crate::machine::h100s(4) else { return };
    host.set("nvidia/3/serial", "1320921036544");
    for (list, ids) in [
        ("1-2", json!(["nvidia:1", "nvidia:2"])),
        ("nvidia:2-3,cuda:0-0", json!(["nvidia:2", "nvidia:3", "nvidia:0"])),
        ("1320921036544,1650012", json!(["nvidia:3", "nvidia:1"])),
    ] {
        assert_eq!(column(&host.json(&format!("ls -d {list}"), 0)["devices"], "id"), ids);
    }
    assert_mentions(host.run("ls -d 2-5").expect(2).err, &["no device \"4\""]);
    assert_mentions(host.run("env 1650012").expect(0).out, &["ACCELKIT_DEVICE=nvidia:1"]);
    let lines = host.run("env 1650012 --shell powershell").expect(0).out;
    assert_mentions(lines, &["$env:ACCELKIT_DEVICE = 'nvidia:1'"]);
}

#[test]
fn opencl_driver_without_its_loader_is_mentioned() {
    let hider = crate::simulators::build("no_opencl_loader.c", "hider.so", "", |_| Vec::new());
    let host = Host::new().with("LD_AUDIT", hider.join("hider.so"));
    assert_eq!(host.json("ls --all", 0)["problems"], json!([]));
    host.write("root/etc/OpenCL/vendors/intel.icd", "libigdrcl.so\n");
    host.add_intel(0, "0000:81:00.0", 0xE20B, 0);
    for line in ["ls --all", "ls -d opencl:0", "burn -d intel:0 -s 16 -i 1"] {
        let ended = host.run(line);
        assert_mentions(
            ended.out + &ended.err,
            &["(intel.icd), but the loader libOpenCL.so.1 is not"],
        );
    }
}
