"""What a sandboxed worker sends: plain data, arrays, and handles that it was given.

An extension is a tuple that begins with its kind. Memory is bytes, or the position of a part.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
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


def _is(kind: type, module: str, *names: str) -> bool:
    found = sys.modules.get(module)
    return found is not None and issubclass(kind, tuple(getattr(found, it) for it in names))


@lru_cache(256)
def _converter(kind: type) -> tuple[bool, Callable[[Any, Parcel], object]]:
    """Whether it becomes an extension, and how."""
    if _is(kind, "numpy", "ndarray", "generic"):
        return True, _module("ndarrays").describe
    if _is(kind, "torch", "Tensor"):
        return True, _module("tensors").describe
    if _is(kind, "accelkit._actors.handles", "Actor", "Actors"):
        return True, lambda value, _: _module("handles").describe(value)
    if base := next((it for it in kind.__mro__ if it in _CONTAINERS or it in _SCALARS), None):
        return False, lambda value, _: _SCALARS.get(base, base)(value)
    if hasattr(kind, "__dlpack_device__"):
        return False, lambda value, _: _module("ndarrays").on_host(value)
    raise TypeError(f"a {kind.__qualname__} is not plain data")


def _convert(parcel: Parcel, value: object) -> tuple[bool, object]:
    is_extension, convert = _converter(type(value))  # type: ignore[arg-type]
    return is_extension, convert(value, parcel)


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
