"""These tests need a real NVIDIA GPU, a CUDA build of torch and the installed package."""

import subprocess
import sys
import textwrap

import pytest


def run(*command, status=0):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=150)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def accelkit():
    return lambda *words, **how: run(sys.executable, "-m", "accelkit", *words, **how)


@pytest.fixture
def python():
    """What a fresh interpreter prints."""
    return lambda code: run(sys.executable, "-c", textwrap.dedent(code)).strip()
