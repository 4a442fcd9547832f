//! `fleet` on several runs of the same cards.

use serde_json::{Value, json};

use crate::fleet::{healthy, suspects};
use crate::machine::assert_has;
use crate::program::{Host, assert_mentions, column};

/// One job each day on two nodes of four cards. `change` gets the day, the node and its run.
fn days(count: usize, change: impl Fn(usize, usize, &mut Value)) -> Host {
    let host = Host::new();
    for (day, node) in (1..=count).flat_map(|day| [(day, 1), (day, 2)]) {
        let mut run = healthy(node);
        run["job"] = day.to_string().into();
        run["started"] = format!("2027-01-{day:02}T09:30:00Z").into();
        run["finished"] = format!("2027-01-{day:02}T10:00:00Z").into();
        for slot in 0..4 {
            put(&mut run, slot, &format!("{node}{slot}"));
            run["readings"][slot]["ecc_corrected_errors"] = 0.into();
        }
        change(day, node, &mut run);
        host.write(&format!("results/{day}/n{node}.json"), run.to_string());
    }
    host
}

fn put(run: &mut Value, slot: usize, card: &str) {
    let device = &mut run["results"][slot]["device"];
    (device["uuid"], device["serial"]) =
        (format!("GPU-{card}").into(), format!("16500{card}").into());
    device["pci"] = format!("0000:1{slot}:00.0").into();
}

fn speed(run: &mut Value, slot: usize, value: usize) {
    run["measurements"][slot]["value"] = value.into();
}

fn heat(run: &mut Value, slot: usize, value: usize) {
    run["readings"][slot]["spans"][1]["temperature_celsius"]["max"] = value.into();
}

#[test]
fn ten_runs_of_eight_cards_are_eight_cards() {
    let host = days(10, |_, _, _| {});
    for flags in ["", "--job any"] {
        assert_has(
            &host.json(&format!("fleet results {flags}"), 0),
            json!({
                "devices": 8, "groups.0.figures.0.devices": 8, "warnings": [],
                "history.runs": 10, "history.devices": 8, "history.trends": [], "history.moves": [],
            }),
        );
    }
    assert_eq!(host.json("fleet results/3", 0)["history"], Value::Null);
}

#[test]
fn trends_are_shown_in_every_format_and_follow_a_card_into_another_node() {
    let host = days(10, |day, node, run| {
        match (node, day > 5) {
            (1, false) => speed(run, 2, 720 - 8 * day),
            (1, true) => put(run, 2, "20"),
            (_, true) => {
                put(run, 0, "12");
                speed(run, 0, 720 - 8 * day);
            }
            _ => {}
        }
        if node == 1 {
            heat(run, 1, 62 + day);
            run["readings"][3]["ecc_corrected_errors"] = day.saturating_sub(7).pow(3).into();
        }
    });
    let fleet = host.json("fleet results", 1);
    let expected = [
        "n1 nvidia:3 gathering-errors",
        "n1 nvidia:1 getting-hotter",
        "n2 nvidia:0 getting-slower",
    ];
    assert_eq!(suspects(&fleet), expected);
    assert_has(
        &fleet,
        json!({
            "suspects.2.serial": "1650012", "history.trends.0.uuid": "GPU-12", "history.trends.0.now": 640.0,
            "history.trends.0.runs.0.host": "n1", "history.trends.0.runs.9.host": "n2",
        }),
    );
    assert_eq!(column(&fleet["history"]["moves"], "to.host"), json!(["n2", "n1"]));
    let shown = [
        "gemm has fallen",
        "it was n1 nvidia:2 before",
        "36 ECC errors in 3 of its last 3",
        "▁▁▁▁▁▁▁▁▃█",
        "Moved card",
    ];
    for format in ["table", "markdown", "html"] {
        assert_mentions(
            host.run(&format!("fleet results --format {format}")).expect(1).out,
            &shown,
        );
    }
    assert_eq!(
        host.run("fleet results --format html").out.matches("<polyline class=\"bad\"").count(),
        3
    );
    host.json("fleet results --allow getting-slower,getting-hotter,gathering-errors", 0);
    // Later jobs are no history of an earlier one.
    assert_eq!(host.json("fleet results --job 4", 0)["history"]["runs"], 4);
}

