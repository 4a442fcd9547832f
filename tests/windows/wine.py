"""Compiling for Windows, and running its programs in one prefix of Wine's."""

import contextlib
import json
import os
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent
CACHE = Path(os.environ["ACCELKIT_TEST_CACHE"])


def compile_c(source, output, *flags):
    subprocess.run(["x86_64-w64-mingw32-gcc", "-O2", source, "-o", output, *flags], check=True)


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
            # Wine's C library lacks functions that NumPy calls. Python comes with Microsoft's.
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe=;dxgi=n;ucrtbase=n,b",
        }

    def start(self, *words, program=None, **variables):
        command = ["wine", program or os.environ["ACCELKIT_TEST_EXE"], *map(str, words)]
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
        }
        return subprocess.Popen(
            command, env=self.variables | variables, encoding="utf-8", errors="replace", **streams
        )

    def run(self, *words, status=0, timeout=120, **variables):
        with self.start(*words, **variables) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            except subprocess.TimeoutExpired as late:
                raise AssertionError(f"{late}\n{late.stdout}\n{late.stderr}") from None
            finally:
                process.kill()
        assert status in (None, process.returncode), out + err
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
