"""Workers on three hosts, each a network namespace with a real sshd, and on a Slurm cluster."""

import asyncio
import concurrent.futures
import gc
import logging
import os
import re
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import accelkit as ak
import numpy as np
import pytest
from conftest import ROOT, eventually, is_alive, need, python
from runner import Runner
from ssh_hosts import SshHosts

pytestmark = pytest.mark.heavy
MIB = 2**20


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    made = SshHosts(tmp_path_factory.mktemp("ssh"))
    yield made
    made.close()


@pytest.fixture
def hosts(network, machine, monkeypatch):
    """No test may leave anything running on them."""
    monkeypatch.setenv("PATH", f"{network.folder}:{os.environ['PATH']}")
    yield network
    network.run("for host in h1 h2 h3; do ip link set $host up; done")
    gc.collect()
    eventually(lambda: not network.processes())


def noise(size):
    return np.random.default_rng(size).integers(1, 256, size, dtype="u1")


def failure_of(future, kind):
    with pytest.raises(kind) as caught:
        future.result(60)
    return caught.value


def test_calls_errors_and_output_are_as_they_are_locally(hosts, capsys, caplog, tmp_path):
    class Refusal(Exception):
        pass

    class Actor(Runner):
        def __init__(self, fails=False):
            if fails and ak.current().rank == 3:
                raise Refusal("not here")
            self.seen = []

        def where(self):
            names = (
                "RANK LOCAL_RANK GROUP_RANK WORLD_SIZE LOCAL_WORLD_SIZE MASTER_ADDR GIVEN SET_UP"
            )
            own = ak.current()
            return (
                own.rank,
                own.size,
                own.host,
                socket.gethostname(),
                *map(os.getenv, names.split()),
            )

        def note(self, item):
            self.seen.append(item)
            return self.seen

        def refuse(self):
            raise Refusal("no", 7)

        def count(self, end):
            yield from range(end)

    timings, setup = [], lambda: os.environ.update(SET_UP="yes")
    options = {"env": {"GIVEN": 5}, "setup": setup, "on_call": timings.append}
    with ak.spawn("cpu", hosts="h[1-2]", processes=2, **options) as workers:
        actors = workers.start(Actor)
        assert workers.hosts == ["h1", "h1", "h2", "h2"] and len(workers) == 4
        assert actors.where().result()[2:] == [
            (rank, 4, "h2", "h2", str(rank), str(rank - 2), "1", "4", "2", "10.77.0.1", "5", "yes")
            for rank in (2, 3)
        ]
        assert actors.run(os.getpid).result() == workers.pids
        assert actors.run(os.getcwd).result() == [os.getcwd()] * 4
        for item in range(2000):
            actors[2].note.broadcast(item)
        assert actors[2].note("last").result() == [*range(2000), "last"]
        assert list(actors[3].count(3)) == [0, 1, 2]
        assert sorted(actors.run.stream(lambda: ak.current().rank)) == [0, 1, 2, 3]
        assert asyncio.run(asyncio.wait_for(actors.echo.choose("x"), 60)) == "x"

        error = failure_of(actors["h2"][1].refuse(), Refusal)
        assert (error.args, error.rank, error.host) == (("no", 7), 3, "h2")
        assert "in Actor of rank 3 on cpu of h2" in str(error.__cause__)
        assert 'raise Refusal("no", 7)' in str(error.__cause__)
        with pytest.raises(Refusal) as caught:
            workers.start(Actor, fails=True)
        assert (caught.value.rank, caught.value.host) == (3, "h2")
        assert 'raise Refusal("not here")' in str(caught.value.__cause__)
        assert "agent" not in str([caught.value.__cause__, caught.value.__notes__])

        gate = tmp_path / "gate"
        first = actors.run(lambda: [time.sleep(0.01) for _ in iter(gate.exists, True)] and None)
        second = actors.note("cancelled")
        assert second.cancel()
        gate.touch()
        assert not concurrent.futures.wait([first], 60).not_done
        assert actors[0].note("kept").result() == ["kept"]

        actors[2].run(print, "hello").result()
        assert capsys.readouterr().out == "[rank 2] hello\n"
        actors[3].run(lambda: logging.getLogger("user").warning("careful")).result()
        assert [(it.getMessage(), it.rank) for it in caplog.records] == [("[rank 3] careful", 3)]

        actors[0].run(time.sleep, 0.1).result()
        assert 0.1 <= timings[-1].run_seconds <= timings[-1].total_seconds
        unfinished = actors.run(lambda: time.sleep(0.2) or 1)
    assert unfinished.result() == [1] * 4
    assert failure_of(actors[0].echo(1), ak.WorkerDied).code == "worker-closed"


