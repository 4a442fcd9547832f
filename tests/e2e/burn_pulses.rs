//! `burn --tests pulse`.

use serde_json::json;

use crate::machine::{assert_has, cublas, h100s};
use crate::program::{Host, Running, assert_mentions, column, until};

fn gpus(count: usize) -> Option<Host> {
    Some(h100s(count)?.with_library(cublas()?))
}

mod heavy {
    use super::*;

    /// A burn whose journal shows that it is pulsing.
    fn pulsing(host: &Host, flags: &str) -> Running {
        let running = host.start(&format!("burn 6 --tests pulse -s 32 --json -o run.json {flags}"));
        let journals = host.path("state/accelkit/journals");
        let has_period = || {
            let folders = std::fs::read_dir(&journals).ok()?.flatten();
            let mut files = folders.flat_map(|folder| folder.path().read_dir().unwrap().flatten());
            std::fs::read_to_string(files.next()?.path())
                .ok()
                .filter(|it| it.contains("at a period of"))
        };
        until("the first period begins", has_period);
        running
    }

    #[test]
    fn devices_go_through_the_sweep_together_with_every_product_checked() {
        let Some(host) = gpus(2) else { return };
        let run = host.json("burn --tests pulse -s 32 -i 4 -o run.json", 0);
        // The shortest period depends on this machine's speed.
        let [.., before, last] = &run["pulses"]["periods"].as_array().unwrap()[..] else {
            panic!()
        };
        assert_eq!([&before["milliseconds"], &last["milliseconds"]], [64.0, 128.0]);
        assert!(
            last["pulses"].as_u64() > Some(0) && last["rising"]["median_microseconds"].is_f64()
        );
        assert_has(
            &run["results"][1],
            json!({"test": "pulse", "params.precision": "bf16", "proof": "exact", "tflops": null}),
        );
        assert!(run["results"][0]["seconds"].as_f64() > Some(4.0 * 0.064 + 3.5 * 0.128));
        assert_mentions(
            host.run("report run.json --details").out,
            &["to 128 ms", "rose within", "Rise skew"],
        );
    }

    #[test]
    fn wrong_product_or_a_lost_device_in_a_pulse_fails_that_device_alone() {
        for (file, code) in [("flip_at", "wrong-value"), ("vanish_at", "device-lost")] {
            let Some(host) = gpus(2) else { return };
            host.set(&format!("nvidia/1/{file}"), "40");
            let run = host.json("burn --tests pulse -s 32 -i 4 --no-autotune", 1);
            assert_eq!(column(&run["results"], "code"), json!([null, code]));
            assert!(run["results"][1]["checked"].as_u64() > Some(0));
            assert_mentions(column(&run["pulses"]["periods"], "milliseconds"), &["128"]);
        }
    }

    #[test]
    fn brake_that_only_a_counter_shows_fails_and_the_swing_is_reported() {
        let Some(host) = gpus(2) else { return };
        (0..2).for_each(|card| {
            host.fill(&format!("machine/nvidia/{card}"), "field271 5000000\npower 100000")
        });
        let running = pulsing(&host, "");
        host.set("nvidia/1/field271", "7000000");
        (0..2).for_each(|card| host.set(&format!("nvidia/{card}/power"), "650000"));
        let run = running.end().expect(1).json();
        assert_eq!(column(&run["results"], "code"), json!([null, "power-brake"]));
        assert_mentions(&run["results"][1]["reason"], &["for 2.00 ms", "at a period of"]);
        assert_eq!(column(&run["pulses"]["power"], "swing_watts"), json!([550.0, 550.0, 1100.0]));
    }

    #[test]
    fn brake_that_a_flag_shows_fails_unless_it_is_allowed() {
        let Some(host) = gpus(1) else { return };
        host.set("nvidia/0/reasons", "0x80");
        assert_eq!(
            host.json("burn --tests pulse -s 32 -i 2", 1)["results"][0]["code"],
            "power-brake"
        );
        assert_mentions(
            &host.json("burn --tests pulse -s 32 -i 2 --allow power-brake", 0)["warnings"],
            &["power-brake"],
        );
    }

    #[test]
    fn device_that_gets_too_hot_is_stopped_and_the_other_goes_on() {
        let Some(host) = gpus(2) else { return };
        let running = pulsing(&host, "--max-temp 90");
        host.set("nvidia/0/temperature", "95");
        let run = running.end().expect(1).json();
        assert_eq!(column(&run["results"], "code"), json!(["max-temp", null]));
    }

    #[test]
    fn machine_that_dies_in_a_pulse_is_told_of_with_the_period() {
        let Some(host) = gpus(2) else { return };
        drop(pulsing(&host, ""));
        assert_mentions(host.run("doctor").out, &["the pulse test, at a period of"]);
    }

    #[test]
    fn processor_is_pulsed_too_and_a_planted_fault_is_found() {
        let host = Host::new();
        assert_eq!(
            host.json("burn --tests pulse -d cpu -s 64 -i 2", 0)["pulses"]["periods"][0]["rising"],
            json!(null)
        );
        let run = host.json("burn --tests pulse -d cpu -s 64 -i 2 --inject bit-flip", 1);
        assert_mentions(&run["results"][0]["reason"], &["1 of", "planted"]);
    }
}
