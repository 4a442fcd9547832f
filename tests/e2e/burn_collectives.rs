//! `--tests collective` within one node.

use serde_json::{Value, json};

use crate::program::{Host, assert_mentions, column};

pub const BURN: &str = "burn --tests collective -i 1 --memory 512K";

/// Each result's code, which is null for a pass.
pub fn codes(run: &Value) -> Value {
    column(&run["results"], "code")
}

#[test]
fn one_device_alone_is_no_pass() {
    let run = Host::new().json(&format!("{BURN} -d cpu"), 3);
    assert_eq!(codes(&run), json!(["not-applicable"]));
}

#[test]
fn rendezvous_without_the_test_is_refused() {
    let ended = Host::new().run("burn -d cpu --rendezvous shared").expect(2);
    assert_mentions(ended.err, &["--rendezvous is for the collective test"]);
}

pub mod heavy {
    use accelkit_test_support::{cached, need, present};

    use super::*;
    use crate::burn_gpus::amd;
    use crate::machine::{assert_has, h100s, nccl, rccl};
    use crate::program::BINARY;
    use crate::simulators::pocl;

    pub fn with_nccl(count: usize) -> Option<Host> {
        Some(h100s(count)?.with_library(nccl()?))
    }

    /// The real one, as a Python environment has it. It needs a network of its own.
    pub fn with_oneccl(host: Host) -> Option<Host> {
        Some(host.with("VIRTUAL_ENV", present(cached("oneccl"))?).with("CCL_KVS_IFACE", "lo"))
    }

    /// Every hang is found in a few seconds.
    pub fn impatient(host: Host) -> Host {
        host.with("ACCELKIT_START_TIMEOUT", "5")
    }

    #[test]
    fn both_vendors_libraries_give_exact_answers_and_the_bandwidths_of_nccl_tests() {
        let with_rccl = amd(90402).zip(rccl()).map(|(host, library)| host.with_library(library));
        let (Some(nvidia), Some(amd)) = (with_nccl(3), with_rccl) else { return };
        nvidia.set("nvidia/1/ccl_speed", "120");
        for (host, library, ranks, speed) in
            [(nvidia, "NCCL 2.28.9", 3.0, 120.0), (amd, "RCCL 2.13.4", 2.0, 400.0)]
        {
            let run = host.json(&format!("{BURN} -o run.json"), 0);
            assert_has(
                &run["results"][1],
                json!({"engine": library, "proof": "exact", "checked": 128}),
            );
            let figures = run["collectives"][0]["figures"].as_array().unwrap();
            assert_eq!(figures.len(), 8);
            for figure in figures {
                let number = |name: &str| figure[name].as_f64().unwrap();
                let algorithm = number("bytes") / number("microseconds") / 1e3;
                let trips = if figure["operation"] == "all_reduce" { 2.0 } else { 1.0 };
                let expected = [algorithm, algorithm * trips * (ranks - 1.0) / ranks, speed];
                let found = ["algorithm", "bus", "bus"]
                    .map(|it| number(&format!("{it}_gigabytes_per_second")));
                assert!(
                    found.iter().zip(expected).all(|(a, b)| (a / b - 1.0).abs() < 1e-3),
                    "{figure}"
                );
            }
            assert_mentions(
                host.run("report run.json").expect(0).out,
                &["busbw", "reduce_scatter", library],
            );
        }
    }

    #[test]
    fn library_is_found_in_the_wheel_that_torch_brings() {
        let (Some(host), Some(folder)) = (h100s(2), nccl()) else { return };
        host.link("venv/lib/python3.12/site-packages/nvidia/nccl/lib", folder.to_str().unwrap());
        let ended = host.clone().with("VIRTUAL_ENV", host.path("venv")).run(BURN).expect(0);
        assert_mentions(ended.out, &["PASS: 256 outputs of collectives were exact"]);
    }

    #[test]
    fn compare_finds_collectives_that_became_slower() {
        let Some(host) = with_nccl(2) else { return };
        host.run(&format!("{BURN} -o before.json")).expect(0);
        host.set("nvidia/0/ccl_speed", "200");
        host.run(&format!("{BURN} -o after.json")).expect(0);
        host.run("compare before.json before.json").expect(0);
        assert_mentions(host.run("compare before.json after.json").expect(1).out, &["all_to_all"]);
    }

    #[test]
    fn missing_library_is_untested_if_asked_for_and_skipped_under_full() {
        let Some(host) = h100s(2) else { return };
        assert_eq!(codes(&host.json(BURN, 3)), json!(["ccl-missing", "ccl-missing"]));
        let run = host.json("burn --full -s 48 -i 1 -p fp32 --memory 1M", 0);
        let skipped =
            run["skipped"].as_array().unwrap().iter().filter(|it| it["test"] == "collective");
        assert_mentions(
            skipped.cloned().collect::<Value>(),
            &["libnccl.so.2 is not installed", "nvidia:1"],
        );
    }

