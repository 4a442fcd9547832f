//! Crashes, hangs, signals and kills. Each run here would last an hour if nothing ended it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::program::{Host, Running, assert_mentions, column, is_gone, signal, status_of, until};

/// Starts a burn, and waits until its file shows that every device has checked a product.
pub fn under_way(host: &Host, flags: &str) -> Running {
    let running = host.start(&format!("burn -s 64 --json -o run.json {flags}"));
    until("products are checked", || {
        let counts = column(&host.read_json("run.json")?["results"], "checked");
        counts.as_array()?.iter().all(|count| count != 0).then_some(())
    });
    running
}

fn first_fault(run: &Value) -> &Value {
    &run["results"][0]["faults"][0]
}

#[test]
fn crash_is_reported_with_its_signal_and_later_precisions_are_not_passed() {
    let run = Host::new().json("burn 1h -d cpu -s 16 -p fp32,fp64 --inject crash", 1);
    assert_eq!([&first_fault(&run)["kind"], &first_fault(&run)["signal"]], ["crash", "SIGSEGV"]);
    assert_eq!(column(&run["results"], "verdict"), json!(["fail", "inconclusive"]));
}

#[test]
fn any_fatal_signal_sent_to_a_worker_is_a_crash() {
    for (sent, name) in
        [(Signal::SEGV, "SIGSEGV"), (Signal::BUS, "SIGBUS"), (Signal::TERM, "SIGTERM")]
    {
        let host = Host::new();
        let running = under_way(&host, "1h -d cpu");
        signal(running.children()[0], sent);
        assert_eq!(first_fault(&running.end().expect(1).json())["signal"], name);
    }
}

#[test]
fn run_without_a_single_sample_has_nulls_for_its_speed() {
    let run = Host::new().json("burn 1h -d cpu -s 16 --inject hang --stall-timeout 2", 1);
    assert_eq!(first_fault(&run)["kind"], "hang");
    let result = &run["results"][0];
    assert!(result["tflops"].is_null() && result["product_milliseconds"].is_null());
    assert_eq!((&result["checked"], &run["measurements"]), (&json!(0), &json!([])));
}

#[test]
fn stopped_worker_fails_at_the_stall_timeout_and_is_removed() {
    let host = Host::new();
    let running = under_way(&host, "1h -d cpu --stall-timeout 2");
    let worker = running.children()[0];
    signal(worker, Signal::STOP);
    assert_eq!(first_fault(&running.end().expect(1).json())["kind"], "hang");
    assert!(is_gone(worker));
}

#[test]
fn signal_ends_the_run_and_what_was_measured_is_printed_and_saved() {
    for (sent, name, status) in [(Signal::INT, "SIGINT", 130), (Signal::TERM, "SIGTERM", 143)] {
        let host = Host::new();
        let running = under_way(&host, "1h -d cpu");
        signal(running.pid(), sent);
        let run = running.end().expect(status).json();
        assert_eq!([&run["verdict"], &run["interrupted_by"]], ["inconclusive", name]);
        assert!(run["results"][0]["tflops"].as_f64().unwrap() > 0.0);
        assert_eq!(host.read_json("run.json"), Some(run));
    }
}

#[test]
fn scheduler_that_signals_the_worker_first_causes_no_failure() {
    let host = Host::new();
    let running = under_way(&host, "1h -d cpu");
    signal(running.children()[0], Signal::TERM);
    signal(running.pid(), Signal::TERM);
    running.end().expect(143);
}

#[test]
fn failure_outranks_an_interruption() {
    let host = Host::new();
    let running = under_way(&host, "1h -d cpu --inject bit-flip");
    signal(running.pid(), Signal::INT);
    assert_mentions(running.end().expect(1).err, &["cpu fp32 failed"]);
}

#[test]
fn killed_parent_leaves_no_worker_no_pass_and_no_stray_file() {
    let host = Host::new();
    host.write("run.json", r#"{"verdict": "pass", "results": [{"checked": 0}]}"#);
    let running = under_way(&host, "1h -d cpu");
    let worker = running.children()[0];
    signal(worker, Signal::STOP);
    signal(running.pid(), Signal::KILL);
    until("the worker is gone", || is_gone(worker).then_some(()));
    let run = host.read_json("run.json").unwrap();
    assert_eq!([&run["verdict"], &run["results"][0]["verdict"]], ["inconclusive"; 2]);
    assert!(run["finished"].is_null());
    // The third is the journal's folder.
    assert_eq!(host.path("").read_dir().unwrap().count(), 3);
}

#[test]
fn suspending_the_run_stops_the_load_and_is_no_hang() {
    let host = Host::new();
    let running = under_way(&host, "1h -d cpu --stall-timeout 2");
    let worker = running.children()[0];
    signal(running.pid(), Signal::TSTP);
    let stopped = |pid| status_of(pid).unwrap().0 == 'T';
    until("both are stopped", || (stopped(worker) && stopped(running.pid())).then_some(()));
    std::thread::sleep(std::time::Duration::from_millis(2500));
    let checked = || host.read_json("run.json").unwrap()["results"][0]["checked"].clone();
    let before = checked();
    signal(running.pid(), Signal::CONT);
    until("the run goes on", || (checked() != before).then_some(()));
    signal(running.pid(), Signal::INT);
    running.end().expect(130);
}
