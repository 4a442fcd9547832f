"""The generators that an actor's methods have returned. Callers advance them with further calls."""

from __future__ import annotations

import os
from types import AsyncGeneratorType

from accelkit._errors import RequestError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# No method can have these names.
NEXT, CLOSE = "<next>", "<close>"


class Generators:
    """A step's result is a list of the next item, which is empty at the end."""

    def __init__(self, has_loop: bool) -> None:
        self._open: dict[int, tuple[Any, bool]] = {}
        self._has_loop = has_loop
        self._loop: Any = None

    def add(self, generator: object, is_concurrent: bool) -> int:
        """Its number, which a restarted worker will not give to another."""
        number = int.from_bytes(os.urandom(7), "little")
        self._open[number] = generator, is_concurrent
        return number

    def is_concurrent(self, number: Any) -> bool:
        return number in self._open and self._open[number][1]

    def next(self, number: int) -> object:
        if number not in self._open:
            message = "this generator is gone: it has ended, or its worker was restarted"
            raise RequestError("generator-closed", message, "Call its method again.")
        generator = self._open[number][0]
        if type(generator) is AsyncGeneratorType:
            return self._run(self._next_async(number, generator))
        for item in generator:
            return [item]
        del self._open[number]
        return []

    async def _next_async(self, number: int, generator: Any) -> list[object]:
        async for item in generator:
            return [item]
        self._open.pop(number, None)
        return []

    def close(self, number: int) -> object:
        generator, _ = self._open.pop(number, (None, False))
        if type(generator) is AsyncGeneratorType:
            return self._run(self._close_async(generator))
        return generator and generator.close()

    async def _close_async(self, generator: Any) -> None:
        # One that is in the middle of a step is closed by its loop, once nothing refers to it.
        if not generator.ag_running:
            await generator.aclose()

    def _run(self, step: Any) -> object:
        if self._has_loop:
            return step
        # `asyncio.run` would close the generator after its first step.
        self._loop = self._loop or __import__("asyncio").new_event_loop()
        return self._loop.run_until_complete(step)

    def end(self) -> None:
        self._open.clear()
        if self._loop:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()
