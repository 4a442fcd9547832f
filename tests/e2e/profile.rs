//! `profile` on real OpenCL programs, and what passes through it.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use accelkit_test_support::{need, present, program, succeed};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::machine::assert_has;
use crate::program::{BINARY, Ended, Host, Running, assert_mentions, column, signal, until};
use crate::simulators::pocl;

/// Compiles a program of `tests/clients`.
pub fn client(source: &str, to: &Path, flags: &[String]) {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/clients").join(source);
    succeed(
        Command::new("cc").args(["-O1", "-Wall", "-Werror", "-o"]).arg(to).arg(source).args(flags),
    );
}

fn opencl_host(devices: &str) -> Option<Host> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let (host, _) = (pocl(devices)?, present("/usr/include/CL/cl.h")?);
    let built = BUILT.get_or_init(|| {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("fifty_kernels");
        client("fifty_kernels.c", &path, &["-l:libOpenCL.so.1".to_owned()]);
        path
    });
    host.link("fifty", built.to_str().unwrap());
    // Linking each of fifty kernels for the first time takes longer than a test waits.
    succeed(host.command("./fifty").args(["1", "1"]));
    Some(host)
}

/// Runs a line of the shell's under `profile`.
#[track_caller]
pub fn profiled(host: &Host, line: &str, status: i32) -> (Value, Ended) {
    let running = host.command(BINARY).args(["profile", "--", "sh", "-c", line]).spawn().unwrap();
    let ended = Running(running).end().expect(status);
    (host.read_json("accelkit-profile.json").unwrap(), ended)
}

#[track_caller]
pub fn row<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows.as_array().unwrap().iter().find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {rows}"))
}

#[test]
fn totals_are_those_of_the_programs_own_events() {
    let Some(host) = opencl_host("pthread") else { return };
    let (profile, ended) = profiled(&host, "./fifty 4 20000", 0);
    assert_has(
        &profile,
        json!({"verdict": "pass", "problems": [], "warnings": [], "exit_status": 0}),
    );
    assert_eq!(column(&profile["kernels"], "calls"), json!(vec![4; 50]));
    let own: Value = serde_json::from_str(ended.out.strip_prefix("figures ").unwrap()).unwrap();
    let totals = column(&profile["kernels"], "total_seconds");
    let total: f64 = totals.as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).sum();
    assert!((total - own["events"].as_f64().unwrap()).abs() < 1e-8, "{total} against {own}");
    assert_has(row(&profile["copies"], "copy host to device"), json!({"calls": 1, "bytes": 4096}));
    let device = &profile["devices"][0];
    assert_has(device, json!({"id": "opencl:0", "peak_memory_bytes": 8 << 20}));
    let [busy, idle] = ["busy_seconds", "idle_seconds"].map(|it| device[it].as_f64().unwrap());
    assert!((busy + idle - profile["window_seconds"].as_f64().unwrap()).abs() < 1e-9);
    assert!(idle > 0.0 && busy + idle < profile["seconds"].as_f64().unwrap(), "{device}");
    assert_mentions(
        ended.err,
        &["Median", "(30 more)", "200 kernel calls and 1 copy", "accelkit-profile.json"],
    );
}

#[test]
fn children_that_ask_for_no_profiling_are_recorded_together() {
    let Some(host) = opencl_host("pthread") else { return };
    let (profile, _) = profiled(&host, "./fifty 1 9 plain & (./fifty 2 9 plain waits); wait", 0);
    assert_has(&profile, json!({"verdict": "pass", "kernels.49.calls": 3, "copies.0.calls": 2}));
}

#[test]
fn crash_keeps_what_was_recorded() {
    let Some(host) = opencl_host("pthread") else { return };
    let (profile, ended) = profiled(&host, "exec ./fifty 2 9 abort", 134);
    assert_has(&profile, json!({"verdict": "fail", "problems": [], "kernels.49.calls": 2}));
    assert_mentions(ended.err, &["FAIL: ", "the command ended with status 134"]);
}

#[test]
fn each_of_two_like_devices_has_its_own_rows() {
    let Some(host) = pocl("pthread pthread") else { return };
    let (profile, _) = profiled(&host, &format!("{BINARY} burn -d opencl:1 -s 32 -i 3 -q"), 0);
    assert_eq!(column(&profile["devices"], "id"), json!(["opencl:1"]));
    assert_has(row(&profile["kernels"], "gemm"), json!({"kind": "matrix-product"}));
}

#[test]
fn clpeaks_launches_are_all_recorded() {
    let Some(host) = pocl("pthread") else { return };
    let clpeak = need!(program("clpeak"));
    let (profile, ended) = profiled(&host, &format!("{} --kernel-latency", clpeak.display()), 0);
    assert_mentions(ended.out, &["Kernel launch latency"]);
    let expected =
        json!({"kernels.0.name": "global_bandwidth_v1_local_offset", "kernels.0.calls": 20_002});
    assert_has(&profile, expected);
    assert_eq!(profile["verdict"], "pass");
}

#[test]
fn profile_within_a_profile_is_in_both() {
    let Some(host) = opencl_host("pthread") else { return };
    let (outer, _) =
        profiled(&host, &format!("{BINARY} profile -o inner.json ./fifty 1 9; ./fifty 2 9"), 0);
    assert_has(&outer, json!({"verdict": "pass", "kernels.0.calls": 3}));
    assert_has(
        &host.read_json("inner.json").unwrap(),
        json!({"verdict": "pass", "kernels.0.calls": 1}),
    );
}

#[test]
fn output_and_status_pass_through_and_an_empty_profile_is_no_pass() {
    let host = Host::new();
    let (_, ended) = profiled(&host, "echo out --json; echo err >&2; exit 7", 7);
    assert!(ended.out == "out --json\n" && ended.err.starts_with("err\n"), "{ended:?}");
    let (profile, ended) = profiled(&host, "true", 0);
    assert_has(&profile, json!({"verdict": "inconclusive", "problems.0.code": "empty-profile"}));
    assert_mentions(ended.err, &["INCONCLUSIVE: nothing was recorded"]);
    host.run("report accelkit-profile.json").expect(3);
    assert_mentions(host.run("profile -q true").expect(0).err, &["warning: no kernel and no copy"]);
}

#[test]
fn signal_reaches_the_program_and_the_profile_is_still_saved() {
    let host = Host::new();
    host.write("wait.sh", "trap 'exit 5' TERM; touch ready; while :; do sleep 0.05; done");
    let running = host.start("profile sh wait.sh");
    until("it waits", || host.path("ready").exists().then_some(()));
    signal(running.pid(), Signal::TERM);
    running.end().expect(5);
    assert_eq!(host.read_json("accelkit-profile.json").unwrap()["exit_status"], 5);
}

#[test]
fn bad_requests_are_refused_before_the_program_runs_and_leave_nothing_behind() {
    let host = Host::new();
    host.write("tmp/kept", "");
    let host = host.clone().with("TMPDIR", host.path("tmp"));
    assert_mentions(host.run("profile no-such-program").expect(127).err, &["cannot be run"]);
    assert_mentions(
        host.run("profile -o /dev/null/p.json touch ran").expect(2).err,
        &["cannot be written"],
    );
    assert_mentions(host.run("profile -o p --trace p touch ran").expect(2).err, &["the same file"]);
    let homeless = host.clone().with("TMPDIR", host.path("none"));
    assert_mentions(homeless.run("profile touch ran").expect(2).err, &["TMPDIR"]);
    assert!(!host.path("ran").exists());
    host.run("profile true").expect(0);
    assert_eq!(host.path("tmp").read_dir().unwrap().count(), 1);
}
