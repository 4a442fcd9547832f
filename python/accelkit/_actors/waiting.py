"""Waiting for calls. The thread that waits reads the replies."""

import math
import time
from collections.abc import AsyncIterator, Iterator

from accelkit import _native
from accelkit._actors.host import TICK
from accelkit._actors.line import Call
from accelkit._errors import WorkerDied


def sift(calls: list[Call]) -> tuple[list[Call], list[Call]]:
    """Those that are over, deaths first since they explain other failures, and the rest."""
    over: list[Call] = []
    pending: list[Call] = []
    for call in calls:
        (over if call.settle() else pending).append(call)
    over.sort(key=lambda call: not isinstance(call.error, WorkerDied))
    return over, pending


def _check(calls: list[Call]) -> None:
    for call in calls:
        if line := call.line:
            line.refuse_own_wait()
            line.host.check_for_stall()


def finishing(calls: list[Call], timeout: float | None = None) -> Iterator[Call]:
    deadline = math.inf if timeout is None else time.monotonic() + timeout
    while True:
        over, calls = sift(calls)
        yield from over
        if not calls:
            return
        _check(calls)
        if (left := deadline - time.monotonic()) <= 0:
            late = ", ".join(str(call.host) for call in calls)
            raise TimeoutError(f"no reply within {timeout} s from {late}")
        # Another thread may have settled one meanwhile.
        if len(tickets := [ticket for it in calls if (ticket := it.ticket)]) == len(calls):
            _native.wait(tickets, min(left, TICK))


async def finishing_async(calls: list[Call]) -> AsyncIterator[Call]:
    from accelkit._actors.awaiting import news_of

    while True:
        over, calls = sift(calls)
        for call in over:
            yield call
        if not calls:
            return
        _check(calls)
        await news_of(calls)
