//! What `doctor` and the next burn say of a burn that died.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::program::{Host, Running, assert_mentions, column, signal, until};

const QUICK: &str = "burn -d cpu -s 16 -i 1";
const BOOT_ID: &str = "root/proc/sys/kernel/random/boot_id";

fn host() -> Host {
    let host = Host::new();
    host.write(BOOT_ID, "first\n");
    host
}

fn journals(host: &Host) -> Vec<std::path::PathBuf> {
    let hosts = std::fs::read_dir(host.path("state/accelkit/journals")).into_iter().flatten();
    let files = hosts.flat_map(|folder| folder.unwrap().path().read_dir().unwrap());
    files.map(|file| file.unwrap().path()).collect()
}

/// A burn that has noted its first test.
fn burning(host: &Host) -> Running {
    let running = host.start("burn 50 -d cpu -s 16 --threads 1 -o long.json");
    let has_step =
        |path| std::fs::read_to_string(path).is_ok_and(|it| it.contains("fp32 on cpu\n"));
    until("the step is noted", || journals(host).into_iter().any(has_step).then_some(()));
    running
}

fn kill(running: Running) {
    signal(running.pid(), Signal::KILL);
    running.end();
}

fn deaths(list: &Value) -> Vec<&Value> {
    list.as_array().unwrap().iter().filter(|it| it["code"] == "run-died").collect()
}

fn doctor(host: &Host) -> Value {
    deaths(&host.json("doctor", 0)["problems"]).into_iter().cloned().collect()
}

#[test]
fn death_is_told_with_its_step_until_a_saved_result_has_it() {
    let host = host();
    kill(burning(&host));
    assert_mentions(doctor(&host), &["fp32 on cpu", "has not restarted", "warning"]);
    host.write(BOOT_ID, "second\n");
    assert_mentions(doctor(&host), &["has restarted", "power cut"]);

    // Neither a refused request nor a result that is only printed takes the evidence away.
    host.run("burn -d nvidia:9 -o next.json").expect(2);
    assert_eq!(deaths(&host.json(QUICK, 0)["notes"]).len(), 1);
    assert_eq!(
        host.json(&format!("{QUICK} --fail-on run-died"), 1)["failures"][0]["code"],
        "run-died"
    );
    let next = host.json(&format!("{QUICK} --strict -o next.json"), 0);
    assert_mentions(deaths(&next["notes"])[0], &["fp32 on cpu", "has restarted"]);
    assert_eq!(
        column(&host.json("fleet next.json", 0)["host_warnings"], "code"),
        json!(["run-died"])
    );
    assert_eq!((doctor(&host), journals(&host)), (json!([]), vec![]));
}

#[test]
fn run_that_is_alive_or_ends_on_a_signal_did_not_die() {
    let host = host();
    let running = burning(&host);
    assert_eq!(doctor(&host), json!([]));
    assert!(deaths(&host.json(&format!("{QUICK} -o other.json"), 0)["notes"]).is_empty());
    assert_eq!(journals(&host).len(), 1);
    signal(running.pid(), Signal::TERM);
    running.end().expect(143);
    assert!(journals(&host).is_empty());
}

#[test]
fn torn_last_line_is_passed_over_and_another_hosts_journal_is_left_alone() {
    let host = host();
    kill(burning(&host));
    let path = journals(&host).remove(0);
    let text = std::fs::read_to_string(&path).unwrap();
    std::fs::write(&path, text + "2030-01-01T00:00:00Z bf\0\0\0").unwrap();
    assert_mentions(doctor(&host), &["fp32 on cpu"]);

    std::fs::rename(path.parent().unwrap(), host.path("state/accelkit/journals/other-node"))
        .unwrap();
    assert!(deaths(&host.json(&format!("{QUICK} -o next.json"), 0)["notes"]).is_empty());
    assert_eq!(journals(&host).len(), 1);
}

#[test]
fn journal_goes_to_the_home_folder_and_one_that_cannot_be_written_costs_no_verdict() {
    let host = host().with("XDG_STATE_HOME", "relative");
    let host = host.clone().with("HOME", host.path("home"));
    host.write("home", "no folder");
    let run = host.json(&format!("{QUICK} --strict -o run.json"), 0);
    assert_mentions(&run["notes"], &["no journal is kept", "XDG_STATE_HOME"]);
    host.remove("home");
    host.run(&format!("{QUICK} -o run.json")).expect(0);
    assert!(host.path("home/.local/state/accelkit/journals").is_dir());
}
