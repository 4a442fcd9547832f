//! `selftest` on the CPU and on simulated GPUs, healthy and not.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::burn_gpus::{amd, intel, nvidia};
use crate::machine::cupti;
use crate::program::{Host, assert_mentions, column, signal, until};

pub const QUICK: &str = "selftest -s 17,64 --load 0.2 --time-limit 10m";

/// Each check with this verdict, as its name, device, engine and precision.
fn with_verdict(report: &Value, verdict: &str) -> Vec<String> {
    let label = |check: &Value| {
        let words = ["name", "device", "engine", "precision"].map(|field| check[field].as_str());
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    };
    let checks = report["checks"].as_array().unwrap().iter();
    checks.filter(|check| check["verdict"] == verdict).map(label).collect()
}

#[track_caller]
pub fn assert_passed(report: &Value, labels: &[&str]) {
    let passed = with_verdict(report, "pass");
    for label in labels {
        assert!(passed.iter().any(|it| it == label), "no {label:?} in {passed:#?}");
    }
}

fn details(report: &Value) -> Value {
    column(&report["checks"], "detail")
}

#[test]
fn cpu_passes_with_each_of_its_engines_and_the_file_is_explained() {
    let host = Host::new();
    let ended = host.run(QUICK).expect(0);
    assert_mentions(&ended.out, &["products cpu-portable fp64,fp32,fp16,bf16,int8", "PASS: "]);
    assert_mentions(&ended.err, &["accelkit-selftest.json", "Nothing was sent anywhere"]);
    let report = host.read_json("accelkit-selftest.json").unwrap();
    assert_eq!(host.run("report accelkit-selftest.json").expect(0).out, ended.out);
    assert_passed(&report, &["hand-off cpu", "planted fault cpu", "load cpu", "memory test cpu"]);
    for isa in accelkit_compute::Isa::supported() {
        assert_mentions(with_verdict(&report, "pass").join("\n"), &[&format!("cpu cpu-{isa} ")]);
    }
    assert!(
        report["speeds"].as_array().unwrap().iter().all(|it| it["tflops"].as_f64() > Some(0.0))
    );
    assert_eq!(report["speeds"].as_array().unwrap().len(), 5);
}

#[test]
fn nvidia_gpus_pass_every_kind_of_check() {
    let Some((host, cupti)) = nvidia(2).zip(cupti()) else { return };
    let report = host.with_library(cupti).json(QUICK, 0);
    assert_passed(
        &report,
        &[
            "products nvidia:1 cublas fp8",
            "products nvidia:1 cuda-matrix bf16",
            "products nvidia:1 cuda-portable fp64",
            "priorities nvidia:1",
            "hand-off nvidia:1",
            "planted fault nvidia:0",
            "profile nvidia:0",
            "load nvidia:1",
        ],
    );
    assert_mentions(details(&report), &["CUDA_VISIBLE_DEVICES=1,0 it shows nvidia:1, nvidia:0"]);
    assert_mentions(column(&report["libraries"], "name"), &["libnvidia-ml", "libcublas"]);
    assert_mentions(column(&report["speeds"], "engine"), &["cublas", "cuda-matrix"]);
}

#[test]
fn amd_gpus_pass_and_are_recorded_under_load() {
    let Some(host) = amd(90402) else { return };
    let report = host.json(&format!("{QUICK} --load 3"), 0);
    assert_passed(&report, &["products amd:1 hip-matrix fp8", "hand-off amd:0", "masks amd:0"]);
    assert_eq!(column(&report["snapshots"], "under_load"), json!([false, true]));
}

#[test]
fn intel_gpu_passes_through_opencl() {
    let Some(host) = intel() else { return };
    let report = host.json("selftest -s 32 --load 0.2 --time-limit 10m", 0);
    assert_passed(
        &report,
        &[
            "products intel:0 opencl-portable fp32",
            "masks intel:0",
            "load intel:0",
            "profile intel:0",
        ],
    );
}

