"""What accelkit says of the processes that use a GPU, and of their runtimes."""

import json
import os
import sys

import accelkit as ak
import pytest
import torch


def test_torchs_device_is_ours_and_its_memory_is_seen():
    held = torch.ones(2**30, dtype=torch.uint8, device="cuda")
    device = ak.check_torch_device("nvidia:0")
    assert device == ak.resolve(held.device)
    assert device.name == torch.cuda.get_device_name()
    assert ak.process_memory()[os.getpid()] >= 2**30


@pytest.mark.parametrize(
    ("library", "use"),
    [("torch", "torch.ones(1).cuda()"), ("cupy", "cupy.ones(1)"), ("jax", "jax.devices()")],
)
def test_runtime_counts_as_started_once_it_is_used(python, monkeypatch, library, use):
    pytest.importorskip(library)
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    ask = "print(ak.runtime_initialized())"
    code = f"import accelkit as ak, {library}; ak.devices(); {ask}; {use}; {ask}"
    assert python(code).split() == ["False", "True"]


def test_monitor_finds_a_commands_peak(accelkit, tmp_path):
    code = "import time, torch; held = torch.ones(2**29, device='cuda'); time.sleep(1)"
    accelkit("monitor", "--summary", tmp_path / "peak.json", "--", sys.executable, "-c", code)
    devices = json.loads((tmp_path / "peak.json").read_text())["devices"]
    assert 2**31 < devices[0]["peak_memory_bytes"] < 2**32


def test_plugin_pins_its_workers_and_holds_them_to_a_budget(pytester):
    pytester.makepyfile("""
        import pytest, torch

        @pytest.mark.accelkit(vendor="nvidia", max_memory="3GiB")
        @pytest.mark.parametrize("gibibytes", [1, 4])
        def test_allocate(accelkit_device, gibibytes):
            torch.ones(gibibytes * 2**28, device=accelkit_device.torch_device).sum().item()

        @pytest.mark.accelkit(ranks=2)
        def test_ranks(accelkit_device):
            assert torch.ones(1, device=accelkit_device.torch_device).is_cuda
    """)
    result = pytester.runpytest_subprocess("--accelkit", "-n2", "--accelkit-memory=memory.json")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["FAILED *test_allocate?4?*"])