def test_handles_cross_between_hosts_and_an_actor_ends_with_its_last(hosts, tmp_path):
    class Mortal(Runner):
        def __del__(self):
            (tmp_path / f"ended-{ak.current().rank}").touch()

    def visit(actors, log):
        """From h1, to its neighbour, to h2 and to the parent."""
        shared = ak.share(np.zeros(2))
        routes = actors[1:].run(lambda it: ak.transfer_of(it).route, shared).result()
        log.append(routes).result()
        return ak.offer(lambda: socket.gethostname())

    seen = []
    with ak.spawn("cpu", hosts=["h1", "h2"], processes=2, restarts=1) as workers:
        first, second = workers.start(Runner), workers.start(Mortal)
        offered = first[0].run(visit, second, ak.offer(seen)).result()
        assert seen == [["shared", "copied", "copied"]]
        assert first[3].run(lambda it: it().result(), offered).result() == "h1"
        assert first[3].echo(second[0]).result() == second[0]
        first[0].keep(second[3]).result()
        del second, offered
        eventually(lambda: len(list(tmp_path.glob("ended-*"))) == 3)
        assert first[0].on_kept(lambda it: it.echo(5).result()).result() == 5
        assert not (tmp_path / "ended-3").exists()
        first[0].keep(None).result()
        eventually((tmp_path / "ended-3").exists)


def test_sandbox_may_call_another_host_but_its_handles_stay_here(hosts, capfd):
    with (
        ak.spawn("cpu", hosts="h1", output="inherit") as far,
        ak.spawn("cpu", sandbox=ak.Sandbox(read=[Path(__file__).parent])) as near,
    ):
        remote, sandboxed = far.start(Runner)[0], near.start(Runner)[0]
        call = lambda it: int(it.echo(np.ones(MIB)).result().sum())  # noqa: E731
        assert sandboxed.run(call, remote).result() == MIB
        assert "sandboxed" in failure_of(remote.keep(sandboxed), ak.TransferError).message
        remote.run(lambda: os.write(1, b"out") + os.write(2, b"err")).result()
    assert capfd.readouterr() == ("out", "err")


def memory_files(hosts):
    """The large pieces of memory that processes on the hosts have open."""
    found = hosts.run("find -L /proc/[0-9]*/fd -maxdepth 1 -type f -links 0 -size +4M 2>&- || :")
    return found.split()


