"""Takes a sandboxed worker's calls to a handle that it was given, and makes them on its behalf.

The worker never has the actor's own endpoint or status page. So the actor needs no checks of its
own, wherever it lives, and sees nothing but a public method called with plain data.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from typing import Any

from accelkit._actors import failures, generators, service
from accelkit._actors.async_service import next_request
from accelkit._actors.line import Call, Line, Opened, call_all
from accelkit._actors.waiting import finishing_async
from accelkit._actors.wire import Parcel, decode, encode
from accelkit._errors import RequestError
from accelkit._native import Part, Request, Server
from accelkit._sandbox import exceptions, handles

ParcelFor = Callable[[Callable[[int], Part]], Parcel]
_MAX_GENERATORS = 1024
# A call that ends this soon is waited for directly, which is quicker than through the event loop.
_QUICK_SECONDS = 0.001


def _refusal(message: str) -> RequestError:
    return RequestError("usage", message, "Call a public method through the handle.")


def _checked(order: Any) -> tuple[str, tuple[Any, ...], dict[str, Any]]:
    if type(order) is not tuple or [*map(type, order)] != [str, tuple, dict, int]:
        raise _refusal("this is no call")
    name, args, kwargs, _ = order
    is_public = name.isidentifier() and name[0] != "_"
    if not (is_public or name in ("__call__", generators.NEXT, generators.CLOSE)):
        raise _refusal(f"{name[:100]!r} is no public method")
    if not all(type(it) is str for it in kwargs):
        raise _refusal("keywords must be text")
    return name, args, kwargs


class _Proxy:
    def __init__(self, line: Line, parcel_for: ParcelFor) -> None:
        self._line, self._parcel_for = line, parcel_for
        # The worker can advance only those that were opened for it.
        self._open: dict[int, Opened] = {}
        self._opened = 0

    async def serve(self, server: Server) -> None:
        running: set[asyncio.Task[None]] = set()
        while request := await next_request(server):
            try:
                call, generator = self._forward(request)
                if call is None:
                    self._answer(request, None)
                elif not running and call.settle(_QUICK_SECONDS):
                    await self._finish(request, call, generator)
                else:
                    task = asyncio.create_task(self._finish(request, call, generator))
                    running.add(task)
                    task.add_done_callback(running.discard)
            except Exception as error:
                self._fail(request, error)
            request = call = None
        if running:
            await asyncio.wait(running)
        self._open.clear()

    def _forward(self, request: Request) -> tuple[Call | None, int | None]:
        name, args, kwargs = _checked(decode(*request.take()))
        if name == generators.CLOSE:
            self._open.pop(args[0], None)
            return None, None
        if name == generators.NEXT:
            if args[0] not in self._open:
                raise _refusal("this generator is gone")
            return self._open[args[0]].advance(), args[0]
        kind = service.CAST if request.kind == service.CAST else service.CALL
        return call_all([self._line], kind, name, (name, args, kwargs, 0))[0], None

    async def _finish(self, request: Request, call: Call, generator: int | None) -> None:
        try:
            if not call.settle():
                async for _ in finishing_async([call]):
                    pass
            value, kind = call.take(), service.RETURNED
            if type(value) is Opened:
                if len(self._open) >= _MAX_GENERATORS:
                    raise _refusal(f"{_MAX_GENERATORS} generators are open already")
                self._opened += 1
                self._open[self._opened], value, kind = value, self._opened, service.OPENED
            elif generator is not None and value == []:
                self._open.pop(generator, None)
            self._answer(request, value, kind)
        # pytest's outcomes are no `Exception`, and the worker must get an answer.
        except BaseException as error:
            self._fail(request, error)

    def _answer(self, request: Request, value: object, kind: int = service.RETURNED) -> None:
        request.reply(kind, *encode(value, self._parcel_for(request.lend)))

    def _fail(self, request: Request, error: BaseException) -> None:
        """Its traceback and its attributes could tell the worker about this side."""
        bare, _ = exceptions.build(exceptions.describe(error))
        vars(bare).pop("__notes__", None)
        request.reply(service.RAISED, failures.pack(bare), ())


def start(target: Line, parcel_for: ParcelFor) -> Part:
    """The endpoint of a new proxy, which ends when the last copy of that has gone."""
    outside, inside = Part.endpoints()
    # With a connection of its own it holds up none of this process's calls, and keeps no workers.
    line = handles.given.get(target.key) or Line(
        os.urandom(8), target.name, target.endpoint, target.host
    )
    handles.given[target.key] = line
    work = _Proxy(line, parcel_for).serve(Server(inside, 0, is_trusted=False))
    threading.Thread(target=asyncio.run, args=(work,), name="accelkit-proxy", daemon=True).start()
    return outside
