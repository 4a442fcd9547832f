//! `deploy/slurm` on a real Slurm cluster with simulated GPUs.

mod heavy {
    use accelkit_test_support::{need, succeed};

    use crate::burn_gpus::amd;
    use crate::check::idle;
    use crate::program::{BINARY, Host, case_file};

    /// Each line that it prints is one step's outcome.
    const STEPS: &str = r#"
        show() { sinfo --noheader --nodes="$1" --format='%T %E'; }
        await() {
            until [[ $(show "$1") == $2* ]]; do
                ((SECONDS < 130)) || { echo "$1 is $(show "$1"), not $2"; exit; }
                sleep 0.2
            done
            echo "$1 $(show "$1" | cut -d: -f1-3)"
        }
        # Returns once a health check has begun and ended on the node since it was called.
        checked() { for _ in 1 2 3; do rm -f "results/$1-passive.json"; until [[ -e results/$1-passive.json ]]; do sleep 0.1; done; done; }
        mend() { cp "machine/nvidia/$2" "machine-$1/nvidia/$2"; }

        echo "export SLURM_CONF=$SLURM_CONF" >>slurm/check-node.conf
        echo 0 1 1 0 >machine-n1/nvidia/0/rows
        await n1 drained
        mend n1 0/rows
        await n1 idle

        scontrol update NodeName=n1 State=DRAIN Reason='a new fan'
        echo 0 1 1 0 >machine-n1/nvidia/0/rows && checked n1 && mend n1 0/rows && checked n1
        await n1 drained

        # The job gets the first card, and no reading shows what is wrong with the second.
        echo 1 >machine-n2/nvidia/1/flip_from
        srun --nodelist=n2 --gres=gpu:1 echo 'ran on one card'
        await n2 idle
        srun --nodelist=n2 --gres=gpu:2 echo 'ran on the bad card' 2>/dev/null
        await n2 drained
        checked n2
        await n2 drained
        rm machine-n2/nvidia/1/flip_from
        await n2 idle

        srun --nodelist=n2 --gres=gpu:2 sh -c 'echo 1 >machine-n2/nvidia/0/flip_from'
        await n2 drained
        echo 'keep_drained=(wrong-value)' >>slurm/check-node.conf
        checked n2 && rm machine-n2/nvidia/0/flip_from && checked n2
        await n2 drained

        printf '!crash' >machine-n3/nvidia/init && checked n3
        await n3 idle
        echo drain_inconclusive=yes >>slurm/check-node.conf
        await n3 drained"#;

    /// Copies `deploy/slurm` to the host. Slurm gives its programs no environment, so the settings
    /// have the host's, and then `more`.
    fn install(host: &Host, more: &str) {
        succeed(host.command("cp").arg("-r").arg(case_file("../../deploy/slurm")).arg("slurm"));
        let environment = succeed(host.command("bash").args(["-c", "export -p"]));
        let is_own = |line: &&str| {
            ["SIM_", "ACCELKIT_", "LD_", "OCL_", "XDG_"].iter().any(|it| line.contains(it))
        };
        let environment = environment.lines().filter(is_own).collect::<Vec<_>>().join("\n");
        let results = host.path("results");
        host.write(
            "slurm/check-node.conf",
            format!("{environment}\naccelkit={BINARY} results_folder={results:?}\n{more}\n"),
        );
    }

    #[test]
    fn prolog_loads_only_the_jobs_amd_card_although_slurm_sets_every_mask() {
        let Some(host) = amd(90402) else { return };
        let host = host.with("SLURMD_NODENAME", "n1").with("SLURM_SCRIPT_CONTEXT", "prolog_slurmd");
        install(&host, "flags=(--size 32 --memory 1M)");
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
        }
        install(&host, "SIM_MACHINE=$SIM_MACHINE-$SLURMD_NODENAME");
        let lines = std::fs::read_to_string(host.path("slurm/slurm.conf")).unwrap();
        let lines = lines.replace("/etc/slurm", host.path("slurm").to_str().unwrap());
        let host = host.with("EXTRA_SLURM_CONF", lines.replace("=300", "=1").replace(",CYCLE", ""));

        let out = succeed(host.command(case_file("../slurm-cluster")).args(["bash", "-c", STEPS]));
        let wrong = "n2 drained accelkit short: FAIL: wrong-value";
        let expected = [
            "n1 drained accelkit passive: FAIL: remap-pending",
            "n1 idle none",
            "n1 drained a new fan",
            "ran on one card",
            "n2 idle none",
            wrong,
            wrong,
            "n2 idle none",
            wrong,
            wrong,
            "n3 idle none",
            "n3 drained accelkit passive: INCONCLUSIVE: library-broken",
        ];
        assert_eq!(out.lines().collect::<Vec<_>>(), expected);
    }
}
