import asyncio
import errno
import os
import subprocess
import sys
import threading
import time

import accelkit as ak
import pytest
from conftest import IS_WINDOWS, eventually, python
from runner import Runner


class Log:
    def __init__(self, first=None):
        self.seen = [] if first is None else [first]

    def add(self, value):
        self.seen.append(value)
        return value

    def all(self):
        return self.seen

    def __call__(self, value):
        return ak.current().rank, value


class Mixed(Log):
    def __init__(self):
        super().__init__()
        self.gate = asyncio.Event()
        self.ticker = asyncio.create_task(self.tick())

    async def tick(self):
        await asyncio.sleep(0.01)
        self.has_ticked = True

    def ticked(self):
        return hasattr(self, "has_ticked")

    async def add_slowly(self, value):
        await asyncio.sleep(0.02)
        return self.add(value)

    @ak.concurrent
    async def wait_at_gate(self):
        await self.gate.wait()
        return "through"

    def open_gate(self):
        self.gate.set()

    async def ask(self, other):
        return await other.all()

    async def fail(self):
        raise KeyError("async")


def appear(path):
    eventually(path.exists)
    return ak.current().rank


def test_all_a_slice_or_one_is_called(workers):
    logs = workers.start(Log, first="made")
    assert logs.add(1).result() == [1, 1]
    assert logs[1:].add(2).result() == [2]
    assert logs[-2].add(3).result() == 3
    assert logs.add.broadcast(4) is None
    assert logs.all().result() == [["made", 1, 3, 4], ["made", 1, 2, 4]]
    assert (logs("x").result(), logs[1]("y").result()) == ([(0, "x"), (1, "x")], (1, "y"))
    assert (logs[:0].all().result(), len(logs), list(logs)) == ([], 2, [logs[0], logs[1]])
    with pytest.raises(AttributeError, match="no attribute 'missing'"):
        logs.missing().result()


def test_workers_have_torchruns_variables_then_env_then_setup(monkeypatch):
    monkeypatch.setenv("GONE", "1")
    names = ["RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MINE", "GONE", "LATER"]

    def setup():
        os.environ["LATER"] = os.environ["MINE"] + str(ak.current().rank)

    def describe():
        me = ak.current()
        return [*map(os.environ.get, names), me.size, me.device.id, os.getpid(), sys.stdin.read()]

    with ak.spawn(processes=2, env={"MINE": 7, "GONE": None}, setup=setup) as workers:
        second = workers.start(Runner).run(describe).result()[1]
        assert second == [
            "1",
            "1",
            "2",
            "127.0.0.1",
            "7",
            None,
            "71",
            2,
            "cpu",
            workers.pids[1],
            "",
        ]
    with pytest.raises(ak.RequestError, match="no worker"):
        ak.current()


def test_choose_takes_the_least_busy_and_stream_the_first_done(runners, tmp_path):
    busy = runners[0].run(appear, tmp_path / "go")
    rank = lambda: ak.current().rank  # noqa: E731
    assert [runners.run.choose(rank).result() for _ in range(5)] == [1] * 5
    stream = iter(runners.run.stream(rank))
    assert (next(stream), busy.done()) == (1, False)
    with pytest.raises(TimeoutError, match="rank 0 on cpu"):
        busy.result(timeout=0.01)
    (tmp_path / "go").touch()
    assert (list(stream), busy.result()) == ([0], 0)
    assert {runners.run.choose(rank).result() for _ in range(2)} == {0, 1}


def test_async_methods_keep_their_order_unless_marked_concurrent(workers):
    mixed = workers.start(Mixed)[0]
    eventually(lambda: mixed.ticked().result())
    waiting = mixed.wait_at_gate()
    mixed.add_slowly(1), mixed.add(2), mixed.add_slowly(3)
    assert (mixed.all().result(), waiting.done()) == ([1, 2, 3], False)
    mixed.open_gate()
    assert waiting.result() == "through"
    with pytest.raises(KeyError, match="async"):
        mixed.fail().result()
    with pytest.raises(TypeError, match="async def"):
        ak.concurrent(Log.add)


def test_futures_and_streams_can_be_awaited(runners, tmp_path):
    async def main():
        waiting = asyncio.ensure_future(runners[0].run(appear, tmp_path / "go"))
        assert await asyncio.gather(*map(runners[1].echo, range(300))) == list(range(300))
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(runners[0].echo(1), 0.01)
        (tmp_path / "go").touch()
        return await waiting, await runners.echo(2), [it async for it in runners.echo.stream(3)]

    assert asyncio.run(main()) == (0, [2, 2], [3, 3])


def test_threads_share_a_handle(runners):
    def many(base):
        found[base] = [runners[0].echo(base + it).result(30) for it in range(500)]

    found = {}
    threads = [threading.Thread(target=many, args=(1000 * it,)) for it in range(4)]
    [it.start() for it in threads], [it.join() for it in threads]
    assert found == {1000 * it: list(range(1000 * it, 1000 * it + 500)) for it in range(4)}


