//! Peers and floors. A simulated card's `microseconds` is the time that its events give a product.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::burn_endings::under_way;
use crate::burn_gpus::{nvidia, verdicts};
use crate::burn_health::{triage, unapplied, warnings};
use crate::machine::assert_has;
use crate::program::{Host, assert_mentions, signal, status_of, until};

const LONG_ENOUGH: &str = "burn 5.5 -s 16 --no-autotune";

fn taking(microseconds: &[u32]) -> Option<Host> {
    let host = nvidia(microseconds.len())?;
    for (card, time) in microseconds.iter().enumerate() {
        host.set(&format!("nvidia/{card}/microseconds"), time.to_string());
    }
    Some(host)
}

#[test]
fn card_beyond_the_tolerance_is_named_and_a_fast_one_fails_nobody() {
    let Some(host) = taking(&[1000, 1100, 1200, 700, 1000, 1000]) else { return };
    let run = host.json(LONG_ENOUGH, 1);
    assert_eq!(verdicts(&run), json!(["pass", "pass", "fail", "pass", "pass", "pass"]));
    assert_has(
        &run["results"][2],
        json!({"faults.0.kind": "slow", "faults.0.code": "below-peers"}),
    );
    assert_mentions(&run["results"][2]["reason"], &["16.7% below"]);
    assert_eq!(
        verdicts(&host.json(&format!("{LONG_ENOUGH} -d 0,1,2 --tolerance 20%"), 0)),
        json!(vec!["pass"; 3])
    );
}

#[test]
fn slower_card_of_another_kind_or_with_another_user_passes() {
    let Some(host) = taking(&[1000, 1000, 2000, 2000, 2000, 2000]) else { return };
    host.set("nvidia/2/name", "NVIDIA H100 PCIe");
    host.set("nvidia/3/power_limit", "350000");
    host.set("nvidia/4/memory", "42520809984 0");
    host.set("nvidia/5/processes", "4242 536870912 5151 9000000000");
    let run = host.json(LONG_ENOUGH, 0);
    assert!(warnings(&run, "no-peers").starts_with("nvidia:3 has another power limit"));
    assert_mentions(warnings(&run, "maybe-slow"), &["nvidia:5 fp32", "another process used it"]);
}

#[test]
fn run_that_is_too_short_or_too_small_only_warns() {
    let Some(host) = taking(&[1000, 2000]) else { return };
    assert_mentions(
        warnings(&host.json("burn -s 16 -i 50", 0), "maybe-slow"),
        &["nvidia:1", "too short"],
    );
    let Some(host) = taking(&[10, 20]) else { return };
    assert_mentions(warnings(&host.json(LONG_ENOUGH, 0), "maybe-slow"), &["nvidia:1", "too small"]);
}

#[test]
fn card_whose_dense_digests_differ_from_the_majoritys_gets_a_warning() {
    let Some(host) = nvidia(3) else { return };
    host.set("nvidia/1/rounding", "truncate");
    let differ = |devices| {
        warnings(&host.json(&format!("burn -s 48 -i 3 -p fp16 -d {devices}"), 0), "digests-differ")
    };
    assert_eq!(
        differ("all"),
        "nvidia:1 fp16 has other checksums than 2 of its 2 peers, so it rounds differently"
    );
    assert_eq!(differ("0,2"), "");
    assert_mentions(differ("0,1"), &["nvidia:0", "nvidia:1"]);
}

#[test]
fn floor_holds_for_each_precision_or_for_the_one_named() {
    // Size 80 in 1024 µs is 0.001 TFLOP/s.
    let Some(host) = taking(&[1024]) else { return };
    let under = |floors, status| {
        verdicts(&host.json(&format!("burn -s 80 -i 3 -p fp32,fp16 --min-tflops {floors}"), status))
    };
    assert_eq!(under("0.00099", 0), json!(["pass", "pass"]));
    assert_eq!(under("0.00101", 1), json!(["fail", "fail"]));
    assert_eq!(under("FP16=0.00101,0.00099", 1), json!(["pass", "fail"]));
}

#[test]
fn fast_start_does_not_carry_a_card_over_the_floor() {
    // Size 64 in 512 µs is 0.001024 TFLOP/s.
    let Some(host) = taking(&[128]) else { return };
    let running = under_way(&host, "8 --no-autotune --min-tflops 0.00103");
    host.set("nvidia/0/microseconds", "512");
    let result = &running.end().expect(1).json()["results"][0];
    assert!(result["tflops"].as_f64() > Some(0.00103), "{result}");
    assert_eq!(result["faults"][0]["code"], "below-floor");
}

