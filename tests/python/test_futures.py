"""Futures beside the standard library's, generators, and what happens when they are dropped."""

import asyncio
import concurrent.futures as cf
import dataclasses
import gc
import os
import threading
import time

import accelkit as ak
import pytest
from conftest import eventually, python
from runner import Runner


@pytest.fixture(autouse=True)
def no_collector():
    """What is dropped must end at once, and not when a cycle happens to be collected."""
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def wait_at(gate):
    gate.with_name(f"{gate.name}-{os.environ['RANK']}").touch()
    while not gate.exists():
        time.sleep(0.005)
    return "through"


def occupy(runner, gate, rank=0):
    future = runner.run(wait_at, gate)
    eventually(gate.with_name(f"{gate.name}-{rank}").exists)
    return future


def test_standard_wait_and_as_completed_take_them_beside_their_own(runners, tmp_path):
    slow, quick = runners[0].run(wait_at, tmp_path / "go"), runners[1].echo(1)
    assert isinstance(slow, cf.Future)
    assert cf.wait([slow, quick], 30, cf.FIRST_COMPLETED) == ({quick}, {slow})
    bad = runners[1].run(int, "x")
    assert cf.wait([slow, bad], 30, cf.FIRST_EXCEPTION) == ({bad}, {slow})
    with pytest.raises(cf.TimeoutError):
        next(cf.as_completed([slow], 0.01))
    with cf.ThreadPoolExecutor() as pool:
        both, opener = runners.echo(2), pool.submit((tmp_path / "go").touch)
        found = {it: it.result() for it in cf.as_completed([slow, both, opener], 30)}
    assert found == {slow: "through", both: [2, 2], opener: None}
    many = [runners[it % 2].echo(it) for it in range(2000)]
    assert sorted(it.result() for it in cf.as_completed(many, 60)) == list(range(2000))
    dying = runners[0].run(os._exit, 3)
    assert cf.wait([dying], 30).done == {dying} and dying.exception().exit_status == 3


def test_asyncio_waits_for_them(runners, tmp_path):
    async def main():
        slow, quick = runners[0].run(wait_at, tmp_path / "go"), runners[1].echo(1)
        done, pending = await asyncio.wait([slow, quick], return_when=asyncio.FIRST_COMPLETED)
        assert ([it.result() for it in done], len(pending)) == ([1], 1)
        assert (await asyncio.wait(pending, timeout=0.01))[0] == set()
        wrapped = asyncio.wrap_future(slow)
        (tmp_path / "go").touch()
        return await wrapped, [await it for it in asyncio.as_completed([runners.echo(2)])]

    # In debug mode a loop refuses to be touched from another thread.
    assert asyncio.run(main(), debug=True) == ("through", [[2, 2]])


def test_callback_runs_once_although_nobody_waits(runners, tmp_path, caplog):
    seen, future = [], runners[0].run(wait_at, tmp_path / "go")
    for callback in [lambda _: 1 / 0, seen.append, lambda it: seen.append(it.result())]:
        future.add_done_callback(callback)
    assert future.remove_done_callback(seen.append) == 1
    del future
    (tmp_path / "go").touch()
    eventually(lambda: seen)
    late = runners.echo(1)
    late.result()
    late.add_done_callback(lambda _: seen.append(threading.current_thread()))
    assert seen == ["through", threading.current_thread()]
    assert "ZeroDivisionError" in caplog.text


