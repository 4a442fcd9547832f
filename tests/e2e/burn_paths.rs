//! `burn --tests link` on simulated links, and on PoCL.

use serde_json::{Value, json};

use crate::machine::{assert_has, h100s, hip, mixed};
use crate::program::{Host, assert_mentions, column};
use crate::simulators::pocl;

/// Copies of 64 KiB, whose speed is not judged at the rates of real links.
const QUICK: &str = "burn --tests link -s 128 -i 3";

/// H100s on NVSwitches, two below each PCIe switch.
fn node(cards: usize) -> Option<Host> {
    let host = h100s(cards)?;
    for card in 0..cards {
        let bus = 0x20 + 0x10 * (card / 2);
        let bridges = [(bus, 1), (bus + 1, 0), (bus + 2, card % 2)]
            .map(|(bus, slot)| format!("0000:{bus:02x}:0{slot}.0"));
        let pci = format!("0000:{:02x}:00.0", 0x11 + card);
        host.plug(&pci, 0, &bridges.each_ref().map(String::as_str));
        host.design_link(&pci, 16, "32.0");
        host.nvlinks(card, "s");
        host.set(&format!("nvidia/{card}/processes"), "");
        (0..cards).for_each(|to| host.set(&format!("nvidia/{card}/to_{to}"), "22000"));
    }
    Some(host)
}

fn path<'a>(run: &'a Value, from: &str, to: &str, traffic: &str) -> &'a Value {
    let end = |name: &str| if name == "host" { Value::Null } else { json!(name) };
    let mut paths = run["links"]["paths"].as_array().unwrap().iter();
    paths
        .find(|it| it["from"] == end(from) && it["to"] == end(to) && it["traffic"] == traffic)
        .unwrap()
}

fn rate(path: &Value) -> f64 {
    (10.0 * path["gigabytes_per_second"].as_f64().unwrap()).round() / 10.0
}

fn codes(run: &Value) -> Value {
    column(&run["results"], "code")
}

#[test]
fn every_path_is_measured_each_way_and_both_ways() {
    let Some(host) = node(3) else { return };
    host.set("nvidia/2/to_0", "21000");
    host.set("nvidia/1/to_host", "47000");
    let run = host.json(QUICK, 0);
    let paths = &run["links"]["paths"];
    assert_eq!(column(paths, "state"), json!(vec!["ok"; 6 + 6 + 6 + 6]));
    assert_eq!(column(paths, "checked"), json!(vec![4; 24]));
    let rates = [
        ("nvidia:2", "nvidia:0", "alone"),
        ("nvidia:0", "nvidia:2", "alone"),
        ("nvidia:2", "nvidia:0", "both-ways"),
        ("nvidia:1", "host", "alone"),
        ("host", "nvidia:1", "all-at-once"),
    ];
    assert_eq!(
        rates.map(|(from, to, with)| rate(path(&run, from, to, with))),
        [21.0, 22.0, 21.0, 47.0, 50.0]
    );
    assert_has(
        path(&run, "nvidia:0", "nvidia:1", "alone"),
        json!({"route": "nvswitch", "direct": true}),
    );
    assert_eq!(column(&run["unapplied"], "code").to_string().matches("slow-link").count(), 3);
    assert_eq!((run["measurements"].as_array().unwrap().len(), &run["notes"]), (9, &json!([])));
}

#[test]
fn copies_that_arrive_as_zeros_stale_or_changed_fail_their_link() {
    for (fault, words) in [
        ("zeros", "had zeros in every word"),
        ("stale", "left stale data in every word"),
        ("corrupts", "changed 1 word"),
    ] {
        let Some(host) = node(3) else { return };
        host.set("nvidia/2/to_1", format!("22000 {fault}"));
        let run = host.json(QUICK, 1);
        assert_eq!(codes(&run), json!([null, "bad-transfer", "bad-transfer"]), "{fault}");
        let reason = &run["results"][1]["reason"];
        assert_mentions(
            reason,
            &[
                "the link between nvidia:1 and nvidia:2",
                "from nvidia:2 to nvidia:1",
                "4 of 4",
                words,
            ],
        );
        assert_eq!(path(&run, "nvidia:1", "nvidia:2", "alone")["state"], "ok");
    }
}

