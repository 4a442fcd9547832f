//! `compare` on two profiles.

use serde_json::{Value, json};

use crate::machine::assert_has;
use crate::profile::row;
use crate::profile_files::{ROCPROF, TorchTrace};
use crate::program::{Host, assert_mentions, column};
use crate::views::{WIDTHS, assert_snapshot};

/// Its name, its calls and the microseconds of each.
type Kernel = (String, usize, f64);

fn kernels(listed: &[(&str, usize, f64)]) -> Vec<Kernel> {
    listed.iter().map(|&(name, calls, time)| (name.to_owned(), calls, time)).collect()
}

/// The kernels take turns, `gap` apart, and each call's time strays by up to `noise` of it.
fn trace(kernels: &[Kernel], gap: f64, (seed, noise): (u64, f64)) -> TorchTrace {
    let (mut trace, mut now, mut draws) = (TorchTrace::default(), 0.0, seed << 32);
    for turn in 0..kernels.iter().map(|it| it.1).max().unwrap_or(0) {
        for (name, _, time) in kernels.iter().filter(|it| turn < it.1) {
            draws += 1;
            let draw = accelkit_compute::mix(draws) as f64 / u64::MAX as f64;
            let time = time * (1.0 + noise * (2.0 * draw - 1.0));
            trace.work(name, (1, now), [now, time]);
            now += time + gap;
        }
    }
    trace
}

fn steady(listed: &[(&str, usize, f64)]) -> TorchTrace {
    trace(&kernels(listed), 0.0, (0, 0.0))
}

fn host_with(before: &TorchTrace, after: &TorchTrace) -> Host {
    let host = Host::new();
    host.write("a.json", before.text());
    host.write("b.json", after.text());
    host
}

#[track_caller]
fn compared(before: &TorchTrace, after: &TorchTrace, flags: &str, status: i32) -> Value {
    host_with(before, after).json(&format!("compare a.json b.json {flags}"), status)
}

#[track_caller]
fn assert_near(found: &Value, expected: &[(&str, f64)]) {
    for (field, value) in expected {
        assert!(
            (found[field].as_f64().unwrap() - value).abs() < 1e-6,
            "{field} is not {value} in {found}"
        );
    }
}

#[test]
fn kernel_slowed_by_a_tenth_among_fifty_is_ranked_first_and_alone_regresses() {
    // From 20 µs to 2 ms, so that others' noise is larger than a light kernel's whole change.
    let fifty: Vec<Kernel> =
        (0..50).map(|at| (format!("k{at}"), 40, 20.0 * 1.1f64.powi(at))).collect();
    for (seed, slow) in [(1, 0), (2, 17), (3, 49)] {
        let mut slowed = fifty.clone();
        slowed[slow].2 *= 1.1;
        let (before, after) =
            (trace(&fifty, 1.0, (seed, 0.02)), trace(&slowed, 1.0, (seed + 10, 0.02)));
        let comparison = compared(&before, &after, "", 1);
        assert_has(
            &comparison,
            json!({"rows.0.name": format!("k{slow}"), "rows.0.status": "regressed", "counts.regressed": 1}),
        );
        compared(&before, &trace(&fifty, 1.0, (seed + 20, 0.02)), "", 0);
        slowed.iter_mut().for_each(|kernel| kernel.2 *= 0.96);
        let on_a_faster_day = compared(&before, &trace(&slowed, 1.0, (seed, 0.02)), "", 1);
        assert_eq!(on_a_faster_day["rows"][0]["name"], format!("k{slow}"));
    }
}

fn every_cause() -> (TorchTrace, TorchTrace) {
    let before =
        [("sgemm", 10, 1000.0), ("softmax", 10, 100.0), ("old", 10, 50.0), ("same", 10, 100.0)];
    let after =
        [("sgemm", 10, 1300.0), ("softmax", 30, 100.0), ("fused", 10, 20.0), ("same", 10, 100.0)];
    (trace(&kernels(&before), 0.0, (0, 0.0)), trace(&kernels(&after), 100.0, (0, 0.0)))
}

#[test]
fn difference_is_split_into_speed_calls_new_vanished_and_idle() {
    let (before, after) = every_cause();
    let comparison = compared(&before, &after, "", 1);
    let rows = &comparison["rows"];
    assert_eq!(
        column(rows, "name"),
        json!(["sgemm", "softmax", "old", "fused", "same", "total time", "idle time"])
    );
    let statuses =
        ["regressed", "regressed", "missing", "new", "unchanged", "regressed", "regressed"];
    assert_eq!(column(rows, "status"), json!(statuses));
    assert_near(
        &rows[0],
        &[("from_speed", 3.0), ("from_calls", 0.0), ("explains_percent", 300.0 / 4.7)],
    );
    assert_near(&rows[1], &[("from_speed", 0.0), ("from_calls", 2.0), ("current_calls", 30.0)]);
    let causes =
        [("speed", 3.0), ("calls", 2.0), ("new", 0.2), ("vanished", -0.5), ("idle", 5.9 - 1e-6)];
    assert_near(&comparison["profiles"]["causes"], &causes);
    let many_small = compared(&steady(&[("k", 5, 1000.0)]), &steady(&[("k", 500, 20.0)]), "", 1);
    assert_near(&many_small["rows"][0], &[("from_speed", -4.9), ("from_calls", 9.9)]);
}

