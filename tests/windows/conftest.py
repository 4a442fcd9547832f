"""Runs accelkit.exe under Wine, in a prefix of its own. tests/windows.sh builds it."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SIMULATORS = HERE.parent / "simulators"


def compile_c(source, output, *flags):
    subprocess.run(["x86_64-w64-mingw32-gcc", "-O1", source, "-o", output, *flags], check=True)


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came to hold"
        time.sleep(0.05)
    return found


class Wine:
    def __init__(self, prefix):
        self.system = prefix / "drive_c/windows/system32"
        self.helper = windows_path(prefix / "helper.exe")
        self.variables = {name: os.environ[name] for name in ("PATH", "HOME")} | {
            "LANG": "C.UTF-8",
            "WINEPREFIX": str(prefix),
            "WINEDEBUG": "-all",
            # Wine's own OpenCL would pass calls on to whatever the host has.
            "WINEDLLOVERRIDES": "mscoree,mshtml,opencl=",
        }

    def start(self, *words, **variables):
        command = ["wine", os.environ["ACCELKIT_TEST_EXE"], *map(str, words)]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            command, env=self.variables | variables, encoding="utf-8", **streams
        )

    def run(self, *words, status=0, **variables):
        with self.start(*words, **variables) as process:
            try:
                out, err = process.communicate(timeout=200)
            finally:
                process.kill()
        assert process.returncode == status, out + err
        return out, err

    def document(self, *words, **how):
        return json.loads(self.run(*words, "--json", **how)[0])

    def processes(self, word):
        """The host's ids of this prefix's processes that have the word among their arguments."""
        mark, found = f"WINEPREFIX={self.variables['WINEPREFIX']}".encode(), []
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                words, variables = ((folder / it).read_bytes() for it in ("cmdline", "environ"))
                if word.encode() in words.split(b"\0") and mark in variables.split(b"\0"):
                    found.append(int(folder.name))
        return found


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    wine = Wine(folder)
    quietly = {"env": wine.variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Started by a test, Wine's services would keep that test's pipes open.
    subprocess.run(["wineserver", "--persistent"], check=True, **quietly)
    try:
        subprocess.run(["wine", "wineboot", "--init"], check=True, **quietly)
        compile_c(HERE / "bcryptprimitives.c", wine.system / "bcryptprimitives.dll", "-shared")
        compile_c(HERE / "helper.c", folder / "helper.exe")
        yield wine
    finally:
        subprocess.run(["wineserver", "--kill"], check=False, **quietly)


@pytest.fixture
def wine(prefix, tmp_path, monkeypatch):
    folder = tmp_path / "Zoë's 结果 here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return prefix


@pytest.fixture
def h100(wine, tmp_path, monkeypatch):
    """The folder of one simulated card, whose driver is installed."""
    card, library = tmp_path / "machine/nvidia/0", wine.system / "nvml.dll"
    card.mkdir(parents=True)
    (card / "../version").write_text("580.88")
    for line in (SIMULATORS / "h100.txt").read_text().replace("{bus}", "11").splitlines():
        name, _, value = line.partition(" ")
        (card / name).write_text(value)
    headers = Path(os.environ["ACCELKIT_TEST_CACHE"], "nvidia/nvidia/cu13/include")
    flags = ["-shared", "-static", "-pthread", "-include", HERE / "posix.h", "-I", headers]
    compile_c(SIMULATORS / "nvml.c", library, *flags)
    monkeypatch.setitem(wine.variables, "SIM_MACHINE", windows_path(tmp_path / "machine"))
    yield card
    library.unlink(missing_ok=True)
