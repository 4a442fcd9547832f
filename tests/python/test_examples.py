"""Runs the programs in `examples/` on the CPU, as they stand there."""

import re
import signal
import subprocess

import pytest
from conftest import ROOT

pytestmark = pytest.mark.heavy

OWN_NETWORK = ["unshare", "--map-root-user", "--net"]
OWN_NETWORK += ["bash", "-ec", 'ip link set lo up; exec "$@"', "-"]


def figures(name, printed):
    return [float(it) for it in re.findall(rf"{name} ([\d.]+)", printed)]


def test_grpo_learns_from_weights_that_are_shared(with_torch):
    command = [with_torch, ROOT / "examples/grpo.py"]
    printed = subprocess.check_output(command, text=True, timeout=250)
    first, *_, last = figures("reward", printed)
    assert first < 0.25 and last > 0.9, printed
    assert all(line.endswith("weights shared") for line in printed.splitlines())


def test_fsdp2_saves_when_warned_and_resumes_to_the_end(with_torch, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [*OWN_NETWORK, with_torch.with_name("accelkit"), "run", "-n", "2"]
    command += [ROOT / "examples/fsdp2.py", "--checkpoints", tmp_path, "--steps"]
    with subprocess.Popen([*command, "100000"], stdout=subprocess.PIPE, text=True) as job:
        try:
            before = "".join(job.stdout.readline() for _ in range(2))
            job.send_signal(signal.SIGUSR1)
            before += job.communicate(timeout=200)[0]
        finally:
            job.kill()
    assert job.returncode == 0, before
    step = int(figures("saved step", before)[-1])
    after = subprocess.check_output([*command, str(step + 60)], text=True, timeout=250)
    assert figures("resumed step", after) == [step]
    losses, resumed = figures("loss", before), figures("loss", after)
    assert losses[0] > 2.5 and resumed[0] < losses[1] and resumed[-1] < 0.1, before + after
