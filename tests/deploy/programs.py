"""Finds and runs the programs that the tests need."""

import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def cached(path):
    """Leaves the test, loudly, if a download is missing. In CI that is a failure."""
    found = Path(os.environ["ACCELKIT_TEST_CACHE"]) / path
    if not found.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {found}")
    return found


def run(*command, status=0, **options):
    """What it prints: on standard error too, if it is meant to fail."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + (done.stderr if status else "")


def until(what, look):
    """The first true answer. A server that is starting may refuse at first."""
    deadline, last = time.monotonic() + 90, None
    while time.monotonic() < deadline:
        try:
            if last := look():
                return last
        except (AssertionError, OSError) as error:
            last = error
        time.sleep(0.3)
    pytest.fail(f"gave up waiting until {what}: {last}")