#[test]
fn wrong_library_fails_its_own_checks_alone() {
    let Some(host) = nvidia(1) else { return };
    host.set("nvidia/0/wrong_library", "");
    let report = host.json(QUICK, 1);
    assert_mentions(details(&report), &["CUDA is not traced: libcupti.so.13 was not found"]);
    let failed = with_verdict(&report, "fail");
    assert!(failed.len() == 7 && failed.iter().all(|it| it.contains("cublas")), "{failed:?}");
    assert_mentions(details(&report), &["is wrong in 1 of "]);
    assert_passed(&report, &["products nvidia:0 cuda-matrix bf16"]);
}

#[test]
fn runtime_that_ignores_its_mask_and_tracer_that_loses_kernels_are_found_out() {
    let Some((host, cupti)) = nvidia(2).zip(cupti()) else { return };
    host.fill("machine/nvidia", "ignores_mask\ncupti_drops 3");
    let report = host.with_library(cupti).json(QUICK, 1);
    assert_mentions(details(&report), &["of 100 ticks and a triad, the profile has 97 and 1"]);
    assert_mentions(with_verdict(&report, "fail").join("\n"), &["open nvidia:1", "masks nvidia:0"]);
    assert_mentions(details(&report), &["=-1 it shows nvidia:0, nvidia:1, and not nothing"]);
}

#[test]
fn interrupted_selftest_saves_what_it_has_and_does_not_pass() {
    let Some(host) = nvidia(1) else { return };
    host.set("nvidia/0/context", "!hang");
    let running = host.start(QUICK);
    let is_worker = |pid: &u32| {
        std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| line.ends_with(b"burn\0"))
    };
    until("a worker starts", || running.children().into_iter().find(is_worker));
    signal(running.pid(), Signal::INT);
    running.end().expect(130);
    let report = host.read_json("accelkit-selftest.json").unwrap();
    assert_eq!(report["verdict"], "inconclusive");
    assert_eq!(report["snapshots"][0]["devices"][0]["id"], "nvidia:0");
}

#[test]
fn bad_requests_are_refused_with_no_file_written() {
    let host = Host::new();
    for (flags, said) in
        [("-s 4096", "16 to 2048"), ("-d nvidia:3", "nvidia"), ("-o /dev/null/r.json", "folder")]
    {
        assert_mentions(host.run(&format!("selftest {flags}")).expect(2).err, &[said]);
    }
    assert_eq!(host.read_json("accelkit-selftest.json"), None);
}

mod heavy {
    use accelkit_test_support::succeed;

    use super::*;
    use crate::program::BINARY;

    /// It computes on one of the host's cores, where a product of a burn's size would take an hour.
    #[test]
    fn slow_gpu_gets_smaller_products_and_passes_within_the_limit() {
        let Some(host) = nvidia(1) else { return };
        succeed(host.command(BINARY).args(["selftest", "--load", "0.5"]));
        let report = host.read_json("accelkit-selftest.json").unwrap();
        assert_mentions(details(&report), &["too slow for the time limit at "]);
        assert_passed(&report, &["products nvidia:0 cublas fp8", "load nvidia:0"]);
    }

    #[test]
    fn crash_or_hang_is_one_line_and_the_other_checks_still_run() {
        let Some(host) = nvidia(1) else { return };
        for (fault, patience, said) in
            [("!crash", "120", "SIGSEGV"), ("!hang", "20", "hung for 20 s")]
        {
            host.set("nvidia/0/export", fault);
            let ended = host.clone().with("ACCELKIT_START_TIMEOUT", patience).run(QUICK).expect(1);
            let lines: Vec<_> =
                ended.out.lines().filter(|line| line.starts_with("failed: ")).collect();
            assert_eq!(lines.len(), 1, "{}", ended.out);
            assert_mentions(lines[0], &["hand-off on nvidia:0", said]);
            assert_passed(&host.read_json("accelkit-selftest.json").unwrap(), &["load nvidia:0"]);
        }
    }
}
