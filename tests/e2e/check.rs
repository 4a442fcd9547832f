//! `check`: its levels, its deadline and its outputs.

use serde_json::{Value, json};

use crate::burn_gpus::nvidia;
use crate::machine::assert_has;
use crate::program::{Host, assert_mentions, column};

pub const SHORT: &str = "check --level short -s 32 --memory 1M";

/// H100s that nobody uses.
pub fn idle(count: usize) -> Option<Host> {
    let host = nvidia(count)?;
    (0..count).for_each(|card| host.set(&format!("nvidia/{card}/processes"), ""));
    Some(host)
}

/// Each finding as `code device verdict`.
pub fn findings(check: &Value) -> Value {
    let words = |it: &Value| {
        ["code", "device", "verdict"].map(|key| it[key].as_str().unwrap_or("-").to_owned())
    };
    check["findings"].as_array().unwrap().iter().map(|it| words(it).join(" ")).collect()
}

fn read(host: &Host, name: &str) -> String {
    std::fs::read_to_string(host.path(name)).unwrap()
}

/// One card fails, one has a warning, and one is sound.
fn sick() -> Option<Host> {
    let host = idle(3)?;
    host.set("nvidia/1/rows", "0 1 0 1");
    host.set("nvidia/2/width", "8");
    Some(host)
}

#[test]
fn passive_level_passes_beside_a_job_and_never_starts_cuda() {
    let Some(host) = nvidia(2) else { return };
    let ended = host.run("check -vv").expect(0);
    assert_eq!(ended.out, "PASS: 2 GPUs passed the passive check\n");
    assert_mentions(&ended.err, &["libnvidia-ml"]);
    assert!(!ended.err.contains("libcuda"), "{}", ended.err);
}

#[test]
fn line_has_the_worst_finding_and_the_rest_are_listed_beside_it() {
    let Some(host) = sick() else { return };
    host.set("nvidia/0/ecc1", "2");
    let ended = host.run("check").expect(1);
    let line = "FAIL: ecc-errors: nvidia:0 had 2 uncorrectable ECC errors since its driver was loaded; \
                1 more (remap-failed); 1 warning (pcie-degraded)\n";
    assert_eq!(ended.out, line);
    assert_mentions(
        ended.err,
        &["error [remap-failed] nvidia:1", "Replace the card.", "warning [pcie-degraded]"],
    );
}

#[test]
fn fault_of_the_node_fails_and_one_that_may_be_ours_is_inconclusive() {
    let Some(host) = idle(2) else { return };
    host.set("nvidia/0/fabric", "2 0");
    assert_eq!(findings(&host.json("check", 1)), json!(["fabric-manager nvidia:0 fail"]));
    host.set("nvidia/init", "!18");
    assert_eq!(findings(&host.json("check", 1)), json!(["driver-mismatch - fail"]));
    host.set("nvidia/init", "!crash");
    assert_eq!(findings(&host.json("check", 3)), json!(["library-broken - inconclusive"]));
    assert_eq!(findings(&Host::new().json("check", 3)), json!(["no-gpu - inconclusive"]));
}

#[test]
fn only_the_jobs_devices_are_judged_and_none_is_no_pass() {
    let Some(host) = sick() else { return };
    let check = host.clone().with("CUDA_VISIBLE_DEVICES", "0").json("check", 0);
    assert_eq!(
        (column(&check["devices"], "id"), findings(&check)),
        (json!(["nvidia:0"]), json!([]))
    );
    assert_eq!(findings(&host.json("check -d 2", 0)), json!(["pcie-degraded nvidia:2 pass"]));
    assert_mentions(
        host.with("CUDA_VISIBLE_DEVICES", "").run("check").expect(3).out,
        &["hidden-device"],
    );
}

#[test]
fn nagios_statuses_tell_warnings_from_passes_and_mistakes_from_failures() {
    let Some(host) = sick() else { return };
    let lines =
        ["-d 0", "-d 2", "-d 1", "-d 7", "--spec absent.toml", "--level sort", "-d 0 -o /dev/full"];
    let statuses = lines.map(|flags| host.run(&format!("check --nagios {flags}")).status.unwrap());
    assert_eq!(statuses, [0, 1, 2, 3, 3, 3, 3]);
}

#[test]
fn wrong_request_is_refused_and_leaves_no_earlier_pass_behind() {
    let Some(host) = idle(1) else { return };
    let files = "-o check.json --prometheus check.prom";
    host.run(&format!("check {files}")).expect(0);
    let ended = host.run(&format!("check {files} --spec absent.toml")).expect(2);
    assert_mentions(ended.out, &["INCONCLUSIVE: unreadable-input: absent.toml"]);
    assert_eq!(host.read_json("check.json").unwrap()["verdict"], "inconclusive");
    assert_mentions(
        read(&host, "check.prom"),
        &["verdict=\"pass\"} 0", "verdict=\"inconclusive\"} 1"],
    );
    for flags in [
        "--size 64",
        "-l full --duration 2m --deadline 1m",
        "-l short --tests gem",
        "--spec a -o a",
    ] {
        host.write("a", "kept");
        assert_eq!(host.json(&format!("check {flags}"), 2)["error"]["code"], "usage", "{flags}");
    }
    assert_eq!(read(&host, "a"), "kept");
}

