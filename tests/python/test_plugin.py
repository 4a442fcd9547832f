import json
import os
from collections import Counter

import pytest
from conftest import GIB, IS_WINDOWS, MODES

CORES = os.cpu_count() if IS_WINDOWS else len(os.sched_getaffinity(0))

# Each worker writes down what it saw while its conftest.py was imported.
NOTE = """
    import json, os, accelkit
    seen = {"devices": [it.id for it in accelkit.devices()]}
    seen["threads"] = os.getenv("OMP_NUM_THREADS")
    with open(f"seen-{os.getenv('PYTEST_XDIST_WORKER', 'main')}", "w") as file:
        json.dump(seen, file)
"""


@pytest.fixture
def seen(pytester, run):
    pytester.makeconftest(NOTE)
    pytester.makepyfile("def test_nothing(): pass")

    def seen(*flags, worker="gw*"):
        for old in pytester.path.glob("seen-*"):
            old.unlink()
        run(*flags).assert_outcomes(passed=1)
        return [json.loads(it.read_text()) for it in sorted(pytester.path.glob(f"seen-{worker}"))]

    return seen


def seats(workers):
    assert all(len(it["devices"]) == 1 for it in workers)
    return Counter(it["devices"][0] for it in workers)


def test_plugin_is_inert_unless_asked_for(mixed, pytester, run):
    pytester.makepyfile("""
        import os, sys, pytest
        @pytest.mark.accelkit(count=99)
        def test_untouched():
            assert not {"ACCELKIT_DEVICE", "OMP_NUM_THREADS"} & set(os.environ)
            assert "accelkit._pytest.session" not in sys.modules
        def test_fixture(accelkit_device):
            assert accelkit_device.id == "nvidia:0"
    """)
    run("--strict-markers").assert_outcomes(passed=2)