def test_call_is_cancelled_on_all_ranks_or_on_none(runners, tmp_path):
    runners.keep([]).result()
    note = lambda what: runners.on_kept(lambda it: it.append(what))  # noqa: E731
    busy = occupy(runners[0], tmp_path / "first")
    begun_on_one = note("kept")
    runners[1].echo(0).result()
    assert (busy.cancel(), begun_on_one.cancel()) == (False, False)
    also_busy = occupy(runners[1], tmp_path / "second", 1)
    queued, after, seen = note("cancelled"), note("after"), []
    queued.add_done_callback(seen.append)
    assert (queued.cancel(), queued.cancel(), queued.cancelled(), seen) == (*[True] * 3, [queued])
    assert cf.wait([queued], 0).done == {queued}
    with pytest.raises(cf.CancelledError):
        queued.result()
    (tmp_path / "first").touch(), (tmp_path / "second").touch()
    assert runners.on_kept(list).result(30) == [["kept", "after"]] * 2
    assert (after.cancel(), also_busy.result()) == (False, "through")


def test_call_that_died_with_its_worker_is_not_called_cancelled():
    with ak.spawn("cpu", restarts=1) as workers:
        runner = workers.start(Runner)[0]
        fatal = runner.run(os._exit, 1)
        eventually(lambda: runner.echo(1).exception(30) is None)
        assert not fatal.cancel() and isinstance(fatal.exception(), ak.WorkerDied)


def test_cancel_that_races_with_the_start_tells_the_truth(runners):
    runners.keep([]).result()
    kept = []
    for it in range(150):
        runners.run.broadcast(time.sleep, it % 10 / 5000)
        if not runners.on_kept(lambda seen, it=it: seen.append(it)).cancel():
            kept.append(it)
    assert runners.on_kept(list).result(60) == [kept, kept]


def test_failure_that_nobody_collects_is_logged_once(runners, tmp_path, caplog):
    runners.run(int, "collected").exception()
    looked_at = runners.run(int, "looked at")
    eventually(looked_at.done)
    del looked_at
    runners[1].run(wait_at, tmp_path / "go"), runners[1].run(int, "dropped")
    (tmp_path / "go").touch()
    eventually(lambda: len(caplog.records) == 2)
    runners[0].run(lambda: time.sleep(0.1) or os._exit(3)), runners[0].echo(1), runners[0].echo(2)
    eventually(lambda: len(caplog.records) == 3)
    time.sleep(0.2)
    errors = [str(it.exc_info[1]) for it in caplog.records]
    assert [it.split()[-1] for it in errors[:2]] == ["at'", "'dropped'"]
    assert len(errors) == 3 and "exited with status 3" in errors[2]
    assert caplog.messages[1].startswith("Runner.run failed in rank 1 on cpu, and nobody")


def test_failures_still_uncollected_at_the_exit_are_logged():
    code = """
    import os, runner
    os.dup2(1, 2)
    actor = ak.spawn("cpu").start(runner.Runner)
    kept = actor.run(int, "kept")
    actor.run(int, "dropped")
    """
    printed = python(code)
    assert "'kept'" in printed and "'dropped'" in printed and "Exception ignored" not in printed


@dataclasses.dataclass(frozen=True)
class Ranked(Exception):
    rank: str


def test_exception_says_which_rank_raised_it(runners):
    def throw(error):
        raise error

    error = runners.run(lambda: 1 / (ak.current().rank - 1)).exception()
    assert (error.rank, error.device) == (1, "cpu")
    assert error.__notes__ == ["Raised in Runner of rank 1 on cpu."]
    relayed = runners[0].run(lambda it: it.run(int, "x").result(), runners[1]).exception()
    assert (relayed.rank, len(relayed.__notes__)) == (1, 2)
    assert runners[0].run(lambda: throw(Ranked("its own"))).exception().rank == "its own"


def test_pytests_outcomes_arrive_as_themselves(runners):
    for name in ["skip", "fail", "xfail"]:
        error = runners[0].run(eval, f"__import__('pytest').{name}('why')").exception()
        assert (type(error), error.msg) == (getattr(pytest, name).Exception, "why")


class Counter:
    def __init__(self):
        self.events = []

    def count(self, limit):
        try:
            for it in range(limit[ak.current().rank]):
                self.events.append(it)
                yield 10 * ak.current().rank + it
        finally:
            self.events.append("closed")

    def fail(self):
        yield 1
        raise KeyError("midway")

    def take_events(self):
        events, self.events = self.events, []
        return events

    def die(self):
        os._exit(1)


