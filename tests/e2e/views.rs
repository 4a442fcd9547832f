//! Each view of a healthy and of a sick node, at 80 and at 130 columns, against `tests/snapshots`.
//!
//! With `UPDATE_DOCS` set, the snapshots are rewritten.

use serde_json::{Value, json};

use crate::burn_gpus::nvidia;
use crate::program::{Host, assert_mentions, case_file};

pub const WIDTHS: [usize; 2] = [80, 130];
const FULL: &str = "burn --full --expect 8 -s 32 -i 2 --memory 82M --no-autotune --seed 7";

/// Eight H100s.
pub fn node(is_sick: bool) -> Option<Host> {
    let host = nvidia(8)?.with("SLURMD_NODENAME", "node7").with("SLURM_JOB_ID", "4711");
    host.write("root/proc/4242/comm", "python\n");
    if is_sick {
        host.fill("machine/nvidia/2", "width 4\necc1 3");
        host.fill("machine/nvidia/3", "width 4\nreasons 0x20\ntemperature 88");
        host.set("nvidia/5/rows", "0 1 1 0");
        host.set("nvidia/6/stuck", "0x4000 5 1");
    }
    Some(host)
}

#[track_caller]
pub fn assert_snapshot(name: &str, shown: &str) {
    let path = case_file(&format!("../snapshots/{name}.txt"));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, shown).unwrap();
    }
    let kept = std::fs::read_to_string(path).unwrap();
    assert!(shown == kept, "{name} has changed from:\n{kept}\nto:\n{shown}");
}

/// The last line is for scripts too, and is never wrapped.
#[track_caller]
fn assert_view(host: &Host, name: &str, line: &str) {
    for width in WIDTHS {
        let ended = host.clone().with("COLUMNS", width.to_string()).run(line);
        let shown = ended.out + &ended.err;
        let too_wide = shown.lines().rev().skip(1).find(|line| line.chars().count() > width);
        assert_eq!(too_wide, None);
        assert_snapshot(&format!("{name}-{width}"), &shown);
    }
}

/// Replaces what differs from run to run.
fn settle(value: &mut Value) {
    let fixed = json!({
        "run_id": "0", "started": "2027-01-04T09:30:00Z", "libraries": [], "seconds": 1.0, "busy_percent": 96.0,
        "versions": {"accelkit": "1.0", "kernel": "6.1"}, "gigabytes_per_second": 2900.0, "unapplied": [],
        "tflops": 650.0, "power_percent": null, "peak_percent": null,
    });
    match value {
        Value::Array(items) => items.iter_mut().for_each(settle),
        Value::Object(fields) => {
            if let Some(unit) = fields.get("unit") {
                let speed = if unit == "GB/s" { "gigabytes_per_second" } else { "tflops" };
                fields["value"] = fixed[speed].clone();
                fields["samples"] = json!([fixed[speed], fixed[speed]]);
            }
            if fields.get("test").is_some_and(|test| test == "pulse") {
                fields["checked"] = 2.into();
            }
            for (name, field) in fields {
                match fixed.get(name) {
                    Some(value) if !field.is_null() => field.clone_from(value),
                    _ => settle(field),
                }
            }
        }
        _ => {}
    }
}

/// Burns the node, and returns its result as it would be at any time.
pub fn burned(host: &Host, status: i32) -> Value {
    // Whether a reading sees the load is a matter of time.
    host.set("nvidia/3/reasons", "0");
    let live = host.run(&format!("{FULL} -o run.json")).expect(status).out;
    assert_eq!(host.run("report run.json").expect(status).out, live);
    let mut run = host.read_json("run.json").unwrap();
    settle(&mut run);
    host.write("run.json", run.to_string());
    run
}

/// Fifty copies of a run, in `results`.
pub fn fleet_of(host: &Host, healthy: &Value, odd: &Value) {
    for node in 1..=50 {
        let mut run = if node == 7 { odd } else { healthy }.clone();
        run["host"] = format!("node{node}").into();
        host.write(&format!("results/node{node}.json"), run.to_string());
    }
}

