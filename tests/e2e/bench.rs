//! `bench` on the CPU, on PoCL and on simulated GPUs, whose operations each take a fixed time.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::burn_gpus::{amd, amd_on, intel, nvidia};
use crate::machine::assert_has;
use crate::program::{Host, assert_mentions, column, signal, until};
use crate::simulators::pocl;

const SMALL: &str = "--quick --memory 128K -s 32";

/// Each item's device, name and parameters, as one line.
fn cases(run: &Value, list: &str) -> Vec<String> {
    let line = |it: &Value| {
        let device = if it["device"].is_string() { &it["device"] } else { &it["device"]["id"] };
        let words = [device, it.get("name").unwrap_or(&it["test"])].into_iter();
        let words = words.chain(it["params"].as_object().unwrap().values());
        words.map(|word| word.to_string().replace('"', "")).collect::<Vec<_>>().join(" ")
    };
    run[list].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn find<'a>(run: &'a Value, list: &str, case: &str) -> &'a Value {
    let all = cases(run, list);
    &run[list][all.iter().position(|it| it == case).unwrap_or_else(|| panic!("{case}: {all:?}"))]
}

fn not_passed(run: &Value) -> Vec<String> {
    let all = cases(run, "results").into_iter().zip(run["results"].as_array().unwrap());
    all.filter(|(_, result)| result["verdict"] != "pass").map(|(case, _)| case).collect()
}

#[track_caller]
fn assert_near(found: &Value, expected: f64) {
    assert!((found.as_f64().unwrap() / expected - 1.0).abs() < 1e-3, "{found} is not {expected}");
}

#[test]
fn cpu_gives_each_figure_as_a_median_in_its_interval_and_lists_what_it_lacks() {
    let host = Host::new().with("SLURMD_NODENAME", "n7").with("SLURM_JOB_ID", "41");
    let ended = host.run(&format!("bench {SMALL} -p all -o %h.json")).expect(0);
    assert_mentions(&ended.out, &["95% interval", "bandwidth triad", "GB/s", "has no streams"]);
    assert_mentions(&ended.err, &["Measuring latency on cpu"]);
    let run = host.read_json("n7.json").unwrap();
    assert_has(&run, json!({"kind": "bench", "verdict": "pass", "host": "n7", "job": "41"}));
    let products = ["fp64", "fp32", "fp16", "bf16", "int8"].map(|it| format!("cpu gemm {it} 32"));
    let others = ["bandwidth read", "bandwidth triad", "latency launch", "latency synchronize"];
    assert_eq!(
        cases(&run, "measurements"),
        [&products[..], &others.map(|it| format!("cpu {it}"))].concat()
    );
    for it in run["measurements"].as_array().unwrap() {
        let mut samples: Vec<f64> = serde_json::from_value(it["samples"].clone()).unwrap();
        samples.sort_by(f64::total_cmp);
        let (n, [low, high]) =
            (samples.len(), [0, 1].map(|at| it["interval"][at].as_f64().unwrap()));
        let median = samples[(n - 1) / 2].midpoint(samples[n / 2]);
        assert!(
            n >= 8 && it["value"] == median && 0.0 < low && low <= median && median <= high,
            "{it}"
        );
        assert_eq!(it["better"], if it["unit"] == "us" { "lower" } else { "higher" });
    }
    assert_eq!(find(&run, "skipped", "cpu gemm fp8")["reason"], "the CPU's kernels have no fp8");
    assert_eq!(run["skipped"].as_array().unwrap().len(), 2 + 4 + 2);
    assert_mentions(&run["warnings"], &["small-arrays"]);
}