/// Cards with one SM, which size 304 fills in fp32. At 1980 MHz, a product takes 111 µs at the peak.
fn small_cards(microseconds: &[u32]) -> Option<Host> {
    let host = taking(microseconds)?;
    for card in 0..microseconds.len() {
        host.fill(&format!("machine/nvidia/{card}"), "compute_units 1\nprocesses\npower 690000");
    }
    Some(host)
}

/// Long enough however busy the machine is.
fn large_products(host: &Host, size: &str, flags: &str, status: i32) -> Value {
    let mut runs = ["6", "24"].into_iter().map(|seconds| {
        host.run(&format!("burn {seconds} -s {size} --warmup 0 --no-autotune --json {flags}"))
    });
    let has_enough = |run: &Value| {
        run["results"]
            .as_array()
            .unwrap()
            .iter()
            .all(|result| result["checked"].as_u64() >= Some(10))
    };
    runs.find(|ended| has_enough(&ended.json())).unwrap().expect(status).json()
}

#[test]
fn cards_far_below_their_peak_fail_even_if_all_are_alike_unless_the_run_cannot_show_it() {
    let Some(host) = small_cards(&[600, 600, 500, 600, 600]) else { return };
    host.set("nvidia/3/name", "NVIDIA H20");
    host.set("nvidia/4/processes", "5151 9000000000");
    let run = large_products(&host, "304", "--tolerance 50", 1);
    let slow = "below-peak card rerun";
    assert_eq!(triage(&run), json!([slow, slow, "pass", "pass", "pass"]));
    assert_mentions(&run["results"][0]["reason"], &["where its peak at 1980 MHz is 0.507"]);
    assert_mentions(warnings(&run, "maybe-slow"), &["own peak is not known", "another process"]);
}

#[test]
fn card_that_nears_neither_its_power_limit_nor_its_datasheet_was_not_tested() {
    // Each is near its peak at the clock that it is stuck at.
    let Some(host) = small_cards(&[700; 4]) else { return };
    (0..4)
        .for_each(|card| host.fill(&format!("machine/nvidia/{card}"), "clock1 345\npower 140000"));
    host.set("nvidia/1/power", "530000");
    host.set("nvidia/2/reasons", "0x4");
    host.set("nvidia/3/power_limit", "!3");
    let run = large_products(&host, "304", "", 3);
    assert_eq!(triage(&run), json!(["low-power setup rerun", "pass", "pass", "pass"]));
    assert_mentions(&run["results"][0]["reason"], &["at most 20% of its power limit"]);
    assert_eq!(unapplied(&run), json!(["nvidia:3 low-power"]));

    let small = host.json("burn -d 0 -s 16 -i 1", 0);
    assert_eq!(unapplied(&small), json!(["nvidia:0 below-peak", "nvidia:0 low-power"]));
}

mod heavy {
    use super::*;

    #[test]
    fn time_spent_suspended_is_neither_load_nor_slowness() {
        let (host, pause) = (Host::new(), std::time::Duration::from_secs(4));
        for test in ["gemm", "memory"] {
            let start = std::time::Instant::now();
            let running = under_way(&host, &format!("4 -d cpu --tests {test} --memory 1M"));
            signal(running.pid(), Signal::TSTP);
            until("it stops", || (status_of(running.pid())?.0 == 'T').then_some(()));
            std::thread::sleep(pause);
            signal(running.pid(), Signal::CONT);
            let run = running.end().expect(0).json();
            host.remove("run.json");

            let (figure, ran) = (|value: &Value| value.as_f64().unwrap(), start.elapsed() - pause);
            assert!(figure(&run["suspended_seconds"]) >= pause.as_secs_f64());
            let (loaded, activity) = (figure(&run["results"][0]["seconds"]), &run["activity"][0]);
            assert!((4.0..=ran.as_secs_f64()).contains(&loaded), "{loaded} s of {ran:?}");
            assert!(
                figure(&activity["seconds"]).max(figure(&activity["busy_seconds"]))
                    <= ran.as_secs_f64()
            );
        }
    }

    #[test]
    fn oblong_product_is_held_against_the_peak_unless_it_is_narrow() {
        let Some(host) = small_cards(&[1000]) else { return };
        let oblong = large_products(&host, "512x512x128", "", 1);
        assert_eq!(triage(&oblong), json!(["below-peak card rerun"]));
        let narrow = large_products(&host, "512x64x1024", "", 0);
        assert_eq!(unapplied(&narrow), json!(["nvidia:0 below-peak", "nvidia:0 low-power"]));
    }
}
