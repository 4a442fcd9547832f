"""Inside a worker: takes its seat, and gives each actor a thread. The first gets the main one."""

from __future__ import annotations

import gc
import os
import sys
import threading
import time
import weakref
from _queue import SimpleQueue

from accelkit._actors import backlog, capture, place, service
from accelkit._actors.wire import decode
from accelkit._native import Part, Request, Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_servers: weakref.WeakSet[Server] = weakref.WeakSet()
_is_stopping = False


def _take_seat(
    host: Any,
    size: int,
    device: dict[str, Any],
    path: list[str],
    argv: list[str],
    log_levels: dict[str, int] | None = None,
) -> None:
    """There are levels if the parent reads this worker's output."""
    if log_levels is not None:
        capture.begin(log_levels)
    host.heartbeat.beat()
    place.take_seat(host, size, device)
    sys.path[:] = dict.fromkeys([*path, *sys.path])
    sys.argv[:] = argv


def _set_up(setup: Callable[[], object] | None) -> list[str]:
    """Returns the warnings of `watch_env`, for the parent to raise."""
    if setup is None:
        return []
    from accelkit._runtime import late_changes

    with late_changes() as late:
        setup()
    return late


def _admit(server: Server) -> Server:
    _servers.add(server)
    if _is_stopping:
        server.stop()
    return server


def _flush(server: Server) -> None:
    while not server.is_flushed():
        time.sleep(0.005)


def _live(request: Request, life: int) -> None:
    """Builds an actor, and serves it until the last handle to it has gone."""
    try:
        key, inside, recipe, args, kwargs = decode(*request.take())
        if isinstance(recipe, str):
            from accelkit._actors.naming import load

            recipe = load(recipe)
        server = _admit(Server(inside, life))
        place.make_device_current()
    except BaseException as error:
        return service.fail(request, error, is_worker=True)

    def build() -> list[object]:
        nonlocal args, kwargs, inside
        try:
            made = [recipe(*args, **kwargs)]
        except BaseException as error:
            service.fail(request, error, is_worker=True)
            return []
        args = kwargs = inside = None
        service.answer(request, None)
        return made

    if service.has_async_methods(recipe):
        from accelkit._actors import async_service

        async def live() -> None:
            for actor in build():
                await async_service.serve(actor, server, key, is_worker=True)

        async_service.run(live())
    else:
        for actor in build():
            service.serve(actor, server, key, is_worker=True)
    actor = None
    _flush(server)
    if not _is_stopping:
        # An actor in a cycle would keep its memory, perhaps a GPU's, in an idle worker.
        gc.collect()


def _dispatch(
    root: Server, life: int, jobs: SimpleQueue[Request | None], free: threading.Lock
) -> None:
    global _is_stopping
    threads: list[threading.Thread] = []
    while (request := root.next(True)) and request.kind != service.STOP:
        if request.kind == service.HOLD:
            service.answer(request, backlog.obey(*decode(*request.take())))
        elif free.acquire(blocking=False):
            jobs.put(request)
        else:
            threads = [it for it in threads if it.is_alive()]
            threads.append(threading.Thread(target=_live, args=(request, life), daemon=True))
            threads[-1].start()
    _is_stopping = True
    for server in list(_servers):
        server.stop()
    for thread in threads:
        thread.join()
    jobs.put(None)


def main(life: int) -> None:
    signals = __import__("_signal")
    signals.signal(signals.SIGINT, signals.SIG_DFL)
    # The script's classes and functions take their names here, apart from the boot script's own.
    sys.modules["__accelkit_boot__"] = sys.modules["__main__"]
    sys.modules["__main__"] = type(sys)("__main__")
    root = Server(Part.standard_input(), life)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    steps: list[Callable[..., object]] = [_take_seat, _set_up]
    for step in steps:
        request = root.next(True)
        if not request or request.kind == service.STOP:
            return
        try:
            service.answer(request, step(*decode(*request.take())))
        except BaseException as error:
            service.fail(request, error, is_worker=True)
    jobs: SimpleQueue[Request | None] = SimpleQueue()
    free = threading.Lock()
    threading.Thread(target=_dispatch, args=(root, life, jobs, free), daemon=True).start()
    while request := jobs.get():
        _live(request, life)
        free.release()
