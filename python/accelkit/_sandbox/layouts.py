"""Where an array from a sandbox lies, and whether that is within the memory that came with it."""

import math
from functools import lru_cache
from typing import Any

from accelkit._actors.wire import Parcel
from accelkit._native import Part

_MAX_DIMENSIONS = 64
# Even without elements, a shape is something to iterate over.
_MAX_EMPTY_ROWS = 1 << 32


def attach(memory: Part | bytes, parcel: Parcel) -> int | bytes:
    if isinstance(memory, bytes):
        return memory
    # Views of one part often come in a row.
    if not (parcel.parts and parcel.parts[-1].address == memory.address):
        parcel.parts.append(memory)
    return len(parcel.parts) - 1


def memory_at(reference: Any, parts: list[Part | None]) -> tuple[Part | bytes, int, bool]:
    """The memory, its size, and whether it is shared. That of a copy is given out only once."""
    if type(reference) is bytes:
        return reference, len(reference), False
    if (
        type(reference) is not int
        or not 0 <= reference < len(parts)
        or not (part := parts[reference])
    ):
        raise ValueError("an array names memory that did not come with it")
    if not (is_shared := Part.around(part.address) is not None):
        parts[reference] = None
    return part, part.size, is_shared


# The same layout tends to come again and again.
@lru_cache(256, typed=True)
def span(size: int, width: int, shape: Any, offset: Any, strides: Any, unit: int = 1) -> int:
    """The bytes from an array's lowest to its highest. Its strides count `unit` bytes."""
    if not (
        type(shape) is type(strides) is tuple and len(shape) == len(strides) <= _MAX_DIMENSIONS
    ):
        raise ValueError("an array's shape and strides do not match")
    low = high = offset
    for length, stride in ((1, offset), *zip(shape, strides, strict=True)):
        if not (type(length) is type(stride) is int and length >= 0 and abs(stride) < 1 << 62):
            raise ValueError("an array's shape, strides or offset are no numbers in range")
        reach = (length - 1) * stride * unit
        low, high = (low + reach, high) if reach < 0 else (low, high + reach)
    count = math.prod(shape)
    if not count:
        if offset or math.prod(filter(None, shape)) > _MAX_EMPTY_ROWS:
            raise ValueError("an empty array has an offset, or too many rows")
        return 0
    # With strides of 0, a few bytes could stand for more elements than any memory holds.
    if low < 0 or high + width > size or count * width > size:
        raise ValueError("an array lies outside its memory")
    reached: int = high + width - low
    return reached
