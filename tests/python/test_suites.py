import json
import os
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import accelkit as ak
import pytest
from accelkit._suites import worker_memory
from conftest import IS_WINDOWS, eventually, is_alive


def bench(*words, status=0, program="accelkit", **variables):
    command = [program, "bench", "--quick", "--json", *words]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, timeout=300)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def figures(run, **params):
    return [it for it in run["measurements"] if params.items() <= it["params"].items()]


def test_rpc_times_each_kind_of_call_and_lists_what_it_skipped():
    run = ak.bench("rpc", devices="cpu", quick=True, memory="2M")
    kinds = {it.params["operation"] for it in run.measurements}
    assert (run.verdict, kinds) == ("pass", {"int", "string", "bytes", "nested", "tensor"})
    for it in run.document["measurements"]:
        spread = it["spread"]
        assert 0 < spread["minimum"] <= min(it["value"], spread["mean"]) < spread["maximum"]
        assert spread["deviation"] > 0
    assert {it.engine for it in run.results if "transfer" in it.params} == {
        "numpy, copied",
        "numpy, shared",
    }
    assert [it["params"]["bytes"] for it in run.document["skipped"]] == [4 * 2**20] * 2
    assert all(
        it in str(run) for it in ["Deviation", "larger than --memory", ak.resolve("cpu").name]
    )
    assert ak.compare(run, run).verdict == "pass"


def test_worker_memory_tells_a_copy_from_a_shared_tensor():
    run = bench("worker-memory", "-d", "cpu")
    name = "working-set" if IS_WINDOWS else "pss"
    tiny, copied, shared = (it["value"] for it in figures(run, workers=4, figure=name))
    assert copied - tiny > 8
    assert figures(run, figure="device") if IS_WINDOWS else copied - shared > 8


@pytest.mark.linux
def test_worker_is_charged_for_a_whole_copy_and_for_its_part_of_a_shared_tensor():
    def mebibytes(size, transfer):
        found = []
        session = SimpleNamespace(
            request=SimpleNamespace(seed=1),
            need_room=lambda *_: None,
            report=lambda _engine, _checked, pss: found.extend(pss["samples"]),
        )
        worker_memory._measure(session, ak.resolve("cpu"), 2, size, transfer)
        return sum(found) / len(found)

    # A worker's part of NumPy's own pages moves by a few MiB with what else is running.
    tiny = mebibytes(4, "tiny")
    added = [mebibytes(240 << 20, transfer) - tiny for transfer in ("copied", "shared")]
    assert added == pytest.approx([240, 240 / 3], rel=0.1)


def test_collectives_have_the_bandwidths_of_nccl_tests_on_a_mixed_group(mixed):
    run = bench("collectives", "-d", "nvidia:0,amd:0,cpu", "--memory=1M")
    assert {it["engine"] for it in run["results"]} == {"staged"}
    factors = {
        "all_reduce": 4 / 3,
        "all_gather": 2 / 3,
        "reduce_scatter": 2 / 3,
        "all_to_all": 2 / 3,
    }
    for operation, factor in (factors | {"broadcast": 1, "reduce": 1}).items():
        time, algorithm, bus = figures(run, operation=operation, ranks=3)[3:6]
        size = time["params"]["bytes"]
        assert algorithm["spread"]["maximum"] == pytest.approx(
            size / time["spread"]["minimum"] / 1e3
        )
        assert (bus["value"], bus["unit"]) == (pytest.approx(factor * algorithm["value"]), "GB/s")


def test_gpu_tensors_are_measured_on_each_device_that_can_hold_them(mixed):
    run = bench("rpc", "-d", "amd:1,intel:0", "--memory=1M", PYTHONPATH="", status=3)
    engines = {it["engine"] for it in run["results"] if "transfer" in it["params"]}
    assert engines == {"DLPack, staged", "DLPack, shared"}
    assert {it["device"]["id"] for it in run["results"] if it["verdict"] != "pass"} == {"intel:0"}
    run = bench("worker-memory", "-d", "nvidia:1", "--memory=1M")
    assert len(figures(run, figure="device")) == len(figures(run, figure="pss")) == 6


@pytest.mark.parametrize("suite", ["rpc", "collectives"])
def test_wrong_copy_fails_its_case_and_the_others_go_on(mixed, suite):
    mixed.set("nvidia/0/bad_upload", 1 if suite == "rpc" else 3)
    run = bench(suite, "-d", "nvidia:0", status=1)
    failed = [it for it in run["results"] if it["verdict"] == "fail"]
    assert [it["faults"][0]["kind"] for it in failed] == ["wrong-value"]
    assert not figures(run, **failed[0]["params"]) and run["results"][-1]["verdict"] == "pass"


def test_binary_without_the_package_is_inconclusive(node, tmp_path):
    binary = node / "bin/accelkit"
    for path in ("/usr/bin", str(tmp_path)):
        run = bench("rpc", "-d", "cpu", program=binary, status=3, PATH=path)
        assert "needs the Python package" in run["results"][0]["reason"]


@pytest.mark.linux
def test_interrupted_suite_keeps_its_figures_and_leaves_no_worker(tmp_path):
    def family(pid):
        children = [it.read_text() for it in Path(f"/proc/{pid}/task").glob("*/children")]
        return [it for child in " ".join(children).split() for it in [child, *family(child)]]

    command = ["accelkit", "bench", "rpc", "-d", "cpu", "-o", tmp_path / "run.json"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as running:
        saved = lambda: json.loads((tmp_path / "run.json").read_text())  # noqa: E731
        eventually(lambda: (tmp_path / "run.json").exists() and saved()["measurements"], 60)
        pids = family(running.pid)
        running.send_signal(signal.SIGTERM)
    assert (running.returncode, saved()["verdict"], len(pids) >= 2) == (143, "inconclusive", True)
    eventually(lambda: not any(map(is_alive, pids)))
