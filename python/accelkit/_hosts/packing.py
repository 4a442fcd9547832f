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
from accelkit._hosts.spans import Snapshots, span_of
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


class _RemoteParcel(wire.Parcel):
    __slots__ = ("lent", "snapshots")

    def __init__(self, snapshots: Snapshots | None = None) -> None:
        super().__init__(Part.shared, OTHER_HOST)
        # Snapshots for ordinary arrays by their `id`, each with the bytes in use.
        self.lent: dict[int, tuple[Part, int]] = {}
        # Those for shared arrays, which most messages lack.
        self.snapshots = snapshots

    def lend(self, size: int) -> Part | None:
        if part := super().lend(size):
            self.lent[id(part)] = (part, size)
        return part

    def attach_shared(self, array: object, memory: Part, layout: Sequence[Any]) -> tuple[Any, ...]:
        self.snapshots = self.snapshots or Snapshots([])
        snapshot, start = self.snapshots.around(span_of(array, memory), memory)
        dtype, shape, offset, *rest = layout
        return _Call(_note_arrival, snapshot), dtype, shape, offset - start, *rest

    def reduce(self, value: object) -> Any:
        if type(value) is Host and value.is_sandboxed:
            message = f"a handle to an actor of sandboxed {value} cannot go to another host"
            raise TransferError("unsendable", message, "Offer a function here that calls it.")
        if id(value) in self.lent:
            part, size = self.lent[id(value)]
            return _native.copy_on_write, (self.attach(part), size)
        return super().reduce(value)


def encode(value: object) -> wire.Encoded:
    body, parts = wire.encode(value, parcel := _RemoteParcel())
    if parcel.snapshots and (planned := parcel.snapshots.better_plan()):
        body, parts = wire.encode(value, parcel := _RemoteParcel(Snapshots(planned)))
    if parcel.snapshots:
        parcel.snapshots.fill()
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
