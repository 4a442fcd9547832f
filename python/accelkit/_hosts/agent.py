"""On a host: supervises its workers for a parent elsewhere, until the channel ends."""

import asyncio
import ipaddress
import logging
import os
import resource
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from accelkit._actors import failures, place, spawning
from accelkit._actors.handles import Actor, offer
from accelkit._actors.host import Host
from accelkit._actors.line import Line
from accelkit._actors.service import concurrent
from accelkit._errors import Error
from accelkit._hosts.forwarding import ForwardedOutput, forward_pipe
from accelkit._hosts.greeting import build_id
from accelkit._hosts.orders import Failure, Job, Plan
from accelkit._hosts.packing import Sealed
from accelkit._native import Bridge

__all__ = ["build_id", "main"]

_WANTED_FILES = 65536
# Constructors may wait for each other, so none must wait for a thread.
_threads = ThreadPoolExecutor(1024)


def _own_address() -> str:
    """The one by which ssh or Slurm has reached this host, or else its name."""
    if node := os.environ.get("SLURMD_NODENAME"):
        with suppress(OSError, subprocess.SubprocessError):
            said = subprocess.check_output(
                ["scontrol", "show", "node", node], text=True, timeout=20
            )
            for word in said.split():
                if word.startswith("NodeAddr="):
                    return word.partition("=")[2]
        return node
    with suppress(IndexError, ValueError):
        address = os.environ.get("SSH_CONNECTION", "").split()[2]
        if not ipaddress.ip_address(address).is_loopback:
            return address
    return socket.gethostname()


def _outcome(work: Callable[[], object]) -> object:
    try:
        return work()
    except BaseException as error:
        if isinstance(error.__cause__, failures.RemoteTraceback):
            return Failure(failures.pack(error), str(error.__cause__))
        if isinstance(error, Error):
            return Failure(failures.pack(error), None)
        raise


async def _on_a_thread(work: Callable[[], object]) -> object:
    """A failure is returned, so that the parent gets the worker's traceback and not ours."""
    return await asyncio.wrap_future(_threads.submit(_outcome, work))


class Agent:
    """Its parent calls `plan`, then `spawn`, and then the rest."""

    console: Actor[Any]
    forwarding: threading.Thread

    def __init__(self) -> None:
        self.seats: list[Any] = []
        self.workers: spawning.Workers | None = None

    @concurrent
    async def plan(self, wanted: tuple[str, int | None, bool], is_master: bool) -> object:
        def work() -> Plan:
            self.seats, warning = spawning.plan(*wanted)
            devices, variables = [it["device"] for it in self.seats], self.seats[0]["pin"]["set"]
            return Plan(devices, warning, _own_address() if is_master else None, variables)

        return await _on_a_thread(work)

    @concurrent
    async def spawn(self, job: Job) -> object:
        """Returns each worker's `Host`, and the warnings of their `setup`."""
        sys.path[:], sys.argv[:] = dict.fromkeys([*job.path, *sys.path]), job.argv
        if os.path.isdir(job.folder) and os.access(job.folder, os.X_OK):
            os.chdir(job.folder)
        for name, level in job.log_levels.items():
            logging.getLogger(name).setLevel(level)
        for rank, seat in enumerate(self.seats, job.ranks.first):
            seat["pin"]["set"].update(job.variables, RANK=str(rank), ROLE_RANK=str(rank))
        output = partial(ForwardedOutput, self.console) if job.options.output else None
        options = job.options._replace(setup=job.setup.items()[0], output=output)

        def work() -> object:
            self.workers, late = spawning.start_workers(self.seats, job.ranks, options, None)
            return self.workers._hosts, late

        return await _on_a_thread(work)

    @concurrent
    async def build(self, name: str, order: Sealed) -> object:
        assert self.workers
        return await _on_a_thread(partial(self.workers._build, name, *order.items()))

    async def pids(self) -> list[int]:
        assert self.workers
        return self.workers.pids

    async def root(self, local_rank: int) -> Line:
        """The line to a worker itself, in its present life."""
        assert self.workers
        return self.workers._workers[local_rank].root

    @concurrent
    async def drain_output(self, local_rank: int) -> None:
        assert self.workers
        if drain := self.workers._hosts[local_rank].drain_output:
            await _on_a_thread(drain)

    async def close(self, seconds: float) -> None:
        if self.workers:
            self.workers.close(seconds)
        # Forwarding ends once nothing can write to its pipe.
        os.dup2(2, 1)
        self.forwarding.join(1)


def main(timeout: float) -> None:
    # Each connection from another host takes a descriptor here.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _WANTED_FILES)), hard))
    place.own_host("")
    # Nothing else may read or write the channel.
    ends, (printed, stdout) = (os.dup(0), os.dup(1)), os.pipe()
    for number, replacement in enumerate([os.open(os.devnull, os.O_RDONLY), stdout]):
        os.set_blocking(ends[number], False)
        os.dup2(replacement, number)
        os.close(replacement)

    agent, loop = Agent(), asyncio.new_event_loop()
    own = offer(agent, loop=loop)._line
    bridge, endpoint, page = Bridge.start(
        True, ends, timeout, own.endpoint, own.host.heartbeat.page()
    )
    agent.console = Actor(
        Line(os.urandom(8), "console", endpoint, Host(page, None, None, "", None))
    )
    agent.forwarding = threading.Thread(target=forward_pipe, args=(printed, agent.console))
    for thread in (agent.forwarding, threading.Thread(target=loop.run_forever)):
        thread.start()
    try:
        while not (ending := bridge.wait(3600)):
            pass
        if fault := ending[1]:
            print(f"accelkit: the agent's connection failed: {fault}", file=sys.stderr, flush=True)
    finally:
        # The kernel kills each worker's process group as this process ends.
        os._exit(0)
