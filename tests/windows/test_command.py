import json
import os
import signal
import time
from pathlib import Path

import pytest
from wine import eventually

BURN = ["burn", "-d", "cpu", "-s", 128, "--memory", "16M"]


def saved(name):
    return json.loads(Path(name).read_text()) if Path(name).exists() else None


def test_processor_is_known_from_windows_and_not_from_the_hosts_files(wine):
    (cpu,) = wine.document("ls", "--all")["devices"]
    assert cpu["name"] in Path("/proc/cpuinfo").read_text()
    assert cpu["driver"].startswith("Windows ")
    assert 0 < cpu["memory_used_bytes"] < cpu["memory_total_bytes"]
    assert cpu["temperature_celsius"] is None


def test_burn_is_saved_shown_and_compared_also_as_powershell_redirects_it(wine):
    tests = ["-p", "all", "--tests", "memory,gemm", "-i", 3]
    run = wine.document(*BURN, *tests, "-o", "résultats\\a b.json")
    assert [it["verdict"] for it in run["results"]] == ["pass"] * 6
    assert saved("résultats/a b.json") == run
    assert os.listdir("résultats") == ["a b.json"]
    Path("redirected.json").write_text(json.dumps(run, indent=1), "utf-16", newline="\r\n")
    assert "PASS" in wine.run("report", "redirected.json", "-o", "NUL")[0]
    rows = wine.document("compare", "résultats/a b.json", "redirected.json")["rows"]
    assert {it["ratio"] for it in rows} == {1}
    assert wine.document("fleet", "résultats")["verdict"] == "pass"


@pytest.mark.parametrize(
    ("fault", "said"), [("bit-flip", "wrong"), ("crash", "STATUS_ACCESS_VIOLATION")]
)
def test_planted_fault_fails(wine, fault, said):
    assert said in wine.run(*BURN, "-i", 3, "--inject", fault, status=1)[0]


def test_selftest_and_bench_pass(wine):
    checks = wine.document("selftest", "--load", "1s", "-s", "17,97")["checks"]
    assert {"hand-off", "load"} <= {it["name"] for it in checks if it["verdict"] == "pass"}
    assert wine.document("bench", "gemm", "--quick", "-d", "cpu", "-s", 128)["measurements"]


def workers(wine):
    return set(wine.processes("burn")) - set(wine.processes("10m"))


@pytest.fixture
def burn(wine):
    """One that has checked some products."""
    with wine.start(*BURN, "10m", "-o", "run.json") as process:
        try:
            results = lambda: (saved("run.json") or {}).get("results", [])  # noqa: E731
            eventually(lambda: any(it["checked"] for it in results()))
            assert workers(wine)
            yield process
        finally:
            process.kill()


def test_ctrl_c_ends_a_burn_with_its_result_saved(wine, burn):
    burn.send_signal(signal.SIGINT)
    out, _ = burn.communicate(timeout=60)
    assert burn.returncode == 130 and "Ctrl-C" in out
    assert saved("run.json")["verdict"] == "inconclusive"
    eventually(lambda: not wine.processes("burn"))


@pytest.mark.parametrize(("event", "status", "said"), [(1, 131, "Ctrl-Break"), (2, 129, "closing")])
def test_ctrl_break_and_closing_the_console_save_it_too(wine, burn, event, status, said):
    wine.run("event", event, program=wine.helper)
    burn.communicate(timeout=60)
    assert (burn.returncode, saved("run.json")["verdict"]) == (status, "inconclusive")
    assert said in Path("run.json").read_text()
    eventually(lambda: not wine.processes("burn"))


def test_killed_burn_leaves_no_worker_even_if_that_is_stopped(wine, burn):
    (worker,) = workers(wine)
    os.kill(worker, signal.SIGSTOP)
    burn.kill()
    eventually(lambda: not wine.processes("burn"))


@pytest.mark.parametrize("command", [["run", "-d", "cpu", "--no-python"], ["monitor", "--"]])
def test_killed_launcher_takes_detached_grandchildren_with_it(wine, command):
    words = ["start", f"{wine.helper} sleep 600001", "sleep", 600_000]
    with wine.start(*command, wine.helper, *words) as process:
        try:
            eventually(lambda: wine.processes("600001"))
        finally:
            process.kill()
    eventually(lambda: not wine.processes("sleep"))


def test_launcher_that_is_killed_while_it_starts_ranks_leaves_none(wine):
    for _ in range(4):
        words = ["run", "-d", "cpu", "-n", 64, "--no-python", wine.helper, "sleep", 600_002]
        with wine.start(*words) as process:
            try:
                eventually(lambda: len(wine.processes("600002")) > 1)
            finally:
                process.kill()
        eventually(lambda: not wine.processes("600002"))


def test_what_the_command_of_monitor_leaves_running_is_spared(wine):
    with wine.start(
        "monitor", "--", wine.helper, "start", f"{wine.helper} sleep 600004"
    ) as process:
        assert process.wait(60) == 0
    time.sleep(2)
    (left,) = eventually(lambda: wine.processes("600004"))
    os.kill(left, signal.SIGKILL)


def test_monitor_runs_a_batch_file(wine):
    Path("a b.bat").write_text("@echo %1\n@exit 7\n")
    assert wine.run("monitor", "--", r".\a b.bat", "said", status=7)[0].strip() == "said"


def test_run_gives_each_rank_its_number_and_restarts_a_failure(wine):
    launch = ["run", "-d", "cpu", "-n", 2, "--no-python"]
    out, _ = wine.run(*launch, wine.helper, "print", "RANK")
    assert sorted(out.splitlines()) == ["[0] 0", "[1] 1"]
    words = ["print", "TORCHELASTIC_RESTART_COUNT", "sleep", 300, "exit", 7]
    out, _ = wine.run(*launch, "--max-restarts", 1, wine.helper, *words, status=7)
    assert {line.split()[1] for line in out.splitlines()} == {"0", "1"}


@pytest.mark.parametrize(("code", "status"), [(7, 7), (256, 255), (0xC0000005, 139)])
def test_monitor_passes_on_a_failure_of_any_width_and_finds_the_peak(wine, code, status):
    words = ["hold", 200, "sleep", 1500, "exit", code]
    wine.run("monitor", "--summary", "peak.json", "--", wine.helper, *words, status=status)
    assert 200 < saved("peak.json")["peak_host_memory_bytes"] / 2**20 < 300


def test_profile_says_that_it_cannot_record(wine):
    out, err = wine.run("profile", "--", wine.helper, "print", "OS", status=2)
    assert "only on Linux" in err and not out


def test_file_that_cannot_be_written_is_refused_in_one_sentence(wine):
    _, err = wine.run(*BURN, "-o", r"Q:\a\b.json", status=2)
    assert "cannot be written: file not found. Name" in " ".join(err.split())
