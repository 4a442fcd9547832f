"""Groups whose ranks each have a simulated GPU, with the simulated NCCL and RCCL."""

import ctypes
import logging
import os
import shutil
import socket
import threading
from pathlib import Path

import accelkit as ak
import numpy as np
import pytest
from conftest import eventually, need, python
from runner import Runner
from test_groups import Options, every_operation, failure, join
from test_suites import bench

pytestmark = pytest.mark.heavy
CLONE_NEWUTS = 0x04000000


@pytest.fixture
def with_library(mixed, node, monkeypatch):
    folders = [need(node / "collectives").read_text(), os.environ["LD_LIBRARY_PATH"]]
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(folders))
    return mixed


@pytest.fixture
def on_ranks(tmp_path):
    """What a function of this module returns on each device, or the error that it raises."""

    def run(function, devices="nvidia"):
        code = f"""
        import test_gpu_arrays, {__name__} as tests
        runners, store = test_gpu_arrays.start({devices!r}), ak.FileStore({str(tmp_path / "s")!r})
        for call in [it.run(tests.{function.__name__}, store) for it in runners]:
            print(type(error).__name__ if (error := call.exception(60)) else repr(call.result()))
        """
        return python(code).splitlines()

    return run


def on_gpu(values, dtype=None):
    return __import__("gpu_arrays").array(values, dtype)


def card_file(name):
    return Path(os.environ["SIM_MACHINE"], ak.current().device.id.replace(":", "/"), name)


def operations():
    """Those that the library has run on this rank's latest communicator."""
    return int(path.read_text()) if (path := card_file("ccl_operations")).exists() else 0


def everything(store):
    return *every_operation(store, on_gpu, lambda it: it.numpy()), operations() > 70


@pytest.mark.parametrize(("vendor", "transport"), [("nvidia", "nccl"), ("amd", "rccl")])
def test_every_operation_goes_through_the_vendors_library(
    with_library, on_ranks, vendor, transport
):
    assert on_ranks(everything, vendor) == [repr((transport, "normal", True))] * 2


def priorities(store):
    found = []
    for is_high in (False, True):
        with join(store, Options(is_high)) as group:
            before = group.transport
            group.all_reduce(on_gpu([1.0]))
            found += [before, group.priority, card_file("ccl_priority").read_text() != "0"]
    return found


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_library_runs_on_a_stream_of_the_groups_priority(with_library, on_ranks, vendor):
    expected = ["staged", "normal", False, "staged", "high", True]
    assert on_ranks(priorities, vendor) == [repr(expected)] * 2


def corners(store):
    group = join(store)
    rank = group.rank
    group.all_reduce(on_gpu([0]))

    def check(call, array, expected, is_carried):
        before = operations()
        call(array)
        np.testing.assert_equal(array if isinstance(array, np.ndarray) else array.numpy(), expected)
        assert operations() - before == is_carried

    # Its producer's work is only queued.
    filled = on_gpu([0], "u1")
    filled.fill(3)
    check(group.all_reduce, filled, [6], True)
    check(group.all_reduce, (on_gpu if rank else np.array)([1.0]), [2.0], False)
    check(lambda it: group.all_reduce(it, "max"), on_gpu([[1.0, np.nan][rank]]), [np.nan], False)
    exchanged = on_gpu([10 * rank, 10 * rank + 1])
    check(lambda it: group.all_to_all(it, it), exchanged, [rank, 10 + rank], False)
    gathered = on_gpu([5 + rank] * 2)
    check(lambda it: group.all_gather(it, it[rank : rank + 1]), gathered, [5, 6], True)
    # One rank's parts follow each other, and the other's do not.
    parts = [on_gpu([1]), on_gpu([2])] if rank else on_gpu([1, 2])
    check(lambda it: group.reduce_scatter(it, parts), on_gpu([0]), [2 + 2 * rank], True)
    uneven, none = [on_gpu([7] * (it + 1) * rank, "i4") for it in (0, 1)], on_gpu([], "i4")
    received = on_gpu([0] * (rank + 1), "i4")
    check(lambda it: group.all_to_all([none, it], uneven), received, [7] * (rank + 1), True)
    with pytest.raises(ak.CollectiveError, match=r"rank 0 made all_reduce .* of 1 float64"):
        group.all_reduce(on_gpu([1.0] * (rank + 1)))

    # A call that is staged at once sees the result of one that is still queued.
    def twice(array):
        copies = [np.zeros(1), np.zeros(1)]
        group.all_reduce(array, async_op=True), group.all_gather(copies, array)
        assert copies == [2.0, 2.0]

    check(twice, on_gpu([1.0]), [2.0], True)
    return group.transport


