"""This process's connection to one actor, and the calls on it."""

from __future__ import annotations

import os
import sys
import threading
import time
import warnings
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from accelkit._actors import abandoned, failures, generators, place, service
from accelkit._actors.host import TICK, Host
from accelkit._actors.service import RETURNED
from accelkit._actors.wire import REMOTE, Encoded, Parcel, decode, encode
from accelkit._errors import Error, RequestError, TransferError, WorkerStalled
from accelkit._native import Client, Part, Ticket
from accelkit._system import after_fork


@dataclass(frozen=True)
class CallTiming:
    """One finished call. The total runs from sending it until its reply was read."""

    actor: str
    method: str
    rank: int | None
    device: str | None
    queued_seconds: float
    run_seconds: float
    total_seconds: float
    failed: bool


class Line:
    """There is one for each actor in each process, so that a process's calls keep their order."""

    def __init__(self, key: bytes, name: str, endpoint: Part, host: Host) -> None:
        self.key, self.name, self.endpoint, self.host = key, name, endpoint, host
        self.client, self.life, _ = abandoned.parked.pop(key, (None, 0, host))
        # In the parent: the workers, which end once nothing refers to them.
        self.owner: object = None
        self.forks = 0
        self.hook: Callable[[CallTiming], object] | None = None
        self.untimed: deque[tuple[Ticket, str]] = deque()
        # In the parent: the line to the worker itself, through which calls are cancelled.
        self.control: Callable[[], Line | None] | None = None
        _lines[key] = self

    def __reduce__(self) -> tuple[Callable[..., Line], tuple[object, ...]]:
        return line_to, (self.key, self.name, self.endpoint, self.host)

    def __del__(self) -> None:
        if self.client and self.client.collect():
            abandoned.park(self.key, self.client, self.life, self.host)
        self.report_timings()

    def connect(self) -> Client:
        client, heartbeat = self.client, self.host.heartbeat
        if client and heartbeat.deaths() == self.life:
            return client
        while True:
            life = heartbeat.deaths()
            if life and life >= heartbeat.lives():
                raise self.host.death(life - 1)
            greeting = REMOTE if self.host.place == REMOTE else place.own_host().place
            with _connecting:
                if not self.client or self.life != life:
                    client = Client.knock(self.endpoint, life, greeting, not self.host.is_sandboxed)
                    self.client, self.life = client, life
                if self.client:
                    return self.client
            self.host.check_for_stall()
            time.sleep(TICK)

    def send(self, client: Client, kind: int, method: str, message: Encoded) -> Call:
        life = self.life if client is self.client else self.life - 1
        while (ticket := client.call(kind, *message)) is None:
            self.refuse_own_wait()
            client.wait(1, TICK)
            if self.host.heartbeat.deaths() > life:
                raise self.host.death(life)
            self.host.check_for_stall()
        if self.hook:
            self.untimed.append((ticket, method))
            self.report_timings()
        return Call(self, client, life, ticket, method)

    def refuse_own_wait(self) -> None:
        if place.holds_up(self.key):
            message = f"{self.name} waits for a call to itself, which cannot begin until it returns"
            raise RequestError("deadlock", message, "Call the method on `self`.")

    def report_timings(self) -> None:
        while self.hook and self.untimed:
            try:
                ticket, method = first = self.untimed.popleft()
            except IndexError:
                return
            if not ticket.is_over():
                return self.untimed.appendleft(first)
            if (times := ticket.times()) and (reply := ticket.reply(0)):
                (began, ended, read), host = times, self.host
                seconds = (began, ended - began, read)
                failed = reply[0] & ~service.PRINTED == service.RAISED
                try:
                    self.hook(
                        CallTiming(self.name, method, host.rank, host.device, *seconds, failed)
                    )
                except Exception as error:
                    warnings.warn(f"on_call raised {error!r}", RuntimeWarning, stacklevel=1)