def test_handles_work_in_another_group_and_keep_their_order(workers):
    log = workers.start(Log)[0]
    with ak.spawn("cpu") as others:
        runner = others.start(Runner)[0]

        def tell(log, base):
            for it in range(20):
                log.add.broadcast(base + it)

        for base in range(0, 400, 20):
            runner.run(tell, log, base)
        assert runner.run(lambda log: log.all().result(), log).result() == list(range(400))
        assert runner.echo(log).result() == log
        assert others.start(Mixed).ask(log).result() == [list(range(400))]


def test_worker_calls_back_while_the_parent_waits(runners):
    log = Log()
    offered, doubled = ak.offer(log), ak.offer(lambda it: 2 * it)
    call = lambda log, doubled: log.add(doubled(ak.current().rank).result()).result()  # noqa: E731
    assert runners.run(call, offered, doubled).result() == [0, 2]
    assert sorted(log.seen) == [0, 2]

    async def main():
        async def which_loop():
            return asyncio.get_running_loop() is loop

        loop = asyncio.get_running_loop()
        return await runners.run(lambda it: it().result(), ak.offer(which_loop, loop=loop))

    assert asyncio.run(main()) == [True, True]


def test_waiting_for_oneself_is_an_error_and_no_hang(workers):
    runner, mixed = workers.start(Runner)[0], workers.start(Mixed)[0]
    for call in [runner.run(lambda me: me.echo(1).result(), runner), mixed.ask(mixed)]:
        with pytest.raises(ak.RequestError, match="call to itself"):
            call.result(30)


class Particular(ValueError):
    def __init__(self, row, column):
        super().__init__(f"at {row}, {column}")
        self.row, self.lock = row, threading.Lock()


def throw(error):
    raise error()


@pytest.mark.parametrize(
    "error",
    [
        lambda: ZeroDivisionError("no"),
        lambda: Particular(3, 4),
        lambda: FileNotFoundError(errno.ENOENT, "missing", "name.txt"),
        lambda: subprocess.CalledProcessError(3, ["x"]),
        lambda: UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad"),
        lambda: ak.RequestError("code", "message", "remedy"),
        lambda: KeyError("key"),
    ],
)
def test_exception_keeps_its_type_and_carries_the_traceback(runners, error):
    caught, made = runners[1].run(throw, error).exception(), error()
    assert (type(caught), str(caught)) == (type(made), str(made))
    assert getattr(caught, "row", 3) == 3
    assert "rank 1 on cpu" in str(caught.__cause__)
    assert "in throw\n    raise error()" in str(caught.__cause__)


def test_value_that_cannot_travel_fails_that_call_alone(runners):
    class Bomb:
        def __reduce__(self):
            return int, ("not a number",)

    failing = [
        (runners.echo(threading.Lock()), "cannot be sent.*lock"),
        (runners.run(lambda: threading.Lock()), "cannot be sent.*lock"),
        (runners.echo(Bomb()), "cannot be received.*not a number"),
        (runners.run(Bomb), "cannot be received.*not a number"),
    ]
    assert runners.echo(1).result() == [1, 1]
    for future, message in failing:
        with pytest.raises(ak.TransferError, match=message):
            future.result()
    with pytest.raises(ak.TransferError):
        runners.echo.broadcast(threading.Lock())


def test_failures_of_setup_constructor_and_broadcast_are_seen(capfd):
    with pytest.raises(ZeroDivisionError):
        ak.spawn("cpu", setup=lambda: 1 / 0)
    with ak.spawn("cpu") as workers:
        with pytest.raises(TypeError, match="argument"):
            workers.start(Log, 1, 2)
        workers.start(Runner).run.broadcast(int, "x")
    assert "ValueError: invalid literal" in capfd.readouterr().err


def test_very_many_uncollected_calls_all_arrive_in_order(workers):
    log = workers.start(Log)[0]
    # Under Wine, each use of a pipe is a call to its server.
    count = 5000 if IS_WINDOWS else 100_000
    futures = [log.add(it) for it in range(count)]
    assert log.all().result(60) == [it.result() for it in futures] == list(range(count))


def test_queue_to_a_busy_actor_is_bounded(runners, tmp_path):
    def flood():
        for _ in range(5000):
            sent.append(runners[0].echo(b"x" * 1000))

    sent, busy = [], runners[0].run(appear, tmp_path / "go")
    thread = threading.Thread(target=flood)
    thread.start()
    eventually(lambda: len(sent) >= 1023)
    time.sleep(0.2)
    assert len(sent) == 1023
    (tmp_path / "go").touch()
    thread.join()
    assert (busy.result(), len(sent[-1].result())) == (0, 1000)


def test_long_messages_arrive_whole(runners):
    for size in [49_000, 49_200, 5_000_000]:
        data = os.urandom(size)
        assert runners.echo(data).result() == [data, data]