#[test]
fn every_file_has_the_same_findings_and_fleet_and_report_read_the_result() {
    let Some(host) = sick() else { return };
    let host = host.with("SLURMD_NODENAME", "n1");
    let line = host
        .run("check -o %h.json --junit check.xml --prometheus check.prom --ocp check.jsonl")
        .expect(1)
        .out;
    let check = host.read_json("n1.json").unwrap();
    assert_has(
        &check,
        json!({"schema": "accelkit.run/1", "kind": "check", "level": "passive", "summary": line.trim()}),
    );
    assert_mentions(host.run("fleet n1.json").expect(1).out, &["nvidia:1 failed to replace"]);
    assert_mentions(host.run("report n1.json").out, &["remap-failed", "pcie-degraded"]);

    assert_mentions(
        read(&host, "check.xml"),
        &["tests=\"4\"", "failures=\"1\"", "classname=\"n1.nvidia:1\""],
    );
    let series = [
        "accelkit_check_verdict{level=\"passive\",verdict=\"fail\"} 1\n",
        "accelkit_check_verdict{level=\"passive\",verdict=\"pass\"} 0\n",
        "accelkit_check_finding{code=\"remap-failed\",device=\"nvidia:1\",severity=\"error\",waived=\"false\"} 1\n",
        "accelkit_check_finding{code=\"pcie-degraded\",device=\"nvidia:2\",severity=\"warning\",waived=\"false\"} 1\n",
        "\naccelkit_check_timestamp_seconds 1",
    ];
    assert_mentions(read(&host, "check.prom"), &series);

    let stream: Vec<Value> =
        read(&host, "check.jsonl").lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(column(&json!(stream), "sequenceNumber"), json!(Vec::from_iter(0..stream.len())));
    let diagnoses = stream.iter().filter_map(|it| it.pointer("/testStepArtifact/diagnosis"));
    assert_eq!(
        column(&diagnoses.cloned().collect(), "type"),
        json!(["PASS", "PASS", "FAIL", "PASS"])
    );
    let end = &stream.last().unwrap()["testRunArtifact"]["testRunEnd"];
    assert_eq!(end, &json!({"status": "COMPLETE", "result": "FAIL"}));
}

mod heavy {
    use std::process::Command;
    use std::time::{Duration, Instant};

    use accelkit_test_support::{announce_skip, cached, need, succeed};
    use rustix::process::Signal;

    use super::*;
    use crate::program::{case_file, is_gone, signal, until};

    #[test]
    fn short_level_proves_each_free_device_and_finds_what_readings_cannot() {
        let Some(host) = idle(2) else { return };
        let check = host.json("check --level short", 0);
        assert_eq!(findings(&check), json!([]));
        let results = check["results"].as_array().unwrap();
        for (device, test) in [("nvidia:0", "gemm"), ("nvidia:1", "gemm"), ("nvidia:1", "memory")] {
            let result =
                results.iter().find(|it| it["device"]["id"] == device && it["test"] == test);
            assert_has(result.unwrap(), json!({"verdict": "pass", "checked": 1}));
        }
        let links =
            results.iter().filter(|it| it["test"] == "link" && it["checked"].as_u64() >= Some(2));
        assert_eq!(links.count(), 2);
        host.set("nvidia/1/flip_from", "1");
        host.run("check").expect(0);
        assert_eq!(findings(&host.json(SHORT, 1)), json!(["wrong-value nvidia:1 fail"]));
    }

    #[test]
    fn short_level_fails_a_copy_that_is_wrong_and_not_one_that_is_slow() {
        let Some(host) = idle(3) else { return };
        // Its copies are large enough for a burn to judge their speed.
        let line = "check --level short --tests link -s 2048";
        host.set("nvidia/1/from_host", "5000");
        assert_eq!(findings(&host.json(line, 0)), json!([]));
        assert_mentions(host.run("burn --tests link -s 2048 -i 1").out, &["slow-link"]);
        host.set("nvidia/2/to_host", "50000 zeros");
        assert_eq!(
            findings(&host.json("check --level short --tests link", 1)),
            json!(["bad-transfer nvidia:2 fail"])
        );
    }

    #[test]
    fn device_that_others_use_is_neither_loaded_nor_failed_nor_passed() {
        let Some(host) = idle(3) else { return };
        host.set("nvidia/0/processes", "4242 536870912");
        // A container is not shown whose it is.
        host.set("nvidia/1/memory", "85520809984 40000000000");
        (0..2).for_each(|card| host.set(&format!("nvidia/{card}/flip_from"), "1"));
        let check = host.json(SHORT, 3);
        let busy = ["device-busy nvidia:0 inconclusive", "device-busy nvidia:1 inconclusive"];
        assert_eq!(findings(&check), json!(busy));
        assert!(
            column(&check["results"], "device.id")
                .as_array()
                .unwrap()
                .iter()
                .all(|id| id == "nvidia:2")
        );
        assert_eq!(host.json(&format!("{SHORT} -d 0"), 3)["results"], json!([]));
    }