class Call:
    """It has a `ticket` until it is settled, and then a `value` or an `error`.

    Once settled it keeps the workers, whose memory its value may lie in, but not the actor.
    """

    __slots__ = (
        *("actor", "client", "error", "host", "is_collected", "life", "line", "method", "owner"),
        *("forks", "ticket", "value"),
    )

    def __init__(
        self, line: Line, client: Client | None, life: int, ticket: Ticket | None, method: str
    ) -> None:
        self.line: Line | None = line
        self.client, self.life, self.ticket, self.method = client, life, ticket, method
        self.actor, self.host, self.owner = line.name, line.host, line.owner
        self.forks = line.forks
        self.error: BaseException | None = None
        self.value: Any = None
        # Whether a failure needs no logging. It stays false for a call that succeeds.
        self.is_collected = False

    @staticmethod
    def refused(line: Line, method: str, error: BaseException) -> Call:
        call = Call(line, None, line.life, None, method)
        call.line, call.error = None, error
        return call

    def __del__(self) -> None:
        if (self.ticket is None and self.error is None) or self.is_collected:
            return
        if self.error is not None:
            abandoned.log(self.error, self.actor, self.method, self.host, self.life)
        # After a fork, the connection is the parent's.
        elif self.ticket and self.client and self.line and self.line.forks == self.forks:
            where = (self.life, self.host, self.actor, self.method)
            abandoned.add(abandoned.Abandoned(self.ticket, self.client, *where))

    def take(self) -> Any:
        """The value of a settled call, or else its error is raised."""
        if self.error is None:
            return self.value
        self.is_collected = True
        try:
            raise self.error
        finally:
            del self

    def settle(self, seconds: float = 0) -> bool:
        """Whether it is over, or comes to be within this time."""
        line, client, ticket = self.line, self.client, self.ticket
        if ticket is None or line is None or client is None:
            return True
        reply, value = ticket.reply(seconds), None
        error: BaseException | None = None
        if reply is None:
            has_died = line.host.heartbeat.deaths() > self.life
            is_closed = client.collect() is None
            if (reply := ticket.reply(0)) is None and not (has_died or is_closed):
                return False
        try:
            if reply is not None and reply[0] == RETURNED:
                value = decode(*reply[1])
            else:
                value, error = self._unusual(line, reply)
        except (TransferError, RequestError) as failure:
            error = failure
        if self.ticket is not None:
            self.value, self.error = value, error
            self.ticket = self.line = self.client = None
        elif type(value) is Opened:
            # Another thread has settled it, and holds the generator.
            value.line = None
        if line.hook:
            line.report_timings()
        return True

    def _unusual(self, line: Line, reply: Any) -> tuple[Any, BaseException | None]:
        death = line.host.death(self.life) if reply is None else None
        if line.host.drain_output:
            line.host.drain_output()
        if death:
            return None, death
        kind, value = reply[0] & ~service.PRINTED, decode(*reply[1])
        if kind == service.RAISED:
            return None, failures.unpack(value, line.name, line.host)
        return Opened(line, value, self.method) if kind == service.OPENED else value, None


class Opened:
    """A generator that a call has left in its actor, until this is dropped."""

    def __init__(self, line: Line, number: int, method: str) -> None:
        self.line: Line | None = line
        self._number, self._method, self._process = number, method, os.getpid()

    def advance(self) -> Call | None:
        """The call for its next item, or None after its end."""
        order: object = (generators.NEXT, (self._number,), {}, 0)
        return call_all([self.line], service.CALL, self._method, order)[0] if self.line else None

    def close(self) -> None:
        line, self.line = self.line, None
        if line and self._process == os.getpid() and not sys.is_finalizing():
            # A worker that is dead or stopped has nothing to close.
            with suppress(WorkerStalled):
                order: object = (generators.CLOSE, (self._number,), {}, 0)
                call_all([line], service.CAST, self._method, order)[0].is_collected = True

    __del__ = close


@cache
def _sandbox_parcel() -> Callable[[Callable[[int], Part], Host], Parcel]:
    from accelkit._sandbox.parcel import SandboxParcel

    return SandboxParcel


def call_all(lines: Sequence[Line], kind: int, method: str, value: object) -> list[Call]:
    """Nobody is called unless all can be, so that ranks which work together stay in step."""
    ready: list[tuple[Line, Client, Encoded]] = []
    # For receivers on this host, and for those on others.
    reusable: list[Encoded | None] = [None, None]
    try:
        for line in lines:
            client, is_remote = line.connect(), line.host.place == REMOTE
            if (message := reusable[is_remote]) is None:
                if line.host.is_sandboxed:
                    parcel = _sandbox_parcel()(client.lend, line.host)
                else:
                    parcel = Parcel(client.lend, line.host.place)
                message = encode(value, parcel)
                reusable[is_remote] = None if parcel.is_personal else message
            ready.append((line, client, message))
        return [line.send(client, kind, method, message) for line, client, message in ready]
    except WorkerStalled:
        raise
    except Error as error:
        return [Call.refused(line, method, error)]


_lines: weakref.WeakValueDictionary[bytes, Line] = weakref.WeakValueDictionary()
_connecting = threading.RLock()


def line_to(key: bytes, name: str, endpoint: Part, host: Host) -> Line:
    with _connecting:
        return _lines.get(key) or Line(key, name, endpoint, host)


def drain(host: Host, deadline: float) -> None:
    """Waits for this process's calls to the actors of one worker."""
    lines = [it for ref in _lines.valuerefs() if (it := ref()) and it.host is host]
    parked = [it[:2] for it in list(abandoned.parked.values()) if it[2] is host]
    for client, life in [*parked, *((it.client, it.life) for it in lines)]:
        while client and (due := client.collect()) and time.monotonic() < deadline:
            if host.heartbeat.deaths() > life:
                break
            client.wait(due, TICK)
            try:
                host.check_for_stall()
            except WorkerStalled:
                return
    for line in lines:
        line.report_timings()
    abandoned.sweep()


def _hang_up() -> None:
    global _connecting
    _connecting = threading.RLock()
    for line in list(_lines.values()):
        line.forks += 1
        line.client = line.control = None
        line.untimed.clear()


after_fork(_hang_up)
