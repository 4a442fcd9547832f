"""Handles, out of a sandbox. Only one that it was given can come back, and only as its key."""

import weakref
from typing import Any

from accelkit._actors.handles import Actor, Actors
from accelkit._actors.line import Line, line_to

# By the keys that sandboxes know them by, which are random: the lines on which proxies call.
given: weakref.WeakValueDictionary[bytes, Line] = weakref.WeakValueDictionary()


def describe(handle: Actor | Actors) -> tuple[object, ...]:
    if isinstance(handle, Actor):
        return "actors", handle._line.key
    return "actors", [it.key for it in handle._lines]


def _line(key: Any) -> Line:
    if (line := given.get(key)) is None:
        raise ValueError("it holds a handle that did not come from this process, or has ended")
    return line_to(key, line.name, line.endpoint, line.host)


def build(_parts: object, _kind: str, keys: Any) -> Actor | Actors:
    return Actors([_line(it) for it in keys]) if type(keys) is list else Actor(_line(keys))
