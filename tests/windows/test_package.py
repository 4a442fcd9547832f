"""The wheel, in a virtual environment of a Python for Windows."""

import json
import os
import signal
from pathlib import Path

import pytest
from wine import CACHE, HERE, eventually, windows_path

SHARED = "actors arrays commands devices futures groups log output plugin plugin_memory"
SHARED += " plugin_ranks scripts suites supervision venvs"


@pytest.fixture(scope="session")
def scripts(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv") / "Zoë's env"
    prefix.run(
        "-m",
        "venv",
        "--without-pip",
        windows_path(folder),
        program=CACHE / "windows-python/python.exe",
    )
    wheels = [*(CACHE / "windows-wheels").glob("*.whl"), os.environ["ACCELKIT_TEST_WHEEL"]]
    (pip,) = (CACHE / "windows-python/Lib/ensurepip").glob("_bundled/pip-*.whl")
    install = [windows_path(pip / "pip"), "install", "--no-index", "--no-compile"]
    prefix.run(
        *install, *map(windows_path, wheels), program=folder / "Scripts/python.exe", timeout=600
    )
    return folder / "Scripts"


@pytest.mark.parametrize("name", SHARED.split())
def test_packages_own_tests_pass(wine, scripts, name):
    file = windows_path(HERE.parent / f"python/test_{name}.py")
    words = ["-m", "pytest", "-q", "-m", "not heavy", "-p", "no:cacheprovider", file]
    wine.run(*words, program=scripts / "python.exe", timeout=900, PYTHONIOENCODING="utf-8")


def test_gpu_is_burned_pinned_and_given_tensors_through_the_host(wine, pc, scripts):
    pc.h100(0x11), pc.h100(0x22)
    pc.cublas(scripts.parent / "Lib/site-packages/nvidia/cu13/bin/x86_64")
    code = """if True:
        import accelkit as ak, json, os, warnings
        class Rank:
            def mask(self):
                return os.environ["CUDA_VISIBLE_DEVICES"]
        warnings.simplefilter("ignore")
        with ak.spawn("nvidia", visibility="own") as workers:
            assert workers.start(Rank).mask().result() == [it.uuid for it in ak.devices()]
        burn = ak.burn(size=64, iters=3)
        calls = ak.bench("rpc", devices="nvidia:0", quick=True, memory="2K")
        print(json.dumps([[it.engine, it.verdict] for it in [*burn.results, *calls.results]]))
    """
    found = json.loads(wine.run("-c", code, program=scripts / "python.exe")[0])
    assert found[:2] == [["cublaslt", "pass"]] * 2 and ["DLPack, staged", "pass"] in found
    assert {verdict for _, verdict in found} == {"pass"}


@pytest.mark.parametrize("argument", ["sandbox=True", "hosts='other'"])
def test_what_needs_linux_says_so(wine, scripts, argument):
    code = f"import accelkit; accelkit.spawn('cpu', {argument})"
    _, said = wine.run("-c", code, program=scripts / "python.exe", status=1)
    assert "UnavailableError" in said and "cannot be used on Windows" in said


def test_ctrl_c_ends_the_packages_command_with_its_result_saved(wine, scripts):
    words = ["burn", "10m", "-d", "cpu", "-s", 64, "-o", "run.json"]
    with wine.start("-m", "accelkit", *words, program=scripts / "python.exe") as process:
        try:
            eventually(Path("run.json").exists)
            # A console tells each of its processes, among them the one that only started Python.
            for pid in wine.processes("10m"):
                os.kill(pid, signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 130 and "Ctrl-C" in out and "Traceback" not in err
    assert json.loads(Path("run.json").read_text())["verdict"] == "inconclusive"
