//! `profile` through the simulated CUPTI, ROCprofiler and PTI.

use std::path::PathBuf;

use accelkit_test_support::cached;
use serde_json::{Value, json};

use crate::burn_gpus::{amd, nvidia};
use crate::machine::{self, assert_has};
use crate::profile::{client, profiled, row};
use crate::program::{Host, assert_mentions, column};

/// Builds `./work` for one runtime.
fn add_work(host: &Host, runtime: &str, headers: &str, libraries: &[PathBuf]) {
    let mut flags = vec![format!("-D{runtime}"), format!("-isystem{}", cached(headers).display())];
    for library in libraries {
        let (folder, name) = (library.parent().unwrap(), library.file_name().unwrap());
        flags.extend([format!("-L{}", folder.display()), format!("-l:{}", name.display())]);
    }
    client("gpu_work.c", &host.path("work"), &flags);
}

fn cuda_without_cupti() -> Option<Host> {
    let host = nvidia(2)?;
    add_work(&host, "CUDA", "nvidia/nvidia/cu13/include", &[machine::cuda()?.join("libcuda.so.1")]);
    Some(host)
}

fn cuda() -> Option<Host> {
    Some(cuda_without_cupti()?.with_library(machine::cupti()?))
}

fn hip_without_sdk() -> Option<Host> {
    let host = amd(90402)?;
    add_work(&host, "HIP", "trixie/usr/include", &[machine::hip()?.join("libamdhip64.so.7")]);
    Some(host)
}

fn level_zero() -> Option<Host> {
    let (loader, pti) = (machine::level_zero()?, machine::pti());
    let host = Host::new().with_library(&loader).with_library(&pti);
    host.add_intel(0, "0000:81:00.0", 0xE20B, 0);
    add_work(
        &host,
        "ZE",
        "trixie/usr/include",
        &[loader.join("libze_loader.so.1"), pti.join("libpti_view.so.1")],
    );
    Some(host)
}

/// More than one buffer holds.
const WORK: &str = "./work tick 5000 copy wait fork";

#[track_caller]
fn assert_whole(profile: &Value, device: &str, tracer: &str) {
    assert_has(profile, json!({"verdict": "pass", "warnings": [], "tracers": [tracer]}));
    let ticks =
        json!({"device": device, "calls": 5000, "total_seconds": 0.05, "median_seconds": 1e-5});
    assert_has(row(&profile["kernels"], "tick"), ticks);
    for (name, bytes) in [("copy host to device", 1 << 20), ("copy device to host", 1 << 19)] {
        assert_has(
            row(&profile["copies"], name),
            json!({"device": device, "calls": 1, "bytes": bytes}),
        );
    }
}

#[track_caller]
fn assert_problem(host: &Host, line: &str, code: &str, said: &[&str]) -> Value {
    let (profile, ended) = profiled(host, line, 0);
    assert_has(&profile, json!({"verdict": "inconclusive", "problems.0.code": code}));
    assert_mentions(ended.err, said);
    profile
}

#[test]
fn cuptis_records_are_whole_and_name_the_card_behind_a_mask() {
    let Some(host) = cuda() else { return };
    let (profile, _) = profiled(&host, &format!("CUDA_VISIBLE_DEVICES=1 {WORK}"), 0);
    assert_whole(&profile, "nvidia:1", "libcupti.so.13");
    assert_has(row(&profile["copies"], "memory fill"), json!({"bytes": 64}));
    assert_eq!(column(&profile["devices"], "peak_memory_bytes"), json!([1 << 20]));
}

#[test]
fn cupti_is_found_in_the_wheel_that_torch_brings() {
    let Some(host) = cuda_without_cupti() else { return };
    assert_problem(
        &host,
        WORK,
        "no-tracer",
        &["CUDA is not traced: libcupti.so.13 was not found", "pip install"],
    );
    host.link(
        "venv/lib/python3.12/site-packages/nvidia/cu13/lib",
        machine::cupti().unwrap().to_str().unwrap(),
    );
    let host = host.clone().with("VIRTUAL_ENV", host.path("venv"));
    assert_whole(&profiled(&host, WORK, 0).0, "nvidia:0", "libcupti.so.13");
    host.set("nvidia/cuda_version", "12080");
    assert_problem(&host, WORK, "no-tracer", &["libcupti.so.12 was not found"]);
}