#[test]
fn arrays_are_four_times_all_the_last_level_caches() {
    let host = Host::new();
    for (cpu, sharers) in ["0-1", "0-1", "2-3", "2-3"].into_iter().enumerate() {
        for (index, size) in [(0, "48K"), (3, "1024K")] {
            let folder = format!("root/sys/devices/system/cpu/cpu{cpu}/cache/index{index}");
            host.write(&format!("{folder}/size"), size);
            host.write(&format!("{folder}/shared_cpu_list"), sharers);
        }
    }
    let run = host.json("bench BANDWIDTH,gemm --quick -p fp32 -s 64", 0);
    assert_eq!(
        column(&run["results"], "memory_covered_bytes"),
        json!([8 << 20, 16 << 20, 24 << 20])
    );
    assert!(!run["warnings"].to_string().contains("small-arrays"));
}

#[test]
fn gpus_give_every_figure_with_its_share_of_a_sourced_peak() {
    let Some((nvidia, amd)) = nvidia(1).zip(amd(90402)) else { return };
    for (host, card, peaks) in [(nvidia, "nvidia", [989.4, 3350.0]), (amd, "amd", [1307.4, 5300.0])]
    {
        host.set(&format!("{card}/0/microseconds"), "8");
        let run = host.json(&format!("bench -d {card}:0 {SMALL} -p bf16"), 0);
        assert_eq!((cases(&run, "measurements").len(), &run["skipped"]), (1 + 6 + 4, &json!([])));
        let figures = [("gemm bf16 32", 2.0 * 32768.0 / 8e6), ("bandwidth triad", 3.0 * 13.1072)];
        for ((case, value), peak) in figures.into_iter().zip(peaks) {
            let found = find(&run, "measurements", &format!("{card}:0 {case}"));
            assert_near(&found["value"], value);
            assert_near(&found["peak_percent"], 100.0 * value / peak);
            assert!(found["stable"] == true && found["peak_source"].is_string());
        }
        let read = find(&run, "measurements", &format!("{card}:0 bandwidth read"));
        assert_near(&read["value"], 13.1072);
        let urgent = find(&run, "measurements", &format!("{card}:0 latency beside-busy high"));
        assert_eq!(urgent["peak"], Value::Null);
    }
}

#[test]
fn wrong_copy_between_two_gpus_fails_that_pair() {
    let Some(host) = nvidia(2) else { return };
    host.set("nvidia/1/bad_peer_copy", "5");
    let run = host.json(&format!("bench bandwidth {SMALL}"), 1);
    assert_eq!(not_passed(&run), ["nvidia:1 bandwidth device-to-device nvidia:0"]);
}

#[test]
fn suite_that_loses_its_device_or_cannot_start_costs_no_other() {
    let Some(host) = nvidia(2) else { return };
    host.set("nvidia/0/error_at", "1 214");
    host.set("nvidia/1/context", "!46");
    let ended = host.run(&format!("bench gemm latency {SMALL} -p fp32,fp16 -o run.json")).expect(1);
    assert_mentions(
        ended.out,
        &[
            "failed [hardware-error] gemm fp32 32 on nvidia:0",
            "gemm, latency on nvidia:1",
            "exclusive",
        ],
    );
    let run = host.read_json("run.json").unwrap();
    let untested =
        ["nvidia:0 gemm fp32 32", "nvidia:0 gemm fp16 32", "nvidia:1 gemm", "nvidia:1 latency"];
    assert_eq!(
        (not_passed(&run), cases(&run, "measurements").len()),
        (untested.map(String::from).into(), 4)
    );
}

#[test]
fn impossible_speed_is_no_figure() {
    let Some(host) = nvidia(1) else { return };
    host.set("nvidia/0/instant", "");
    let run = host.json("bench gemm --quick --memory 128K -s 128 -p fp32", 3);
    assert_eq!(run["measurements"], json!([]));
    assert_mentions(&run["results"][0]["reason"], &["cannot reach"]);
}

#[test]
fn what_is_named_but_cannot_run_is_no_pass() {
    let host = Host::new();
    assert_mentions(host.run("bench gem").expect(2).err, &["gemm, bandwidth, latency"]);
    assert_eq!(host.json("bench -d nvidia:9", 2)["error"]["code"], "no-such-device");
    assert_mentions(host.json("bench gemm -p fp8", 3), &["no fp8"]);
    assert_mentions(host.json("bench gemm -p fp32 -s 900000", 3), &["size 900000 needs"]);
}