def test_actor_ends_with_its_last_handle_and_after_its_last_call(workers, tmp_path):
    class Noting(Log):
        def __del__(self):
            (tmp_path / str(ak.current().rank)).write_text(str(len(self.seen)))

    logs = workers.start(Noting)
    for it in range(600):
        logs.add.broadcast(it)
    logs.all().result()
    del logs
    eventually(lambda: [it.read_text() for it in tmp_path.iterdir()] == ["600", "600"])


def test_hook_is_given_each_calls_timing():
    timings = []
    with ak.spawn("cpu", on_call=timings.append) as workers:
        runner = workers.start(Runner)[0]
        runner.run(time.sleep, 0.05), runner.echo.broadcast(1), runner.run(int, "x")
    assert [(it.actor, it.method, it.rank, it.device, it.failed) for it in timings] == [
        ("Runner", "run", 0, "cpu", False),
        ("Runner", "echo", 0, "cpu", False),
        ("Runner", "run", 0, "cpu", True),
    ]
    assert 0.05 <= timings[0].run_seconds <= timings[0].total_seconds


def test_scripts_classes_need_no_guard_and_come_home_unharmed():
    code = """
    import dataclasses, sys
    print("started")
    SCALE = 2
    class Mine(Exception):
        pass
    @dataclasses.dataclass
    class Point:
        x: int
        def scaled(self):
            return self.x * SCALE
    class Mover:
        def move(self, point):
            return Point(point.scaled())
        def fail(self):
            raise Mine("own")
    with ak.spawn("cpu") as workers:
        mover = workers.start(Mover)[0]
        moved = mover.move(Point(3)).result()
        SCALE = 10
        print(moved == Point(6), moved.scaled(), type(mover.fail().exception()) is Mine)
    """
    assert python(code) == "started\nTrue 60 True"


def test_nothing_heavy_is_imported_on_either_side():
    code = """
    import sys, runner
    heavy = {"asyncio", "cloudpickle", "numpy", "torch", "multiprocessing"}
    with ak.spawn("cpu") as workers:
        theirs = workers.start(runner.Runner)[0].run(eval, "list(__import__('sys').modules)")
        print(heavy & {*sys.modules, *theirs.result()}, "logging" in theirs.result())
    """
    assert python(code) == "set() False"


@pytest.mark.linux
def test_handles_work_in_a_forked_child_which_leaves_the_workers_alone():
    code = """
    import os, runner, sys, warnings
    warnings.simplefilter("ignore", DeprecationWarning)
    with ak.spawn("cpu") as workers:
        actor = workers.start(runner.Runner)[0]
        actor.keep(5).result()
        if (child := os.fork()) == 0:
            sys.exit(actor.on_kept(int).result(30))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), actor.on_kept(int).result(30))
    """
    assert python(code) == "5 5"


@pytest.mark.parametrize(
    "wrong",
    [
        {"processes": 0},
        {"processes": 10**6},
        {"visibility": "all"},
        {"restarts": -1},
        {"stall_timeout": 0},
        {"setup": "name"},
        {"env": ["A=1"]},
        {"devices": "nvidia:9"},
    ],
)
def test_wrong_request_is_refused(wrong):
    with pytest.raises(ak.RequestError):
        ak.spawn(**wrong)


def test_workers_are_pinned_and_torch_is_put_on_their_device(mixed):
    code = """
    import os, sys, warnings
    class Reporter:
        def __init__(self):
            self.current = sys.modules["torch"].cuda.current
        def report(self):
            device = ak.current().device
            return device.id, device.torch_device, self.current
    def setup():
        import torch
    with ak.spawn("nvidia:1,nvidia:0", setup=setup) as workers:
        print(workers.start(Reporter).report().result())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        with ak.spawn("nvidia", visibility="own", setup=setup) as workers:
            print(workers.start(Reporter).report().result(), len(caught))
    """
    assert python(code).splitlines() == [
        "[('nvidia:1', 'cuda:0', 0), ('nvidia:0', 'cuda:1', 1)]",
        "[('nvidia:0', 'cuda:0', 0), ('nvidia:1', 'cuda:0', 0)] 1",
    ]


def test_actor_is_not_built_on_the_wrong_device(mixed):
    mixed.set("nvidia/ignores_mask", "")
    code = """
    with ak.spawn("nvidia:1", setup=lambda: __import__("torch")) as workers:
        try:
            workers.start(dict)
        except ak.DeviceMismatchError as error:
            print(error)
    """
    assert "torch is using nvidia:0, but this process was given nvidia:1" in python(code)


def test_setup_that_changes_a_variable_too_late_warns_in_the_parent(mixed, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import ctypes\nctypes.CDLL('libcuda.so.1').cuInit(0)"
    )
    code = f"""
    import os
    late = lambda: os.environ.update(CUDA_LAUNCH_BLOCKING="1")
    try:
        ak.spawn("nvidia:0", env={{"PYTHONPATH": {str(tmp_path)!r}}}, setup=late)
    except ak.LateEnvironmentWarning as warning:
        print(warning)
    """
    assert "CUDA_LAUNCH_BLOCKING changed from unset to '1'" in python(code)
