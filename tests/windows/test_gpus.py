import contextlib
import os
import pty
import shutil
import subprocess
import termios
from pathlib import Path

import pytest
from drivers import GIB, VENDORS
from wine import eventually, windows_path

SMALL = ["-s", 64, "-i", 3]


def words(streams):
    return " ".join("".join(streams).split())


def by_id(wine, *flags, **variables):
    return {it["id"]: it for it in wine.document("ls", *flags, **variables)["devices"]}


@pytest.fixture
def h100(pc):
    return pc.h100()


@pytest.fixture
def display(pc, h100):
    """That card's folder in DXGI's list, with cuBLAS in the system's folder."""
    pc.cublas(None)
    return pc.adapter("nvidia", 0x11, "H100", memory=80 * GIB)


def test_nvidia_card_is_listed_and_pinned(wine, h100):
    (h100 / "../banner").touch()
    card = by_id(wine)["nvidia:0"]
    assert (card["temperature_celsius"], card["power_watts"]) == (41, 312.5)
    assert f"$env:CUDA_VISIBLE_DEVICES = '{card['uuid']}'" in wine.run("env", "nvidia:0")[0]
    assert "export CUDA_VISIBLE_DEVICES=" in wine.run("env", "nvidia:0", "--shell", "posix")[0]


def test_memory_that_windows_hides_is_null_with_its_cause(wine, h100):
    # Wine's own services have ids in this range.
    (h100 / "processes").write_text("".join(f"{pid} {2**64 - 1}\n" for pid in range(32, 260, 4)))
    processes = by_id(wine)["nvidia:0"]["processes"]
    assert {it["memory_bytes"] for it in processes} == {None}
    assert all(it["unavailable"] == {"memory_bytes": "unsupported"} for it in processes)
    assert "services.exe" in [it["name"] for it in processes]


def test_check_does_not_load_a_card_that_the_desktop_uses(wine, h100, display):
    (h100 / "processes").write_text(f"32 {2**64 - 1}\n")
    assert "device-busy" in str(wine.document("check", "--level", "short", status=3))


def test_driver_that_hangs_or_crashes_costs_only_its_readings(wine, h100):
    for fault in ("!hang", "!crash"):
        (h100 / "temperature").write_text(fault)
        assert by_id(wine, ACCELKIT_READ_TIMEOUT="1s")["nvidia:0"]["temperature_celsius"] is None


def test_no_library_is_loaded_from_the_current_folder(wine, pc, h100):
    pc.cublas(Path.cwd())
    (result,) = wine.document("burn", *SMALL, "-p", "fp32", status=None)["results"]
    assert "cublas" not in result["engine"]
    shutil.move(wine.system / "nvml.dll", ".")
    assert list(by_id(wine)) == ["cpu"]


@pytest.mark.parametrize(
    ("variable", "below"),
    [
        ("VIRTUAL_ENV", "Lib/site-packages/nvidia/cu13/bin/x86_64"),
        ("VIRTUAL_ENV", "Lib/site-packages/torch/lib"),
        ("CUDA_PATH", "bin/x64"),
    ],
)
def test_cublas_is_found_in_wheels_and_in_the_toolkit(wine, pc, h100, variable, below):
    pc.cublas(Path.cwd() / "top" / below)
    run = wine.document("burn", *SMALL, "-p", "fp8", **{variable: windows_path(Path.cwd() / "top")})
    assert [(it["engine"], it["verdict"]) for it in run["results"]] == [("cublaslt", "pass")]


def test_two_cards_pass_every_test_and_a_wrong_bit_fails_its_own(wine, pc, display):
    second = pc.h100(0x22)
    pc.adapter("nvidia", 0x22, "H100", memory=80 * GIB)
    flags = [*SMALL, "-p", "all", "--tests", "memory,gemm", "--memory", "4M"]
    assert {it["verdict"] for it in wine.document("burn", *flags)["results"]} == {"pass"}
    (second / "flip_from").write_text("30")
    run = wine.document("burn", "-s", 64, "-i", 60, status=1)
    assert [it["verdict"] for it in run["results"]] == ["pass", "fail"]


def test_own_kernels_run_where_there_is_no_library(wine, h100):
    for engine in ("matrix", "portable"):
        run = wine.document(
            "burn", "-s", 256, "-i", 2, "-p", "bf16", ACCELKIT_ENGINE=engine, status=None
        )
        assert run["results"][0]["checked"] > 0 and not run["results"][0]["faults"]