def test_what_the_library_cannot_carry_is_staged_in_the_same_order(with_library, on_ranks):
    assert on_ranks(corners) == ["'nccl'"] * 2


def falling_back(store, options=None):
    lines, handler, logger = [], logging.Handler(), logging.getLogger("accelkit")
    handler.emit = lambda record: lines.append(record.getMessage())
    logger.addHandler(handler), logger.setLevel(logging.INFO)
    group, array = join(store, options), on_gpu([1.0])
    group.all_reduce(array), group.all_reduce(array)
    reasons = [it.partition("did not start: ")[2] for it in lines if "are staged" in it]
    return group.transport, array.tolist(), *reasons


def opting_out(store):
    return falling_back(store, Options(use_vendor_library=ak.current().rank == 0))


def test_without_the_library_arrays_are_staged_and_the_log_says_why(mixed, on_ranks):
    assert on_ranks(falling_back) == [repr(("staged", [4.0], "libnccl.so.2 is not installed"))] * 2


def test_rank_that_cannot_join_makes_all_stage(with_library, on_ranks):
    with_library.set("nvidia/1/ccl_join", "!2")
    first, second = on_ranks(falling_back)
    assert first == repr(("staged", [4.0], "NCCL failed on rank 1"))
    assert second.startswith("('staged', [4.0], ") and "the card would not join" in second


def test_library_that_starts_but_adds_wrongly_is_not_used(with_library, on_ranks):
    with_library.set("ccl/wrong_sums", "")
    assert all(it.startswith("('staged', [4.0], ") for it in on_ranks(falling_back))


def test_torchs_tensors_stay_on_their_gpus(with_library, with_torch, tmp_path):
    for name in ["stand_in/gpu_arrays.py", "scripts/torch_on_simulator.py"]:
        shutil.copy(Path(__file__).parent / name, tmp_path)
    code = f"""
    import runner, torch_on_simulator as sim, warnings
    warnings.simplefilter("ignore")
    def add(store):
        import torch
        group, host = ak.ProcessGroup(store, ak.current().rank, 2), torch.arange(6.0).bfloat16()
        group.all_reduce(tensor := sim.to_gpu(host))
        return group.transport, sim.copies, sim.to_host(tensor).equal(2 * host)
    runners = ak.spawn("nvidia", visibility="own", setup=sim.install).start(runner.Runner)
    print(runners.run(add, ak.FileStore({str(tmp_path / "store")!r})).result())
    """
    # The first copy in a process is the one that is used, and torch brings the real one.
    simulated = os.environ["LD_LIBRARY_PATH"].partition(":")[0] + "/libnccl.so.2"
    variables = {"LD_PRELOAD": simulated, "NCCL_SOCKET_IFNAME": "lo", "STAND_IN_BUILD": "cuda"}
    found = python(code, interpreter=with_torch, PYTHONPATH=str(tmp_path), **variables)
    assert found == repr([("nccl", [], True)] * 2)


def test_one_rank_can_keep_the_group_from_the_library(with_library, on_ranks):
    assert on_ranks(opting_out) == [repr(("staged", [4.0]))] * 2