    #[test]
    fn real_nccl_loads_and_its_refusal_of_a_simulated_driver_fails_no_device() {
        let Some(host) = h100s(2) else { return };
        let host = host
            .with_library(need!(cached("nccl/nvidia/nccl/lib")))
            .with("NCCL_SOCKET_IFNAME", "lo");
        let run = alone_on_a_network(&host, BURN, 3);
        assert_eq!(codes(&run), json!(["ccl-missing", "ccl-missing"]));
        assert_mentions(&run["results"][0]["reason"], &["NCCL did not start: nccl"]);
        assert_mentions(&run["libraries"], &["libnccl", "2.28.9"]);
    }

    #[test]
    fn card_that_spoils_what_it_sends_is_named_though_only_the_others_are_wrong() {
        let Some(host) = with_nccl(3) else { return };
        host.set("nvidia/1/ccl_corrupts", "40");
        let run = host.json(BURN, 1);
        assert_eq!(codes(&run), json!(["not-reached", "wrong-collective", "not-reached"]));
        assert_eq!((&run["results"][1]["wrong"], &run["collectives"]), (&json!(0), &json!([])));
    }

    #[test]
    fn one_output_that_was_never_written_fails_the_node_and_no_device() {
        let Some(host) = with_nccl(2) else { return };
        host.set("nvidia/1/ccl_stale", "34");
        let run = host.json(BURN, 1);
        assert_eq!(column(&run["results"], "verdict"), json!(["inconclusive", "inconclusive"]));
        assert_mentions(
            &run["failures"],
            &["wrong-collective", "1 of 256", "nvidia:1", "all_reduce"],
        );
    }

    #[test]
    fn library_that_always_adds_wrongly_fails_nothing() {
        let Some(host) = with_nccl(3) else { return };
        host.set("ccl/wrong_sums", "");
        assert_eq!(codes(&host.json(BURN, 3)), json!(vec!["suspect-library"; 3]));
    }

    #[test]
    fn rank_that_cannot_join_leaves_all_untested_without_a_wait() {
        let Some(host) = with_nccl(2) else { return };
        host.set("nvidia/1/ccl_join", "!2");
        let run = host.json(BURN, 3);
        assert_mentions(&run["results"][0]["reason"], &["on nvidia:1", "the card would not join"]);
        host.set("nvidia/1/ccl_join", "!crash");
        assert_eq!(codes(&host.json(BURN, 3)), json!(["ccl-missing", "ccl-missing"]));
    }

    #[test]
    fn injected_faults_fail_the_device_that_they_strike() {
        let Some(host) = with_nccl(2) else { return };
        for (fault, code) in
            [("bit-flip", "wrong-collective"), ("crash", "crash"), ("hang", "collective-hang")]
        {
            let run = host.json(&format!("{BURN} --stall-timeout 2 --inject {fault}@nvidia:1"), 1);
            assert_eq!(codes(&run), json!(["not-reached", code]));
        }
    }

    #[test]
    fn hang_inside_the_library_is_traced_to_its_rank_by_pairs() {
        let Some(host) = with_nccl(4) else { return };
        host.set("nvidia/2/ccl_hangs", "40");
        let run = host.json(&format!("{BURN} --stall-timeout 2"), 1);
        assert_eq!(
            codes(&run),
            json!(["not-reached", "not-reached", "collective-hang", "not-reached"])
        );
        assert_mentions(&run["results"][2]["reason"], &["rank 2"]);
    }

    #[test]
    fn hang_that_no_rank_explains_fails_the_node_only_if_collectives_had_worked() {
        let Some(host) = with_nccl(2).map(impatient) else { return };
        host.set("nvidia/0/ccl_blocks", "40");
        let run = host.json(&format!("{BURN} --stall-timeout 2"), 1);
        assert_mentions(&run["failures"], &["collective-hang", "nvidia:0-1 did not get past it"]);
        host.set("nvidia/0/ccl_blocks", "1");
        let run = host.json(&format!("{BURN} --stall-timeout 2"), 3);
        assert_has(&run["results"][0], json!({"code": "collective-hang", "owner": "setup"}));
    }

    /// Real libraries listen on sockets, so they get a network with nothing but loopback.
    fn alone_on_a_network(host: &Host, line: &str, status: i32) -> Value {
        let script =
            format!("PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec {BINARY} {line} --json");
        let mut command = host.command("unshare");
        command.args(["--user", "--map-root-user", "--net", "sh", "-c", &script]);
        crate::program::Running(command.spawn().unwrap()).end().expect(status).json()
    }

    #[test]
    fn real_oneccl_is_exact_between_opencl_devices() {
        let Some(host) = pocl("pthread pthread basic").and_then(with_oneccl) else { return };
        let run = alone_on_a_network(&host, &format!("{BURN} -d opencl"), 0);
        assert_has(&run["collectives"][0], json!({"staged": true, "devices.2": "opencl:2"}));
        assert_mentions(&run["results"][0], &["oneCCL 2021.17", "128 collectives among 3 devices"]);
    }
}
