"""Snapshots of just those parts of shared memory that one message's arrays lie in."""

import bisect
import ctypes
import mmap
from typing import Any, NamedTuple

from accelkit._native import Part, blank_snapshot


class Span(NamedTuple):
    """In bytes from the start of the memory with this id."""

    memory: int
    start: int
    end: int


def span_of(array: Any, memory: Part) -> Span:
    """That of a NumPy array or a tensor. It begins at a page, so that a copy is aligned alike."""
    if hasattr(array, "data_ptr"):
        first, width = array.data_ptr(), array.element_size()
        strides = [it * width for it in array.stride()]
    else:
        first, width, strides = array.__array_interface__["data"][0], array.itemsize, array.strides
    reaches = [(size - 1) * step for size, step in zip(array.shape, strides, strict=True)]
    start = first - memory.address + sum(it for it in reaches if it < 0)
    end = start + sum(map(abs, reaches)) + width
    return Span(memory.id, start - start % mmap.PAGESIZE, end)


class Snapshots:
    """Each array's span gets one, unless it lies in one of the sorted `planned` spans."""

    def __init__(self, planned: list[Span]) -> None:
        self._planned = planned
        # The original and its snapshot.
        self._made: dict[Span, tuple[Part, Part]] = {}

    def around(self, span: Span, memory: Part) -> tuple[Part, int]:
        """A snapshot that will hold this span, and where in the original it starts."""
        if at := bisect.bisect(self._planned, span._replace(end=memory.size)):
            before = self._planned[at - 1]
            span = before if before.memory == span.memory and span.end <= before.end else span
        if span not in self._made:
            self._made[span] = memory, blank_snapshot(span.end - span.start, memory.is_sealed)
        return self._made[span][1], span.start

    def better_plan(self) -> list[Span] | None:
        """Arrays that overlap must share a snapshot. None if they do."""
        merged: list[Span] = []
        for span in sorted(self._made):
            if merged and merged[-1].memory == span.memory and span.start < merged[-1].end:
                merged[-1] = merged[-1]._replace(end=max(merged[-1].end, span.end))
            else:
                merged.append(span)
        return merged if len(merged) < len(self._made) else None

    def fill(self) -> None:
        for (_, start, end), (original, snapshot) in self._made.items():
            ctypes.memmove(snapshot.address, original.address + start, end - start)
