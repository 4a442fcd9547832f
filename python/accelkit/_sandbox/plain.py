"""What a sandboxed worker sends: plain data, arrays, and handles that it was given.

An extension is a tuple that begins with its kind. Memory is bytes, or the position of a part.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cache, partial
from importlib import import_module

from accelkit._actors.wire import Encoded, Parcel
from accelkit._errors import Error, TransferError
from accelkit._native import Part, dump_plain, load_plain

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_CONTAINERS = (dict, list, tuple, set, frozenset, bytearray)
# These see past an enum's or a subclass's own conversions.
_SCALARS: dict[type, Any] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: lambda it: bytes(memoryview(it)),
}
_KINDS = {"ndarray": "ndarrays", "scalar": "ndarrays", "tensor": "tensors", "actors": "handles"}


@cache
def _module(name: str) -> Any:
    return import_module(f"accelkit._sandbox.{name}")


def _is(value: object, module: str, *names: str) -> bool:
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, it) for it in names))


def _convert(parcel: Parcel, value: Any) -> tuple[bool, object]:
    if _is(value, "numpy", "ndarray", "generic"):
        return True, _module("ndarrays").describe(value, parcel)
    if _is(value, "torch", "Tensor"):
        return True, _module("tensors").describe(value, parcel)
    if _is(value, "accelkit._actors.handles", "Actor", "Actors"):
        return True, _module("handles").describe(value)
    for base in type(value).__mro__:
        if base in _CONTAINERS or base in _SCALARS:
            return False, _SCALARS.get(base, base)(value)
    if hasattr(type(value), "__dlpack_device__"):
        return False, _module("ndarrays").on_host(value)
    raise TypeError(f"a {type(value).__qualname__} is not plain data")


def encode(value: object, parcel: Parcel) -> Encoded:
    try:
        return dump_plain(value, partial(_convert, parcel)), parcel.parts
    except Error:
        raise
    except Exception as error:
        message = f"a value cannot leave the sandbox: {error}"
        remedy = "Send numbers, text, bytes, arrays, and lists or dicts of them."
        raise TransferError("unsendable", message, remedy) from error


def _extend(parts: list[Part | None], plain: Any) -> object:
    if type(plain) is not tuple or not plain or plain[0] not in _KINDS:
        raise ValueError("it holds an unknown kind of object")
    return _module(_KINDS[plain[0]]).build(parts, *plain)


def decode(body: bytes, parts: Sequence[Part]) -> Any:
    """Whatever the bytes are, this runs none of their sender's code, and raises only one error."""
    try:
        return load_plain(body, partial(_extend, [*parts]))
    except Exception as error:
        from accelkit._sandbox.text import printable

        cause = printable(f"{type(error).__name__}: {error}"[:300])
    # Outside the handler, since that error may quote the worker.
    message = f"a value from the sandbox was refused: {cause}"
    remedy = "Install the library of its arrays here. Otherwise, the worker is misbehaving."
    raise TransferError("unreceivable", message, remedy)
