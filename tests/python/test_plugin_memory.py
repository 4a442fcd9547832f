import json

import accelkit as ak
import pytest
from conftest import MODES

HOLD = '''
    import contextlib, os, pathlib, subprocess, sys, time, pytest

    @contextlib.contextmanager
    def holding(mebibytes, pid=None):
        """Has the simulated driver say that a process holds this much of the worker's card."""
        card = os.environ["ACCELKIT_DEVICE"].replace(":", "/")
        path = pathlib.Path(os.environ["SIM_MACHINE"], card, "processes")
        def say(text):
            path.with_suffix(".new").write_text(f"4242 {2**33}\\n{text}")
            path.with_suffix(".new").replace(path)
        say(f"{pid or os.getpid()} {mebibytes << 20 if mebibytes else 2**64 - 1}")
        yield
        time.sleep(0.3)
        say("")
'''


def figures(pytester):
    document = json.loads((pytester.path / "out.json").read_text())
    return document["verdict"], {
        (it["params"]["test"].partition("::")[2], it["name"]): it["value"]
        for it in document["measurements"]
    }


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_each_tests_peaks_are_its_own_with_its_childrens(mixed, pytester, run, mode):
    pytester.makepyfile(
        HOLD
        + """
    def test_large():
        with holding(900): pass
    def test_small():
        with holding(100): pass
    def test_unknown():
        with holding(None): pass
    def test_brief():
        assert len(b"x" * (300 << 20))
    def test_child():
        code = "import time; held = b'x' * (200 << 20); print(flush=True); input()"
        with subprocess.Popen([sys.executable, "-c", code], stdin=-1, stdout=-1) as child:
            child.stdout.readline()
            with holding(70, child.pid): pass
            child.communicate(b"\\n")
    def test_idle(accelkit_record):
        accelkit_record("speed", 60, unit="fps", better="higher", samples=[59, 61], scene="arm")
    @pytest.mark.skip
    def test_skipped(): pass
    """
    )
    flags = ["--accelkit-memory=out.json", "--accelkit-devices=nvidia", *mode]
    run(*flags).assert_outcomes(passed=6, skipped=1)
    verdict, found = figures(pytester)
    tests = ["test_large", "test_small", "test_unknown", "test_child", "test_idle"]
    assert [found[test, "device_memory"] for test in tests] == [900, 100, None, 70, 0]
    assert (verdict, len(found), found["test_idle", "speed"]) == ("pass", 13, 60)
    idle = found["test_idle", "host_memory"]
    assert 10 < idle < 150
    assert 200 < found["test_child", "host_memory"] - idle < 260
    assert 250 < found["test_brief", "host_memory"] - idle < 340


def test_compare_gates_the_file_wherever_the_tests_ran(mixed, pytester, run, monkeypatch):
    pytester.makepyfile(
        HOLD
        + """
    def test_it():
        with holding(int(os.environ["HELD"])): pass
    """
    )
    for held, device in [(100, "nvidia:0"), (120, "nvidia:1")]:
        monkeypatch.setenv("HELD", str(held))
        run(f"--accelkit-memory={held}.json", f"--accelkit-devices={device}").assert_outcomes(
            passed=1
        )
    rows = ak.compare("100.json", "120.json", threshold={"host_memory": 50}).rows
    assert [(it.name, it.status) for it in rows] == [
        ("device_memory", "regressed"),
        ("host_memory", "unchanged"),
    ]


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_budget_fails_only_a_test_that_is_known_to_exceed_it(mixed, pytester, run, mode):
    pytester.makepyfile(
        HOLD
        + """
    pytestmark = pytest.mark.accelkit(max_memory="500M")
    @pytest.mark.parametrize("held", [501, 500, None])
    def test_it(held):
        with holding(held): pass
    """
    )
    result = run("--accelkit", "--accelkit-devices=nvidia", "-Werror::pytest.PytestWarning", *mode)
    result.assert_outcomes(passed=2, failed=1)
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["*used 501 MiB on nvidia:?, and its max_memory is 500 MiB*"])
    result.stdout.fnmatch_lines(["*max_memory was not checked*"])


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
def test_on_the_cpu_the_budget_is_for_what_the_test_adds(pytester, run, mode):
    pytester.makepyfile("""
        import pytest
        IMPORTED = b"x" * (150 << 20)
        @pytest.mark.accelkit(max_memory="100M")
        @pytest.mark.parametrize("held", [150, 50])
        def test_it(held):
            assert len(b"x" * (held << 20))
    """)
    result = run("--accelkit-memory=out.json", *mode)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["FAILED*test_it?150?*"])
    verdict, found = figures(pytester)
    assert (verdict, found["test_it[50]", "device_memory"]) == ("fail", None)


def test_session_that_dies_or_cannot_save_leaves_no_pass(pytester, run):
    pytester.makepyfile(
        "import os\ndef test_it(): os._exit(0) if os.path.exists('out.json.die') else 0"
    )
    run("--accelkit-memory=out.json").assert_outcomes(passed=1)
    pytester.path.joinpath("out.json.die").touch()
    run("--accelkit-memory=out.json")
    assert figures(pytester) == ("inconclusive", {})
    run(f"--accelkit-memory={__file__}/out.json").stderr.fnmatch_lines(["*cannot be written*"])


@pytest.mark.parametrize(("start", "expected"), [("", 0), ("torch.cuda.current_device()", None)])
def test_in_a_container_a_process_that_may_be_ours_makes_the_figure_null(
    mixed, pytester, run, start, expected
):
    mixed.write("root/proc/self/ns/pid", "pid:[4026532999]")
    pytester.makepyfile(f"import torch\n{start}\ndef test_it(): pass")
    run("--accelkit-memory=out.json").assert_outcomes(passed=1)
    assert figures(pytester)[1]["test_it", "device_memory"] == expected
