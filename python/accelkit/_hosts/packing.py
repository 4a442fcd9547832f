"""Values as messages for another host.

Memory that a message carries is a snapshot, which nothing changes. The bridge copies it to a host
once, however many of the receivers are there. They map an ordinary array's snapshot copy-on-write,
and that of a shared array as shared.
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable, Sequence
from typing import Any

from accelkit import _native
from accelkit._actors import wire
from accelkit._actors.host import Host
from accelkit._arrays.routes import OTHER_HOST, from_other_hosts
from accelkit._errors import TransferError
from accelkit._native import Part, blank_snapshot

# A longer pickle would be copied for each receiver, and in one piece.
_INLINE_BYTES = 32 << 10


class _Call:
    """Arrives as the result of this call."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        self.reduced = (function, arguments)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.reduced


def _note_arrival(part: Part) -> Part:
    return from_other_hosts.setdefault(part.id, part)


def _span(array: Any) -> tuple[int, int]:
    """The address of the first byte of a NumPy array or a tensor, and of the one after its last."""
    if hasattr(array, "data_ptr"):
        start, width = array.data_ptr(), array.element_size()
        strides = [it * width for it in array.stride()]
    else:
        start, width, strides = array.__array_interface__["data"][0], array.itemsize, array.strides
    reaches = [(size - 1) * step for size, step in zip(array.shape, strides, strict=True)]
    before, after = (sum(it for it in reaches if sign * it > 0) for sign in (-1, 1))
    return start + before, start + after + width


class _RemoteParcel(wire.Parcel):
    __slots__ = ("current", "lent", "snapshots")

    def __init__(self) -> None:
        super().__init__(Part.shared, OTHER_HOST)
        self.current: object = None
        # Snapshots for ordinary arrays by their `id`, each with the bytes in use.
        self.lent: dict[int, tuple[Part, int]] = {}
        # Those of shared memory, by the original's id.
        self.snapshots: dict[int, tuple[Part, _Call]] = {}

    def lend(self, size: int) -> Part | None:
        if part := super().lend(size):
            self.lent[id(part)] = (part, size)
        return part

    def attach(self, part: Part) -> Any:
        """For the memory of the shared array that is being reduced.

        Only what the message's arrays span is filled in. The rest stays zeros, which do not cross.
        """
        if part.id not in self.snapshots:
            blank = blank_snapshot(part.size, part.is_sealed)
            self.snapshots[part.id] = (blank, _Call(_note_arrival, blank))
        (snapshot, arrival), (start, end) = self.snapshots[part.id], _span(self.current)
        ctypes.memmove(snapshot.address + start - part.address, start, end - start)
        return arrival

    def reduce(self, value: object) -> Any:
        if type(value) is Host and value.is_sandboxed:
            message = f"a handle to an actor of sandboxed {value} cannot go to another host"
            raise TransferError("unsendable", message, "Offer a function here that calls it.")
        if type(value) is not Part:
            self.current = value
            return super().reduce(value)
        marker = super().attach(value)
        if id(value) in self.lent:
            return _native.copy_on_write, (marker, self.lent[id(value)][1])
        return wire.same, (marker,)


def encode(value: object) -> wire.Encoded:
    body, parts = wire.encode(value, _RemoteParcel())
    if len(body) <= _INLINE_BYTES:
        return body, parts
    snapshot = blank_snapshot(len(body))
    ctypes.memmove(snapshot.address, body, len(body))
    return wire.encode(_Call(wire.decode, snapshot, parts), _RemoteParcel())


class Sealed:
    """Values for workers that pass through their agent, which may be unable to import them."""

    def __init__(self, *values: object) -> None:
        self.count = len(values)
        self.body, self.parts = encode(values)

    def items(self) -> Sequence[object]:
        """Each arrives as one of the values."""
        opened = _Call(wire.decode, self.body, self.parts)
        return [_Call(operator.getitem, opened, at) for at in range(self.count)]
