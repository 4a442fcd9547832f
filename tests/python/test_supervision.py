import asyncio
import ctypes
import gc
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import accelkit as ak
import pytest
from conftest import IS_WINDOWS, KILL, eventually, is_alive, python
from runner import Runner


def kill_self(number=KILL):
    os.kill(os.getpid(), number)


LINUX_DEATHS = [
    (kill_self, KILL, None, "was killed by SIGKILL"),
    (lambda: ctypes.string_at(0), signal.SIGSEGV, None, "was killed by SIGSEGV"),
    (lambda: kill_self(signal.SIGINT), signal.SIGINT, None, "was killed by SIGINT"),
]
WINDOWS_DEATHS = [
    (kill_self, None, KILL, "exited with status 9"),
    (
        lambda: os._exit(0xC0000005 - 2**32),
        None,
        0xC0000005,
        "was ended by STATUS_ACCESS_VIOLATION",
    ),
]


@pytest.mark.parametrize(
    ("end", "number", "status", "words"),
    [
        *(WINDOWS_DEATHS if IS_WINDOWS else LINUX_DEATHS),
        (lambda: sys.exit(7), None, 7, "exited with status 7"),
    ],
)
def test_death_is_named_to_every_call_and_spares_the_others(runners, end, number, status, words):
    before, fatal, queued = runners[1].echo(1), runners[1].run(end), runners[1].echo(2)
    for future in [fatal, queued, runners.echo(3)]:
        error = future.exception(30)
        assert (type(error), error.rank, error.device) == (ak.WorkerDied, 1, "cpu")
        assert (error.signal, error.exit_status) == (number, status)
        assert str(error).startswith(f"rank 1 on cpu {words}")
    assert (before.result(), runners[0].echo(4).result()) == (1, 4)
    assert [runners.echo.choose(5).result() for _ in range(3)] == [5] * 3
    with pytest.raises(ak.WorkerDied):
        runners.echo.broadcast(6)


def test_death_ends_the_wait_for_ranks_that_will_never_finish(workers, runners):
    future = runners.run(time.sleep, 1000)
    os.kill(workers.pids[1], KILL)

    async def main():
        await future

    with pytest.raises(ak.WorkerDied, match="rank 1"):
        asyncio.run(main())
    workers.close(0)


@pytest.mark.linux
def test_death_is_seen_by_other_workers_and_despite_a_forked_copy(runners):
    def fork_and_die():
        if os.fork() == 0:
            os.setsid()
            time.sleep(7)
            os._exit(0)
        time.sleep(0.1)
        kill_self()

    error = runners[0].run(lambda it: it.run(fork_and_die).exception(5), runners[1]).result()
    assert (type(error), error.rank, error.signal) == (ak.WorkerDied, 1, signal.SIGKILL)


@pytest.mark.linux
def test_stopped_worker_is_stalled_and_one_that_holds_the_gil_is_not():
    with ak.spawn("cpu", stall_timeout=0.7) as workers:
        runner = workers.start(Runner)[0]
        assert runner.run(lambda: ctypes.PyDLL(None).sleep(2)).result() == 0
        os.kill(workers.pids[0], signal.SIGSTOP)
        future = runner.echo(1)
        with pytest.raises(ak.WorkerStalled, match="rank 0 on cpu is stopped") as caught:
            future.result(30)
        assert (caught.value.rank, caught.value.device) == (0, "cpu")
        os.kill(workers.pids[0], signal.SIGCONT)
        eventually(future.done)
        assert (future.result(), runner.run(time.sleep, 0.2).result()) == (1, None)


def test_restarts_rebuild_actors_behind_the_same_handles_until_they_run_out():
    with ak.spawn("cpu", processes=2, restarts=2, setup=lambda: os.putenv("A", "1")) as workers:
        lists, runners = workers.start(list, [1]), workers.start(Runner)
        runners[0].keep(lists[1]).result()
        for life in (1, 2):
            lists[1].append(2)
            old = workers.pids[1]
            with pytest.raises(ak.WorkerDied, match="being restarted"):
                runners[1].run(kill_self).result(30)
            assert lists[1].copy().result(30) == [1]
            assert runners[0].on_kept(lambda it: it.copy().result(30)).result() == [1]
            assert runners[1].run(lambda: ak.current().restarts).result() == life
            assert workers.pids[1] != old
        runners[1].run(kill_self).exception(30)
        with pytest.raises(ak.WorkerDied, match="status 9" if IS_WINDOWS else "SIGKILL"):
            lists[1].copy().result(30)


def test_restart_that_fails_is_a_death_and_no_hang(tmp_path, capfd):
    class Once(Runner):
        def __init__(self):
            (tmp_path / "made").touch(exist_ok=False)

    with ak.spawn("cpu", restarts=5) as workers:
        once = workers.start(Once)
        once.run(kill_self).exception(30)
        with pytest.raises(ak.WorkerDied):
            once.echo(1).result(30)
    assert "was not restarted: FileExistsError" in capfd.readouterr().err