class AsyncCounter(Counter):
    async def count(self, limit):
        items = super().count(limit)
        try:
            for item in items:
                await asyncio.sleep(0)
                yield item
        finally:
            items.close()


@pytest.mark.parametrize("kind", [Counter, AsyncCounter])
def test_generator_runs_only_as_far_as_it_is_read(workers, kind):
    counters = workers.start(kind)
    one = counters[1]
    assert list(one.count([0, 3])) == [10, 11, 12]
    assert one.take_events().result() == [0, 1, 2, "closed"]
    items = one.count([0, 10**9]).result()
    assert (next(items), next(items), one.take_events().result()) == (10, 11, [0, 1])
    del items
    assert one.take_events().result() == ["closed"]

    assert list(counters.count([2, 2])) == [[0, 10], [1, 11]]
    assert sorted(counters.count.stream([1, 3])) == [0, 10, 11, 12]
    with pytest.raises(ak.RequestError, match=r"actors \[0\] ended before"):
        list(counters.count([1, 3]))

    async def read(source):
        return [it async for it in source]

    async def main():
        sources = [one.count([0, 2]), counters.count([1, 1]), counters.count.stream([2, 0])]
        return [await read(source) for source in sources]

    assert asyncio.run(main()) == [[10, 11], [[0, 10]], [0, 1]]


def test_generators_failures_reach_its_reader(capsys):
    with ak.spawn("cpu", restarts=1) as workers:
        counter = workers.start(Counter)[0]
        items = iter(counter.fail())
        assert next(items) == 1
        with pytest.raises(KeyError, match="midway"):
            next(items)
        assert list(items) == []
        with pytest.raises(TypeError, match="take_events is no generator"):
            iter(counter.take_events())
        items = counter.count([5]).result()
        with pytest.raises(ak.TransferError, match="generator stays"):
            counter.count(items).result()
        counter.count.broadcast([5])
        counter.die().exception(30)
        with pytest.raises(ak.RequestError, match="restarted"):
            next(items)
    assert "which no broadcast does" in capsys.readouterr().err


def test_async_generator_from_a_plain_actor_streams_too(runners):
    async def items():
        for it in range(3):
            await asyncio.sleep(0)
            yield it

    assert list(runners[0].run(items)) == [0, 1, 2]


class Mortal(Runner):
    def __init__(self, path, friend=None):
        self.path, self.friend, self.cycle = path, friend, self

    def __del__(self):
        self.path.touch()


def failed_call(actor):
    try:
        actor.run(int, "x").result()
    except ValueError:
        return None


@pytest.mark.parametrize(
    "last_use",
    [
        lambda actor: actor.run.broadcast(time.sleep, 0.1),
        lambda actor: actor.run(time.sleep, 0.1) and None,
        lambda actor: actor.run(lambda it: time.sleep(0.1) or it, actor) and None,
        lambda actor: actor.run(lambda: time.sleep(0.1) or (it for it in [1])) and None,
        lambda actor: ((future := actor.echo(1)).result(), future),
        failed_call,
    ],
    ids=["broadcast", "dropped future", "own handle", "generator", "kept future", "failure"],
)
def test_actor_ends_with_its_last_handle(last_use, tmp_path):
    with ak.spawn("cpu") as workers:
        _kept = last_use(workers.start(Mortal, tmp_path / "ended")[0])
        eventually((tmp_path / "ended").exists)


def test_arguments_kept_for_a_restart_do_not_outlive_their_actor(tmp_path):
    with ak.spawn("cpu", restarts=1) as workers:
        workers.start(Mortal, tmp_path / "outer", workers.start(Mortal, tmp_path / "inner")[0])
        eventually((tmp_path / "inner").exists)