    /// The findings of a check that must end within its three seconds, give or take a busy machine.
    #[track_caller]
    fn within_deadline(host: &Host, line: &str, status: i32) -> Value {
        let (start, running) = (Instant::now(), host.start(&format!("{line} --deadline 3 --json")));
        std::thread::sleep(Duration::from_secs(1));
        let children = running.children();
        let check = running.end().expect(status).json();
        assert!(start.elapsed() < Duration::from_secs(6), "{line} took {:?}", start.elapsed());
        until("its children are gone", || children.iter().all(|pid| is_gone(*pid)).then_some(()));
        findings(&check)
    }

    #[test]
    fn deadline_holds_whatever_hangs_and_blames_no_card() {
        let Some(host) = idle(2) else { return };
        let late = json!(["past-deadline - inconclusive"]);
        assert_eq!(within_deadline(&host, &format!("{SHORT} --duration 2.9"), 3), late);
        host.set("nvidia/1/open", "!hang");
        assert_eq!(within_deadline(&host, "check -o check.json", 3), late);
        assert_eq!(host.read_json("check.json").unwrap()["interrupted_by"], "the deadline");
        // A pipe with nobody at its other end blocks as a dead file server does.
        succeed(host.command("mkfifo").arg("pipe"));
        assert_eq!(within_deadline(&host, "check --spec pipe", 3), late);
        host.remove("machine/nvidia/1/open");
        host.set("nvidia/0/rows", "0 1 0 1");
        assert_eq!(
            within_deadline(&host, "check -o pipe", 1),
            json!(["remap-failed nvidia:0 fail"])
        );
    }

    #[test]
    fn card_that_is_slow_once_passes_and_one_that_stays_silent_fails() {
        let Some(host) = idle(2) else { return };
        let host = host.with("ACCELKIT_READ_TIMEOUT", "1");
        host.set("nvidia/1/temperature", "!slow 1200");
        assert_eq!(findings(&host.json("check", 0)), json!([]));
        host.set("nvidia/1/temperature", "!hang");
        assert_eq!(findings(&host.json("check", 1)), json!(["device-unresponsive nvidia:1 fail"]));
    }

    #[test]
    fn full_level_is_saved_while_it_lasts_and_a_signal_leaves_no_pass() {
        let Some(host) = idle(1) else { return };
        let running = host.start("check -l full -s 32 --memory 1M --duration 50 -o check.json");
        until("there is a draft", || host.read_json("check.json"));
        signal(running.pid(), Signal::TERM);
        assert_mentions(
            running.end().expect(143).out,
            &["INCONCLUSIVE: unfinished: the check was stopped by SIGTERM"],
        );
        assert_has(
            &host.read_json("check.json").unwrap(),
            json!({"level": "full", "settings.full": true}),
        );
    }

    #[test]
    fn promtool_accepts_the_metrics() {
        let promtool = need!(cached("promtool/usr/bin/promtool"));
        let Some(host) = sick() else { return };
        host.run("check --prometheus check.prom").expect(1);
        let page = std::fs::File::open(host.path("check.prom")).unwrap();
        assert_eq!(succeed(host.command(promtool).args(["check", "metrics"]).stdin(page)), "");
    }

    /// `judge` prints the lines of a stream that it refuses.
    fn assert_accepts_each_stream(judge: impl Fn(&mut Command) -> &mut Command) {
        let Some(host) = sick() else { return };
        host.run(&format!("{SHORT} --ocp fail.jsonl")).expect(1);
        host.run("check -d 0 --ocp pass.jsonl").expect(0);
        host.run("check --spec absent --ocp unmade.jsonl").expect(2);
        assert_mentions(read(&host, "fail.jsonl"), &["\"measurement\"", "\"WARNING\""]);
        host.write("spoilt.jsonl", read(&host, "pass.jsonl").replace("COMPLETE", "DONE"));
        let refused = |stream| succeed(judge(&mut host.command("/usr/bin/python3")).arg(stream));
        assert_eq!(["fail.jsonl", "pass.jsonl", "unmade.jsonl"].map(refused), ["", "", ""]);
        assert_mentions(refused("spoilt.jsonl"), &["DONE"]);
    }

    #[test]
    fn open_computes_library_has_a_type_for_every_line_of_the_stream() {
        let (library, script) = (need!(cached("ocptv")), case_file("../clients/read_ocp.py"));
        assert_accepts_each_stream(|python| python.env("PYTHONPATH", &library).arg(&script));
    }

    #[test]
    fn open_computes_schema_accepts_the_stream() {
        let Some(schema) = std::env::var_os("ACCELKIT_TEST_OCP_SCHEMA") else {
            return announce_skip("needs ACCELKIT_TEST_OCP_SCHEMA");
        };
        let script = case_file("../clients/validate_ocp.py");
        assert_accepts_each_stream(|python| python.arg(&script).arg(&schema));
    }
}
