"""`profile()`, its ranges and the plugin: on the real PoCL, and on the simulated CUDA."""

import json
import os
import subprocess
import sys
from pathlib import Path

import accelkit as ak
import pytest
from conftest import MODES, need, python


@pytest.fixture
def pocl(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(need("/etc/OpenCL/vendors/pocl.icd")))
    monkeypatch.setenv("POCL_DEVICES", "pthread")
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "pocl"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_in")))


def on_opencl(code):
    prelude = """
        import json, os, threading, opencl_kernels as cl
        calls = lambda rows: {it.name: it.calls for it in rows}
    """
    return json.loads(python(prelude + code))


def test_each_block_has_its_own_work_even_if_nobody_waited_for_it(pocl):
    found = on_opencl("""
        before = dict(os.environ)
        with ak.profile() as first:
            cl.launch("one", 3)
        cl.launch("one", 50)
        with ak.profile() as outer:
            cl.launch("one", 1)
            with ak.profile() as inner:
                cl.launch("two", 2)
            cl.launch("two", 4)
        assert first and inner and outer and not outer.warnings and before == dict(os.environ)
        assert first.devices[0].id == "opencl:0" and "3 kernel calls" in str(first)
        print(json.dumps([calls(it.kernels) for it in (first, inner, outer)]))
    """)
    assert found == [{"one": 3}, {"two": 2}, {"one": 1, "two": 6}]


def test_ranges_share_out_the_device_time_by_where_work_was_launched(pocl):
    kernels, ranges, calls = on_opencl("""
        @ak.profile_range("forward")
        def forward():
            cl.launch("one", 2)

        with ak.profile() as profile:
            for _ in range(3):
                with ak.profile_range("step"):
                    forward()
                    other = threading.Thread(target=cl.launch, args=("two", 1))
                    other.start(), other.join()
        totals = lambda rows: {it.name: it.total_seconds for it in rows}
        print(json.dumps([totals(profile.kernels), totals(profile.ranges), calls(profile.ranges)]))
    """)
    assert ranges == {"step > forward": kernels["one"], "step": kernels["two"]}
    assert calls == {"step > forward": 3, "step": 3}


def test_ranges_and_blocks_work_under_the_command(pocl, tmp_path):
    code = """if True:
        import accelkit as ak, opencl_kernels as cl
        with ak.profile_range("early"):
            cl.launch("one", 2)
        with ak.profile() as own:
            cl.launch("two", 1)
        assert [it.name for it in own.kernels] == ["two"] and not own.warnings
    """
    file = tmp_path / "p.json"
    subprocess.run(["accelkit", "profile", "-o", file, sys.executable, "-c", code], check=True)
    profile = json.loads(file.read_text())
    assert {it["name"]: it["calls"] for it in profile["kernels"]} == {"one": 2, "two": 1}
    assert {it["name"] for it in profile["ranges"]} == {"early", "(outside the ranges)"}


def test_children_of_a_block_are_recorded_whether_forked_or_spawned(pocl):
    assert on_opencl("""
        import multiprocessing
        with ak.profile() as profile:
            for method in ["fork", "spawn"]:
                context = multiprocessing.get_context(method)
                child = context.Process(target=cl.finish, args=("one", 2))
                child.start(), child.join()
        print(json.dumps([profile.verdict, calls(profile.kernels)]))
    """) == ["pass", {"one": 4}]


def test_opencl_that_started_before_the_first_block_is_said_to_be_untraced(pocl):
    assert on_opencl("""
        cl.finish("one", 1)
        with ak.profile() as profile:
            cl.finish("one", 1)
        print(json.dumps([bool(profile), profile.problems[0].code, profile.warnings[0].code]))
    """) == [False, "empty-profile", "no-tracer"]


def test_profiles_are_saved_compared_and_exported(pocl, tmp_path):
    assert on_opencl(f"""
        os.chdir({str(tmp_path)!r})
        with ak.profile("few.json", name="few") as few:
            cl.launch("one", 10)
        with ak.profile() as many:
            cl.launch("one", 10), cl.launch("two", 500)
        many.save_trace("trace.json")
        row = ak.compare("few.json", many, by="kernel").rows[0]
        print(json.dumps([row.name, row.status, row.current_calls]))
    """) == ["two", "new", 500]
    assert json.loads((tmp_path / "few.json").read_text())["subject"] == "few"
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 510