def test_selftest_bench_monitor_doctor_and_torch_index_know_the_card(wine, display):
    checks = wine.document("selftest", "-d", "nvidia", "--load", "1s", "-s", "17,64", status=None)
    assert "fail" not in {it["verdict"] for it in checks["checks"]}
    assert {"masks", "load"} <= {it["name"] for it in checks["checks"] if it["verdict"] == "pass"}
    assert wine.document("bench", "gemm", "--quick", "-d", "nvidia", "-s", 64)["measurements"]
    assert "nvidia:0" in words(wine.run("monitor", "--", wine.helper, "sleep", 500))
    assert wine.document("torch-index")["backend"] == "cu130"
    doctor = wine.document("doctor")
    assert (doctor["gpus"], doctor["problems"]) == (["nvidia:0"], [])
    (wine.system / "nvcuda.dll").unlink()
    assert "nvcuda.dll is not in the system's folder" in words(wine.run("doctor", status=None))
    assert wine.document("burn", *SMALL, status=3)["verdict"] == "inconclusive"


@pytest.mark.parametrize("is_in_dxgi", [True, False])
def test_long_product_runs_in_bands_that_the_watchdog_lets_pass(wine, pc, h100, is_in_dxgi):
    pc.cublas(None)
    if is_in_dxgi:
        pc.adapter("nvidia", 0x11, "H100", memory=80 * GIB)
    (h100 / "microseconds").write_text("300000")
    (h100 / "watchdog").write_text(str(2 * 10**9))
    flags = ["-s", "2048x1024x528", "-i", 1, "-p", "fp32", "--no-autotune"]
    (result,) = wine.document("burn", *flags, status=None)["results"]
    assert result["algorithm"].endswith("in bands of 1024 rows")
    assert result["checked"] > 0 and not result["faults"]


@pytest.mark.parametrize(
    ("files", "code"),
    [
        ({"error_at": "25 702"}, "reset"),
        ({"vanish_at": "25", "vanishing": "!slow 2100"}, "reset"),
        ({"vanish_at": "25"}, "device-lost"),
    ],
)
def test_reset_is_reported_as_one(wine, h100, display, files, code):
    for name, value in files.items():
        (h100 / name).write_text(value)
    (result,) = wine.document("burn", "-s", 64, "-i", 60, "--no-autotune", status=1)["results"]
    assert result["faults"][0]["code"] == code
    assert "dmesg" not in str(result)


def test_memory_test_keeps_to_the_budget_and_ends_without_a_verdict_if_that_shrinks(wine, display):
    (display / "budget").write_text(str(16 << 20))
    (result,) = wine.document("burn", "--tests", "memory", "-i", 1)["results"]
    assert 4 << 20 <= result["memory_covered_bytes"] <= 16 << 20
    with wine.start("burn", "10m", "--tests", "memory", "-o", "run.json") as process:
        eventually(
            lambda: Path("run.json").exists() and '"checked": 0' not in Path("run.json").read_text()
        )
        (display / "budget").write_text("1000")
        said = words(process.communicate(timeout=60))
    assert process.returncode == 3 and "would page" in said


def test_memory_of_a_card_that_dxgi_does_not_list_passes_only_in_tcc_mode(wine, pc, h100):
    pc.cublas(None)
    flags = ["burn", *SMALL, "--tests", "memory,gemm", "--memory", "4M"]
    memory, gemm = wine.document(*flags, status=3)["results"]
    assert (memory["verdict"], gemm["verdict"]) == ("inconclusive", "pass")
    assert "may page" in memory["reason"]
    (h100 / "tcc").write_text("1")
    assert wine.document(*flags)["verdict"] == "pass"


def test_budget_that_cannot_be_read_is_never_a_pass(wine, display):
    (display / "budget").unlink()
    assert "memory budget" in words(wine.run("burn", *SMALL, status=3))


def test_amd_cards_are_listed_by_hip_masked_and_burned(wine, pc):
    pc.radeon(0x0C), pc.radeon(0x03)
    first, second, _ = by_id(wine).values()
    assert (first["pci"], first["ordinal"], second["ordinal"]) == ("0000:03:00.0", 1, 0)
    assert (first["name"], first["architecture"]) == ("AMD Radeon RX 7900 XTX", "gfx1100")
    assert (first["memory_total_bytes"], first["driver"]) == (24 * GIB, "32.0.101.6881")
    assert list(by_id(wine, HIP_VISIBLE_DEVICES="0", ROCR_VISIBLE_DEVICES="-1")) == ["amd:1", "cpu"]
    assert "no ROCm index for Windows" in words(wine.run("torch-index", status=3))
    assert "hiprtc" in words(wine.run("burn", *SMALL, status=3))
    sdk = Path.cwd() / "sdk"
    pc.install("hiprtc0701.dll", like="amdhip64_7.dll", folder=sdk / "bin")
    pc.install("libhipblas.dll", folder=sdk / "bin")
    run = wine.document("burn", *SMALL, "-p", "fp16", HIP_PATH=windows_path(sdk))
    assert [(it["engine"], it["verdict"]) for it in run["results"]] == [("hipblas", "pass")] * 2


