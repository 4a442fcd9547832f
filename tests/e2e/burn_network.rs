//! `--tests collective` between the nodes of a job.

mod heavy {
    use accelkit_test_support::{need, succeed};
    use rustix::process::Signal;
    use serde_json::{Value, json};

    use crate::burn_collectives::heavy::{impatient, with_nccl, with_oneccl};
    use crate::burn_collectives::{BURN, codes};
    use crate::machine::{assert_has, h100s};
    use crate::program::{
        BINARY, Host, Running, assert_mentions, case_file, column, signal, until,
    };

    const FULL: &str = "burn --full -s 48 -i 1 -p fp32 --memory 1M";

    /// Node `rank` of a job under torchrun. All share one simulated machine.
    fn start(host: &Host, (rank, nodes): (usize, usize), line: &str) -> Running {
        let variables =
            [("GROUP_RANK", rank), ("GROUP_WORLD_SIZE", nodes), ("LOCAL_WORLD_SIZE", 1)];
        let own =
            variables.iter().fold(host.clone(), |all, (name, it)| all.with(name, it.to_string()));
        own.with("SLURMD_NODENAME", format!("n{rank}")).start(&format!("{line} --json"))
    }

    /// Each node's run, which must end with these statuses.
    #[track_caller]
    fn job<const N: usize>(host: &Host, line: &str, statuses: [i32; N]) -> [Value; N] {
        let all = std::array::from_fn(|rank| (start(host, (rank, N), line), statuses[rank]));
        all.map(|(running, status)| running.end().expect(status).json())
    }

    fn two_rails() -> Option<Host> {
        let host = with_nccl(2)?;
        host.add_adapter("mlx5_0", "0000:21:00.0");
        host.add_adapter("mlx5_1", "0000:22:00.0");
        Some(host)
    }

    fn on_slurm(host: &Host, steps: &str) -> String {
        let script = format!("accelkit() {{ {BINARY} \"$@\"; }}; {steps}");
        succeed(host.command(case_file("../slurm-cluster")).args(["bash", "-c", &script]))
    }

    #[test]
    fn one_slurm_job_names_the_slow_network_card_and_fleet_shows_it() {
        need!("/usr/sbin/slurmd");
        // Only root can enter this, and only root can run the cluster.
        need!("/root/.");
        let Some(host) = two_rails() else { return };
        host.set("network/n2/mlx5_1/speed", "35");
        let steps = format!(
            "srun -N3 --gres=gpu:2 {BINARY} {BURN} -q -o 'results/%h.json' >log 2>&1
            accelkit fleet results --hostlist; ls -A results"
        );
        assert_eq!(on_slurm(&host, &steps), "n2\nn1.json\nn2.json\nn3.json\n");
        let runs =
            ["n1", "n2", "n3"].map(|it| host.read_json(&format!("results/{it}.json")).unwrap());
        assert_eq!(runs.each_ref().map(|run| &run["verdict"]), ["pass", "fail", "pass"]);
        assert_eq!(codes(&runs[1]), json!([null, null]));
        let words = ["bad-network", "at most 35.0 GB/s, where 50.0 is usual", "mlx5_1"];
        assert_mentions(&runs[1]["failures"], &words);
        let fleet = host.json("fleet results", 1);
        let expected =
            json!({"met": 3, "rounds": 5, "pairs": 4, "suspects.0.adapters": ["mlx5_1"]});
        assert_has(&fleet["networks"][0], expected);
        assert_mentions(host.run("fleet results").out, &["n2 (mlx5_1)", "3 of 3"]);
        assert_mentions(
            host.run("report results/n2.json").out,
            &["mlx5_0", "3 of the job's 3 nodes"],
        );
    }

    #[test]
    fn real_oneccl_pairs_the_processors_of_slurms_nodes() {
        need!("/usr/sbin/slurmd");
        need!("/root/.");
        let Some(host) = with_oneccl(Host::new()) else { return };
        on_slurm(&host, &format!("srun -N3 {BINARY} {BURN} -d cpu -o 'results/%h.json'"));
        let run = host.read_json("results/n3.json").unwrap();
        assert_eq!(column(&run["network"]["pairs"], "partner"), json!(["n2", "n1"]));
        assert_mentions(
            &run["results"][0]["reason"],
            &["192 collectives with other nodes were exact"],
        );
    }

    #[test]
    fn nodes_that_corrupt_or_hang_are_named_and_their_partners_pass() {
        let Some(host) = with_nccl(1) else { return };
        host.set("network/n0/corrupts", "20");
        host.set("network/n3/hangs", "20");
        let runs =
            job(&host, &format!("{BURN} --stall-timeout 3 --rendezvous shared"), [1, 0, 0, 1]);
        assert_mentions(&runs[0]["failures"], &["between n0 and n1, n2, n3 gave wrong answers"]);
        assert_mentions(&runs[3]["failures"], &["hung", "(nvidia:0) did not get past it"]);
        assert_mentions(&runs[1]["network"]["pairs"], &["a collective hung", "wrong element"]);
    }

    #[test]
    fn two_nodes_cannot_tell_which_is_at_fault_so_neither_fails() {
        let Some(host) = with_nccl(1) else { return };
        host.set("network/n1/corrupts", "1");
        let runs = job(&host, &format!("{BURN} --rendezvous shared"), [3, 3]);
        assert_mentions(&runs[0]["problems"], &["bad-network", "gave wrong answers"]);
    }

    #[test]
    fn full_burn_passes_as_before_where_nodes_cannot_meet_or_reach_each_other() {
        let (Some(bare), Some(host)) = (h100s(1), with_nccl(1).map(impatient)) else { return };
        let runs = job(&bare, &format!("{FULL} -o results/%h.json"), [0, 0]);
        assert_mentions(&runs[0]["skipped"], &["libnccl.so.2 is not installed"]);
        assert_eq!(bare.path("results").read_dir().unwrap().count(), 2);
        for (output, note) in
            [("", "no folder to meet in"), ("-o %h/run.json", "no other node of the job came")]
        {
            assert_mentions(&job(&host, &format!("{FULL} {output}"), [0, 0])[1]["notes"], &[note]);
        }
        host.set("network/n1/hangs", "20");
        let patient = host.with("ACCELKIT_START_TIMEOUT", "60");
        let runs = job(&patient, &format!("{FULL} --stall-timeout 3 -o all/%h.json"), [0, 0]);
        assert_mentions(&runs[0]["notes"], &["bad-network", "hung"]);
    }

    #[test]
    fn node_that_is_alone_has_no_pass_if_the_test_was_asked_for() {
        let Some(host) = with_nccl(2).map(impatient) else { return };
        let run =
            start(&host, (1, 2), &format!("{BURN} --rendezvous shared")).end().expect(3).json();
        assert_eq!(
            (codes(&run), column(&run["problems"], "code")),
            (json!([null, null]), json!(["node-absent"]))
        );
    }

    #[test]
    fn node_that_dies_is_absent_and_its_partner_is_not_blamed() {
        let Some(host) = with_nccl(1).map(impatient) else { return };
        let line = format!("{BURN} --stall-timeout 2 -o results/%h.json");
        let [first, second, third] = [0, 1, 2].map(|rank| start(&host, (rank, 3), &line));
        until("the nodes have met", || {
            host.read_json("results/n0.json")?["network"]["met"].as_u64()
        });
        signal(third.pid(), Signal::KILL);
        for running in [first, second] {
            let run = running.end().expect(0).json();
            assert_has(&run["network"], json!({"absent": ["n2"], "suspects": []}));
        }
    }
}
