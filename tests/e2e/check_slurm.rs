//! `deploy/slurm` on a real Slurm cluster with simulated GPUs.

mod heavy {
    use accelkit_test_support::{need, succeed};

    use crate::burn_gpus::amd;
    use crate::check::idle;
    use crate::program::{BINARY, Host, case_file};

    /// Each node has a story of its own, and each line that is printed is one step's outcome.
    const STEPS: &str = r#"
        # A node that has just resumed is marked until its next ping.
        show() { sinfo --noheader --nodes=$node --format='%T %E' | tr -d '*'; }
        await() {
            until [[ $(show) == $1* ]]; do
                ((SECONDS < 130)) || { echo "$node is $(show), not $1"; exit; }
                sleep 0.3
            done
            echo "$node $(show | cut -d: -f1-3)"
        }
        # Returns once a health check has begun and ended since it was called.
        checked() {
            for _ in 1 2; do
                rm -f results/$node-passive.json
                until [[ -e results/$node-passive.json ]]; do sleep 0.1; done
            done
            flock accelkit-$node.lock true
        }
        card() { echo "$2" >machine-$node/nvidia/$1; }

        health_check() {
            card 0/rows '0 1 1 0' && await drained
            card 0/rows '0 0 0 0' && await idle
            scontrol update NodeName=$node State=DRAIN Reason='a new fan'
            card 0/rows '0 1 1 0' && checked && card 0/rows '0 0 0 0' && checked && await drained
        }
        # The first job gets the first card, and no reading shows what is wrong with the second.
        prolog() {
            card 1/flip_from 1
            srun --nodelist=$node --gres=gpu:1 echo 'ran on one card' && await idle
            srun --nodelist=$node --gres=gpu:2 echo 'ran on the bad card' 2>/dev/null
            await drained && checked && await drained
            rm machine-$node/nvidia/1/flip_from && await idle
        }
        settings_and_epilog() {
            card init '!999' && checked && await idle && rm machine-$node/nvidia/init
            echo 'keep_drained=(wrong-value)' >settings-$node
            srun --nodelist=$node --gres=gpu:2 sh -c "echo 1 >machine-$node/nvidia/0/flip_from"
            await drained && rm machine-$node/nvidia/0/flip_from && checked && await drained
            echo drain_inconclusive=yes >settings-$node && await idle
            card init '!999' && await drained
        }

        echo "export SLURM_CONF=$SLURM_CONF" >>slurm/check-node.conf
        node=n1 health_check >1.txt &
        node=n2 prolog >2.txt &
        node=n3 settings_and_epilog >3.txt &
        wait
        cat [1-3].txt"#;

    /// Copies `deploy/slurm` to the host. Slurm gives its programs no environment, so the settings
    /// have the host's, and then `more`.
    fn install(host: &Host, more: &str) {
        succeed(host.command("cp").arg("-r").arg(case_file("../../deploy/slurm")).arg("slurm"));
        let environment = succeed(host.command("bash").args(["-c", "export -p"]));
        let is_own = |line: &&str| {
            ["SIM_", "ACCELKIT_", "LD_", "OCL_", "XDG_"].iter().any(|it| line.contains(it))
        };
        let environment = environment.lines().filter(is_own).collect::<Vec<_>>().join("\n");
        let own = format!(
            "accelkit={BINARY} lock_folder={:?} results_folder=$lock_folder/results short_flags=(-s 32 --memory 1M)",
            host.path(".")
        );
        host.write("slurm/check-node.conf", [&environment, &own, more, ""].join("\n"));
    }

    #[test]
    fn prolog_loads_only_the_jobs_amd_card_although_slurm_sets_every_mask() {
        let Some(host) = amd(90402) else { return };
        let host = host.with("SLURMD_NODENAME", "n1").with("SLURM_SCRIPT_CONTEXT", "prolog_slurmd");
        install(&host, "");
        let prolog = |variables: &[&str]| {
            let mut command = host.command(host.path("slurm/check-node"));
            succeed(command.envs(variables.iter().map(|name| (name, "1"))));
            host.read_json("results/n1-short.json")
        };
        assert_eq!(prolog(&[]), None);
        let masks = [
            "CUDA_VISIBLE_DEVICES",
            "ROCR_VISIBLE_DEVICES",
            "GPU_DEVICE_ORDINAL",
            "ZE_AFFINITY_MASK",
        ];
        let check = prolog(&[&masks[..], &["SLURM_JOB_GPUS"]].concat()).unwrap();
        assert_eq!(check["summary"], "PASS: 1 GPU passed the short check");
        assert_eq!(check["results"][0]["device"]["id"], "amd:1");
    }

    #[test]
    fn bad_nodes_drain_with_our_reason_and_resume_only_if_we_drained_them_and_they_pass() {
        need!("/usr/sbin/slurmd");
        // Only root can enter this, and only root can run the cluster.
        need!("/root/.");
        let Some(host) = idle(2) else { return };
        for node in ["n1", "n2", "n3"] {
            succeed(host.command("cp").args(["-r", "machine", &format!("machine-{node}")]));
            host.write(&format!("settings-{node}"), "");
        }
        install(
            &host,
            "SIM_MACHINE+=-$SLURMD_NODENAME; source $lock_folder/settings-$SLURMD_NODENAME",
        );
        let lines = std::fs::read_to_string(host.path("slurm/slurm.conf")).unwrap();
        let lines = lines.replace("/etc/slurm", host.path("slurm").to_str().unwrap());
        let host = host.with("EXTRA_SLURM_CONF", lines.replace("=300", "=2").replace(",CYCLE", ""));

        let out = succeed(host.command(case_file("../slurm-cluster")).args(["bash", "-c", STEPS]));
        let expected = [
            "n1 drained accelkit passive: FAIL: remap-pending",
            "n1 idle none",
            "n1 drained a new fan",
            "ran on one card",
            "n2 idle none",
            "n2 drained accelkit short: FAIL: wrong-value",
            "n2 drained accelkit short: FAIL: wrong-value",
            "n2 idle none",
            "n3 idle none",
            "n3 drained accelkit short: FAIL: wrong-value",
            "n3 drained accelkit short: FAIL: wrong-value",
            "n3 idle none",
            "n3 drained accelkit passive: INCONCLUSIVE: library-broken",
        ];
        assert_eq!(out.lines().collect::<Vec<_>>(), expected);
    }
}
