"""The tracer on the real CUPTI."""

import json
import sys
import textwrap

import pytest

PRELUDE = """
import os, time, torch, accelkit as ak
a = torch.randn(2048, 2048, device="cuda", dtype=torch.bfloat16)
def calls(profile, word):
    return sum(it.calls for it in profile.kernels if word in it.name)
"""


@pytest.fixture
def profiled(accelkit, tmp_path):
    def run(code, status=0):
        file, code = tmp_path / "profile.json", PRELUDE + textwrap.dedent(code)
        printed = accelkit("profile", "-o", file, "--", sys.executable, "-c", code, status=status)
        return json.loads(file.read_text()), printed

    return run


def calls(profile, word):
    return sum(row["calls"] for row in profile["kernels"] if word in row["name"])


def test_kernels_copies_ranges_and_memory_are_recorded(profiled):
    profile, _ = profiled("""
        held = torch.empty(2**31, dtype=torch.uint8, device="cuda")
        with ak.profile_range("products"):
            for _ in range(50):
                a @ a
        with ak.profile_range("backward"):
            a.clone().requires_grad_().sin().sum().backward()
        torch.ones(2**26, pin_memory=True).cuda().cpu()
    """)
    assert (profile["verdict"], profile["problems"]) == ("pass", [])
    products = [row for row in profile["kernels"] if row["kind"] == "matrix-product"]
    assert [(row["calls"], row["device"]) for row in products] == [(50, "nvidia:0")]
    assert not [row["name"] for row in profile["kernels"] if row["name"].startswith("_Z")]
    ranges = {row["name"]: row["total_seconds"] for row in profile["ranges"]}
    assert ranges["products"] == pytest.approx(products[0]["total_seconds"], rel=0.1)
    assert (
        ranges["backward"]
        > sum(it["total_seconds"] for it in profile["kernels"] if "cos_" in it["name"])
        > 0
    )
    upload = next(row for row in profile["copies"] if row["name"] == "copy host to device")
    assert upload["bytes"] == 2**28 and 1e9 < upload["bytes_per_second"] < 1e12
    assert 2**31 < profile["devices"][0]["peak_memory_bytes"] < 2**32


def test_graphs_kernels_count_when_replayed_and_not_when_captured(profiled):
    profile, _ = profiled("""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            a.sin_()
        with ak.profile_range("replay"):
            for _ in range(7):
                graph.replay()
        torch.cuda.synchronize()
    """)
    assert (profile["verdict"], calls(profile, "sin_")) == ("pass", 7)
    assert "replay" in [row["name"] for row in profile["ranges"]]


def test_crash_keeps_what_was_recorded_and_counts_the_rest(profiled):
    code = """
        for _ in range(100):
            a.sin_()
        torch.cuda.synchronize(), time.sleep(0.5), a.cos_(), torch.cuda._sleep(10**9), os.abort()
    """
    profile, _ = profiled(code, status=134)
    assert (profile["verdict"], calls(profile, "sin_")) == ("fail", 100)
    assert [it["code"] for it in profile["problems"]] == ["dropped-records"]


def test_blocks_join_a_running_program_and_take_turns_with_torchs_profiler(python):
    code = """
        def ours():
            with ak.profile() as profile:
                a.sin_(), torch.cuda._sleep(10**8)
            spin = next(it for it in profile.kernels if "spin" in it.name)
            print(profile.verdict, calls(profile, "sin_"), 0.04 < spin.total_seconds < 0.12)
        ours(), ours()
        with torch.profiler.profile() as theirs:
            a.cos_(), torch.cuda.synchronize()
        print(any("cos_kernel" in it.key for it in theirs.key_averages()))
        with ak.profile() as profile:
            a.sin_()
        print(bool(profile) or profile.problems[0].code == "tracer-in-use")
    """
    assert (
        python(PRELUDE + textwrap.dedent(code)).split() == ["pass", "1", "True"] * 2 + ["True"] * 2
    )


def test_torchs_profiler_inside_ours_never_leaves_a_short_profile_that_passes(profiled):
    profile, _ = profiled("""
        with torch.profiler.profile():
            a.sin_(), torch.cuda.synchronize()
        a.sin_(), torch.cuda.synchronize()
    """)
    assert calls(profile, "sin_") == 2 or profile["verdict"] == "inconclusive"