#[test]
fn cupti_that_another_profiler_holds_is_left_to_it() {
    let Some(host) = cuda() else { return };
    let under_another = host.clone().with("CUDA_INJECTION64_PATH", "/opt/other.so");
    let line = format!("[ $CUDA_INJECTION64_PATH = /opt/other.so ] && {WORK}");
    assert_problem(&under_another, &line, "tracer-in-use", &["names /opt/other.so"]);
    host.set("nvidia/cupti_subscribe", "!39");
    assert_problem(&host, WORK, "tracer-in-use", &["MULTIPLE_SUBSCRIBERS"]);
}

#[test]
fn kernels_that_cupti_drops_or_a_sudden_end_loses_are_counted() {
    let Some(host) = cuda() else { return };
    let said = ["3 kernels or copies were launched, and have no record"];
    for ending in ["_exit", ""] {
        let line = format!("./work tick 10 wait nap tick 3 {ending}");
        assert_has(
            &assert_problem(&host, &line, "dropped-records", &said),
            json!({"kernels.0.calls": 10}),
        );
    }
    host.set("nvidia/cupti_drops", "3");
    assert_has(
        &assert_problem(&host, WORK, "dropped-records", &said),
        json!({"kernels.0.calls": 4997}),
    );
}

#[test]
fn process_that_ends_suddenly_after_its_records_were_taken_is_whole() {
    let Some(host) = cuda() else { return };
    let (profile, _) = profiled(&host, "./work tick 10 wait nap _exit", 0);
    assert_has(&profile, json!({"verdict": "pass", "kernels.0.calls": 10}));
}

#[test]
fn records_that_have_no_room_are_counted_and_do_not_end_the_program() {
    let Some(host) = cuda() else { return };
    // In blocks of 512 bytes: one chunk and a half, and then less than one.
    for (blocks, said) in [(768, "records could not be kept"), (400, "1 record could not be kept")]
    {
        assert_problem(&host, &format!("ulimit -f {blocks}; {WORK}"), "dropped-records", &[said]);
    }
}

#[test]
fn ptis_records_are_whole_and_its_failures_are_stated() {
    let Some(host) = level_zero() else { return };
    assert_whole(&profiled(&host, WORK, 0).0, "intel:0", "libpti_view.so.1");
    assert_problem(
        &host,
        "./work tick 10 nap _exit",
        "dropped-records",
        &["before its last records"],
    );
    host.set("intel/0/pti_enable", "!51");
    assert_problem(&host, WORK, "no-tracer", &["ptiViewEnable of libpti_view.so.1 answered 51"]);
}

#[test]
fn rocm_without_its_sdk_runs_the_program_and_says_what_to_install() {
    let Some(host) = hip_without_sdk() else { return };
    assert_problem(
        &host.with_library(machine::hsa()),
        WORK,
        "no-tracer",
        &["HIP is not traced", "rocprofv3"],
    );
}

mod heavy {
    use super::*;
    use crate::selftest::{QUICK, assert_passed};

    #[test]
    fn rocprofilers_records_are_whole_and_an_older_sdk_is_refused() {
        let Some((host, sdk)) = hip_without_sdk().zip(machine::rocprofiler()) else { return };
        let host = host.with_library(sdk);
        let (profile, _) = profiled(&host, &format!("HIP_VISIBLE_DEVICES=1 {WORK}"), 0);
        assert_whole(&profile, "amd:1", "librocprofiler-sdk.so.1");
        assert_has(
            row(&profile["kernels"], "__amd_rocclr_fillBufferAligned"),
            json!({"kind": "copy"}),
        );
        assert_problem(
            &host,
            "./work tick 2 wait tick 1",
            "dropped-records",
            &["1 kernel or copy"],
        );
        assert_passed(&host.json(&format!("{QUICK} -d amd:0"), 0), &["profile amd:0"]);
        host.set("amd/sdk_version", "600");
        assert_problem(&host, WORK, "no-tracer", &["of version 0.6"]);
    }
}
