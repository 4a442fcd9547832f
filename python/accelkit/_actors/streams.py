"""Results that come one after another: from several actors, or from generators."""

from collections.abc import AsyncIterator, Iterator
from typing import Any, Generic, NoReturn

from accelkit._actors.line import Call, Opened
from accelkit._actors.variables import Result
from accelkit._actors.waiting import finishing, finishing_async
from accelkit._errors import RequestError


class RemoteGenerator:
    """A generator in an actor. It runs only while its next item is asked for."""

    def __init__(self, opened: Opened) -> None:
        self._opened = opened
        # A wait that was interrupted must not lose its item.
        self._step: Call | None = None

    def _ask(self) -> Call | None:
        """The call for the next item, or None after the end."""
        self._step = self._step or self._opened.advance()
        return self._step

    def _take(self) -> list[Any]:
        """The item of a step that is over, or nothing at the end."""
        step, self._step = self._step, None
        if step and step.error is not None:
            self.close()
        items: list[Any] = step.take() if step else []
        if not items:
            self._opened.line = None
        return items

    def __iter__(self) -> "RemoteGenerator":
        return self

    def __next__(self) -> Any:
        for items in in_step([self]):
            return items[0]
        raise StopIteration

    def __aiter__(self) -> "RemoteGenerator":
        return self

    async def __anext__(self) -> Any:
        if step := self._ask():
            async for _ in finishing_async([step]):
                pass
        for item in self._take():
            return item
        raise StopAsyncIteration

    def close(self) -> None:
        """The generator's `finally` blocks run before this process's later calls."""
        self._step = None
        self._opened.close()

    async def aclose(self) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a generator stays with the process that called its method")


def value_of(call: Call) -> Any:
    if type(value := call.take()) is Opened:
        value = call.value = RemoteGenerator(value)
    return value


def _steps(sources: list[RemoteGenerator]) -> list[Call]:
    return [step for it in sources if (step := it._ask())]


def _row(sources: list[RemoteGenerator], failed: Call | None) -> list[Any]:
    if failed:
        for source in sources:
            if source._step:
                source._step.is_collected = True
            source.close()
        failed.take()
    taken = [it._take() for it in sources]
    if any(taken) and not all(taken):
        ended = [at for at, items in enumerate(taken) if not items]
        message = f"the generators of actors {ended} ended before the others"
        raise RequestError(
            "uneven-generators", message, "Use `.stream()`, which takes any lengths."
        )
    return [items[0] for items in taken if items]


def in_step(sources: list[RemoteGenerator]) -> Iterator[list[Any]]:
    """All are advanced together, since ranks may wait for each other between their items."""
    while True:
        failed = next((it for it in finishing(_steps(sources)) if it.error is not None), None)
        if not (row := _row(sources, failed)):
            return
        yield row


async def in_step_async(sources: list[RemoteGenerator]) -> AsyncIterator[list[Any]]:
    while True:
        failed = None
        async for call in finishing_async(_steps(sources)):
            if call.error is not None:
                failed = call
                break
        if not (row := _row(sources, failed)):
            return
        yield row


class Stream(Generic[Result]):
    """Results in the order in which they finish, for `for` or `async for`.

    A generator gives each of its items, and works on the next one meanwhile.
    """

    def __init__(self, calls: list[Call]) -> None:
        self._calls = calls

    def _items(self, call: Call, due: dict[Call, RemoteGenerator | None]) -> list[Any]:
        source = due.pop(call)
        if call.error is not None:
            # The first failure stands for those that it causes in other ranks.
            for other in due:
                other.is_collected = True
        if source:
            items = source._take()
        elif isinstance(value := value_of(call), RemoteGenerator):
            source, items = value, []
        else:
            items = [value]
        if source and (step := source._ask()):
            due[step] = source
        return items

    def __iter__(self) -> Iterator[Result]:
        due: dict[Call, RemoteGenerator | None] = dict.fromkeys(self._calls)
        while due:
            yield from self._items(next(finishing(list(due))), due)

    async def __aiter__(self) -> AsyncIterator[Result]:
        due: dict[Call, RemoteGenerator | None] = dict.fromkeys(self._calls)
        while due:
            for item in self._items(await anext(finishing_async(list(due))), due):
                yield item