mod heavy {
    use super::*;

    /// Copies of 6 MiB take over 100 µs on every link.
    const TIMED: &str = "burn --tests link -s 1280 -i 3";

    #[test]
    fn one_slow_direction_names_its_link_and_may_be_allowed() {
        let Some(host) = node(3) else { return };
        host.set("nvidia/0/to_2", "15400");
        host.set("nvidia/2/field38", "+1");
        let run = host.json(&format!("{TIMED} -o run.json --html run.html"), 1);
        assert_eq!(codes(&run), json!(["slow-link", null, "link-errors"]));
        assert_eq!(run["results"][2]["checks"]["code"], "slow-link");
        let words =
            ["between nvidia:0 and nvidia:2", "15.4 GB/s, 30% below the 22.0", "nvidia:2 counted"];
        assert_mentions(&run["results"][0]["reason"], &words);
        assert_eq!(path(&run, "nvidia:0", "nvidia:2", "alone")["checked"], 8);
        assert_mentions(host.run("report run.json").out, &["!15.4", "! is slow", "host, all"]);
        let page = std::fs::read_to_string(host.path("run.html")).unwrap();
        assert_eq!(page.matches("<rect class=\"bad\"").count(), 2);
        assert_mentions(host.run("fleet run.json").expect(1).out, &["nvidia:0", "nvidia:2"]);

        host.remove("machine/nvidia/2/field38");
        let allowed = host.json(&format!("{TIMED} --allow slow-link"), 0);
        assert_eq!(allowed["warnings"][0]["code"], "slow-link");
    }

    #[test]
    fn link_trained_at_half_width_names_its_card() {
        let Some(host) = node(3) else { return };
        host.fill("machine/nvidia/1", "width 8\nfrom_host 25000\nto_host 25000");
        let run = host.json(TIMED, 1);
        assert_eq!(codes(&run), json!([null, "slow-link", null]));
        assert_mentions(
            &run["results"][1]["reason"],
            &["between nvidia:1 and the host", "2 slow paths", "x8, not x16"],
        );

        // A monitor has only opened the cards, and explains nothing.
        (0..2).for_each(|card| host.set(&format!("nvidia/{card}/processes"), "4242 4096"));
        assert_mentions(codes(&host.json(TIMED, 1)), &["slow-link"]);

        host.set("nvidia/0/processes", "4242 2000000000");
        host.set("nvidia/1/processes", "4242 2000000000");
        assert_mentions(column(&host.json(TIMED, 0)["warnings"], "code"), &["slow-link"]);
    }

    #[test]
    fn busy_card_outside_the_test_excuses_pcie_but_not_nvlink() {
        let Some(host) = node(3) else { return };
        host.set("nvidia/2/processes", "4242 2000000000");
        host.set("nvidia/1/to_host", "25000");
        assert_eq!(host.json(&format!("{TIMED} -d 0,1"), 0)["warnings"][0]["code"], "slow-link");
        host.set("nvidia/1/to_host", "50000");
        host.set("nvidia/1/to_0", "11000");
        assert_eq!(codes(&host.json(&format!("{TIMED} -d 0,1"), 1)), json!(vec!["slow-link"; 2]));
    }

    #[test]
    fn lone_card_is_held_to_its_link_and_its_pairs_are_listed_as_skipped() {
        let Some(host) = node(1) else { return };
        assert_mentions(
            host.run(TIMED).expect(0).out,
            &["nvidia:0 link device-to-device: skipped"],
        );
        host.set("nvidia/0/from_host", "12000");
        assert_mentions(
            &host.json(TIMED, 1)["results"][0]["reason"],
            &["under a third of its link's 63.0"],
        );
    }

