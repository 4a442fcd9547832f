"""Runs the distributed tests that torch's wheel ships: RANKS BACKEND [TEST...].

It prints each test's outcome as JSON. Whichever backend runs, the tests are those that torch picks
for Gloo. Ranks are forked, since importing torch takes longer than most of the tests.
"""

import json
import multiprocessing
import os
import sys
import tempfile
import unittest
from multiprocessing.connection import wait
from pathlib import Path

ranks, backend, *names = sys.argv[1:]
os.environ |= {"BACKEND": "gloo", "WORLD_SIZE": ranks, "OMP_NUM_THREADS": "1"}
folder = tempfile.TemporaryDirectory()
os.environ |= {"TEMP_DIR": folder.name, "INIT_METHOD": f"file://{folder.name}/init"}

import accelkit.torch  # noqa: E402, F401
import torch._dynamo  # noqa: E402
from torch.testing._internal.distributed import distributed_test as suite  # noqa: E402


class LikeGloo(str):
    """Some tests pick their code for the CPU by comparing the backend's name with Gloo's."""

    __hash__ = str.__hash__

    def __eq__(self, other):
        return other in (str(self), "gloo")


suite.BACKEND, os.environ["BACKEND"] = LikeGloo(backend), backend
AT_ONCE = 3
FORK = multiprocessing.get_context("fork")


class Tests(suite.TestDistBackend, suite.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        suite.INIT_METHOD = os.environ["INIT_METHOD"]
        self._start_processes(FORK.Process)

    def run_test(self, *arguments):
        assert torch.distributed.group.WORLD.name() == backend
        super().run_test(*arguments)


def run(name, path):
    log = os.open(f"{path}.log", os.O_WRONLY | os.O_CREAT)
    os.dup2(log, 1), os.dup2(log, 2)
    Tests.setUpClass()
    Tests(name).run(result := unittest.TestResult())
    faults = "".join(text for _, text in result.errors + result.failures)
    said = faults and faults + Path(f"{path}.log").read_text()
    path.write_text(said or ("skipped" if result.skipped else "passed"))


def is_skipped(name):
    test = getattr(Tests, name)
    return getattr(test, "__unittest_skip__", False) or hasattr(test, "_skipped_reason")


names = names or unittest.defaultTestLoader.getTestCaseNames(Tests)
paths, running = {it: Path(folder.name, it) for it in names if not is_skipped(it)}, []
for name, path in paths.items():
    if len(running := [it for it in running if it.is_alive()]) >= AT_ONCE:
        wait([it.sentinel for it in running])
    running.append(FORK.Process(target=run, args=(name, path)))
    running[-1].start()
for child in running:
    child.join()
print(
    "outcome", json.dumps({it: paths[it].read_text() if it in paths else "skipped" for it in names})
)
folder.cleanup()