#[test]
fn views_of_a_profile_and_of_a_comparison_fit_the_terminal() {
    let (before, after) = every_cause();
    let host = host_with(&before, &after);
    for width in WIDTHS {
        for (name, line) in
            [("profile", "report b.json"), ("compare-profiles", "compare a.json b.json")]
        {
            let shown = host.clone().with("COLUMNS", width.to_string()).run(line).out;
            assert!(
                shown.lines().rev().skip(1).all(|line| line.chars().count() <= width),
                "{shown}"
            );
            assert_snapshot(&format!("{name}-{width}"), &shown);
        }
    }
}

#[test]
fn gate_takes_the_flags_and_writes_the_formats_of_benchmarks() {
    let (before, after) = every_cause();
    let host = host_with(&before, &after);
    let run = |flags: &str, status| {
        host.run(&format!("compare a.json b.json {flags}")).expect(status).out
    };
    run("--regression-exit 42", 42);
    run("--ignore idle_time --ignore sg* --ignore softmax", 0);
    run("--ignore idle_time --ignore sg* --ignore softmax --strict", 3);
    run("--threshold 60 --threshold soft*=250", 0);
    assert_mentions(
        run("--format csv --junit r.xml", 1),
        &["from_speed,from_calls,explains_percent\nsgemm,,by=kernel,ms,10"],
    );
    assert_mentions(std::fs::read_to_string(host.path("r.xml")).unwrap(), &["sgemm", "<failure"]);
    assert_mentions(run("--format markdown", 1), &["| sgemm |", "**regressed**", "vanished"]);
    assert_mentions(
        run("--format html", 1),
        &["What explains the difference", "<svg class=\"bar\""],
    );
    assert_mentions(host.run("compare a.json@gpu:1 b.json").expect(2).err, &["It has gpu:0"]);
    host.run("compare a.json@gpu:0 b.json@gpu:0").expect(1);
    host.write("times.csv", "name,time_ms\na,1\n");
    assert_mentions(
        host.run("compare a.json times.csv").expect(2).err,
        &["a.json is a profile, and times.csv is not"],
    );
    assert_mentions(
        host.run("compare times.csv times.csv --by kind").expect(2).err,
        &["--by is for profiles"],
    );
}

#[test]
fn what_two_runs_of_one_program_differ_in_fails_no_gate() {
    let usual = [("big", 20, 1000.0), ("tiny", 100, 2.0), ("once", 1, 100.0)];
    let mut other = steady(&[("big", 20, 1000.0), ("tiny", 100, 2.3), ("once", 1, 300.0)]);
    // One call that met a hiccup, after a pause of a second.
    other.0.drain(..2);
    other.work("big", (1, 0.0), [1e6, 9000.0]);
    let comparison = compared(&steady(&usual), &other, "", 0);
    assert_has(&comparison, json!({"counts.noisy": 5, "counts.regressed": 0}));
}

#[test]
fn change_is_seen_among_calls_of_many_sizes_and_behind_a_hiccup_in_the_baseline() {
    let run = |factor: f64, hiccup: f64| {
        let mut trace = TorchTrace::default();
        for at in 0..60 {
            let time = factor * [20.0, 900.0, 20.0, 75.0][at % 4] * [1.0, 9.0][at / 30];
            trace.work("k", (1, 0.0), [1e6 * at as f64, time + if at == 6 { hiccup } else { 0.0 }]);
        }
        trace
    };
    for hiccup in [0.0, 400.0] {
        let comparison = compared(&run(1.0, hiccup), &run(1.2, 0.0), "--ignore idle_time", 1);
        assert_eq!(comparison["rows"][0]["status"], "regressed");
    }
    let mut masked = steady(&[("k", 39, 100.0)]);
    let masked = masked.work("k", (1, 0.0), [3900.0, 900.0]);
    let comparison = compared(masked, &steady(&[("k", 40, 110.0)]), "", 1);
    assert!(comparison["rows"][0]["ratio"].as_f64() < Some(1.0), "{comparison}");
}

