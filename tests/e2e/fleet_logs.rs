//! `fleet` on the logs of pods, in the forms that `kubectl logs` gives them.

use std::fs::File;

use serde_json::{Value, json};

use crate::fleet::{healthy, suspects};
use crate::machine::assert_has;
use crate::program::{BINARY, Host, Running, assert_mentions};

fn log_of(node: usize) -> String {
    let mut run = healthy(node);
    run["host"] = format!("gpu-{node}.example").into();
    format!("Testing nvidia:0 (H100)\nnvidia:0 50% gemm\n{run:#}\n")
}

fn prefixed(node: usize, log: &str) -> String {
    let prefix =
        format!("[pod/accelkit-1-gpu-{node}-example-x7k2p/burn] 2027-01-04T09:30:00.000000001Z");
    log.lines().map(|line| format!("{prefix} {line}\n")).collect()
}

#[track_caller]
fn piped(log: &str, flags: &str, status: i32) -> Value {
    let host = Host::new();
    host.write("log", log);
    let mut command = host.command(BINARY);
    command.args(["fleet", "-", "--json"]).args(flags.split_whitespace());
    let running = Running(command.stdin(File::open(host.path("log")).unwrap()).spawn().unwrap());
    running.end().expect(status).json()
}

#[test]
fn logs_give_what_the_result_files_would() {
    let host = Host::new();
    let slow = |node| log_of(node).replace("693.0", if node == 2 { "400" } else { "693.0" });
    for node in 1..=4 {
        let log = slow(node);
        host.write(&format!("results/{node}.json"), &log[log.find('{').unwrap()..]);
        host.write(&format!("{node}.log"), log);
    }
    let expected = host.json("fleet results", 1);
    assert_eq!(suspects(&expected), ["gpu-2.example nvidia:3 slow"]);
    assert_eq!(host.json("fleet 1.log 2.log 3.log 4.log", 1), expected);
    assert_eq!(piped(&String::from_iter((1..=4).map(slow)), "", 1), expected);
    let all = String::from_iter((1..=4).map(|node| prefixed(node, &slow(node))));
    assert_eq!(piped(&all, "", 1), expected);
    // As PowerShell saves it.
    let wide = format!("\u{feff}{}", all.replace('\n', "\r\n"));
    host.write("all.log", Vec::from_iter(wide.encode_utf16().flat_map(u16::to_le_bytes)));
    assert_eq!(host.json("fleet all.log", 1), expected);
}

#[test]
fn pod_without_a_whole_result_makes_its_node_a_suspect() {
    let lines = |node| Vec::from_iter(log_of(node).lines().map(|line| format!("{line}\n")));
    let error = json!({"schema": "accelkit.error/1", "error": {"message": "no driver"}});
    let logs = [
        log_of(1),
        lines(2)[..2].concat(),
        lines(3)[..20].concat(),
        lines(4)[lines(4).len() - 10..].concat(),
        format!("error: no driver\n{error:#}\n"),
    ];
    let all = String::from_iter((1..).zip(&logs).map(|(node, log)| prefixed(node, log)));
    let fleet = piped(&all, "--expect-hosts gpu-[1-6].example", 1);
    let unreadable = (2..=5).map(|node| format!("gpu-{node}.example null unreadable"));
    let missing = "gpu-6.example null missing".to_owned();
    assert_eq!(suspects(&fleet), Vec::from_iter(unreadable.chain([missing])));
    for (at, cause) in ["has no result", "cut short", "--tail=-1", "no driver"].iter().enumerate() {
        assert_mentions(&fleet["suspects"][at]["reason"], &["pod accelkit-1-gpu-", cause]);
    }
}

#[test]
fn pod_that_was_killed_in_an_earlier_round_counts_only_until_its_node_has_run_again() {
    let host = Host::new();
    let earlier = log_of(1).replace("\"70\"", "\"69\"").replace("01-04", "01-03");
    host.write("69.log", prefixed(1, &earlier) + &prefixed(2, "Testing nvidia:0 (H100)"));
    (1..=2).for_each(|node| host.write(&format!("70-{node}.log"), prefixed(node, &log_of(node))));
    let fleet = |logs: &str, status| {
        host.json(&format!("fleet {logs} --expect-hosts gpu-[1-2].example"), status)
    };
    assert_eq!(suspects(&fleet("69.log 70-1.log", 1)), ["gpu-2.example null unreadable"]);
    fleet("69.log 70-1.log 70-2.log", 0);
}

#[test]
fn missing_result_of_an_unknown_node_is_no_pass_and_accuses_nobody() {
    let killed = "Testing nvidia:0 (H100)\n";
    for log in [format!("{killed}{}", log_of(1)), log_of(1) + killed, String::new()] {
        let expected =
            json!({"suspects": [], "hostlist": "", "problems.0.code": "unreadable-input"});
        assert_has(&piped(&log, "", 3), expected);
    }
}

#[test]
fn real_burn_is_read_from_its_log_under_the_name_of_its_node() {
    let host = Host::new().with("ACCELKIT_HOST", "gpu-7").with("ACCELKIT_JOB", "accelkit-1");
    let burn = host.run("burn -d cpu -s 32 -i 2 --json -v").expect(0);
    // Every line of standard error falls between two of the result's.
    let (mut noise, mut log) = (burn.err.lines(), String::new());
    for line in burn.out.lines() {
        log.extend([line].into_iter().chain(noise.next()).flat_map(|line| [line, "\n"]));
    }
    assert_has(
        &piped(&log, "--expect-hosts gpu-7", 0),
        json!({"jobs": ["accelkit-1"], "devices": 1}),
    );
    piped(&(burn.err.clone() + &burn.err + &burn.out), "", 3);
}
