"""Runs the examples of the guides, as they stand there."""

import os
import re
import subprocess
import sys

import pytest
from conftest import CACHE, ROOT, need, python


def blocks(guide, language):
    text = (ROOT / "docs" / guide).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert found
    return found


@pytest.mark.parametrize("guide", ["python.md", "from-pynvml.md"])
def test_python_examples_run_on_a_mixed_machine(mixed, guide, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "nvidia:1" in python("\n".join(blocks(guide, "python")))


@pytest.mark.parametrize("guide", ["workers.md", "tensors.md", "groups.md", "sandbox.md"])
def test_examples_print_what_their_comments_say(guide):
    code = "\n".join(it for it in blocks(guide, "python") if "torch" not in it)
    said = re.findall(r"print\(.*\)  # (?:[a-z ]+: )?(.*)", code)
    assert said and python(code).splitlines() == said


def test_plugin_host_runs_its_two_conflicting_extensions(tmp_path):
    if sys.version_info >= (3, 13):
        pytest.skip("NumPy 1 has no build for this Python")
    for block in blocks("plugins.md", "python"):
        path = tmp_path / block.split()[1]
        path.parent.mkdir(exist_ok=True)
        path.write_text(block)
    links = ",".join(str(need(CACHE / it)) for it in ("numpy1", "numpy2"))
    variables = {"UV_FIND_LINKS": links, "UV_OFFLINE": "1", "UV_CACHE_DIR": str(tmp_path / "uv")}
    variables = os.environ | variables | {"ACCELKIT_CACHE": str(tmp_path / "cache")}
    lines = "\n".join(["python host.py", *blocks("plugins.md", "sh")])
    printed = subprocess.check_output(
        ["bash", "-ec", lines], cwd=tmp_path, env=variables, text=True
    )
    assert printed.startswith("old runs on NumPy 1\nnew runs on NumPy 2\n[8. 8.]\n")


# The node is built first, since pytester hides the home folder from cargo.
@pytest.mark.usefixtures("node")
def test_conftest_guides_project_passes_with_and_without_gpus(request, pytester):
    pytester.makepyprojecttoml(blocks("pytest.md", "toml")[0])
    pytester.makepyfile("\n".join(blocks("pytest.md", "python")))
    command = "\n".join(blocks("pytest.md", "sh")).replace("-n auto", "-n auto --maxprocesses 2")
    assert "2 passed, 2 skipped" in pytester.run("bash", "-ec", command).stdout.str()
    request.getfixturevalue("mixed")
    result = pytester.run("bash", "-ec", command)
    assert (result.ret, "3 passed, 1 skipped" in result.stdout.str()) == (0, True)


@pytest.fixture
def training(with_torch, tmp_path, monkeypatch):
    """Runs shell lines beside the guide's script, and returns each rank's last line."""
    (tmp_path / "train.py").write_text(blocks("run.md", "python")[0])
    monkeypatch.setenv("PATH", f"{with_torch.parent}:{os.environ['PATH']}")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    def training(*prefix, lines):
        done = subprocess.run(
            [*prefix, "bash", "-ec", lines],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return sorted(done.stdout.splitlines())

    return training


def trained(ranks):
    """The script fits y = 3x, and no one rank's data alone would give 3."""
    return [f"[{rank}] rank {rank} of {ranks}: weight 3.00" for rank in range(ranks)]


@pytest.mark.heavy
def test_ddp_trains_over_gloo_on_two_local_ranks(training):
    alone = ["unshare", "--map-root-user", "--net"]
    lines = "ip link set lo up\n" + blocks("run.md", "sh")[0]
    assert training(*alone, lines=lines) == trained(2)


@pytest.mark.heavy
def test_ddp_trains_on_two_nodes_of_a_real_slurm_cluster(training):
    need("/usr/sbin/slurmd"), need("/root/.")
    assert training(ROOT / "tests/slurm-cluster", lines=blocks("run.md", "sh")[1]) == trained(2)