#[test]
fn burn_its_comparison_and_its_fleet_show_what_is_wrong() {
    let (Some(healthy), Some(sick)) = (node(false), node(true)) else { return };
    let runs = [burned(&healthy, 0), burned(&sick, 1)];
    let screen = healthy.clone().with("COLUMNS", "80").run("report run.json").out;
    assert!(screen.lines().count() < 24, "{screen}");
    for (name, host, run) in [("healthy", &healthy, &runs[0]), ("sick", &sick, &runs[1])] {
        assert_view(host, &format!("burn-{name}"), "report run.json");
        fleet_of(host, &runs[0], run);
        assert_view(host, &format!("fleet-{name}"), "fleet results");
        assert_view(
            host,
            &format!("compare-{name}"),
            "compare results/node1.json@nvidia:6 run.json@nvidia:6",
        );
    }
    let details = sick.run("report run.json --details").expect(1).out;
    assert_mentions(
        details,
        &["nvidia:7  cublas", "nvidia:0 NVIDIA H100 80GB HBM3: PASS", "1650011"],
    );
}

#[test]
fn ls_marks_the_sick_cards() {
    for (name, is_sick) in [("healthy", false), ("sick", true)] {
        let Some(host) = node(is_sick) else { return };
        assert_view(&host, &format!("ls-{name}"), "ls -d nvidia");
        assert_view(&host, &format!("ls-wide-{name}"), "ls -w -d 2");
    }
}

mod heavy {
    use accelkit_test_support::{need, program, succeed};

    use super::*;
    use crate::compare::heavy::chromium;

    /// Writes down, for each page, whether it overflows, its colours, and what it has drawn.
    const VIEWER: &str = r#"<body><script>
        const pages = ["burn.html", "compare.html", "fleet.html", "large.html"];
        const frames = ["light", "dark"].flatMap(scheme => pages.map(src => document.body.appendChild(
            Object.assign(document.createElement("iframe"), {src, width: 1000, style: `color-scheme: ${scheme}`}))));
        const count = (page, selector) => [...page.querySelectorAll(selector)].filter(it => it.checkVisibility()).length;
        onload = () => document.body.textContent = JSON.stringify(frames.map(({contentDocument: page}) => ({
            overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
            is_short: page.documentElement.scrollHeight < 5000,
            paper: getComputedStyle(page.body).backgroundColor,
            drawn: [".legend", "polyline.grey", "rect.bad", ".square.bad"].map(it => count(page, it)),
        })));
    </script>"#;

    #[test]
    fn pages_show_what_is_wrong_in_light_and_dark_even_for_10000_hosts() {
        let browser = need!(program("chromium"));
        let (Some(healthy), Some(host)) = (node(false), node(true)) else { return };
        let (good, bad) = (burned(&healthy, 0), burned(&host, 1));
        fleet_of(&host, &good, &bad);
        for node in 0..10_000 {
            let cards = || (0..8).map(|card| format!("nvidia:{card}"));
            let speed = |card: usize| {
                if (node, card) == (4242, 3) { 400 } else { 690 + (node * 7 + card * 3) % 20 }
            };
            let run = json!({
                "schema": "accelkit.run/1", "kind": "burn", "host": format!("n{node}"), "verdict": "pass",
                "results": Vec::from_iter(cards().map(|id| json!({"device": {"id": id, "name": "H100"}, "verdict": "pass"}))),
                "measurements": Vec::from_iter(cards().enumerate().map(|(card, id)| {
                    json!({"name": "gemm", "device": id, "unit": "TFLOP/s", "better": "higher", "value": speed(card)})
                })),
            });
            host.write(&format!("large/n{node}.json"), run.to_string());
        }
        host.run("report run.json -o burn.html").expect(1);
        host.run("compare results/node1.json run.json -o compare.html").expect(1);
        host.run("fleet results -o fleet.html").expect(1);
        host.run("fleet large -o large.html").expect(1);
        assert_mentions(
            std::fs::read_to_string(host.path("large.html")).unwrap(),
            &["n4242 nvidia:3 (400)"],
        );

        host.write("viewer.html", VIEWER);
        let dom = succeed(chromium(&host, &browser).arg(host.path("viewer.html")));
        let seen: Vec<Value> =
            serde_json::from_str(&dom[dom.find('[').unwrap()..=dom.rfind(']').unwrap()]).unwrap();
        let expected = ["rgb(255, 255, 255)", "rgb(20, 24, 29)"].into_iter().flat_map(|paper| {
            [[1, 0, 0, 0], [1, 203, 0, 0], [0, 0, 1, 5], [0, 0, 2, 2]]
                .map(|drawn| json!({"overflows": false, "is_short": true, "paper": paper, "drawn": drawn}))
        });
        assert_eq!(seen, expected.collect::<Vec<_>>());
    }
}