def test_arrays_cross_once_for_each_host_and_are_shared_within_it(hosts):
    def crossings(call, size):
        before = [hosts.bytes_to(it) for it in ("h1", "h2")]
        answer = call()
        after = [hosts.bytes_to(it) for it in ("h1", "h2")]
        assert all(0.9 < (b - a) / size < 1.3 for a, b in zip(before, after, strict=True))
        return answer

    def backing(array):
        """The file that it is mapped from."""
        address = array.__array_interface__["data"][0]
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, end = (int(it, 16) for it in line.split()[0].split("-"))
            if start <= address < end:
                return line.split()[5]

    def mark(array):
        array[ak.current().rank] = 0
        return array[:6].tolist(), int(array[6:].sum()), backing(array), ak.transfer_of(array).route

    data = noise(8 * MIB)
    with ak.spawn("cpu", hosts=["h1", "h2"], processes=3) as workers:
        runners = workers.start(Runner)
        found = crossings(lambda: runners.run(mark, data).result(), data.size)
        for rank, (head, total, _, route) in enumerate(found):
            own = [0 if at == rank else it for at, it in enumerate(data[:6].tolist())]
            assert (head, total, route) == (own, data[6:].sum(), "copied")
        files = [it[2] for it in found]
        assert files == [files[0]] * 3 + [files[3]] * 3 and files[0] != files[3]

        shared = ak.share(data)
        crossings(lambda: runners.keep(shared).result(), data.size)
        runners.on_kept(mark).result()
        assert runners[1:5:3].on_kept(lambda it: it[:6].tolist()).result() == [
            [0, 0, 0, *data[3:6]],
            [*data[:3], 0, 0, 0],
        ]
        route, reason = runners[0].on_kept(ak.transfer_of).result()
        assert route == "copied" and "another host" in reason
        assert (shared == data).all()

        sealed = ak.share(data[: MIB + 1], read_only=True)
        assert (runners[4].run(np.copy, sealed).result() == sealed).all()
        assert "read-only" in str(failure_of(runners[4].run(mark, sealed), ValueError))

        def tied(whole, part):
            return np.shares_memory(whole, part), int(whole.sum()), part.tolist()

        view = shared[3 * MIB : 4 * MIB]
        found = crossings(lambda: runners.run(tied, view, view[9:2:-3]).result(), MIB)
        assert found[5] == (True, view.sum(), view[9:2:-3].tolist())
        left, right, apart = shared[5000:20000], shared[19000:40000][::-1], shared[-3:]
        assert runners[0].run(tied, left, right).result() == (True, left.sum(), right.tolist())
        assert runners[0].run(tied, left, apart).result() == (False, left.sum(), apart.tolist())
        assert runners[0].run(lambda it: it.base.nbytes, apart).result() < MIB

        pieces = np.split(data, 256)
        found = crossings(
            lambda: runners.run(lambda it: int(np.sum(it)), pieces).result(), data.size
        )
        assert found == [data.sum()] * 6
        sums = crossings(lambda: workers.start(np.array, data, ndmin=1).sum().result(), data.size)
        assert sums == [data.sum()] * 6

        back = runners[4].echo(data.reshape(64, -1).T).result()
        assert (back == data.reshape(64, -1).T).all() and ak.transfer_of(back).route == "copied"
        assert runners[0].echo(data.tobytes()).result() == data.tobytes()
        assert not runners[0].echo(np.zeros(5 * MIB, "u1")).result().any()
        assert str(failure_of(runners[0].run(int, "x" * MIB), ValueError)).startswith("invalid")
        assert memory_files(hosts)
        runners.keep(None).result()
        eventually(lambda: not memory_files(hosts))


