"""An actor's calls that have not begun, which their caller can still cancel.

Ranks that work together must all run a call or all skip it. So the caller first has each one hold
the call, and then tells them all the verdict. Those orders come through the worker's own endpoint,
since the actor's is not read while it is busy.
"""

from __future__ import annotations

import weakref
from _queue import SimpleQueue


class Cancelled(Exception):
    """This call is to be skipped."""


class Backlog:
    """Calls are known by serial numbers, which only the worker's parent gives out."""

    def __init__(self, key: bytes) -> None:
        self.begun = 0
        self.held: dict[int, SimpleQueue[bool]] = {}
        _backlogs[key] = self

    def begin(self, serial: int) -> None:
        # This is written before `held` is read, and `hold` does the opposite.
        if serial > self.begun:
            self.begun = serial
        if self.held and (verdict := self.held.get(serial)):
            is_cancelled = verdict.get()
            self.held.pop(serial, None)
            if is_cancelled:
                raise Cancelled


_backlogs: weakref.WeakValueDictionary[bytes, Backlog] = weakref.WeakValueDictionary()


def obey(key: bytes, serial: int, is_cancelled: bool | None) -> bool:
    """Holds a call if there is no verdict yet. Returns whether it has yet to begin."""
    if (backlog := _backlogs.get(key)) is None:
        return False
    if is_cancelled is None:
        backlog.held.setdefault(serial, SimpleQueue())
    elif verdict := backlog.held.get(serial):
        if not is_cancelled:
            backlog.held.pop(serial, None)
        verdict.put(is_cancelled)
    return serial > backlog.begun
