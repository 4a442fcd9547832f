"""The wheel, in a virtual environment of a Python for Windows."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from wine import CACHE, HERE, eventually, windows_path

SHARED = "actors arrays commands devices futures groups log output plugin plugin_memory"
SHARED += " plugin_ranks scripts suites supervision venvs"
# Wine lacks a function through which OpenMP would place its threads.
TORCH = {"PYTHONPATH": windows_path(CACHE / "windows-torch"), "KMP_AFFINITY": "disabled"}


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
    # A test that hangs there must show its stacks before this one is taken to hang.
    words += ["-o", "faulthandler_timeout=200"]
    wine.run(*words, program=scripts / "python.exe", timeout=500, PYTHONIOENCODING="utf-8")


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


def test_process_that_ends_while_it_starts_children_leaves_none(wine, scripts):
    code = """if True:
        import accelkit as ak, os, sys, threading, time
        def forever():
            while True:
                ak.device_count()
        for _ in range(16):
            threading.Thread(target=forever).start()
        time.sleep(float(sys.argv[1]))
        os._exit(0)
    """
    for seconds in (0.05, 0.1, 0.15, 0.2, 0.3, 0.4):
        wine.run("-c", code, seconds, program=scripts / "python.exe", timeout=60)
    eventually(lambda: not wine.processes("probe"))


def test_workers_hold_no_pipe_that_subprocess_made_for_another_child(wine, scripts):
    code = """if True:
        import accelkit as ak, os
        reader, writer = os.pipe()
        os.set_inheritable(writer, True)
        with ak.spawn("cpu"):
            os.close(writer)
            print(os.read(reader, 1))
    """
    assert wine.run("-c", code, program=scripts / "python.exe", timeout=60)[0].strip() == "b''"


def test_profile_says_that_it_cannot_record(wine, scripts):
    code = "import accelkit\nwith accelkit.profile(): print('ran')"
    out, said = wine.run("-c", code, program=scripts / "python.exe", status=1)
    assert "only on Linux" in said.splitlines()[-1] and not out


def test_max_memory_warns_where_windows_hides_the_memory(wine, pc, scripts):
    pc.h100()
    Path("test_it.py").write_text(
        """import os, pathlib, time, pytest
@pytest.mark.accelkit(max_memory="1M")
def test_it():
    path = pathlib.Path(os.environ["SIM_MACHINE"], "nvidia/0/processes")
    path.write_text(f"{os.getpid()} {2**64 - 1}\\n")
    time.sleep(1)
"""
    )
    words = ["-m", "pytest", "--accelkit", "-p", "no:cacheprovider"]
    assert "max_memory was not checked" in wine.run(*words, program=scripts / "python.exe")[0]


def test_torch_shares_its_tensors_and_trains_through_our_backend(wine, scripts):
    Path("train.py").write_text("""if __name__ == "__main__":
        import accelkit as ak, torch, torch.distributed as dist
        class Adder:
            def add(self, tensor):
                tensor.add_(2)
        dist.init_process_group("accelkit")
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
        model(torch.ones(1) * dist.get_rank()).backward()
        if dist.get_rank() == 0:
            shared = ak.share(torch.zeros(2, dtype=torch.bfloat16))
            ak.spawn("cpu").start(Adder).add(shared[1:]).result()
            print(model.module.weight.grad.item(), shared.tolist())
        dist.destroy_process_group()
    """)
    words = ["-m", "accelkit", "run", "-d", "cpu", "-n", 2, "train.py"]
    out, _ = wine.run(*words, program=scripts / "python.exe", timeout=400, **TORCH)
    assert out.strip() == "[0] 0.5 [0.0, 2.0]"


def test_two_nodes_meet_through_torchs_elastic_rendezvous(wine, scripts):
    def node(is_host):
        words = ["-m", "accelkit", "run", "-d", "cpu", "--nnodes", 2, "--rdzv-backend", "c10d"]
        # Under Wine, torch crashes when it tries to host a store on a port that is taken.
        words += ["--rdzv-endpoint", "127.0.0.1:29444", "--rdzv-conf", f"is_host={is_host}"]
        words += ["-n", 1, "--no-python", wine.helper, "print", "RANK"]
        return wine.run(*words, program=scripts / "python.exe", timeout=200, **TORCH)[0].split()[-1]

    with ThreadPoolExecutor() as pool:
        assert sorted(pool.map(node, [1, 0])) == ["0", "1"]


# Wine 8 keeps the error mode but does not obey it, so it is read. 3 turns off both kinds of dialog.
ERROR_MODE = "__import__('ctypes').windll.kernel32.GetErrorMode() & 3"


def test_worker_has_no_crash_dialog_and_its_parent_keeps_its_own(wine, scripts):
    code = f"""if True:
        import accelkit as ak
        class Asker:
            def mode(self):
                return {ERROR_MODE}
        print(ak.spawn("cpu").start(Asker)[0].mode().result(), {ERROR_MODE})
    """
    assert wine.run("-c", code, program=scripts / "python.exe")[0].split() == ["3", "0"]


def test_elastic_agent_has_no_crash_dialog_and_its_crash_is_reported(wine, scripts):
    # On a thread of its own, since ctypes turns a fault of its caller's into an exception.
    Path("torch.py").write_text(f"""import ctypes, time
if {ERROR_MODE} == 3:
    ctypes.windll.kernel32.CreateThread(None, 0, 8, None, 0, None)
    time.sleep(600)
""")
    words = ["-m", "accelkit", "run", "-d", "cpu", "--nnodes", 2, "--rdzv-backend", "c10d"]
    words += ["--rdzv-endpoint", "127.0.0.1:29445", "--no-python", wine.helper]
    path = windows_path(Path.cwd())
    _, said = wine.run(*words, program=scripts / "python.exe", status=1, PYTHONPATH=path)
    assert "elastic agent" in said and "STATUS_ACCESS_VIOLATION" in said


def test_batch_file_is_given_no_argument_that_cmd_would_expand(wine, scripts):
    Path("uv.cmd").write_text("@echo %*>%~dp0calls\n@exit 1")
    code = "import accelkit; accelkit.spawn('cpu', venv=['numpy'])"
    folder = windows_path(Path.cwd())
    variables = {"ACCELKIT_UV": folder + r"\uv.cmd", "ACCELKIT_CACHE": folder + r"\%OS%"}
    _, said = wine.run("-c", code, program=scripts / "python.exe", status=1, **variables)
    assert "a batch file cannot be given" in said and not Path("calls").exists()
