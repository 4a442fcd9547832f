"""Every test runs on a machine that has only what the test gives it."""

import importlib
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from runner import Runner

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("ACCELKIT_TEST_CACHE") or Path.home() / ".cache/accelkit")
GIB = 2**30
IS_WINDOWS = sys.platform == "win32"
MODES = [[], ["-n2"]] + ([] if IS_WINDOWS else [["--forked"], ["-n2", "--forked"]])
# On Windows it ends the process, with this as its status.
KILL = 9
MASKS = ("VISIBLE_DEVICES", "ZE_", "SLURM", "NUM_THREADS", "ACCELKIT_DEVICE", "PYTEST_", "MASTER_")


def pytest_configure():
    # pytester forgets the modules that its test imported, and a second import makes other classes.
    importlib.import_module("accelkit._commands")
    # A script's background job starts with SIGINT ignored, and every child would inherit that.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """tests/windows runs some of these files under Wine, and has simulated GPUs of its own."""

    def needs_linux(item):
        return item.get_closest_marker("linux") or {"node", "with_torch"} & {*item.fixturenames}

    if IS_WINDOWS:
        config.hook.pytest_deselected(items=[it for it in items if needs_linux(it)])
        items[:] = [it for it in items if not needs_linux(it)]


def need(path):
    """Leaves the test, loudly, if a path is missing. In CI that is a failure."""
    if not os.path.exists(path):
        leave = pytest.fail if os.environ.get("CI") else pytest.skip
        leave(f"needs {path}, which scripts/test installs")
    return Path(path)


def python(code, *, status=0, interpreter=sys.executable, **variables):
    """What a fresh interpreter prints. The loader reads its path only as a process starts."""
    command = [interpreter, "-W", "error", "-c", "import accelkit as ak\n" + textwrap.dedent(code)]
    environment = os.environ | variables
    path = [*filter(None, [environment.get("PYTHONPATH")]), str(Path(__file__).parent)]
    environment["PYTHONPATH"] = os.pathsep.join(path)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout.strip()


def sandbox(*, read=None, **policy):
    """A policy under which a worker can import the tests' modules."""
    import accelkit as ak

    return ak.Sandbox(read=[Path(__file__).parent, *filter(None, [read])], **policy)


class Machine:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, value):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_text(str(value))
        path.with_suffix(".new").replace(path)

    def set(self, key, value):
        self.write(f"machine/{key}", value)


@pytest.fixture(autouse=True)
def machine(tmp_path_factory, monkeypatch):
    """No GPU, and 64 GiB of free memory."""
    made = Machine(tmp_path_factory.mktemp("machine"))
    made.write("root/proc/meminfo", f"MemTotal: {2**27} kB\nMemAvailable: {2**26} kB\n")
    for name in [name for name in os.environ if any(part in name for part in MASKS)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("ACCELKIT_SYSROOT", str(made.folder / "root"))
    monkeypatch.setenv("OCL_ICD_VENDORS", str(made.folder / "root"))
    monkeypatch.setenv("SIM_MACHINE", str(made.folder / "machine"))
    monkeypatch.setenv("XDG_STATE_HOME", str(made.folder / "state"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return made


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """The folder of a simulated GPU node, with the program in `bin`."""
    folder = tmp_path_factory.mktemp("node")
    need(CACHE / "nvidia"), need(CACHE / "trixie")
    subprocess.run([ROOT / "scripts/simulate", "--write", folder], check=True)
    return folder


@pytest.fixture
def mixed(node, machine, monkeypatch):
    """Two H100s, two MI300Xs and an Arc B580, with a stand-in for torch."""
    shutil.copytree(node, machine.folder, symlinks=True, dirs_exist_ok=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", (node / "libraries").read_text())
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("stand_in")))
    return machine


@pytest.fixture
def with_torch():
    """The interpreter of an environment that has the real torch, and this package."""
    return need(CACHE / "peers/bin/accelkit").with_name("python")


@pytest.fixture
def run(pytester):
    return lambda *flags: pytester.runpytest_subprocess(
        "-p", "no:cacheprovider", *flags, timeout=100
    )


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.01)
    return found


def is_alive(pid):
    if IS_WINDOWS:
        api = __import__("_winapi")
        try:
            process = api.OpenProcess(api.SYNCHRONIZE, False, pid)
        except OSError:
            return False
        return (api.WaitForSingleObject(process, 0), api.CloseHandle(process))[0] != 0
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.fixture
def workers():
    import accelkit as ak

    with ak.spawn("cpu", processes=2) as made:
        yield made


@pytest.fixture
def runners(workers):
    return workers.start(Runner)
