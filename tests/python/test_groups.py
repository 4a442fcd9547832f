import array
import os
import random
import subprocess
import threading
import time
from pathlib import Path

import accelkit as ak
import ml_dtypes
import numpy as np
import pytest
from conftest import KILL, eventually, need, python
from runner import Runner

Options = ak.ProcessGroup.Options


def join(store, *options):
    return ak.ProcessGroup(store, ak.current().rank, ak.current().size, *options)


def failure(call, *arguments):
    with pytest.raises(ak.CollectiveError) as caught:
        call(*arguments)
    return caught.value


@pytest.fixture
def store(tmp_path):
    return ak.FileStore(tmp_path / "store")


def every_operation(store, make, read):
    """`make` turns a NumPy array into the kind under test, and `read` turns it back."""
    group = join(store)
    rank, size = group.rank, group.size
    for turn, dtype in enumerate(["f4", "f8", "f2", ml_dtypes.bfloat16, "i8", "u1", "?"]):
        length, root = size * [1, 5, 20_000][turn % 3], turn % size
        data = [
            np.random.default_rng(it).integers(0, 3, length).astype(dtype) for it in range(size)
        ]
        wide, flat = np.array(data, "f8"), np.concatenate(data)

        def check(call, expected, output, *arguments, dtype=dtype, is_async=bool(turn % 2)):
            work = call(output, *arguments, async_op=is_async)
            assert work.wait() and work.is_completed() if is_async else work is None
            got = np.concatenate([*map(read, output)]) if isinstance(output, list) else read(output)
            assert got.tolist() == np.asarray(expected).astype(dtype).tolist(), (call, dtype)

        def own(data=data):
            return make(data[rank].copy())

        def blank(count, dtype=dtype):
            return make(np.zeros(count, dtype))

        for op, reference in {
            "sum": np.sum,
            "min": np.min,
            "max": np.max,
            "product": np.prod,
        }.items():
            check(group.all_reduce, reference(wide, 0), own(), op)
        if dtype != "?":
            check(group.all_reduce, wide.sum(0) / size, own(), "avg")
        check(group.reduce, wide.max(0) if rank == root else data[rank], own(), root, "max")
        check(group.broadcast, data[root], own(), root)
        check(group.all_gather, flat, blank(size * length), own())
        check(group.all_gather, flat, [blank(length) for _ in data], own())
        check(group.scatter, data[rank], blank(length), make(flat.copy()), root)
        check(group.reduce_scatter, np.split(wide.sum(0), size)[rank], blank(length // size), own())
        check(
            group.all_to_all,
            np.ravel([np.split(it, size)[rank] for it in data]),
            blank(length),
            own(),
        )
        gathered = blank(size * length)
        group.gather(own(), gathered, root)
        assert read(gathered).tolist() == (flat if rank == root else np.zeros_like(flat)).tolist()
        sending, received = group.send(own(), (rank + 1) % size, async_op=True), blank(length)
        assert group.recv(received) == (rank - 1) % size and sending.wait()
        assert read(received).tolist() == data[rank - 1].tolist()
        group.barrier()
    # An operation sees the result of one before it that nobody has waited for.
    twice = make(np.ones(3, "f4"))
    group.all_reduce(twice, async_op=True), group.all_reduce(twice)
    assert read(twice).tolist() == [size**2] * 3
    return group.transport, group.priority


def strided(values):
    return np.repeat(values, 2)[::-1][::-2]


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_every_operation_matches_numpy(store, size):
    with ak.spawn("cpu", processes=size) as workers:
        for make in (np.asarray, strided):
            found = workers.start(Runner).run(every_operation, store, make, np.asarray).result(100)
            assert found == [("shared-memory", "normal")] * size


@pytest.mark.parametrize("devices", ["nvidia:0,amd:1", "nvidia:1", "nvidia,amd:0,cpu"])
def test_gpu_ranks_are_staged_on_streams_of_the_groups_priority(mixed, tmp_path, devices):
    for card in ("nvidia/0", "nvidia/1", "amd/0", "amd/1"):
        mixed.set(f"{card}/copy_priority", "")
    code = f"""
    import numpy, os, pathlib, test_groups, test_gpu_arrays
    def work(store):
        if ak.current().device.id == "cpu":
            make = read = numpy.asarray
        else:
            make, read = __import__("gpu_arrays").array, lambda it: it.numpy()
        found = test_groups.every_operation(store, make, read)
        for is_high in (False, True):
            group = test_groups.join(store, ak.ProcessGroup.Options(is_high))
            granted, array = group.priority, make(numpy.zeros(1, "u1"))
            array.fill(1), group.barrier(), group.all_reduce(array)
            notes = pathlib.Path(os.environ["SIM_MACHINE"]).glob("*/*/copy_priority")
            urgent = {{it.read_text() != "0" for it in notes if it.read_text()}}
            group.barrier()
            assert (urgent, read(array)[0]) == ({{is_high}}, group.size), urgent
            found += (granted,)
        return found
    runners = test_gpu_arrays.start({devices!r}, processes={devices.count(",") + 2})
    print(set(runners.run(work, ak.FileStore({str(tmp_path / "store")!r})).result()))
    """
    assert python(code) == "{('staged', 'normal', 'normal', 'high')}"


@pytest.mark.parametrize("variable", ["TORCH_NCCL_HIGH_PRIORITY", "TORCH_XCCL_HIGH_PRIORITY"])
def test_priority_comes_from_the_options_or_torchs_variables(store, variable, monkeypatch):
    options = Options()
    assert not options.is_high_priority_stream
    assert ak.ProcessGroup(store, 0, 1).priority == ak.ProcessGroup(store, 0, 1, options).priority
    options.is_high_priority_stream = True
    assert ak.ProcessGroup(store, 0, 1, options).priority == "high"
    for value, priority in {"1": "high", "True": "high", "0": "normal"}.items():
        monkeypatch.setenv(variable, value)
        assert ak.ProcessGroup(store, 0, 1).priority == priority


def test_urgent_operation_ends_while_bulk_traffic_is_still_queued(runners, store):
    def race():
        bulk, urgent, small = join(store), join(store, Options(True)), array.array("f", [1, 2])
        large = np.zeros(2**24, "f4")
        works = [bulk.all_reduce(large, async_op=True) for _ in range(100)]
        urgent.all_reduce(small)
        is_ahead = not works[-1].is_completed()
        return works[-1].wait(), is_ahead, list(small)

    assert runners.run(race).result(100) == [(True, True, [2, 4])] * 2


def test_columns_of_one_array_are_exchanged_with_the_receive_first(runners, store):
    def exchange():
        group = join(store, Options(timeout=20))
        grid, other = np.full((3, 2), group.rank), 1 - group.rank
        receiving = group.recv(grid[:, 0], other, async_op=True)
        group.send(grid[:, 1], other), receiving.wait()
        return grid[2].tolist()

    assert runners.run(exchange).result(60) == [[1, 0], [0, 1]]


def test_only_plain_numbers_in_one_piece_are_used_where_they_lie():
    plain, grid = ak._native.plain_buffer, np.zeros((4, 4), "f4")
    assert plain(grid, True) == (grid.ctypes.data, 64, "float32")
    assert plain(array.array("q", [1, 2]), True)[1:] == (16, "int64")
    assert (plain(b"abc", False)[1:], plain(b"abc", True)) == ((3, "uint8"), None)
    unaligned = np.zeros(9, "u1")[1:].view("f4")
    for other in [grid.T, grid[:, 0], grid.astype(">f4"), grid.astype("c8"), unaligned, [1.0]]:
        assert plain(other, False) is None
    grown = bytearray(4)
    plain(grown, True)
    grown.append(0)


def test_work_keeps_its_group_open(runners, store):
    def add():
        time.sleep(0.2 * ak.current().rank)
        join(store).all_reduce(total := np.ones(10**6), async_op=True).wait()
        return total[-1]

    assert runners.run(add).result(60) == [2, 2]


@pytest.mark.linux
def test_memory_is_bounded_and_an_idle_group_keeps_no_thread(runners, store):
    def work():
        group, threads = join(store), lambda: set(os.listdir("/proc/self/task"))
        before, array = threads(), np.ones(2**25, "f4")
        pending = group.all_reduce(array, async_op=True)
        (started,) = threads() - before
        pending.wait(), eventually(lambda: started not in threads())
        return int(Path("/proc/self/status").read_text().split("RssShmem:")[1].split()[0])

    assert max(runners.run(work).result()) < 2048


def test_strided_arrays_pass_in_windows_and_take_little_memory(runners, store):
    def peak():
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) << 10

    def work():
        group, whole = join(store), np.ones((2, 1999, 3001, 3), ">f4")
        view = whole[::-1, :, ::2].transpose(2, 0, 3, 1)
        view *= np.arange(1999, dtype="f4")
        before = peak()
        # Only one rank's array is staged.
        group.all_reduce(view if group.rank else np.zeros(view.shape, "f4"))
        group.broadcast(view, 1, async_op=True), group.all_reduce(view)
        group.send(view, 0) if group.rank else group.recv(view[::-1], 1)
        grown, words = peak() - before, np.array([str(group.rank) * 3] * 800_000, "U3")[::2]
        group.broadcast(words, 1)
        is_right = (view == 2 * np.arange(1999)).all() and (whole[:, :, 1::2] == 1).all()
        return bool(is_right), set(words.tolist()), not group.rank or grown < view.nbytes / 3

    assert runners.run(work).result(100) == [(True, {"111"}, True)] * 2


def test_timeout_of_one_call_or_set_later_stands_in_for_the_groups(runners, store):
    def attempts():
        said = []
        for is_set_later in (False, True):
            group = Runner.group = join(store)
            group.all_reduce(np.ones(5))
            if group.rank == 0:
                work = group.barrier(async_op=True, timeout=None if is_set_later else 0.5)
                group.set_timeout(0.5 if is_set_later else 1000)
                said.append(failure(work.wait).message)
        return said

    for message in runners.run(attempts).result(60)[0]:
        assert "within the timeout of 500ms; rank 1 last finished all_reduce (sum) of 5" in message


def test_wrong_arguments_on_one_rank_fail_the_call_on_all_and_no_later_one(runners, store):
    def attempts():
        group, said = join(store), []
        frozen = np.broadcast_to(np.ones(1), 2)
        wrongs = [([1, 2], "sum"), (np.ones(2), "median"), (np.ones(2), "xor"), (frozen, "sum")]
        for wrong in [*wrongs, (np.ones(3), "sum"), (np.ones(2, "f4"), "sum")]:
            try:
                group.all_reduce(*(wrong if group.rank else (np.ones(2),)))
            except ak.Error as error:
                said.append((type(error).__name__, error.message))
        group.all_reduce(last := np.ones(1))
        return said, last[0]

    (first, total), (second, _) = runners.run(attempts).result(60)
    mine = "the ranks disagree: rank 0 made all_reduce (sum) of 2 float64; rank 1 made "
    theirs = ["a call with wrong arguments"] * 4
    theirs += ["all_reduce (sum) of 3 float64", "all_reduce (sum) of 2 float32"]
    assert (first, total) == ([("CollectiveError", mine + it) for it in theirs], 2)
    assert ([it[0] for it in second[:4]], second[4:]) == (["RequestError"] * 4, first[4:])


@pytest.mark.parametrize(
    "wrong", [(None, 0, 1), (..., 1, 1), (..., -1, 2), (..., 0, 1, Options(timeout=0))]
)
def test_wrong_request_is_refused(store, wrong):
    with pytest.raises(ak.RequestError):
        ak.ProcessGroup(*(store if it is ... else it for it in wrong))


def test_timeout_names_the_ranks_that_did_not_arrive(runners, store, tmp_path):
    with pytest.raises(ak.CollectiveError, match="ranks 0, 2 did not arrive to form") as caught:
        ak.ProcessGroup(store, 1, 3, Options(timeout=0.05), name="other")
    assert (caught.value.code, caught.value.ranks) == ("timeout", [0, 2])

    def crossed():
        group = Runner.group = join(store, Options(timeout=60 if ak.current().rank else 2))
        group.recv(np.ones(1), 0) if group.rank else group.barrier()

    with pytest.raises(
        ak.CollectiveError, match=r"rank 1 did not arrive at barrier.*waiting in recv"
    ):
        runners[1].run(crossed), runners[0].run(crossed).result(60)


PHASES = {
    "forming": None,
    "idle": lambda group, data: (
        time.sleep(1000) if group.rank == Runner.victim else group.barrier()
    ),
    "small": lambda group, data: group.all_reduce(data[:2]),
    "large": lambda group, data: group.all_reduce(data),
    "async": lambda group, data: group.all_to_all(data, data, async_op=True).wait(),
    "pipes": lambda group, data: [
        it.wait()
        for it in [
            group.send(data, (group.rank + 1) % 3, async_op=True),
            group.recv(data.copy(), (group.rank - 1) % 3, async_op=True),
        ]
    ],
}


def until_failure(store, phase, victim, folder):
    Runner.victim, data = victim, np.zeros(3 * 10**6, "f4")
    group = Runner.group = join(store) if phase != "forming" else None
    (folder / f"{ak.current().rank}.running").touch()
    while True:
        if phase == "forming":
            Runner.group = join(store, Options(timeout=5))
        else:
            PHASES[phase](group, data)


@pytest.mark.parametrize(("seed", "phase"), list(enumerate(PHASES)))
def test_killed_rank_fails_the_others_by_name(store, tmp_path, seed, phase):
    chance, victim = random.Random(seed), seed % 3
    with ak.spawn("cpu", processes=3) as workers:
        futures = [
            it.run(until_failure, store, phase, victim, tmp_path) for it in workers.start(Runner)
        ]
        eventually(lambda: len(list(tmp_path.glob("*.running"))) == 3, 60)
        time.sleep(chance.random() / 10)
        os.kill(workers.pids[victim], KILL)
        for error in [it.exception(60) for rank, it in enumerate(futures) if rank != victim]:
            assert isinstance(error, ak.CollectiveError), error
            if phase != "forming":
                assert error.message == f"rank {victim} died"
            assert victim in error.ranks or phase == "forming"


@pytest.mark.linux
def test_ctrl_c_ends_a_wait_and_a_forked_child_cannot_use_the_group(runners, store):
    other = runners[1].run(lambda: setattr(Runner, "group", ak.ProcessGroup(store, 1, 2)))
    code = f"""
    import os, signal, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    group = ak.ProcessGroup(ak.FileStore({store.path!r}), 0, 2)
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    if (child := os.fork()):
        os.waitpid(child, 0), signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        group.barrier()
    except (KeyboardInterrupt, ak.RequestError) as error:
        print(type(error).__name__)
    """
    assert (python(code), other.result()) == ("RequestError\nKeyboardInterrupt", None)
    with pytest.raises(ak.CollectiveError, match="rank 0 closed the group, or was interrupted"):
        runners[1].run(lambda: Runner.group.barrier()).result()


@pytest.mark.heavy
def test_another_user_can_open_neither_the_store_nor_the_memory(store):
    need("/root/.")
    forming = threading.Thread(target=ak.ProcessGroup, args=(store, 0, 2))
    forming.start()
    record = eventually(lambda: store.check(["accelkit//1/0"]) and store.get("accelkit//1/0"))
    process, _, number, _ = __import__("json").loads(record)["memory"]
    paths = [store.path, f"/proc/{process}/fd/{number}"]
    for user, status in [(0, 0), (65534, 1)]:
        for path in paths:
            done = subprocess.run(["head", "-c1", path], user=user, capture_output=True)
            assert done.returncode == status
    assert os.stat(store.path).st_mode & 0o777 == 0o600
    ak.ProcessGroup(store, 1, 2), forming.join()