#[test]
fn what_all_cards_share_is_a_warning_and_accuses_none() {
    let host = days(10, |day, _, run| {
        (0..4).for_each(|slot| speed(run, slot, if day > 6 { 600 } else { 700 }))
    });
    let fleet = host.json("fleet results", 0);
    assert_eq!(column(&fleet["warnings"], "code"), json!(["common-trend"]));
    assert_mentions(&fleet["warnings"][0]["message"], &["gemm has fallen by 14% in 10 runs"]);
}

#[test]
fn card_without_peers_has_its_trend_shown_and_is_no_suspect() {
    let host = days(10, |day, node, run| {
        run["results"] = json!([run["results"][0]]);
        speed(run, 0, if node == 1 { 720 - 12 * day } else { 700 });
    });
    let expected =
        json!({"history.trends.0.code": "getting-slower", "history.trends.0.stands_out": false});
    assert_has(&host.json("fleet results", 0), expected);
}

#[test]
fn change_that_is_not_the_cards_is_no_trend() {
    let causes: [fn(&mut Value); 4] = [
        |run| put(run, 0, "new"),
        |run| run["settings"] = json!({"duration_seconds": 3600}),
        |run| run["warnings"] = json!([{"code": "other-process", "message": "nvidia:0 was used"}]),
        |run| run["results"][0]["device"]["power_limit_watts"] = 600.into(),
    ];
    let with = |cause: fn(&mut Value)| {
        days(8, move |day, node, run| {
            if node == 1 && day > 4 {
                speed(run, 0, 650);
                cause(run);
            }
        })
    };
    assert_eq!(suspects(&with(|_| {}).json("fleet results", 1)), ["n1 nvidia:0 getting-slower"]);
    for cause in causes {
        assert_eq!(with(cause).json("fleet results", 0)["history"]["trends"], json!([]));
    }
}

#[test]
fn card_that_is_shared_in_every_run_is_still_followed() {
    let host = days(8, |day, node, run| {
        run["warnings"] = json!([{"code": "other-process", "message": "nvidia:0 was used"}]);
        speed(run, 0, if node == 1 && day > 4 { 650 } else { 700 });
    });
    let trend = json!({"history.trends.0.host": "n1", "history.trends.0.stands_out": false});
    assert_has(&host.json("fleet results", 0), trend);
}

#[test]
fn cards_that_share_an_identity_are_told_apart_by_their_slots() {
    let host = days(6, |day, node, run| {
        (0..4).for_each(|slot| put(run, slot, "unknown"));
        if node == 1 && day > 3 {
            speed(run, 2, 650);
        }
    });
    let fleet = host.json("fleet results", 1);
    assert_eq!(suspects(&fleet), ["n1 nvidia:2 getting-slower"]);
    assert_has(&fleet, json!({"devices": 8, "history.moves": []}));
}

#[test]
fn intel_uuid_of_another_host_is_another_card() {
    let host = days(2, |_, _, run| {
        for slot in 0..4 {
            put(run, slot, &slot.to_string());
            run["results"][slot]["device"]["serial"] = Value::Null;
        }
        *run = serde_json::from_str(&run.to_string().replace("nvidia", "intel")).unwrap();
    });
    let fleet = host.json("fleet results/1/n1.json results/2/n2.json --job any", 0);
    assert_has(&fleet, json!({"devices": 8, "history": null}));
}

#[test]
fn machines_that_share_a_name_do_not_hide_each_others_cards() {
    let host = days(1, |_, node, run| {
        run["host"] = "localhost".into();
        speed(run, node, 300);
    });
    let expected = ["localhost nvidia:1 slow", "localhost nvidia:2 slow"];
    assert_eq!(suspects(&host.json("fleet results", 1)), expected);
}

#[test]
fn every_job_together_keeps_old_failures_and_judges_the_cards_that_are_there_now() {
    let host = days(2, |day, node, run| match (day, node) {
        (1, 1) => {
            run["results"][0]["verdict"] = "fail".into();
            speed(run, 0, 100);
        }
        (2, 1) => put(run, 0, "new"),
        (2, 2) => drop(run["results"].as_array_mut().unwrap().pop()),
        _ => {}
    });
    let fleet = host.json("fleet results --job any", 1);
    assert_eq!(suspects(&fleet), ["n1 nvidia:0 failed", "n2 null fewer-devices"]);
    assert_has(&fleet, json!({"suspects.0.uuid": "GPU-10", "devices": 7}));
}
