import json
import os
import subprocess
from pathlib import Path

import pytest
from accelkit._groups.transports import choose

SCRIPT = Path(__file__).with_name("scripts") / "torch_ranks.py"
GLOOS_WORDS = {"test_monitored_barrier_gloo"}
"""On three ranks or more, it expects Gloo's account of its messages through rank 0."""


@pytest.fixture
def ranks(with_torch, tmp_path):
    """Runs shell lines in a network that has only loopback, and returns each rank's outcome."""

    def ranks(lines, *words, **variables):
        variables |= {
            "PATH": f"{with_torch.parent}:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        shell = ["bash", "-ec", f"ip link set lo up\n{lines}", "bash", *map(str, words)]
        done = subprocess.run(
            ["unshare", "--map-root-user", "--net", *shell],
            env=os.environ | variables,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=550,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return [it.partition("outcome ")[2] for it in done.stdout.splitlines() if "outcome " in it]

    return ranks


@pytest.mark.parametrize(
    ("ranks", "transport"),
    [
        ("a:,a:", "shared-memory"),
        ("a:nccl nvidia 1,a:nccl nvidia 2", "nccl"),
        ("a:nccl amd 1,b:nccl amd 1", "nccl"),
        ("a:xccl intel 1,a:xccl intel 2", "xccl"),
        ("a:nccl nvidia 1,a:nccl nvidia 1", "staged"),
        ("a:nccl nvidia 1,a:nccl amd 2", "staged"),
        ("a:none nvidia 1,a:none nvidia 2", "staged"),
        ("a:nccl nvidia 1,a:", "staged"),
        ("a:,b:", "gloo"),
        ("a:nccl nvidia 1,b:nccl amd 1", "gloo"),
    ],
)
def test_transport_suits_the_ranks(ranks, transport):
    assert choose([tuple(it.split(":")) for it in ranks.split(",")]) == transport


@pytest.mark.heavy
def test_operations_ddp_and_fsdp2_give_what_gloo_gives(ranks):
    found = ranks('accelkit run -n2 python "$@"', SCRIPT, "beside_gloo")
    assert found == ["['shared-memory', 'high', 'shared-memory', 'normal']"] * 2


@pytest.mark.heavy
def test_backend_works_under_torchrun_and_a_group_forms_through_torchs_store(ranks):
    found = ranks('torchrun --nproc-per-node=2 "$@"', SCRIPT, "with_a_store_of_torchs")
    assert found == ["['shared-memory', 'high', 2.0, 2.0]"] * 2


@pytest.mark.heavy
@pytest.mark.parametrize(("size", "exceptions"), [(2, set()), (3, GLOOS_WORDS)])
def test_torchs_own_tests_pass_as_on_gloo(ranks, size, exceptions):
    [found] = ranks('python "$@"', SCRIPT.with_name("torchs_own_tests.py"), size, "accelkit")
    outcomes = json.loads(found)
    failed = {name: it for name, it in outcomes.items() if it not in ("passed", "skipped")}
    assert failed.keys() == exceptions, "\n".join(failed.values())
    assert [*outcomes.values()].count("passed") >= 90


@pytest.mark.heavy
def test_parallel_plans_combine_on_a_mesh_of_two_hosts_and_every_checkpoint_loads(ranks):
    assert ranks('python "$@"', SCRIPT.with_name("torch_mesh.py"), "aabb") == ["4"]


@pytest.mark.heavy
def test_hosts_give_what_gloo_gives_and_the_same_bits_on_every_rank_and_run(ranks):
    [found] = ranks('python "$@"', SCRIPT.with_name("torch_hosts.py"), "results")
    assert json.loads(found) == [["gloo", "high", "gloo", "normal"], 1, "gloo"]


@pytest.mark.heavy
def test_killed_or_stopped_rank_and_cut_link_are_named_on_every_other_rank(ranks):
    [found] = ranks('python "$@"', SCRIPT.with_name("torch_hosts.py"), "faults")
    # Hosts a, b and c have ranks 0 and 1, 2 and 3, and 4.
    b_is_lost = dict.fromkeys("014", ("host-lost", [2, 3], "host b (ranks 2, 3) was lost"))
    expected = {
        "kill 3": dict.fromkeys("0124", ("rank-died", [3], "rank 3 died")),
        "kill 2": b_is_lost | {"3": ("rank-died", [2], "rank 2 died")},
        "stop 3": dict.fromkeys("0124", ("timeout", [3], "rank 3 is stopped, and ")),
        "stop 2": b_is_lost | {"3": ("timeout", [2], "rank 2 is stopped, and ")},
        "cut a": dict.fromkeys("234", ("host-lost", [0, 1], "host a (ranks 0, 1) was lost"))
        | dict.fromkeys("01", ("host-lost", [2, 3, 4], "hosts b (ranks 2, 3), c (rank 4) were")),
    }
    for fault, said in json.loads(found).items():
        assert said.keys() == expected[fault].keys(), (fault, said)
        for rank, (code, culprits, words) in expected.pop(fault).items():
            assert said[rank][:2] == [code, culprits] and words in said[rank][2], (fault, said)
    assert not expected


@pytest.mark.heavy
def test_vendors_library_is_constructed_with_the_priority(ranks):
    found = ranks('accelkit run -n2 python "$@"', SCRIPT, "handed_over")
    assert found == ["[True, 'nccl', 'high', 2.0, False, 'xccl', 'normal']"] * 2


@pytest.mark.heavy
def test_selftest_compares_speeds_with_torch_and_checks_tensors_and_groups(ranks, tmp_path):
    ranks("accelkit selftest -d cpu -s 64 --load 0.2 --time-limit 10m")
    report = json.loads((tmp_path / "accelkit-selftest.json").read_text())
    passed = {check["name"] for check in report["checks"] if check["verdict"] == "pass"}
    assert passed >= {
        "copied tensor",
        "tensor shared with its own device",
        "FSDP2 at high priority",
    }
    compared = {speed["precision"] for speed in report["speeds"] if speed["torch_tflops"]}
    assert compared == {"fp64", "fp32", "int8"}
    # On the CPU, torch has no product of 16-bit inputs with an fp32 output.
    [detail] = [check["detail"] for check in report["checks"] if check["name"] == "torch's speed"]
    assert [refusal.partition(":")[0] for refusal in detail.split("; ")] == ["bf16", "fp16"]