    #[test]
    fn shared_switch_shows_when_all_copy_at_once_and_fails_nothing() {
        let Some(host) = node(3) else { return };
        (0..2).for_each(|card| host.set(&format!("nvidia/{card}/switch"), "1 52000"));
        let run = host.json("burn --tests link -s 128 -i 9", 0);
        let at_once = |card| rate(path(&run, "host", card, "all-at-once"));
        assert_eq!(["nvidia:0", "nvidia:1", "nvidia:2"].map(at_once), [26.0, 26.0, 50.0]);
        assert_mentions(
            &run["notes"],
            &["shared-link", "nvidia:0-1", "52.0%", "switch at 0000:21:00.0"],
        );
    }

    #[test]
    fn dead_link_ends_at_the_timeout_and_the_other_paths_are_still_tested() {
        for fault in ["hangs", "faults"] {
            let Some(host) = node(3) else { return };
            host.set("nvidia/0/to_1", format!("22000 {fault}"));
            let run = host.json(&format!("{QUICK} --stall-timeout 3"), 1);
            assert_eq!(codes(&run), json!(["dead-link", "dead-link", null]), "{fault}");
            let states =
                [("nvidia:0", "nvidia:1"), ("nvidia:1", "nvidia:0"), ("nvidia:1", "nvidia:2")]
                    .map(|(from, to)| path(&run, from, to, "alone")["state"].clone());
            assert_eq!(states, ["dead", "ok", "ok"]);
        }
    }

    #[test]
    fn card_that_is_bad_with_all_its_partners_is_named_alone() {
        let Some(host) = node(4) else { return };
        for fault in ["corrupts", "faults"] {
            [0, 1, 3].iter().for_each(|card| {
                host.set(&format!("nvidia/{card}/to_2"), format!("22000 {fault}"))
            });
            let run = host.json(QUICK, 1);
            assert_eq!(column(&run["results"], "verdict"), json!(["pass", "pass", "fail", "pass"]));
            assert_mentions(&run["results"][2]["reason"], &["nvidia:2 explains"]);
        }
    }

    #[test]
    fn bad_memory_fails_its_card_and_no_link() {
        let Some(host) = node(2) else { return };
        for value in 0..2 {
            host.set("nvidia/1/stuck", format!("0x4000 5 {value}"));
            assert_eq!(
                codes(&host.json(&format!("{QUICK} --seed 1"), 1)),
                json!([null, "bad-memory"])
            );
        }
    }

    #[test]
    fn zeros_between_all_cards_fail_the_machine_and_no_card() {
        let Some(host) = h100s(3) else { return };
        for (from, to) in (0..3).flat_map(|from| (0..3).map(move |to| (from, to))) {
            host.set(&format!("nvidia/{from}/to_{to}"), "22000 zeros");
        }
        let run = host.json(QUICK, 1);
        assert_eq!(column(&run["results"], "verdict"), json!(vec!["inconclusive"; 3]));
        assert_has(&run["failures"][0], json!({"code": "bad-transfer", "owner": "host"}));
        assert_mentions(&run["failures"][0]["remedy"], &["ACS", "iommu"]);
    }

    #[test]
    fn copies_to_and_from_the_host_are_checked_where_they_land() {
        for (file, fault) in [("to_host", "stale"), ("to_host", "corrupts"), ("from_host", "stale")]
        {
            let Some(host) = node(2) else { return };
            host.set(&format!("nvidia/1/{file}"), format!("50000 {fault}"));
            assert_eq!(
                codes(&host.json(QUICK, 1)),
                json!([null, "bad-transfer"]),
                "{file} {fault}"
            );
        }
        // The last copy of a path is checked after the others have ended.
        let Some(host) = node(1) else { return };
        for (file, number) in [("bad_upload", 1), ("bad_upload", 4), ("bad_download", 4)] {
            host.set(&format!("nvidia/0/{file}"), number.to_string());
            assert_mentions(
                &host.json(QUICK, 1)["results"][0]["reason"],
                &["1 of 4 copies was wrong"],
            );
            host.remove(&format!("machine/nvidia/0/{file}"));
        }
    }