def test_dxgi_lists_the_cards_and_the_memory_that_no_library_reports(wine, pc):
    pc.arc(0x03)
    pc.adapter("intel", 0, "Iris® Xe", slot=2, memory=128 << 20, device=0x9A49)
    pc.adapter("amd", 0x05, "Radeon R7", memory=2 * GIB)
    pc.adapter("other", 0x07, "MTT S80", memory=16 * GIB)
    found = {
        name: (it["name"], it["memory_total_bytes"]) for name, it in by_id(wine, "--all").items()
    }
    del found["cpu"]
    assert found == {
        "amd:0": ("Radeon R7", 2 * GIB),
        "intel:0": ("Iris® Xe", None),
        "intel:1": ("Intel(R) Arc(TM) B580 Graphics", 12 * GIB),
        "opencl:0": ("MTT S80", 16 * GIB),
    }
    for name in found:
        wine.run("burn", "-d", name, *SMALL, status=2 if name == "opencl:0" else 3)


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"service": "BasicDisplay"}, "no driver is loaded"),
        ({"problem": 43}, "code 43"),
        ({"problem": 22}, "disabled"),
        ({}, "nvml.dll is not in"),
    ],
)
def test_card_without_a_working_driver_is_named_and_never_passes_as_the_cpu(wine, pc, state, said):
    pc.plug("nvidia", 0x11, **state)
    assert said in words(wine.run("burn", *SMALL, status=3))


def test_card_of_an_unknown_maker_never_passes_as_the_cpu(wine, pc):
    pc.adapter("other", 0x07, "MTT S80")
    assert "no compute library" in words(wine.run("burn", *SMALL, status=3))


def test_top_shows_the_card_and_its_readings_as_they_change_until_a_key_ends_it(wine, h100):
    (ours, theirs), shown = pty.openpty(), bytearray()
    termios.tcsetwinsize(theirs, (30, 120))
    os.set_blocking(ours, False)

    def shows(text):
        with contextlib.suppress(BlockingIOError):
            shown.extend(os.read(ours, 1 << 16))
        return text.encode() in shown

    command = ["setsid", "--ctty", "wine", os.environ["ACCELKIT_TEST_EXE"], "top"]
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
    with subprocess.Popen(command, env=wine.variables | {"TERM": "xterm"}, **streams) as process:
        try:
            eventually(lambda: shows("H100") and shows("41°C"))
            # Only the cells that have changed are drawn again.
            (h100 / "temperature").write_text("97"), shown.clear()
            eventually(lambda: shows("97"))
            os.write(ours, b"q")
            eventually(lambda: shows("") and process.poll() == 0)
        finally:
            process.kill(), os.close(ours), os.close(theirs)


def test_field_that_is_a_long_is_read_as_32_bits(wine, h100):
    (h100 / "field52").write_text("7")
    assert by_id(wine)["nvidia:0"]["peer_link_errors"] == 7


def test_any_card_is_burned_through_opencl_within_its_budget(wine, pc):
    variables = pc.pocl(SIM_CL_TYPE="4", SIM_CL_BUS="7", SIM_CL_VENDOR=str(VENDORS["other"]))
    display = pc.adapter("other", 0x07, "MTT S80")
    (display / "budget").write_text(str(16 << 20))
    assert list(by_id(wine, **variables)) == ["opencl:0", "cpu"]
    memory, gemm = wine.document("burn", *SMALL, "--tests", "memory,gemm", **variables)["results"]
    assert (gemm["device"]["id"], gemm["verdict"]) == ("opencl:0", "pass")
    assert 2 << 20 <= memory["memory_covered_bytes"] <= 16 << 20


def test_intel_card_is_listed_by_level_zero_and_burned_through_opencl(wine, pc):
    pc.arc(0x03)
    variables = pc.pocl(SIM_CL_TYPE="4", SIM_CL_BUS="3", SIM_CL_VENDOR=str(VENDORS["intel"]))
    (result,) = wine.document("burn", *SMALL, "--memory", "80M", **variables)["results"]
    assert (result["device"]["id"], result["verdict"]) == ("intel:0", "pass")
    assert wine.document("torch-index")["backend"] == "xpu"


def test_card_that_the_bus_does_not_join_to_its_adapter_keeps_its_budget(wine, pc, display):
    pc.h100(0x22)
    second = pc.adapter("nvidia", 0x22, "H100", memory=80 * GIB)
    (second / "luid").write_text("5")
    (second / "budget").write_text(str(16 << 20))
    flags = ["--tests", "memory", "-i", 1, "-d", "nvidia:1"]
    (result,) = wine.document("burn", *flags)["results"]
    assert 4 << 20 <= result["memory_covered_bytes"] <= 16 << 20