def test_small_calls_overtake_a_large_transfer(hosts):
    with ak.spawn("cpu", hosts=["h1"], processes=2) as workers:
        runners = workers.start(Runner)
        runners.echo(0).result()
        # At this rate the array would take a minute.
        hosts.run("tc qdisc add dev h1 root tbf rate 4mbit burst 32k limit 16m")
        try:
            before, large = hosts.bytes_to("h1"), runners[0].run(len, noise(32 * MIB))
            behind = runners[0].echo("behind")
            eventually(lambda: hosts.bytes_to("h1") - before > MIB / 8)
            assert [runners[1].echo(it).result() for it in range(3)] == [0, 1, 2]
            assert runners[1].run(len, noise(MIB // 8)).result() == MIB // 8
            assert not large.done() and not behind.done()
        finally:
            hosts.run("tc qdisc del dev h1 root")
        assert (large.result(), behind.result()) == (32 * MIB, "behind")


def test_caller_waits_once_a_gibibyte_is_unanswered(hosts, tmp_path):
    gate = tmp_path / "gate"
    with ak.spawn("cpu", hosts="h1") as workers, concurrent.futures.ThreadPoolExecutor() as threads:
        runner, zeros = workers.start(Runner)[0], np.zeros(64 * MIB, "u1")
        runner.run(lambda: [time.sleep(0.01) for _ in iter(gate.exists, True)] and None)
        try:
            sent = [runner.run(len, zeros) for _ in range(16)]
            last = threads.submit(runner.echo, "last")
            assert concurrent.futures.wait([last], 0.5).not_done
        finally:
            gate.touch()
        assert (last.result().result(), sent[-1].result()) == ("last", zeros.size)


def test_66_workers_on_three_hosts_open_three_connections_and_no_port(hosts):
    names = ["h1", "h2", "h3"]
    before = [hosts.logins(it) for it in names]
    with ak.spawn("cpu", hosts=names, processes=22, stall_timeout=None) as workers:
        ranks = workers.start(Runner).run(lambda: ak.current().rank).result()
        assert ranks == list(range(66))
        assert [hosts.logins(it) for it in names] == [it + 1 for it in before]
        assert len(hosts.run("ss -Htu").splitlines()) == 3
        assert not hosts.run("ss -Htulx")
        for name in names:
            listening = hosts.run(f"ip netns exec {name} ss -Htulxp").splitlines()
            assert listening and all('"sshd"' in it for it in listening)
            assert len(hosts.run(f"ip netns exec {name} ss -Htu").splitlines()) == 1


def test_workers_are_pinned_checked_and_addressed_on_unlike_hosts(hosts, mixed):
    wrapper = mixed.folder / "python with a $pace"
    mask = '[ "$(hostname)" = h1 ] && export CUDA_VISIBLE_DEVICES=1'
    wrapper.write_text(f'#!/bin/sh\necho Welcome\n{mask}\nexec {sys.executable} "$@"\n')
    wrapper.chmod(0o755)
    code = f"""
    import os, pytest, gpu_arrays
    from runner import Runner
    unlike = ak.Hosts(["h1", "h2"], python={str(wrapper)!r})
    with ak.spawn("nvidia", hosts=unlike) as workers:
        runners = workers.start(Runner)
        where = lambda: "/".join([(it := ak.current()).host, it.device.id, os.getenv("WORLD_SIZE")])
        for address in ["h2", ("h2", "nvidia:0"), (slice(None), "nvidia:1"), ("h1", "nvidia")]:
            print(*runners[address].run(where).result())
        for address in ["h3", ("h1", "nvidia:0"), (0, 1)]:
            print(pytest.raises(ak.RequestError, runners.__getitem__, address).value.code)
        check = lambda: __import__("torch") and ak.check_torch_device().uuid
        runners.run(lambda: __import__("torch") and None).result()
        assert runners.run(check).result() == [it.uuid for it in workers.devices]

        array = gpu_arrays.array([1, 2, 3], "u1", ordinal=1)
        seen = lambda it: (type(it).__name__, it.tolist(), *ak.transfer_of(it))
        print(runners["h2", "nvidia:1"][0].run(seen, ak.share(array)).result())
        print(runners[0].echo(ak.share(array, require=True)).exception().code)
    setup = lambda: __import__("torch")
    wrong = {{"STAND_IN_UUID": workers.devices[1].uuid.removeprefix("GPU-")}}
    with ak.spawn("nvidia:1", hosts="h3", setup=setup, env=wrong, visibility="own") as workers:
        print(pytest.raises(ak.DeviceMismatchError, workers.start, dict).value.message)
    print(pytest.raises(ak.RequestError, ak.spawn, "nvidia:7", hosts="h3").value.message[:6])
    """
    assert python(code, STAND_IN_VENDOR="nvidia").splitlines() == [
        "h2/nvidia:0/3 h2/nvidia:1/3",
        "h2/nvidia:0/3",
        "h1/nvidia:1/3 h2/nvidia:1/3",
        "h1/nvidia:1/3",
        "no-such-host",
        "no-such-device",
        "usage",
        "('Array', [1, 2, 3], 'staged', 'the receiver is on another host')",
        "copy-needed",
        "torch is using nvidia:0, but this process was given nvidia:1",
        "on h3:",
    ]


def test_worker_that_dies_or_stops_is_named_and_restarted(hosts):
    class Counter(Runner):
        def __init__(self, start, log):
            self.value = int(start.sum())
            log.append(ak.current().restarts).result()

        def add(self):
            self.value += 1
            return self.value

    lives = []
    with ak.spawn("cpu", hosts=["h1", "h2"], restarts=1, stall_timeout=2) as workers:
        counters, pids = workers.start(Counter, np.ones(MIB), ak.offer(lives)), workers.pids
        counters[0].keep(counters[1]).result()
        assert counters.add().result() == [MIB + 1] * 2
        last_words, crash = counters[1].run(noise, 16 * MIB), counters[1].run(os._exit, 3)
        death = failure_of(crash, ak.WorkerDied)
        assert (death.rank, death.host, death.exit_status) == (1, "h2", 3)
        assert "restarted" in death.remedy and len(last_words.result()) == 16 * MIB
        assert counters.add().result() == [MIB + 2, MIB + 1] and lives == [0, 0, 1]
        assert counters[0].on_kept(lambda it: it.add().result()).result() == MIB + 2
        assert workers.pids[0] == pids[0] and workers.pids[1] != pids[1]

        hosts.run(f"kill -STOP {pids[0]}")
        stalled = counters[0].add()
        assert failure_of(stalled, ak.WorkerStalled).host == "h1"
        hosts.run(f"kill -CONT {pids[0]}; kill -KILL {workers.pids[1]}")
        eventually(stalled.done)
        death = failure_of(counters[1].add(), ak.WorkerDied)
        assert (death.signal, death.host, stalled.result()) == (signal.SIGKILL, "h2", MIB + 3)


def sleep_beside_a_child():
    subprocess.Popen(["sleep", "600"])
    time.sleep(600)


def test_lost_hosts_fail_their_calls_by_name_and_are_left_empty(hosts):
    lossy = ak.Hosts("h[1-3]", timeout=4)
    with ak.spawn("cpu", hosts=lossy, restarts=1, stall_timeout=3) as workers:
        runners = workers.start(Runner)
        agent = runners[1].run(os.getppid).result()
        ended, cut = (runners[rank].run(sleep_beside_a_child) for rank in (1, 2))
        eventually(lambda: hosts.processes().count("sleep 600") == 2)
        from_afar = runners[0].run(lambda it: it.echo(0).exception().code, runners[2])
        hosts.run(f"kill -KILL {agent}; ip link set h3 down")
        for future, host, cause in [(ended, "h2", "has ended"), (cut, "h3", "not answered")]:
            death = failure_of(future, ak.WorkerDied)
            assert (death.code, death.host) == ("host-lost", host)
            assert f" of {host} is lost" in death.message and cause in death.message
        assert failure_of(runners[2].echo(1), ak.WorkerDied).code == "host-lost"
        assert (from_afar.result(), runners[0].echo(1).result()) == ("host-lost", 1)
        # The agent of h1, and its worker.
        eventually(lambda: len(hosts.processes()) == 2)


def test_nothing_outlives_a_killed_parent_even_if_it_has_forked(hosts):
    code = """
    import os, time, accelkit as ak, runner, test_hosts
    runners = ak.spawn("cpu", hosts=ak.Hosts(["h1", "h2"], timeout=500)).start(runner.Runner)
    runners.run.broadcast(test_hosts.sleep_beside_a_child)
    if not os.fork():
        print(os.getpid(), flush=True)
    time.sleep(600)
    """
    command = [sys.executable, "-c", textwrap.dedent(code)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parent) as parent:
        try:
            forked = int(parent.stdout.readline())
            eventually(lambda: hosts.processes().count("sleep 600") == 2)
            children = Path(f"/proc/{parent.pid}/task/{parent.pid}/children").read_text().split()
        finally:
            parent.kill()
        try:
            launchers = set(map(int, children)) - {forked}
            assert len(launchers) == 2
            eventually(lambda: not hosts.processes() and not any(map(is_alive, launchers)))
        finally:
            os.kill(forked, signal.SIGKILL)


def test_host_that_cannot_serve_is_a_clear_error(hosts, tmp_path):
    def refusal(names="h1", **options):
        with pytest.raises(ak.UnavailableError) as caught:
            ak.spawn("cpu", hosts=ak.Hosts(names, **options))
        return f"{caught.value.code}: {caught.value.message}"

    def interpreter(line):
        path = tmp_path / "python"
        path.write_text(f'#!/bin/sh\n{line} "$@"\n')
        path.chmod(0o755)
        return path

    assert re.match("host-unreachable: .* h4: ssh exited .*resolve", refusal(["h1", "h4"]))
    assert re.match("host-unreachable: .* h1: .*/absent: not found", refusal(python="/absent"))
    bare = interpreter(f"exec {sys.executable} -S -E")
    assert re.match("no-accelkit: .* on h1 .*No module named 'accelkit'", refusal(python=bare))

    other = interpreter(f"PYTHONPATH={tmp_path} exec {sys.executable} -B")
    (tmp_path / "accelkit.py").write_text('__version__ = "0.0.1"')
    assert re.match("version-mismatch: .* on h1 has accelkit 0.0.1, and", refusal(python=other))
    (tmp_path / "accelkit.py").unlink()
    subprocess.run(["cp", "-rs", Path(ak.__file__).parent, tmp_path], check=True)
    (tmp_path / "accelkit/_hosts/later.py").write_text("# Another build.")
    assert re.match("version-mismatch: .* on h1 has accelkit .* of build", refusal(python=other))

    hosts.run("ip link set h1 down")
    assert re.match("host-unreachable: .* h1: .*no answer within 1 s", refusal(start_timeout=1))


GROUP = """
import os, socket, accelkit as ak

class Rank:
    def sum(self, array):
        import torch, torch.distributed as dist
        dist.init_process_group("accelkit")
        total = array[-1:] * (ak.current().rank + 1)
        dist.all_reduce(total)
        with ak.ProcessGroup(dist.group.WORLD.get_group_store(), ak.current().rank, 2) as own:
            own.all_reduce(total, "max")
            assert own.transport == "gloo"
        dist.destroy_process_group()
        return ak.current().host, float(total), ak.transfer_of(array).route
"""


def test_tensors_arrive_and_workers_form_a_process_group(hosts, with_torch):
    code = f"""{GROUP}
import torch
with ak.spawn("cpu", hosts=["h1", "h2"], env={{"GLOO_SOCKET_IFNAME": "eth0"}}) as workers:
    print(workers.start(Rank).sum(torch.ones(1 << 18)).result(90))
    shared = ak.share(torch.arange(8.0))
    tied = workers.start(dict, a=shared[2:6], b=shared[4:])[1]
    a, b = tied.pop("a").result(), tied.pop("b").result()
    print(a.tolist(), b.tolist(), ak.transfer_of(b).route)
"""
    assert python(code, interpreter=with_torch).splitlines() == [
        "[('h1', 3.0, 'copied'), ('h2', 3.0, 'copied')]",
        "[2.0, 3.0, 4.0, 5.0] [4.0, 5.0, 6.0, 7.0] copied",
    ]


def guide():
    code = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/hosts.md").read_text(), re.S | re.M)[
        0
    ]
    return code, re.findall(r"print\(.*\)  # (.*)", code)


def test_guides_example_prints_what_its_comments_say(hosts):
    code, said = guide()
    assert said and python(code.replace("gpu1", "h1").replace("gpu2", "h2")).splitlines() == [
        it.replace("gpu", "h") for it in said
    ]


def test_workers_run_on_the_nodes_of_a_real_slurm_allocation(tmp_path):
    need("/usr/sbin/slurmd"), need("/root/.")
    (tmp_path / "job.py").write_text(
        textwrap.dedent("""
        import os, signal, subprocess, sys, numpy as np, accelkit as ak

        class Node:
            def run(self, function, *args):
                return function(*args)

        names = "SLURMD_NODENAME RANK MASTER_ADDR".split()
        workers = ak.spawn("cpu", hosts="slurm", processes=2, restarts=1)
        nodes = workers.start(Node)
        print(workers.hosts[::2], nodes["n3"][1].run(lambda: list(map(os.getenv, names))).result())
        print(sorted(nodes[::2].run(os.getenv, "SLURM_STEP_GPUS").result()))
        steps = subprocess.check_output(["squeue", "-hs", "-o", "%N %i"], text=True)
        steps = dict(map(str.split, steps.splitlines()))
        every_byte = np.arange(1 << 21).astype("u1")
        copies = nodes.run(np.copy, every_byte).result()
        print(sorted(steps), all((it == every_byte).all() for it in copies))
        print(nodes[0].run(os._exit, 3).exception().exit_status, nodes[0].run(len, "ab").result())
        subprocess.run(["scancel", "--signal=KILL", steps["n2"]], check=True)
        lost = nodes["n2"].run(signal.pause).exception()
        print(lost.code, lost.host, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
        """)
    )
    lines = f"""
    export SLURM_LABELIO=1
    {sys.executable} job.py
    while [ -n "$(squeue -hs)$(pgrep -f '_boo[t].py|accelkit-agen[t]')" ]; do sleep 0.1; done
    """
    allocation = ["salloc", "--nodes=3", "--gpus=4", "sh", "-c", lines]
    command = [ROOT / "tests/slurm-cluster", *allocation]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert (done.returncode, done.stdout.splitlines()) == (
        0,
        [
            "['n1', 'n2', 'n3'] ['n3', '5', '127.0.0.1']",
            "['0', '0', '0,1']",
            "['n1', 'n2', 'n3'] True",
            "3 2",
            "host-lost n2",
        ],
    ), done.stderr
