"""Has an event loop call back for as long as a source can be read."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress

from accelkit._native import Client, Server, Waker, readable
from accelkit._system import IS_WINDOWS

Source = Client | Server | Waker
_IDLE_SECONDS = 1.0


class _Relay:
    """Watches on a thread, since no loop on Windows can watch a pipe without reading it."""

    def __init__(self) -> None:
        self.callbacks: dict[Source, Callable[[], object]] = {}
        self.changed, self.running, self.handled = Waker(), threading.Lock(), threading.Event()

    def run(self, loop: asyncio.AbstractEventLoop) -> None:
        while not loop.is_closed():
            self.changed.silence()
            sources = list(self.callbacks)
            ready = readable([*sources, self.changed], _IDLE_SECONDS)
            if due := [sources[at] for at in ready if at < len(sources)]:
                self.handled.clear()
                # The loop may have been closed meanwhile.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(self.call, due)
                while not (self.handled.wait(_IDLE_SECONDS) or loop.is_closed()):
                    pass
            elif not sources and not ready:
                self.running.release()
                if not (self.callbacks and self.running.acquire(blocking=False)):
                    return

    def call(self, due: list[Source]) -> None:
        try:
            # A source that is kept here would keep its actor alive.
            while due:
                if callback := self.callbacks.get(due.pop()):
                    callback()
        finally:
            self.handled.set()


_relays: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Relay] = weakref.WeakKeyDictionary()


def add(loop: asyncio.AbstractEventLoop, source: Source, callback: Callable[[], object]) -> None:
    if not IS_WINDOWS:
        return loop.add_reader(source.fileno(), callback)
    relay = _relays.get(loop) or _relays.setdefault(loop, _Relay())
    relay.callbacks[source] = callback
    relay.changed.wake()
    if relay.running.acquire(blocking=False):
        threading.Thread(target=relay.run, args=(loop,), name="accelkit-relay", daemon=True).start()


def remove(loop: asyncio.AbstractEventLoop, source: Source) -> None:
    if not IS_WINDOWS:
        loop.remove_reader(source.fileno())
    else:
        del _relays[loop].callbacks[source]
        _relays[loop].changed.wake()
