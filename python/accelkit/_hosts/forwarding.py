"""In an agent: sends what its workers print to the parent's console."""

import itertools
import os
import sys
from typing import Any

from accelkit._actors.futures import Future
from accelkit._actors.handles import Actor
from accelkit._actors.output import StreamName
from accelkit._errors import WorkerDied

_serials = itertools.count()


def _answer(future: Future[Any]) -> Any:
    """Waiting holds back a worker that prints too much. A lost parent ends the agent anyway."""
    error = future.exception()
    if error and not isinstance(error, WorkerDied):
        print(f"accelkit: a worker's output was lost: {error!r}", file=sys.stderr)
    return None if error else future.result()


class ForwardedOutput:
    """Stands where a local worker has its `Output`."""

    def __init__(self, console: Actor[Any], rank: int | None, device: str | None) -> None:
        self._console, self._source = console, (next(_serials), rank, device)
        self._has_unfinished = False

    def feed(self, stream: StreamName, data: bytes) -> None:
        self._has_unfinished = bool(_answer(self._console.feed(self._source, stream, data)))

    def has_unfinished(self) -> bool:
        return self._has_unfinished

    def flush(self, is_last: bool = False) -> None:
        if self._has_unfinished or is_last:
            self._has_unfinished = False
            _answer(self._console.flush(self._source, is_last))


def forward_pipe(pipe: int, console: Actor[Any]) -> None:
    """For the agent's own standard output, which workers may inherit."""
    data = b"\n"
    while data:
        data = os.read(pipe, 32 << 10)
        _answer(console.write(data))