#[test]
fn history_of_profiles_gives_the_noise_and_leaves_out_a_run_that_is_not_whole() {
    let host = Host::new();
    for run in 0..6 {
        let drift = 1.0 + 0.1 * f64::from(run % 3);
        host.write(
            &format!("history/{run}.json"),
            steady(&[("drifts", 9, 50.0 * drift), ("holds", 9, 900.0)]).text(),
        );
    }
    host.write(
        "history/9.json",
        &steady(&[("drifts", 9, 50.0), ("holds", 9, 900.0)]).text()[..2000],
    );
    host.write("b.json", steady(&[("drifts", 9, 60.0), ("holds", 9, 1000.0)]).text());
    let comparison = host.json("compare history b.json", 1);
    assert_has(row(&comparison["rows"], "drifts"), json!({"status": "noisy"}));
    assert_has(
        &comparison["rows"][0],
        json!({"name": "holds", "status": "regressed", "baseline_calls": 9}),
    );
}

#[test]
fn empty_or_partial_profile_is_neither_fast_nor_a_baseline_to_fail_against() {
    let whole = steady(&[("k", 40, 100.0)]);
    let host = host_with(&whole, &TorchTrace::default());
    host.write("cut.json", &whole.text()[..whole.text().len() / 2]);
    let mut on_the_host = TorchTrace::default();
    host.write("cpu.json", on_the_host.span("cpu_op", "aten::mm", 1, [0.0, 5.0]).text());
    for other in ["b.json", "cut.json", "cpu.json"] {
        for sides in [format!("a.json {other}"), format!("{other} a.json")] {
            let comparison = host.json(&format!("compare {sides} --improvement-exit 43"), 3);
            assert_has(&comparison, json!({"counts.improved": 0, "counts.regressed": 0}));
        }
    }
    host.run("compare b.json b.json").expect(3);
}

#[test]
fn slower_calls_in_a_fixed_time_are_no_pass() {
    let comparison = compared(&steady(&[("k", 60, 100.0)]), &steady(&[("k", 40, 150.0)]), "", 3);
    assert_eq!(comparison["problems"][0]["code"], "different-work");
}

#[test]
fn vendors_whose_names_differ_compare_by_operator_then_range_then_kind() {
    let run = |names: [&str; 2], time: f64, spans: &[&str]| {
        let mut trace = TorchTrace::default();
        for at in (0..10).map(|step| 1000.0 * f64::from(step)) {
            trace.work(names[0], (1, at + 2.0), [at, time]).work(
                names[1],
                (1, at + 50.0),
                [at + time, 1000.0 - time],
            );
            for (category, name) in [("cpu_op", "aten::mm"), ("user_annotation", "mlp")] {
                if spans.contains(&category) {
                    trace.span(category, name, 1, [at, 9.0]).span(
                        category,
                        "aten::sdpa",
                        1,
                        [at + 40.0, 20.0],
                    );
                }
            }
        }
        trace
    };
    let both = ["cpu_op", "user_annotation"];
    for (spans, flags, by, first) in [
        (&both[..], "", "operator", "aten::mm"),
        (&both[..], "--by range", "range", "mlp"),
        (&both[1..], "", "range", "mlp"),
        (&[], "", "kind", "matrix-product"),
    ] {
        let (before, after) = (
            run(["nvjet_tst", "flash_fwd"], 100.0, spans),
            run(["Cijk_Ailk", "attn_fwd"], 130.0, spans),
        );
        let comparison = compared(&before, &after, flags, 1);
        assert_has(
            &comparison,
            json!({"profiles.by": by, "rows.0.name": first, "rows.0.status": "regressed"}),
        );
        assert_eq!(
            comparison["profiles"]["groups"].to_string().contains("attention"),
            by != "kind"
        );
    }
    let plain = run(["a", "b"], 1.0, &[]);
    assert_mentions(
        compared(&plain, &plain, "--by operator", 2),
        &["not both profiles have time by operator"],
    );
}

#[test]
fn traces_of_the_cpu_alone_compare_by_its_operators() {
    let run = |time: f64| {
        let mut trace = TorchTrace::default();
        (0..9)
            .for_each(|at| _ = trace.span("cpu_op", "aten::mm", 1, [1000.0 * f64::from(at), time]));
        trace
    };
    assert_has(
        &compared(&run(100.0), &run(120.0), "", 1),
        json!({"profiles.by": "cpu-operator", "rows.0.name": "aten::mm"}),
    );
}

#[test]
fn summary_compares_with_a_trace_and_stays_a_table_if_a_flag_names_its_column() {
    let mut trace =
        steady(&[("add(float *, int)", 1000, 1.5), ("ampere_sgemm_32x32_nn", 2, 250.0)]);
    let host =
        host_with(trace.work("Memcpy HtoD", (1, 0.0), [0.0, 9000.0]), &TorchTrace::default());
    host.write("r.csv", ROCPROF);
    assert_has(
        &host.json("compare r.csv a.json", 0),
        json!({"counts.unchanged": 3, "counts.new": 0}),
    );
    let as_table = host.json("compare r.csv r.csv --lower TotalDurationNs --ignore Percentage", 0);
    assert_eq!(as_table.get("profiles"), None);
}
