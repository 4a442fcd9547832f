"""An operation that goes on while the caller does."""

import math
import time
from contextlib import suppress
from datetime import timedelta

from accelkit import _native


def seconds_of(time: float | timedelta) -> float:
    return time.total_seconds() if isinstance(time, timedelta) else time


class Work:
    """Leave the operation's arrays alone until `wait` has returned, or `is_completed` is true.

    `source_rank` is then the sender of a `recv`.
    """

    def __init__(self, work: _native.Work, group: object) -> None:
        # A group closes when nothing refers to it.
        self._work, self._group = work, group
        self.source_rank: int | None = None

    def _has_ended(self, seconds: float) -> bool:
        if self.source_rank is None:
            self.source_rank = self._work.wait(seconds)
        return self.source_rank is not None

    def wait(self, timeout: float | timedelta | None = None) -> bool:
        """Raises the operation's failure. After `TimeoutError` it goes on, and so can the wait."""
        deadline = math.inf if timeout is None else time.monotonic() + seconds_of(timeout)
        while not self._has_ended(min(deadline - time.monotonic(), 0.05)):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"the operation has not ended within {timeout}")
        return True

    def _await_end(self) -> None:
        """A failure is left for `wait` to raise."""
        with suppress(RuntimeError):
            self.wait()

    def is_completed(self) -> bool:
        """Whether it has ended, with a failure too."""
        try:
            return self._has_ended(0)
        except RuntimeError:
            return True
