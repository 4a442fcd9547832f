"""Calls whose futures were dropped, and connections whose handles were."""

import logging
import pickle
import threading
import weakref
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from accelkit._actors import failures, generators, service, watcher
from accelkit._actors.host import Host
from accelkit._actors.wire import decode
from accelkit._errors import Error, WorkerDied
from accelkit._native import Client, Ticket
from accelkit._system import after_fork

_LOGGER = logging.getLogger("accelkit")


class Abandoned(NamedTuple):
    """It holds no handle, so it keeps neither the actor nor its workers."""

    ticket: Ticket
    client: Client
    life: int
    host: Host
    actor: str
    method: str


_calls: deque[Abandoned] = deque()
# By actor. Calls on a new connection could overtake those still queued on the old one.
parked: dict[bytes, tuple[Client | None, int, Host]] = {}
_logged_deaths: weakref.WeakKeyDictionary[Host, int] = weakref.WeakKeyDictionary()
_is_watched = False
_sweeping = threading.RLock()


def log(error: BaseException, actor: str, method: str, host: Host, life: int) -> None:
    """A death is logged once, however many calls it failed."""
    if isinstance(error, WorkerDied):
        if error.code == "worker-closed" or _logged_deaths.get(host) == life:
            return
        _logged_deaths[host] = life
    message = "%s.%s failed in %s, and nobody collected its result"
    _LOGGER.error(message, actor, method, host, exc_info=error)


def _finish(call: Abandoned) -> bool:
    ticket, client, life, host, actor, method = call
    is_dead = host.heartbeat.deaths() > life
    is_closed = not ticket.is_over() and client.collect() is None
    if not (is_dead or is_closed or ticket.is_over()):
        return False
    try:
        if (reply := ticket.reply(0)) is None:
            raise host.death(life)
        kind = reply[0] & ~service.PRINTED
        if kind == service.RAISED:
            log(failures.unpack(decode(*reply[1]), actor, host), actor, method, host, life)
        elif kind == service.OPENED:
            order = pickle.dumps((generators.CLOSE, (decode(*reply[1]),), {}, 0), 5)
            return client.call(service.CAST, order, ()) is not None
    except Error as error:
        log(error, actor, method, host, life)
    return True


def sweep() -> None:
    """Logs the failures that have come, and closes the connections that have nothing in flight."""
    # At the exit, the watcher must not be left holding one that it has yet to log.
    with _sweeping:
        for _ in range(len(_calls)):
            if _calls and not _finish(call := _calls.popleft()):
                _calls.append(call)
    for key, (client, life, host) in list(parked.items()):
        if not (client and client.collect()) or host.heartbeat.deaths() > life:
            parked.pop(key, None)


class _Sweeper:
    def urgent_clients(self) -> Iterable[Client]:
        return ()

    def advance(self, is_tick: bool) -> bool:
        global _is_watched
        if is_tick:
            _is_watched = False
            try:
                sweep()
            finally:
                if _calls or parked:
                    _watch()
        return is_tick


def _watch() -> None:
    global _is_watched
    if not _is_watched:
        _is_watched = True
        watcher.add(_Sweeper())


def add(call: Abandoned) -> None:
    if not (call.ticket.is_over() and _finish(call)):
        _calls.append(call)
        _watch()


def park(key: bytes, client: Client, life: int, host: Host) -> None:
    parked[key] = client, life, host
    _watch()


def _forget_the_parents() -> None:
    global _is_watched, _sweeping
    _is_watched, _sweeping = False, threading.RLock()
    _calls.clear()
    parked.clear()


after_fork(_forget_the_parents)