def test_block_that_raises_fails_and_misuse_is_explained(tmp_path):
    before = dict(os.environ)
    with pytest.raises(KeyError), ak.profile(tmp_path / "p.json") as profile:
        with pytest.raises(RuntimeError, match="until its `with` block has ended"):
            profile.kernels  # noqa: B018
        raise KeyError
    assert (profile.verdict, dict(os.environ)) == ("fail", before)
    assert "the block raised KeyError" in (tmp_path / "p.json").read_text()
    with pytest.raises(RuntimeError, match="records once"), profile:
        pass
    with pytest.raises(ak.RequestError, match="cannot be written"), ak.profile("/dev/null/p"):
        pytest.fail("the block ran")
    with pytest.raises(ak.RequestError, match="one of kernel, range"):
        ak.compare(profile, profile, by="colour")


def test_block_joins_a_cuda_that_has_started_and_then_leaves_cupti_to_others(mixed):
    mixed.set("nvidia/0/processes", "")
    printed = python("""
        import ctypes, os, gpu_arrays as cuda
        stream = cuda.enter(0)
        fill = lambda: cuda.call("fill", cuda.arenas[0], 1, 4096, stream)
        for turn in range(2):
            with ak.profile() as profile:
                fill()
                with ak.profile_range("second"):
                    fill()
            print(profile.verdict, profile.copies[0].bytes, [it.calls for it in profile.ranges])
        handle, other = ctypes.c_void_p(), ctypes.CFUNCTYPE(None)(lambda: None)
        assert ctypes.CDLL("libcupti.so.13").cuptiSubscribe(ctypes.byref(handle), other, None) == 0
        with ak.profile() as profile:
            fill()
        print(profile.problems[0].code)
    """)
    assert printed.splitlines() == ["pass 8192 [1, 1]"] * 2 + ["tracer-in-use"]


def test_peak_memory_is_the_drivers_where_that_is_more(mixed):
    printed = python(f"""
        import os, pathlib, gpu_arrays as cuda
        stream = cuda.enter(0)
        with ak.profile() as profile:
            cuda.call("fill", cuda.arenas[0], 1, 4096, stream)
            listed = pathlib.Path({str(mixed.folder)!r}, "machine/nvidia/0/processes")
            listed.write_text(f"{{os.getpid()}} {{2**30}}")
        print(profile.devices[0].peak_memory_bytes)
    """)
    assert printed == str(2**30)


@pytest.mark.parametrize("mode", MODES[:3], ids=str)
def test_plugin_saves_a_profile_of_each_tests_body(pocl, pytester, run, mode):
    if "--forked" not in mode:
        # OpenCL starts before any test, as it does where a module's top lists the devices.
        pytester.makeconftest("import opencl_kernels; opencl_kernels.finish('one', 1)")
    pytester.makepyfile(
        test_it="""
        import pytest, opencl_kernels as cl

        @pytest.fixture
        def prepared():
            cl.launch("two", 9)

        @pytest.mark.parametrize("name", ["../a", ".. a"])
        def test_kernels(prepared, name):
            cl.launch("one", 2 + ("/" in name))

        def test_idle(): pass

        def test_fails():
            cl.launch("one", 1)
            assert False
    """
    )
    result = run("--accelkit-profile=profiles", *mode)
    result.assert_outcomes(passed=3, failed=1)
    result.stdout.fnmatch_lines(["accelkit: saved 4 profiles in *, 1 of them empty or not whole*"])
    saved = [json.loads(file.read_text()) for file in (pytester.path / "profiles").iterdir()]
    found = {
        it["subject"]: (it["verdict"], [row["calls"] for row in it["kernels"]]) for it in saved
    }
    assert found == {
        "test_it.py::test_kernels[../a]": ("pass", [3]),
        "test_it.py::test_kernels[.. a]": ("pass", [2]),
        "test_it.py::test_idle": ("inconclusive", []),
        "test_it.py::test_fails": ("fail", [1]),
    }


@pytest.mark.heavy
def test_torchs_own_trace_gives_the_self_times_that_torch_reports(with_torch, tmp_path):
    printed = python(
        f"""
        import json, torch, warnings
        warnings.simplefilter("ignore")
        model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.ReLU())
        with torch.profiler.profile(record_shapes=True) as theirs:
            for _ in range(5):
                model(torch.ones(8, 64)).sum().backward()
        theirs.export_chrome_trace({str(tmp_path / "trace.json.gz")!r})
        print(json.dumps({{it.key: it.self_cpu_time_total for it in theirs.key_averages()}}))
        """,
        interpreter=with_torch,
    )
    ours = subprocess.check_output(["accelkit", "report", tmp_path / "trace.json.gz", "--json"])
    times = {it["name"]: 1e6 * it["total_seconds"] for it in json.loads(ours)["cpu_operators"]}
    assert times == pytest.approx(json.loads(printed), abs=0.1) and "aten::addmm" in times
