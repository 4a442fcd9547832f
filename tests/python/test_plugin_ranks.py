"""`@pytest.mark.accelkit(ranks=N)`."""

import pytest

PROJECT = """
import os, pickle, time, unittest, accelkit as ak, pytest
pytestmark = pytest.mark.accelkit(ranks=2)

class Config:
    pass

class TestTogether:
    @pytest.mark.parametrize("config", [Config()])
    def test_passes(self, tmp_path, accelkit_device, config):
        me = ak.current()
        (tmp_path / str(me.rank)).write_bytes(pickle.dumps(config))
        while not (tmp_path / str(1 - me.rank)).exists():
            time.sleep(0.01)
        assert (me.size, accelkit_device.id, type(config)) == (2, "cpu", Config)

def test_fails():
    rank = ak.current().rank
    assert rank + 40 == 40
    time.sleep(1000)

def test_skips():
    pytest.skip("not today")

def test_failure_outranks_a_skip(tmp_path):
    if ak.current().rank == 0:
        while not (tmp_path / "ready").exists():
            time.sleep(0.01)
        pytest.skip("early")
    (tmp_path / "ready").touch()
    time.sleep(0.1)
    print("last words")
    os._exit(9)

def test_fixture_cannot_travel(capsys): ...

@pytest.mark.accelkit(ranks=0)
def test_bad_mark(): ...

class Old(unittest.TestCase):
    def test_would_run_once(self): ...
"""


def test_body_runs_on_every_rank_and_any_rank_fails_it(pytester, run):
    pytester.makepyfile(**{"deep/test_it": PROJECT})
    result = run("-rs", "--import-mode=importlib")
    result.assert_outcomes(passed=1, failed=3, skipped=1, errors=2)
    for words in [
        "assert (1 + 40) == 40",
        "rank 1 on cpu exited with status 9",
        "[rank 1] last words",
        "only fixtures that can be pickled",
        "ranks is 0, but must be",
        "needs a plain test function",
        "not today",
    ]:
        assert words in result.stdout.str()


@pytest.mark.parametrize("flags", [[], ["--accelkit"]], ids=["off", "pinned"])
def test_ranks_get_a_gpu_each(mixed, pytester, run, flags):
    pytester.makepyfile("""
    import accelkit as ak, pytest
    @pytest.mark.accelkit(ranks=2, vendor="amd")
    def test_two(accelkit_device):
        assert accelkit_device.id == f"amd:{ak.current().rank}"
    @pytest.mark.accelkit(ranks=3, count=3)
    def test_three_of_one_vendor(): ...
    """)
    run(*flags).assert_outcomes(passed=1, skipped=1)