    #[test]
    fn what_is_not_the_links_fault_is_no_failure_and_no_pass() {
        let cases = [
            ("to_1", "22000 refuses", "cannot-compute"),
            ("blind_from", "1", "checker-blind"),
            ("context", "!46", "cannot-start"),
        ];
        for (file, value, code) in cases {
            let Some(host) = node(2) else { return };
            host.set(&format!("nvidia/0/{file}"), value);
            assert_eq!(codes(&host.json(QUICK, 3))[0], code);
        }
        assert_eq!(
            codes(&Host::new().json(&format!("{QUICK} -d cpu"), 3)),
            json!(["not-applicable"])
        );
    }

    #[test]
    fn copies_without_peer_access_are_staged_and_the_reason_is_given() {
        let Some((host, hip)) = mixed().zip(hip()) else { return };
        let host = host.with_library(hip);
        host.wire_mixed();
        host.set("nvidia/1/no_peers", "");
        let run = host.json(&format!("{QUICK} -d nvidia,amd"), 0);
        let pairs = [("nvidia:0", "nvidia:1"), ("amd:1", "nvidia:0"), ("amd:0", "amd:1")];
        assert_eq!(
            pairs.map(|(from, to)| path(&run, from, to, "both-ways")["direct"].clone()),
            [false, false, true]
        );
        assert_eq!(rate(path(&run, "amd:1", "nvidia:0", "alone")), 25.0);
        assert_mentions(
            &run["notes"],
            &["4 pairs among", "different vendors", "nvidia:0 and nvidia:1 have no peer access"],
        );
        host.set("amd/1/from_host", "50000 corrupts");
        assert_eq!(
            codes(&host.json(&format!("{QUICK} -d nvidia,amd"), 1)),
            json!([null, null, null, "bad-transfer"])
        );
    }

    #[test]
    fn mig_instances_copy_only_with_the_host() {
        let Some(host) = h100s(1) else { return };
        (0..2).for_each(|slot| {
            host.add_mig(0, slot, &format!("MIG-0000000{slot}-0000-0000-0000-000000000000"))
        });
        let run = host.json(QUICK, 0);
        assert_eq!(column(&run["links"]["paths"], "state"), json!(vec!["ok"; 8]));
        assert_mentions(&run["skipped"][1], &["no process can see it beside another"]);
    }

    #[test]
    fn every_planted_fault_is_found() {
        let Some(host) = node(2) else { return };
        for fault in ["bit-flip", "wrong-value", "nan", "skipped-write", "crash", "hang"] {
            let run = host.json(&format!("{QUICK} --stall-timeout 3 --inject {fault}@nvidia:1"), 1);
            assert_eq!(column(&run["results"], "verdict"), json!(["pass", "fail"]), "{fault}");
            assert_mentions(&run["results"][1]["reason"], &["planted"]);
        }
    }

    #[test]
    fn fail_fast_ends_at_the_first_bad_path() {
        let Some(host) = node(2) else { return };
        host.set("nvidia/0/from_host", "50000 zeros");
        let run = host.json(&format!("{QUICK} --fail-fast"), 1);
        assert_eq!(column(&run["results"], "verdict"), json!(["fail", "inconclusive"]));
        assert_eq!(path(&run, "host", "nvidia:1", "alone")["state"], "untested");
    }

    #[test]
    fn compare_finds_a_link_that_has_become_slower() {
        let Some(host) = node(2) else { return };
        host.run("burn --tests link -s 128 -i 9 -o before.json").expect(0);
        host.set("nvidia/1/to_host", "30000");
        host.run("burn --tests link -s 128 -i 9 -o after.json").expect(0);
        assert_mentions(
            host.run("compare before.json after.json").out,
            &["device-to-host", "30.0", "50.0"],
        );
    }

    #[test]
    fn real_opencl_runtime_copies_with_the_host_and_between_its_devices() {
        let Some(host) = pocl("pthread basic") else { return };
        let run = host.json("burn --tests link -d opencl -s 512 -i 4", 0);
        assert_eq!(column(&run["links"]["paths"], "state"), json!(vec!["ok"; 12]));
        assert_eq!(column(&run["links"]["paths"], "checked"), json!(vec![5; 12]));
        assert_mentions(&run["notes"], &["OpenCL has none"]);
        host.json("burn --tests link -d opencl:0 -s 512 -i 4 --inject skipped-write", 1);
    }
}
