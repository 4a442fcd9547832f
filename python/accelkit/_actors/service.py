"""Runs an object's methods for its callers, one at a time."""

from __future__ import annotations

import os
import sys
from types import AsyncGeneratorType, CoroutineType, GeneratorType

from accelkit._actors import capture, place
from accelkit._actors.backlog import Backlog, Cancelled
from accelkit._actors.generators import CLOSE, NEXT, Generators
from accelkit._actors.wire import NONE, Parcel, decode, encode
from accelkit._native import Request, Server

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])

# A call is the method's name, its arguments, its keywords, and its serial number or 0.
CALL, CAST, START, STOP, HOLD = range(5)
# A reply is a value, a packed exception, or the number of a generator.
RETURNED, RAISED, OPENED = range(3)
# Added to a reply's kind if output came before it.
PRINTED = 4
# Those of coroutines and of async generators.
_ASYNC_FLAGS = 0x80 | 0x200
GENERATORS = (GeneratorType, AsyncGeneratorType)


def concurrent(method: Function) -> Function:
    """Marks an async method whose calls let later ones begin whenever they await."""
    if not is_async(method):
        raise TypeError(f"{method!r} is no `async def`, so it cannot run beside other calls")
    vars(method)["_accelkit_concurrent"] = True
    return method


def is_async(function: object) -> bool:
    for _ in range(16):
        function = getattr(function, "__func__", function)
        if getattr(getattr(function, "__code__", None), "co_flags", 0) & _ASYNC_FLAGS:
            return True
        function = getattr(function, "__wrapped__", None)
    return False


def has_async_methods(kind: object) -> bool:
    members = [it for base in getattr(kind, "__mro__", ()) for it in vars(base).values()]
    return any(is_async(it) for it in members if isinstance(it, _METHODS))


_METHODS = (type(is_async), staticmethod, classmethod)


def answer(request: Request, value: object, kind: int = RETURNED) -> None:
    if capture.has_written:
        capture.has_written, kind = False, kind | PRINTED
    try:
        if value is None or request.kind == CAST:
            request.reply(kind, NONE, ())
        else:
            request.reply(kind, *encode(value, Parcel(request.lend, request.greeting)))
    except Exception as error:
        fail(request, error, is_worker=False)


def fail(request: Request, error: BaseException, is_worker: bool) -> None:
    from accelkit._actors import failures

    if type(error) is Cancelled:
        return answer(request, None)
    if is_worker and isinstance(error, SystemExit):
        _exit(error.code)
    if request.kind == CAST:
        where = f"A broadcast failed in {place.own_host()}:"
        print(where, failures.format_exception(error), sep="\n", file=sys.stderr, flush=True)
    request.reply(RAISED, failures.pack(error), ())


def _exit(code: object) -> None:
    """`sys.exit` on a thread would end that thread alone."""
    if not isinstance(code, int | None):
        print(code, file=sys.stderr)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code if isinstance(code, int) else int(code is not None))


class Served:
    """An actor's object, with the state that its calls share."""

    def __init__(self, target: object, key: bytes, has_loop: bool) -> None:
        self.target, self.backlog, self.generators = target, Backlog(key), Generators(has_loop)

    def read(self, request: Request) -> tuple[Any, tuple[object, ...], dict[str, object]]:
        name, args, kwargs, serial = decode(*request.take())
        if serial:
            self.backlog.begin(serial)
        if not place.thread.has_device:
            place.make_device_current()
        if name not in _SPECIAL:
            return getattr(self.target, name), args, kwargs
        steps = {NEXT: self.generators.next, CLOSE: self.generators.close}
        return steps.get(name, self.target), args, kwargs

    def answer_with_generator(self, request: Request, value: object, is_concurrent: bool) -> None:
        if request.kind == CAST:
            error = TypeError("a generator runs only when it is iterated, which no broadcast does")
            return fail(request, error, is_worker=False)
        answer(request, self.generators.add(value, is_concurrent), OPENED)


_SPECIAL = frozenset(["__call__", NEXT, CLOSE])


def serve(target: object, server: Server, key: bytes, is_worker: bool) -> None:
    place.thread.actor = key
    served = Served(target, key, has_loop=False)
    while request := server.next(True):
        try:
            method, args, kwargs = served.read(request)
            value = method(*args, **kwargs)
            if type(value) is CoroutineType:
                value = __import__("asyncio").run(value)
        except BaseException as error:
            fail(request, error, is_worker)
            method = args = kwargs = None  # type: ignore[assignment]
        else:
            # An argument's memory goes back first, for the caller's next call to use.
            del method, args, kwargs
            if value is not None and type(value) in GENERATORS:
                served.answer_with_generator(request, value, is_concurrent=False)
            else:
                answer(request, value)
        value = request = None
    served.generators.end()


def serve_offered(target: object, server: Server, key: bytes) -> None:
    if is_async(target) or has_async_methods(type(target)):
        from accelkit._actors import async_service

        async_service.run(async_service.serve(target, server, key, is_worker=False))
    else:
        serve(target, server, key, is_worker=False)