#[test]
fn signal_keeps_the_figures_so_far() {
    let host = Host::new();
    let running = host.start("bench gemm bandwidth -p fp32 -s 32 --memory 128K -o run.json");
    until("a figure is saved", || host.read_json("run.json")?["measurements"].get(0).cloned());
    signal(running.pid(), Signal::INT);
    running.end().expect(130);
    let run = host.read_json("run.json").unwrap();
    assert_has(&run, json!({"verdict": "inconclusive", "interrupted_by": "SIGINT"}));
    assert_eq!(cases(&run, "measurements")[0], "cpu gemm fp32 32");
}

mod heavy {
    use super::*;

    #[test]
    fn opencl_devices_copy_to_each_other_and_say_that_they_have_no_priority() {
        let Some(host) = pocl("pthread basic") else { return };
        let run = host.json(&format!("bench -d opencl {SMALL} -p fp32"), 0);
        assert_eq!(cases(&run, "measurements").len(), 2 * (1 + 7 + 3));
        assert_eq!(
            cases(&run, "skipped"),
            [0, 1].map(|it| format!("opencl:{it} latency beside-busy high"))
        );
        assert_mentions(&run["warnings"], &["portable-kernel"]);

        let Some(host) = intel() else { return };
        let run = host
            .with("SIM_CL_PRIORITIES", "1")
            .json(&format!("bench bandwidth latency {SMALL}"), 0);
        assert_eq!((cases(&run, "measurements").len(), &run["skipped"]), (6 + 4, &json!([])));
    }

    #[test]
    fn matrix_goes_directly_within_a_vendor_and_through_the_host_between_two() {
        let Some(host) = nvidia(2).and_then(|host| amd_on(host, 7, 90402)) else { return };
        host.set("nvidia/1/no_peers", "");
        let out = host.run(&format!("bench bandwidth {SMALL} -o run.json")).expect(0).out;
        assert_mentions(out, &["From \\ to  nvidia:0  nvidia:1", "*1.31"]);
        let run = host.read_json("run.json").unwrap();
        assert_eq!(
            cases(&run, "measurements").iter().filter(|it| it.contains("device-to-device")).count(),
            12
        );
        for (from, to, route) in [
            ("nvidia:0", "nvidia:1", "through host memory"),
            ("nvidia:1", "nvidia:0", "through host memory"),
            ("amd:1", "amd:0", "direct"),
            ("amd:1", "nvidia:1", "through host memory"),
            ("nvidia:0", "amd:1", "through host memory"),
        ] {
            let case = format!("{from} bandwidth device-to-device {to}");
            assert_eq!(find(&run, "results", &case)["algorithm"], route, "{case}");
        }
    }

    #[test]
    fn one_wrong_or_skipped_round_fails_its_case_alone_and_leaves_it_no_figure() {
        for (suite, file, value, failing) in [
            ("gemm -p fp32,fp16", "flip_at", "75", "gemm fp32 32"),
            ("bandwidth", "idle", "digest 7", "bandwidth read"),
            ("bandwidth", "idle", "triad 4", "bandwidth triad"),
            ("bandwidth", "bad_upload", "3", "bandwidth pinned host-to-device"),
            ("bandwidth", "bad_download", "3", "bandwidth pinned device-to-host"),
            ("latency", "idle", "tick 300", "latency launch"),
        ] {
            let Some(host) = nvidia(1) else { return };
            host.set(&format!("nvidia/0/{file}"), value);
            let (run, failing) =
                (host.json(&format!("bench {suite} {SMALL}"), 1), format!("nvidia:0 {failing}"));
            assert_eq!(not_passed(&run), std::slice::from_ref(&failing), "{file}");
            assert_eq!(find(&run, "results", &failing)["faults"][0]["kind"], "wrong-value");
            assert_eq!(cases(&run, "measurements").len(), cases(&run, "results").len() - 1);
        }
    }
}
