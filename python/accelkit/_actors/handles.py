"""What callers hold: actors, and their methods."""

import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, overload

from accelkit._actors import place, service, wire
from accelkit._actors.futures import Future
from accelkit._actors.line import Line, call_all
from accelkit._actors.streams import Stream
from accelkit._actors.variables import Arguments, Result, Served
from accelkit._errors import Error, RequestError
from accelkit._native import Part, Server

if TYPE_CHECKING:
    import asyncio

Item = TypeVar("Item")
_turns, _serials = itertools.count(), itertools.count(1)


class _Method(Generic[Arguments, Result]):
    __slots__ = ("_lines", "_name")

    def __init__(self, lines: Sequence[Line], name: str) -> None:
        self._lines, self._name = lines, name

    def broadcast(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        """Calls without a reply. An exception in the method is printed where it runs."""
        calls = call_all(self._lines, service.CAST, self._name, (self._name, args, kwargs, 0))
        for call in calls:
            call.is_collected = True
        for call in calls:
            call.take()


class Method(_Method[Arguments, Result]):
    """A method of one actor."""

    __slots__ = ()

    def __call__(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Future[Result]:
        lines, name = self._lines, self._name
        serial = next(_serials) if lines[0].control else 0
        calls = call_all(lines, service.CALL, name, (name, args, kwargs, serial))
        return Future(calls, False, serial)


class Methods(_Method[Arguments, Result]):
    """A method of several actors."""

    __slots__ = ()

    def __call__(
        self, /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[list[Result]]:
        lines, name = self._lines, self._name
        serial = next(_serials) if all(it.control for it in lines) else 0
        calls = call_all(lines, service.CALL, name, (name, args, kwargs, serial))
        return Future(calls, True, serial)

    def choose(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Future[Result]:
        """Calls the live actor that has the fewest unfinished calls from this process."""
        if not self._lines:
            raise RequestError("usage", "there is no actor to choose", "Take a slice that has one.")
        first = next(_turns) % len(self._lines)
        line = min([*self._lines[first:], *self._lines[:first]], key=_load)
        chosen: Method[Arguments, Result] = Method([line], self._name)
        return chosen(*args, **kwargs)

    @overload
    def stream(
        self: "Methods[Arguments, Iterator[Item]]",
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Stream[Item]: ...
    @overload
    def stream(self, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Stream[Result]: ...
    def stream(self, /, *args: Any, **kwargs: Any) -> Stream[Any]:
        """Calls all, and gives each result, or each item of a generator, as it comes."""
        name = self._name
        return Stream(call_all(self._lines, service.CALL, name, (name, args, kwargs, 0)))


def _load(line: Line) -> float:
    try:
        due = line.connect().collect()
    except Error:
        due = None
    return float("inf") if due is None else due


def _private(name: str) -> AttributeError:
    return AttributeError(f"{name!r} is private, and only an actor's public methods are called")


class Actor(Generic[Served]):
    """An object in another process. Each attribute is a method of that object."""

    __slots__ = ("__dict__", "__weakref__", "_line")

    def __init__(self, line: Line) -> None:
        self._line = line

    def __getattr__(self, name: str) -> Method:
        if name[:1] == "_":
            raise _private(name)
        # The failed lookup that leads here costs a twentieth of a call, so it happens once.
        method = vars(self)[name] = Method((self._line,), name)
        return method

    def __call__(self, /, *args: object, **kwargs: object) -> Future[Any]:
        return Method([self._line], "__call__")(*args, **kwargs)

    def __reduce__(self) -> tuple[type, tuple[Line]]:
        return Actor, (self._line,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Actor) and self._line.key == other._line.key

    def __hash__(self) -> int:
        return hash(self._line.key)

    def __repr__(self) -> str:
        return f"<Actor {self._line.name} of {self._line.host}>"


class Actors(Generic[Served]):
    """Objects of one class, by rank. Each attribute is a method of all of them."""

    __slots__ = ("__dict__", "__weakref__", "_lines")

    def __init__(self, lines: Sequence[Line]) -> None:
        self._lines = lines

    def __getattr__(self, name: str) -> Methods:
        if name[:1] == "_":
            raise _private(name)
        method = vars(self)[name] = Methods(self._lines, name)
        return method

    def __call__(self, /, *args: object, **kwargs: object) -> Future[list[Any]]:
        return Methods(self._lines, "__call__")(*args, **kwargs)

    @overload
    def __getitem__(self, at: int) -> Actor[Served]: ...
    @overload
    def __getitem__(self, at: slice | str | tuple[str | slice, str]) -> "Actors[Served]": ...
    def __getitem__(
        self, at: int | slice | str | tuple[str | slice, str]
    ) -> "Actor[Served] | Actors[Served]":
        """By rank, as `[host]`, as `[host, device]`, or as `[:, device]` for all hosts."""
        if isinstance(at, str | tuple):
            from accelkit._hosts.addressing import select

            return Actors(select(self._lines, at))
        return Actors(self._lines[at]) if isinstance(at, slice) else Actor(self._lines[at])

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[Actor[Served]]:
        return map(Actor, self._lines)

    def __reduce__(self) -> tuple[type, tuple[Sequence[Line]]]:
        return Actors, (self._lines,)

    def __repr__(self) -> str:
        return f"<Actors {list(self)}>"


def offer(target: Item, *, loop: "asyncio.AbstractEventLoop | None" = None) -> Actor[Item]:
    """Makes an object or a function of this process into an actor, for as long as a handle lives.

    Its calls run one at a time on a thread of its own, or as tasks of `loop`.
    """
    if wire.encode_instead:
        message = "a sandboxed worker cannot offer an object, since no new handle may leave it"
        raise RequestError("usage", message, "Start another actor in it, from the parent.")
    (outside, inside), key, host = Part.endpoints(), os.urandom(8), place.own_host()
    server = Server(inside, host.heartbeat.deaths())
    name = getattr(target, "__name__", type(target).__name__)
    if loop:
        from asyncio import run_coroutine_threadsafe

        from accelkit._actors.async_service import serve

        run_coroutine_threadsafe(serve(target, server, key, is_worker=False), loop)
    else:
        arguments = (target, server, key)
        threading.Thread(
            target=service.serve_offered, args=arguments, name=name, daemon=True
        ).start()
    return Actor(Line(key, name, outside, host))