def test_each_worker_is_pinned_before_its_conftest_and_inside_the_masks(mixed, seen, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    workers = seen("--accelkit", "-n4")
    assert seats(workers) == {"nvidia:1": 2, "amd:1": 1, "intel:0": 1}
    assert {it["threads"] for it in workers} == {str(max(CORES // 4, 1))}
    [alone] = seen("--accelkit", "--accelkit-devices=amd", worker="main")
    assert alone["devices"] == ["amd:1"]


def test_unequal_cards_get_workers_by_their_free_memory(mixed, seen, run):
    mixed.set("nvidia/0/memory", f"{80 * GIB} {75 * GIB}")
    mixed.set("nvidia/1/memory", f"{16 * GIB} {GIB}")
    flags = ["--accelkit", "--accelkit-devices=nvidia", "--accelkit-worker-memory=4GiB"]
    assert seats(seen(*flags, "-n4")) == {"nvidia:0": 1, "nvidia:1": 3}
    refused = run(*flags, "-n5")
    assert refused.ret == pytest.ExitCode.USAGE_ERROR
    refused.stderr.fnmatch_lines(["*room for 4 of the 5 workers*nvidia:0 has 5.0 GiB*-n auto*"])
    assert run(*flags, "-n3", "--accelkit-exclusive").ret == pytest.ExitCode.USAGE_ERROR


def test_auto_is_the_least_of_what_cores_ram_and_gpus_allow(mixed, seen, run, pytester):
    flags = ["--accelkit", "-nauto"]
    assert len(seen(*flags, "--maxprocesses=2")) == min(CORES, 2)
    assert len(seen(*flags, "--accelkit-devices=intel", "--accelkit-worker-memory=100G")) == 1
    assert len(seen(*flags, "--accelkit-devices=amd:0", "--accelkit-exclusive")) == 1
    mixed.write("root/sys/fs/cgroup/memory.max", 3 * GIB)
    assert len(seen(*flags)) == 1
    run("--accelkit", "-n2").stderr.fnmatch_lines(["*3.0 GiB of RAM is free*"])
    pytester.makeini("[pytest]\naccelkit_worker_ram = 1GiB")
    assert len(seen("--accelkit", "-n2")) == 2


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_machine_with_no_gpu_runs_on_the_cpu_and_skips_gpu_tests(pytester, run, mode):
    pytester.makepyfile("""
        import pytest
        def test_device(accelkit_device):
            assert accelkit_device.id == "cpu"
        @pytest.mark.parametrize("_", [pytest.param(0, marks=it) for it in (
            pytest.mark.accelkit, pytest.mark.accelkit(count=1), pytest.mark.accelkit(memory="1M"),
            pytest.mark.accelkit(vendor="amd"), pytest.mark.accelkit(vendor="cpu"))])
        def test_marked(_): pass
    """)
    result = run("--accelkit", *mode)
    result.assert_outcomes(passed=2, skipped=4)
    result.stdout.fnmatch_lines(["accelkit: workers on cpu (?)"])


def test_hidden_gpus_mean_the_cpu_but_broken_ones_stop_the_session(mixed, seen, run, monkeypatch):
    mixed.set("nvidia/1/every", "!15")
    for mode in ([], ["-n2"], ["-nauto"]):
        result = run("--accelkit", *mode)
        assert (result.ret, "nvidia:1" in result.stderr.str()) == (
            pytest.ExitCode.USAGE_ERROR,
            True,
        )
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    monkeypatch.setenv("ZE_AFFINITY_MASK", "-1")
    assert seen("--accelkit", worker="main")[0]["devices"] == []


@pytest.mark.parametrize("mode", [[], ["--forked"]], ids=" ".join)
def test_marked_test_goes_to_a_worker_whose_device_suits_it(mixed, pytester, run, mode):
    pytester.makepyfile("""
        import os, subprocess, sys, pytest
        @pytest.mark.parametrize("repeat", range(5))
        @pytest.mark.parametrize("vendor", [
            pytest.param(it, marks=pytest.mark.accelkit(vendor=it))
            for it in ("nvidia", "amd", "intel")])
        def test_vendor(vendor, repeat):
            assert os.environ["ACCELKIT_DEVICE"].startswith(vendor)
        @pytest.mark.accelkit(memory="100GiB")
        def test_large(accelkit_device):
            assert accelkit_device.vendor == "amd"
        @pytest.mark.accelkit(vendor=["nvidia", "intel"], count=3)
        def test_several(accelkit_environ):
            code = "import accelkit; raise SystemExit(accelkit.device_count())"
            assert subprocess.call([sys.executable, "-c", code], env=accelkit_environ) == 5
        @pytest.mark.accelkit(vendor="amd", count=2)
        def test_too_many(): assert False
        @pytest.mark.accelkit(memory="1TiB")
        def test_too_large(): assert False
    """)
    flags = [
        "--accelkit",
        "--accelkit-devices=nvidia,intel,amd:0",
        "--accelkit-worker-memory=1M",
        "-n4",
    ]
    result = run(*flags, "-rs", *mode)
    result.assert_outcomes(passed=17, skipped=2)
    result.stdout.fnmatch_lines(["*needs 2 ? amd, and the session has 1"])
    run(*flags, "-k", "test_large", *mode).assert_outcomes(passed=1)


def test_worker_that_crashes_is_replaced_on_its_own_device(mixed, pytester, run):
    pytester.makepyfile("""
        import os, pytest
        @pytest.mark.accelkit(vendor="amd")
        @pytest.mark.parametrize("turn", range(4))
        def test_amd(turn, accelkit_device):
            assert accelkit_device.id == "amd:1"
            if turn == 1:
                os._exit(1)
    """)
    run("--accelkit", "--accelkit-devices=nvidia:0,amd:1", "-n2").assert_outcomes(
        passed=3, failed=1
    )


@pytest.mark.parametrize("mark", ["vendor='cuda'", "memory='lots'", "gpus=2", "'amd'", "count='2'"])
def test_bad_mark_is_named(pytester, run, mark):
    pytester.makepyfile(f"import pytest\n@pytest.mark.accelkit({mark})\ndef test_it(): pass")
    result = run("--accelkit")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*has a bad accelkit mark*"])


@pytest.mark.parametrize("mode", [[], ["-n1"], ["--forked"]], ids=" ".join)
def test_strict_check_fails_only_tests_that_used_the_wrong_device(mixed, pytester, run, mode):
    pytester.makepyfile("""
        import torch
        def test_host(): pass
        def test_device(): torch.cuda.current_device()
    """)
    flags = ["--accelkit", "--accelkit-devices=nvidia:1", *mode]
    run(*flags).assert_outcomes(passed=2)
    mixed.set("nvidia/ignores_mask", "")
    result = run(*flags)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*torch is using nvidia:0, but this process was given nvidia:1*"])
    run(*flags, "--accelkit-no-check").assert_outcomes(passed=2)


def test_runtime_that_started_before_the_pin_is_refused(mixed, pytester, run):
    pytester.makepyfile(eager="import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    run("--accelkit", "-p", "eager").stderr.fnmatch_lines(
        ["*started before this process could be*"]
    )


def test_session_in_this_process_leaves_its_environment_as_it_was(mixed, pytester):
    pytester.makepyfile(
        "import os\ndef test_it(): assert os.environ['ACCELKIT_DEVICE'] == 'nvidia:0'"
    )
    before = {**os.environ, "PYTEST_CURRENT_TEST": ""}
    pytester.runpytest_inprocess("--accelkit").assert_outcomes(passed=1)
    assert {**os.environ, "PYTEST_CURRENT_TEST": ""} == before
