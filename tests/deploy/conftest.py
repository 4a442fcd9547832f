"""tests/deploy.sh runs these tests. Servers start only in the network that it makes."""

import os
import shutil
import signal
import socket
import subprocess

import pytest
from containers import Image
from programs import ROOT, run


def pytest_sessionstart():
    if "SIM_MACHINE" not in os.environ or [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("run these tests with tests/deploy.sh", 2)


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    """Starts a program that ends with the tests of one file."""
    folder, started = tmp_path_factory.mktemp("logs"), []

    def start(*command, **options):
        with open(folder / f"{os.path.basename(command[0])}.log", "a") as log:
            options |= {"stdout": log, "stderr": log, "start_new_session": True}
            started.append(subprocess.Popen(command, **options))

    yield start
    for process in started:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    run("strip", "-o", folder / "accelkit", shutil.which("accelkit"))
    run(ROOT / "scripts/image", "--program", folder / "accelkit", "--output", folder / "image.tar")
    return Image(folder / "image.tar")