def stuck(store, seconds=3):
    group = join(store, Options(timeout=60 if ak.current().rank else seconds))
    with pytest.raises(ak.CollectiveError) as caught:
        group.all_reduce(on_gpu([1.0]))
    # The device is free again.
    return caught.value.code, caught.value.ranks, on_gpu([5]).tolist()


def dying(store):
    if ak.current().rank:
        threading.Thread(
            target=lambda: eventually(lambda: operations() > 1) and os._exit(1)
        ).start()
    return stuck(store, 60)


def test_hang_in_the_library_ends_at_the_timeout(with_library, on_ranks):
    with_library.set("nvidia/1/ccl_hangs", 2)
    assert on_ranks(stuck) == [repr(("timeout", [0, 1], [5]))] * 2


def test_rank_that_dies_in_the_library_is_named(with_library, on_ranks):
    with_library.set("nvidia/1/ccl_hangs", 2)
    assert on_ranks(dying) == [repr(("rank-died", [1], [5])), "WorkerDied"]


@pytest.mark.parametrize(("devices", "transport"), [("nvidia", "nccl"), ("nvidia:0", "staged")])
def test_bench_says_which_transport_it_measured(with_library, devices, transport):
    run = bench("collectives", "-d", devices, "--memory", "16")
    assert (run["verdict"], {it["engine"] for it in run["results"]}) == ("pass", {transport})


def on_hosts(function, store, devices="nvidia", processes=2):
    """Every other rank takes a host name of its own, and so shares no memory with the rest."""
    code = f"""
    import test_gpu_arrays, {__name__} as tests
    runners = test_gpu_arrays.start({devices!r}, processes={processes})
    runners.run(tests.move_to_own_host).result()
    for call in [it.run(tests.{function.__name__}, ak.FileStore({str(store)!r})) for it in runners]:
        print(type(error).__name__ if (error := call.exception(60)) else repr(call.result()))
    """
    return python(code).splitlines()


def move_to_own_host():
    need("/root/.")
    os.environ["ACCELKIT_HOST"] = name = "ab"[ak.current().rank % 2]
    assert ctypes.CDLL(None).unshare(CLONE_NEWUTS) == 0
    socket.sethostname(name)


def between_hosts(store):
    group = join(store)
    rank, size = group.rank, group.size
    group.all_reduce(total := on_gpu(np.full(300_000, 1.0 + rank)))
    group.all_to_all(turned := np.zeros(size), np.arange(size) + 10.0 * rank)
    assert turned.tolist() == [10 * it + rank for it in range(size)]
    with pytest.raises(ak.CollectiveError, match="the ranks disagree"):
        group.all_reduce(np.ones(1 + rank))
    with pytest.raises(ak.RequestError, match="install torch"):
        group.send(turned, rank ^ 1)
    group.barrier()
    return group.transport, set(total.numpy().tolist())


@pytest.mark.parametrize(("vendor", "transport"), [("nvidia", "nccl"), ("amd", "rccl")])
def test_without_torch_the_leaders_use_the_vendors_library(
    with_library, tmp_path, vendor, transport
):
    assert on_hosts(between_hosts, tmp_path / "s", vendor, 4) == [repr((transport, {10.0}))] * 4


def absent(store):
    group = Runner.group = join(store)
    group.set_timeout(2)
    return group.rank or failure(group.barrier).message[:24]


def test_host_that_the_vendors_library_waits_for_is_named(with_library, tmp_path):
    assert on_hosts(absent, tmp_path / "s") == ["'host b (rank 1) was lost'", "1"]


def without_a_library(store):
    error = failure(join, store)
    return error.code, error.ranks, "Install torch" in error.remedy and "NCCL" in error.remedy


def test_hosts_without_any_library_are_told_what_to_install(mixed, tmp_path):
    assert on_hosts(without_a_library, tmp_path / "s") == [repr(("other-host", [1], True))] * 2
