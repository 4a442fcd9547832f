"""Values as messages: a pickle, and the memory and endpoints that travel beside it."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from types import FunctionType

from accelkit._errors import Error, TransferError
from accelkit._native import Part

# Importing `typing` would slow the start of every worker.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Encoded = tuple[bytes, Sequence[Part]]
NONE = pickle.dumps(None, 5)
# The place of a receiver on another host, which is also the greeting of a caller from one.
REMOTE = "remote"
_OURS = ("accelkit._arrays.ndarrays", "accelkit._arrays.tensors", "accelkit._arrays.ties")
_SCALARS = frozenset([bool, int, float, str, bytes])

# The packages that this worker was told to load by name. Receivers must not import them for us.
extensions: set[str] = set()
# In a sandbox, from which no pickle would be read.
encode_instead: Callable[[object, Parcel], Encoded] | None = None
_reducers: dict[type, Callable[[Any, Parcel], Any] | None] = {}


class Parcel:
    """What is being sent to one receiver, which takes GPU tensors at `place`."""

    __slots__ = ("is_personal", "lender", "markers", "parts", "place", "ties")

    def __init__(self, lender: Callable[[int], Part] | None, place: str) -> None:
        self.lender, self.place = lender, place
        self.parts: list[Part] = []
        self.markers: dict[int, tuple[pickle.PickleBuffer, Part]] = {}
        # Whether the message suits this receiver alone.
        self.is_personal = False
        # Once a tensor has been copied: which ones lie in the same memory.
        self.ties: Any = None

    def lend(self, size: int) -> Part | None:
        """Memory for a copy, or None if the copy should go into the pickle."""
        if size < 128 << 10 or self.lender is None:
            return None
        self.is_personal = True
        return self.lender(size)

    def attach(self, part: Part) -> pickle.PickleBuffer:
        """The unpickler puts the part itself where this buffer was."""
        marker = pickle.PickleBuffer(bytearray())
        self.markers[id(marker)] = (marker, part)
        return marker

    def attach_shared(self, array: object, memory: Part, layout: Sequence[Any]) -> tuple[Any, ...]:
        """The arguments of an array's `view`. A layout begins with dtype, shape and offset."""
        return self.attach(memory), *layout

    def is_in_band(self, buffer: pickle.PickleBuffer) -> bool:
        marked = self.markers.get(id(buffer))
        if marked:
            self.parts.append(marked[1])
        return not marked

    def reduce(self, value: object) -> Any:
        kind = type(value)
        if reducer := _reducers.get(kind):
            return reducer(value, self)
        if kind is FunctionType or isinstance(value, type):
            return _reduce_definition(value)
        if kind not in _reducers:
            from accelkit._arrays.kinds import reducer_for

            # Classes that are made again and again must not pile up.
            if len(_reducers) > 1000:
                _reducers.clear()
            _reducers[kind] = _reduce_part if kind is Part else reducer_for(kind)
        reducer = _reducers.get(kind)
        return reducer(value, self) if reducer else NotImplemented


def _same(part: Part) -> Part:
    return part


def _reduce_part(part: Part, parcel: Parcel) -> Any:
    return _same, (parcel.attach(part),)


def find(module: str, name: str) -> object:
    found: object = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, step, None)
    return found


def _already_imported(module: str, name: str) -> object:
    if (found := find(module, name)) is None:
        message = f"{module}.{name} belongs to an extension that this process has not imported"
        raise TransferError("unreceivable", message, "Send plain data, or import it here first.")
    return found


def _reduce_definition(it: Any) -> Any:
    module, name = it.__module__ or "", it.__qualname__
    if module.partition(".")[0] in extensions and find(module, name) is it:
        return _already_imported, (module, name)
    return NotImplemented


class _ByName(pickle.Pickler):
    parcel: Parcel

    def reducer_override(self, value: Any) -> Any:
        if type(value) is FunctionType and value.__module__ in _OURS:
            return NotImplemented
        reduced = self.parcel.reduce(value)
        if reduced is NotImplemented and getattr(value, "__module__", None) == "__main__":
            raise pickle.PicklingError("the receiver has another __main__")
        return reduced


def _dumps(value: object, parcel: Parcel) -> bytes:
    try:
        file = io.BytesIO()
        pickler = _ByName(file, 5, buffer_callback=parcel.is_in_band)
        pickler.parcel = parcel
        pickler.dump(value)
        return file.getvalue()
    except (pickle.PicklingError, AttributeError, TypeError):
        del pickler
        parcel.parts, parcel.markers = [], {}
    from accelkit._actors.by_value import dumps

    return dumps(value, parcel)


@cache
def _remote_encoder() -> Callable[[object], Encoded]:
    from accelkit._hosts import packing

    return packing.encode


def encode(value: object, parcel: Parcel) -> Encoded:
    if value is None:
        return NONE, ()
    if encode_instead:
        return encode_instead(value, parcel)
    if parcel.place == REMOTE:
        return _remote_encoder()(value)
    if type(value) in _SCALARS:
        return pickle.dumps(value, 5), ()
    try:
        body = _dumps(value, parcel)
        if parcel.ties and parcel.ties.regroup():
            parcel.parts, parcel.markers = [], {}
            body = _dumps(value, parcel)
        return body, parcel.parts
    except (Error, Warning):
        raise
    except Exception as error:
        message = f"a value cannot be sent: {type(error).__name__}: {error}"
        remedy = "Send what can be pickled, or make the object where it is needed."
        raise TransferError("unsendable", message, remedy) from error


@cache
def _plain() -> Any:
    return import_module("accelkit._sandbox.plain")


def decode(body: bytes | Part | str | tuple[bytes], parts: Sequence[Part]) -> Any:
    """A body in a tuple is a sandbox's."""
    if isinstance(body, tuple):
        return None if body[0] == NONE else _plain().decode(body[0], parts)
    if isinstance(body, str):
        raise TransferError("lost", f"a value was lost on its way: {body}", "Send it again.")
    try:
        return pickle.loads(body.peek() if isinstance(body, Part) else body, buffers=parts)
    except Error:
        raise
    except Exception as error:
        message = f"a value cannot be received: {type(error).__name__}: {error}"
        remedy = "Check that both processes can import what it is made of."
        raise TransferError("unreceivable", message, remedy) from error
