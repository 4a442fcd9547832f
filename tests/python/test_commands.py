import json
import signal
import subprocess
import sys
import time

import accelkit as ak
import pytest
from conftest import ROOT, python

CASES = ROOT / "tests/cases/results"


def test_burn_gives_its_verdict_and_saves_its_document(tmp_path):
    flags = {"devices": "cpu", "iters": 5, "size": 32, "seed": 0}
    run = ak.burn(precision=["fp32", "bf16"], output=tmp_path / "-a b.json", **flags)
    assert (run.verdict, bool(run), run.document["settings"]["seed"]) == ("pass", True, 0)
    assert [(it.device, it.precision, it.checked) for it in run.results] == [
        ("cpu", "fp32", 5),
        ("cpu", "bf16", 5),
    ]
    assert json.loads((tmp_path / "-a b.json").read_text()) == run.document
    assert "PASS: 10 GEMMs checked" in str(run)

    failed = ak.burn(inject="bit-flip", min_tflops={"fp32": 1e6}, **flags)
    assert (failed.verdict, bool(failed)) == ("fail", False)
    assert failed.results[0].faults[0]["kind"] == "wrong-value"


def test_burn_holds_patterns_and_names_the_owner_of_a_fault():
    flags = {"devices": "cpu", "tests": "memory", "memory": "1M", "iters": 1}
    held = ak.burn(retention=0.05, **flags)
    assert held.document["results"][0]["memory"]["retention_seconds"] == 0.05
    assert (held.results[0].code, held.results[0].owner) == (None, None)
    [failed] = ak.burn(inject="bit-flip", **flags).results
    assert (failed.code, failed.owner, failed.action) == ("bad-memory", "accelkit", "rerun")


def test_size_takes_three_sides():
    result = ak.burn(devices="cpu", iters=2, size=(8, 40, 24), precision="fastest").results[0]
    assert (result.shape, result.precision) == ({"m": 8, "n": 40, "k": 24}, "bf16")
    sizes = [(8, 40, 24), "16x32x8", 32]
    run = ak.bench("gemm", quick=True, size=sizes, precision="fp32", memory="128K")
    assert [it.params["size"] for it in run.measurements] == ["8x40x24", "16x32x8", 32]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"precision": "fp7"}, "fp64, fp32"),
        ({"iters": 0}, "1 or more"),
        ({"duration": -1}, 'duration is "-1": write'),
        ({"devices": "--help"}, "no device"),
        ({"size": 900_000}, r"needs .* Pass `size` \d+ or less"),
        ({"size": 0}, 'size is "0": write'),
        ({"min_tflops": {"fp64": 1}}, "`min_tflops` sets .* `precision` or `tests`"),
    ],
)
def test_bad_argument_is_an_error_with_its_remedy(flags, words):
    with pytest.raises(ak.RequestError, match=words) as raised:
        ak.burn(**flags)
    assert "--" not in raised.value.remedy.replace("`accelkit ls --all`", "")


def test_bench_and_compare_work_on_runs_and_on_files():
    run = ak.bench("gemm", quick=True, size=[16, 32], precision="fp32", memory="128K")
    assert [it.params["size"] for it in run.measurements] == [16, 32]
    same = ak.compare(run, run)
    assert [row.ratio for row in same.rows] == [1, 1]
    assert same.document["baseline"]["files"] == ["baseline"]

    files = CASES / "speed-baseline.csv", str(CASES / "speed-current.txt")
    comparison = ak.compare(*files, threshold={"*": 30, "runtime_fps": 8})
    worse = [(it.name, it.ratio) for it in comparison.rows if it.status == "regressed"]
    assert (bool(comparison), worse) == (False, [("runtime_fps", 0.88)])
    assert comparison.render("markdown").startswith("### Comparison: FAIL")
    with pytest.raises(ak.RequestError, match="absent"):
        ak.compare("absent", run)


def test_compare_reads_a_threshold_file_and_saves_junit(tmp_path):
    files = CASES / "memory-baseline.txt", CASES / "memory-current.txt"
    limits, junit = tmp_path / "limits.toml", tmp_path / "memory.xml"
    limits.write_text('[[rule]]\ncase = { env = "walk*" }\nthreshold = 10')
    assert not ak.compare(*files, junit=junit)
    assert 'failures="1"' in junit.read_text()
    assert ak.compare(*files, threshold_file=limits)
    assert ak.compare(*files, threshold={"max_*": 10})


def test_torch_index_follows_the_devices(mixed):
    assert [ak.torch_index(it).backend[:3] for it in ("amd", ["intel:0"])] == ["roc", "xpu"]
    assert "mixed-vendors" in [it.code for it in ak.torch_index().warnings]


@pytest.mark.parametrize("call", ["ak.burn(600, devices='cpu', size=64)", "ak.devices()"])
def test_long_call_releases_the_gil_and_ends_at_ctrl_c_with_its_children(mixed, call):
    mixed.set("nvidia/0/every", "!hang")
    code = f"""
        import os, signal, subprocess, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        def children():
            return subprocess.run(["pgrep", "-P", str(os.getpid())], capture_output=True).stdout
        def interrupt():
            while not children():
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted", children(), ak.burn(devices="cpu", iters=1, size=8).verdict)
    """
    slow = {"ACCELKIT_START_TIMEOUT": "600", "ACCELKIT_READ_TIMEOUT": "600"}
    assert python(code, **slow) == "interrupted b'' pass"


def test_command_keeps_its_exit_statuses():
    def status(*words):
        return subprocess.run(words, capture_output=True).returncode

    assert status(sys.executable, "-m", "accelkit", "burn", "-s", "8", "-i", "1") == 0
    assert status("accelkit", "burn", "-s", "8", "-i", "9", "--inject", "crash") == 1
    assert status("accelkit", "burn", "--no-such-flag") == 2
    assert status("accelkit", "run", "-n", "2", "--no-python", sys.executable, "-c", "exit(9)") == 9


@pytest.mark.linux
def test_command_keeps_its_ctrl_c(tmp_path):
    command = ["accelkit", "burn", "600", "-s", "64", "-o", tmp_path / "run.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        while not (tmp_path / "run.json").exists() and running.poll() is None:
            time.sleep(0.01)
        running.send_signal(signal.SIGINT)
        _, err = running.communicate(timeout=60)
    assert (running.returncode, b"Traceback" in err) == (130, False)


def test_stub_matches_the_native_module():
    from accelkit import _native

    stub = (ROOT / "python/accelkit/_native.pyi").read_text().splitlines()
    tops = [line for line in stub if line.startswith(("def ", "class ", "VERSION"))]
    named = {line.replace("(", ":").split(":")[0].split()[-1] for line in tops}
    assert named == {name for name in dir(_native) if not name.startswith("_")}


def test_burn_takes_the_flags_that_decide_what_fails_and_writes_its_page(tmp_path):
    flags = {"devices": "cpu", "iters": 2, "size": 16, "min_tflops": 1e6}
    allowed = ak.burn(allow="below-floor", fail_fast=True, html=tmp_path / "a/run.html", **flags)
    assert (allowed.verdict, [it.code for it in allowed.warnings]) == ("pass", ["below-floor"])
    assert "below-floor" in (tmp_path / "a/run.html").read_text()
    assert ak.burn(devices="cpu", iters=2, size=16, memory=1, strict=True).verdict == "fail"
    with pytest.raises(ak.Error, match="`allow` and `fail_on` both name xid"):
        ak.burn(allow=["xid"], fail_on=["xid"], **flags)
