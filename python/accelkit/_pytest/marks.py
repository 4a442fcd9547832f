"""`@pytest.mark.accelkit`."""

from dataclasses import dataclass
from typing import Any

import pytest

from accelkit import _native
from accelkit._pytest.assignment import Seat, size_text

VENDORS = _native.vendors()


@dataclass(frozen=True)
class Demands:
    vendors: tuple[str, ...] = ()
    count: int = 0
    ranks: int = 0
    memory: int | None = None
    max_memory: int | None = None
    # What is wrong with the mark, for which its test fails.
    mistake: str | None = None

    def suits(self, vendor: str, memory: int | None) -> bool:
        is_large = self.memory is None or (vendor != "cpu" and (memory or 0) >= self.memory)
        return is_large and (not self.vendors or vendor in self.vendors)

    def unmet_by(self, seat: Seat) -> str | None:
        """Why the test is skipped there, if it is."""
        kind = " or ".join(self.vendors) or "GPU"
        size = "" if self.memory is None else f" with {size_text(self.memory)}"
        if (found := sum(self.suits(*gpu) for gpu in seat.gpus)) < self.count:
            return f"needs {self.count} × {kind}{size}, and the session has {found}"  # noqa: RUF001
        # Ranks choose among all the session's devices.
        if not (self.ranks or self.suits(seat.vendor, seat.memory_bytes)):
            return f"needs {kind}{size}, and this worker has {seat.device}"
        return None


def _size(value: object) -> int | None:
    return None if value is None else _native.parse_size(str(value))


def demands(item: pytest.Item) -> Demands:
    """Those of all its marks, of which the nearest decides each."""
    merged: dict[str, Any] = {}
    try:
        for mark in reversed(list(item.iter_markers("accelkit"))):
            if mark.args or set(mark.kwargs) - {"vendor", "count", "ranks", "memory", "max_memory"}:
                raise ValueError("it takes vendor=, count=, ranks=, memory= and max_memory=")
            # A bare mark asks for any GPU.
            merged.update(mark.kwargs or {"count": 1})
        named = merged.get("vendor") or ()
        names = named.split(",") if isinstance(named, str) else named
        vendors = tuple(str(name).strip().lower() for name in names)
        if set(vendors) - set(VENDORS):
            raise ValueError(f"vendor is {named!r}, but the vendors are {', '.join(VENDORS)}")
        count = merged.get("count") or 0
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"count is {count!r}, but must be a whole number")
        ranks = merged.get("ranks")
        if ranks is not None and (type(ranks) is not int or ranks < 1):
            raise ValueError(f"ranks is {ranks!r}, but must be a whole number from 1")
        sizes = _size(merged.get("memory")), _size(merged.get("max_memory"))
        return Demands(vendors, count, ranks or 0, *sizes)
    except (TypeError, ValueError) as error:
        return Demands(mistake=f"this test has a bad accelkit mark: {error}")
