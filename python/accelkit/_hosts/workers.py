"""In the parent: workers on several hosts."""

import os
import pickle
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

from accelkit._actors import failures, output
from accelkit._actors.futures import Future
from accelkit._actors.handles import Actor
from accelkit._actors.host import Host
from accelkit._actors.line import CallTiming, Line, drain
from accelkit._actors.spawning import Options, Ranks, Workers
from accelkit._actors.waiting import finishing
from accelkit._errors import Error, WorkerDied
from accelkit._hosts.channel import Channel, connect, disconnect
from accelkit._hosts.orders import Failure, Job, Plan
from accelkit._hosts.packing import Sealed
from accelkit._hosts.request import Hosts
from accelkit._venvs.cache import own_path

# An agent needs this long beyond the workers' own time to kill them and answer.
_CLOSE_SECONDS = 7.0
_ANSWER_SECONDS = 2.0


def _unpacked(failure: Failure, agent: Host) -> BaseException:
    """As it was in the agent, which only passed it on."""
    error = failures.unpack(pickle.loads(failure.packed), "", agent)
    cause = failures.RemoteTraceback(failure.traceback) if failure.traceback else None
    object.__setattr__(error, "__cause__", cause)
    if isinstance(notes := getattr(error, "__notes__", None), list):
        notes.pop()
    if isinstance(error, Error) and not cause and f" of {agent.name} " not in error.message:
        error.message = f"on {agent.name}: {error.message}"
        error.args = (error.code, error.message, error.remedy)
    return error


def _gather(futures: Iterable[Future[Any]]) -> list[Any]:
    """The agents' answers. The first failure is raised at once, since others may wait for ever."""
    calls = [it._calls[0] for it in futures]
    for call in calls:
        call.is_collected = True
    for call in finishing(calls):
        if isinstance(value := call.take(), Failure):
            raise _unpacked(value, call.host)
    return [it.value for it in calls]


def _answer(future: Future[Any], seconds: float) -> Any:
    """None if the host is closed, lost or slow, which its workers' own calls will report."""
    future._calls[0].is_collected = True
    with suppress(WorkerDied, TimeoutError):
        return future.result(max(seconds, 0))
    return None


def _end(channels: list[Channel], hosts: list[Host], parent: int, seconds: float) -> None:
    if parent != os.getpid():
        return
    deadline = time.monotonic() + seconds
    try:
        for host in hosts:
            drain(host, deadline)
        for future in [it.agent.close(max(deadline - time.monotonic(), 0)) for it in channels]:
            _answer(future, deadline + _CLOSE_SECONDS - time.monotonic())
    finally:
        disconnect(channels)


class _RemoteWorker:
    """What the parent asks of an agent about one worker."""

    def __init__(self, agent: Actor[Any], local_rank: int, host: Host) -> None:
        self.agent, self.local_rank, self.heartbeat = agent, local_rank, host.heartbeat
        self.known_root: tuple[int, Line | None] = (0, None)

    def root(self) -> Line | None:
        life = self.heartbeat.deaths()
        if self.known_root[0] != life or not self.known_root[1]:
            self.known_root = life, _answer(self.agent.root(self.local_rank), _ANSWER_SECONDS)
        return self.known_root[1]

    def drain_output(self) -> None:
        _answer(self.agent.drain_output(self.local_rank), _ANSWER_SECONDS)


class RemoteWorkers(Workers):
    def __init__(
        self,
        channels: list[Channel],
        hosts: list[list[Host]],
        plans: list[Plan],
        on_call: Callable[[CallTiming], object] | None,
    ) -> None:
        self._workers = []
        self._channels, self._pids = channels, _gather([it.agent.pids() for it in channels])
        self._remote = [
            _RemoteWorker(channel.agent, local_rank, host)
            for channel, of_channel in zip(channels, hosts, strict=True)
            for local_rank, host in enumerate(of_channel)
        ]
        by_rank = [host for of_channel in hosts for host in of_channel]
        for host, worker in zip(by_rank, self._remote, strict=True):
            host.drain_output = worker.drain_output
        devices = [device for plan in plans for device in plan.devices]
        self._own(by_rank, devices, on_call, partial(_end, channels, by_rank))

    def _build(self, name: str, actor: object, args: object, kwargs: object) -> list[Line]:
        order = Sealed(actor, args, kwargs)
        built = _gather([it.agent.build(name, order) for it in self._channels])
        lines: list[Line] = [line for of_channel in built for line in of_channel]
        for line, host, worker in zip(lines, self._hosts, self._remote, strict=True):
            line.host, line.control = host, worker.root
        return lines

    @property
    def pids(self) -> list[int]:
        """By rank, each on its own host. A restart changes one."""
        for at, future in enumerate([it.agent.pids() for it in self._channels]):
            self._pids[at] = _answer(future, _ANSWER_SECONDS) or self._pids[at]
        return [pid for of_channel in self._pids for pid in of_channel]


def _variables(plans: list[Plan], index: int) -> dict[str, str]:
    """torchrun's variables that depend on the other hosts."""
    size, master = str(sum(len(it.devices) for it in plans)), plans[0]
    return {
        "MASTER_ADDR": master.address or master.variables["MASTER_ADDR"],
        "MASTER_PORT": master.variables["MASTER_PORT"],
        "TORCHELASTIC_RUN_ID": master.variables["TORCHELASTIC_RUN_ID"],
        "WORLD_SIZE": size,
        "ROLE_WORLD_SIZE": size,
        "GROUP_RANK": str(index),
        "GROUP_WORLD_SIZE": str(len(plans)),
    }


def _portable(options: Options) -> Options:
    """Without what an agent may be unable to import."""
    venv = options.venv
    if isinstance(venv, Iterable) and not isinstance(venv, str):
        venv = list(venv)
    env = {name: None if it is None else str(it) for name, it in options.env.items()}
    return options._replace(setup=None, venv=venv, env=env)


def spawn_on(
    hosts: Hosts | str | Iterable[str],
    wanted: tuple[str, int | None, bool],
    options: Options,
    on_call: Callable[[CallTiming], object] | None,
) -> tuple[Workers, list[str]]:
    """`wanted` has the arguments of `plan`. Also returns the warnings of `setup`."""
    hosts = hosts if isinstance(hosts, Hosts) else Hosts(hosts)
    setup, options = Sealed(options.setup), _portable(options)
    # Another interpreter must not find this one's packages.
    path = list(map(os.path.abspath, sys.path)) if hosts._python == sys.executable else own_path()
    context = (path, sys.argv, os.getcwd(), output.levels())
    channels = connect(hosts)
    try:
        master = channels[0] if channels[1:] else None
        plans: list[Plan] = _gather([it.agent.plan(wanted, it is master) for it in channels])
        for channel, plan in zip(channels, plans, strict=True):
            if plan.warning:
                warnings.warn(f"on {channel.name}: {plan.warning}", RuntimeWarning, stacklevel=3)
        *firsts, size = accumulate((len(it.devices) for it in plans), initial=0)
        futures = []
        for index, channel in enumerate(channels):
            ranks, variables = Ranks(firsts[index], size, channel.name), _variables(plans, index)
            futures.append(channel.agent.spawn(Job(ranks, variables, options, setup, *context)))
        started = _gather(futures)
        workers = RemoteWorkers(channels, [it[0] for it in started], plans, on_call)
    except BaseException:
        disconnect(channels)
        raise
    return workers, [message for _, late in started for message in late]