def test_close_lets_calls_finish_and_then_refuses(tmp_path):
    with ak.spawn("cpu") as workers:
        runner = workers.start(Runner)[0]
        runner.run(lambda: __import__("atexit").register((tmp_path / "clean").touch) and None)
        slow = runner.run(lambda: time.sleep(0.2) or "finished")
    assert (slow.result(), (tmp_path / "clean").exists()) == ("finished", True)
    assert not is_alive(workers.pids[0])
    with pytest.raises(ak.WorkerDied, match="was closed"):
        runner.echo(1).result()
    with pytest.raises(ak.RequestError, match="closed"):
        workers.start(Runner)


def test_workers_outlive_their_thread_but_not_their_last_handle():
    made = []
    thread = threading.Thread(target=lambda: made.append(ak.spawn("cpu").start(Runner)[0]))
    thread.start(), thread.join()
    pid = made[0].run(os.getpid).result()
    made.clear(), gc.collect()
    assert not is_alive(pid)


def test_daemon_threads_in_calls_do_not_abort_the_exit():
    code = """
    import threading, time
    offered = ak.offer(len)
    def forever(call):
        while True:
            call()
    for call in [lambda: offered("a").result(), ak.device_count]:
        threading.Thread(target=forever, args=(call,), daemon=True).start()
    time.sleep(0.1)
    """
    assert [python(code) for _ in range(5)] == [""] * 5


@pytest.mark.linux
def test_idle_worker_never_wakes(workers, runners):
    def switches():
        files = Path(f"/proc/{workers.pids[0]}/task").glob("*/status")
        return [line for it in files for line in it.read_text().splitlines() if "ctxt" in line]

    def is_still():
        before = switches()
        time.sleep(1.2)
        return switches() == before

    runners.echo(b"x" * 10**6).result()
    eventually(is_still)


FAMILY = """
import os, subprocess, sys, time, numpy, accelkit as ak
class Parent:
    def begin(self, shared):
        self.shared = shared
        sleep = [sys.executable, "-c", "import time; time.sleep(1000)"]
        return [os.getpid(), subprocess.Popen(sleep).pid]
    def echo(self, value):
        return value
workers = ak.spawn("cpu", processes=2)
actors = workers.start(Parent)
print(*sum(actors.begin(ak.share(numpy.ones(10**6))).result(), []), flush=True)
while True:
    actors.echo(numpy.ones(10**5)).result()
"""


def shared_files():
    return set() if IS_WINDOWS else set(os.listdir("/dev/shm"))


@pytest.mark.parametrize("seed", [0, 1, 3] if IS_WINDOWS else range(6))
def test_no_process_or_file_is_left_after_any_kill(seed, tmp_path):
    chance, names = random.Random(seed), shared_files()
    command, environment = [sys.executable, "-c", FAMILY], os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        pids = [int(it) for it in parent.stdout.readline().split()]
        time.sleep(chance.random() / 10)
        if seed == 2:
            os.kill(pids[0], signal.SIGSTOP)
        victim = [parent.pid, pids[0], parent.pid, pids[2], parent.pid, parent.pid][seed]
        os.kill(victim, {4: signal.SIGINT, 5: signal.SIGTERM}.get(seed, KILL))
        try:
            assert (len(pids), parent.wait(30) != 0) == (4, True)
        finally:
            parent.kill()
    eventually(lambda: not any(map(is_alive, pids)))
    ours = [it for it in shared_files() - names if "accelkit" in it]
    assert (ours, list(tmp_path.iterdir())) == ([], [])


@pytest.mark.linux
def test_workers_that_come_and_go_leave_no_descriptor_thread_or_mapping():
    code = """
    import gc, os, time, numpy, runner
    def held():
        gc.collect()
        counts = [len(os.listdir(f"/proc/self/{it}")) for it in ("fd", "task")]
        with open("/proc/self/maps") as maps:
            return [*counts, maps.read().count("memfd:")]
    def once():
        with ak.spawn("cpu", processes=2, restarts=1) as workers:
            runners = workers.start(runner.Runner)
            runners.echo([numpy.ones(10**5), ak.share(numpy.ones(9)), ak.offer(len)]).result()
            runners[0].run(os._exit, 1).exception()
    once(), time.sleep(1)
    before = held()
    for _ in range(5):
        once()
    deadline = time.monotonic() + 20
    while any(now > old for now, old in zip(held(), before)) and time.monotonic() < deadline:
        time.sleep(0.1)
    print([max(now - old, 0) for now, old in zip(held(), before)])
    """
    assert python(textwrap.dedent(code)) == "[0, 0, 0]"
