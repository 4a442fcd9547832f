"""An actor's method with the types of its class's."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

from accelkit._actors.handles import Actor, Actors, Method, Methods
from accelkit._errors import RequestError

T = TypeVar("T")
R = TypeVar("R")
P = ParamSpec("P")


@overload
def method(
    handle: Actor[T], function: Callable[Concatenate[T, P], Coroutine[Any, Any, R]], /
) -> Method[P, R]: ...
@overload
def method(
    handle: Actor[T], function: Callable[Concatenate[T, P], Iterator[R] | AsyncIterator[R]], /
) -> Method[P, Iterator[R]]: ...
@overload
def method(handle: Actor[T], function: Callable[Concatenate[T, P], R], /) -> Method[P, R]: ...
@overload
def method(
    handle: Actors[T], function: Callable[Concatenate[T, P], Coroutine[Any, Any, R]], /
) -> Methods[P, R]: ...
@overload
def method(
    handle: Actors[T], function: Callable[Concatenate[T, P], Iterator[R] | AsyncIterator[R]], /
) -> Methods[P, Iterator[R]]: ...
@overload
def method(handle: Actors[T], function: Callable[Concatenate[T, P], R], /) -> Methods[P, R]: ...
def method(handle: object, function: object, /) -> object:
    """`method(trainers, Trainer.step)` is `trainers.step`, with its arguments and result typed."""
    name = getattr(function, "__name__", "")
    is_public = name == "__call__" or (name.isidentifier() and not name.startswith("_"))
    if not (callable(function) and is_public):
        remedy = "Pass one of the actor's class, such as `Trainer.step`."
        raise RequestError("usage", f"{function!r} is no public method", remedy)
    if isinstance(handle, Actor):
        return Method((handle._line,), name)
    if isinstance(handle, Actors):
        return Methods(handle._lines, name)
    raise RequestError("usage", f"{handle!r} is no actor", "Pass what `start` or `offer` returned.")
