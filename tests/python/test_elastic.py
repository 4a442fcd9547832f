"""`accelkit run` with torch's own agent, and under a real Slurm."""

import os
import subprocess

import pytest
from conftest import ROOT, need

pytestmark = pytest.mark.heavy

OWN_NETWORK = ["unshare", "--map-root-user", "--net", "--uts", "--pid", "--fork", "--kill-child"]
OWN_NETWORK += ["--mount-proc", "bash", "-ec", 'ip link set lo up; hostname localhost; "$@"', "-"]
UNTIL = "until_() { until eval $1; do ((SECONDS < 140)); sleep 0.05; done; }\n"


@pytest.fixture
def shell(with_torch, tmp_path, monkeypatch):
    """Runs shell lines in a network of their own, and returns what they print."""
    monkeypatch.setenv("PATH", f"{with_torch.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def shell(lines, *, slurm=None):
        if slurm is not None:
            need("/usr/sbin/slurmd"), need("/root/.")
            monkeypatch.setenv("EXTRA_SLURM_CONF", slurm)
        prefix = OWN_NETWORK if slurm is None else [ROOT / "tests/slurm-cluster"]
        command = [*prefix, "bash", "-ec", UNTIL + lines]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=250)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return shell


def test_every_flag_of_torchrun_is_taken_in_each_of_its_spellings(shell):
    code = (
        "from torch.distributed.run import get_args_parser as p; print(*p()._option_string_actions)"
    )
    flags = shell(f"python -c '{code}'").stdout.split()
    assert {"--max_restarts", "--rdzv-id", "-r"} <= set(flags)
    lines = "".join(f"accelkit run {flag} 2>&1 || :\n" for flag in [*flags, "--no-such-flag"])
    refusals = [it for it in shell(lines).stdout.splitlines() if "unexpected argument" in it]
    assert len(refusals) == 1 and "--no-such-flag" in refusals[0], refusals


def test_node_joins_a_running_job_with_another_number_of_ranks(shell, tmp_path):
    (tmp_path / "rank.sh").write_text(
        "echo $RANK of $WORLD_SIZE, restart $TORCHELASTIC_RESTART_COUNT; touch started\n"
        "[[ $GROUP_WORLD_SIZE == 2 ]] || exec sleep 600"
    )
    done = shell("""
        node() {
            accelkit run --nnodes 1:2 --rdzv-endpoint localhost:29400 --rdzv-id job \
                --rdzv-conf last_call_timeout=3 "$@" bash rank.sh
        }
        node -n 1 --event-log-handler console & until_ '[[ -e started ]]'
        node -n 2; wait $!
    """)
    grown = [f"[{rank}] {rank} of 3, restart 0" for rank in range(3)]
    assert sorted(done.stdout.splitlines()) == ["[0] 0 of 1, restart 0", *grown]
    assert "Starting again, on 2 nodes" in done.stderr
    assert "torchelastic.worker.status.SUCCEEDED" in done.stderr


def test_nodes_of_a_slurm_step_restart_together_and_keep_their_ranks(shell, tmp_path):
    (tmp_path / "train.py").write_text("""
import os, torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
if dist.get_rank() == 1 and os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    os._exit(9)
dist.barrier()
print(os.environ["SLURMD_NODENAME"], total.item())
dist.destroy_process_group()
""")
    done = shell("srun --nodes=2 accelkit run --max-restarts 1 train.py", slurm="")
    assert sorted(done.stdout.splitlines()) == ["[0] n1 3", "[1] n2 3"]
    assert "rank 1 on cpu exited with status 9" in done.stderr
    assert "the likely cause is the program, or another node" in done.stderr


def test_node_whose_gpu_fails_is_not_restarted_on_and_the_other_does_not_wait(
    mixed, shell, tmp_path, monkeypatch
):
    monkeypatch.delenv("PYTHONPATH")
    (tmp_path / "rank.sh").write_text(
        "echo started; touch ready$RANK; until [[ -e ready0 && -e ready1 ]]; do sleep 0.05; done\n"
        "[[ $RANK == 0 ]] || echo 48 >$SIM_MACHINE/nvidia/1/xids; exit 7"
    )
    done = shell("""
        node() {
            accelkit run --nnodes 2 --master-addr localhost --max-restarts 3 "$@" bash rank.sh ||
                echo "status $?"
        }
        node --node-rank 0 -d cpu >0.out 2>&1 &
        node --node-rank 1 -d nvidia:1; wait
    """)
    assert done.stdout == "[1] started\nstatus 7\n"
    assert "the hardware failed, and the ranks are not restarted: nvidia:1" in done.stderr
    other = (tmp_path / "0.out").read_text()
    assert other.count("] started") == 1 and "RendezvousClosedError" in other, other


@pytest.mark.parametrize("tracking", ["pgid", "linuxproc"])
def test_every_rank_saves_after_slurms_warning(shell, tmp_path, tracking):
    """Slurm signals the task's process group, or with linuxproc each of its descendants."""
    (tmp_path / "rank.py").write_text("""
import os, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
rank = os.environ.get("RANK", "monitored")
open(f"ready.{rank}", "w")
signal.sigwait([signal.SIGUSR1])
time.sleep(0 if rank in "02" else 1)
print("saved", rank)
sys.exit(75)
""")
    lines = """
        (srun --nodes=2 accelkit run -n 2 --grace 0 rank.py || echo "run $?") &
        (srun --nodes=1 accelkit monitor -- python rank.py || echo "monitor $?") &
        until_ '[[ $(ls | grep -c ready) == 5 ]]'
        scancel --signal=USR1 $(squeue --noheader --format=%i); wait
    """
    done = shell(lines, slurm=f"ProctrackType=proctrack/{tracking}")
    saved = [f"[{rank}] saved {rank}" for rank in range(4)]
    assert sorted(done.stdout.splitlines()) == [*saved, "monitor 75", "run 75", "saved monitored"]
