"""NumPy's arrays, out of a sandbox."""

import math
import re
from functools import lru_cache
from typing import Any

import numpy as np

from accelkit._actors.wire import Parcel
from accelkit._arrays import ndarrays
from accelkit._arrays.routes import COPIED, EMPTY
from accelkit._native import Part
from accelkit._sandbox import layouts

# Text is valid only with some bits, and a time with a step of 0 makes NumPy divide by that.
_ANY_BITS = re.compile(
    r"[<>|]([biufcSV][1-9][0-9]{0,8}|[Mm]8(\[([1-9][0-9]{0,3})?[A-Za-z]{1,2}\])?)"
    r"|ml_dtypes:(bfloat16|float[468]_e[0-9a-z]{1,12}|u?int[24])"
)
_TEXT = re.compile(r"[<>]U[1-9][0-9]{0,7}")
_FIELDS = {"names", "formats", "offsets", "titles", "itemsize", "aligned"}


@lru_cache(256)
def _simple(name: str) -> Any:
    if not (_ANY_BITS.fullmatch(name) or _TEXT.fullmatch(name)):
        raise ValueError(f"no array of {name[:40]!r} may leave a sandbox")
    return ndarrays.dtype_of(name)


def _check_record(described: Any) -> None:
    if type(described) is str and _ANY_BITS.fullmatch(described):
        return
    if type(described) is list and len(described) == 2:
        return _check_record(described[0])
    if type(described) is not dict or described.keys() != _FIELDS or any(described["titles"]):
        raise ValueError("a record's fields must be numbers, times or bytes, without titles")
    for field in described["formats"]:
        _check_record(field)


def _dtype(described: Any) -> Any:
    if type(described) is str:
        return _simple(described)
    _check_record(described)
    dtype = ndarrays.dtype_of(described)
    if dtype.hasobject or dtype.subdtype or not dtype.itemsize:
        raise ValueError("a record must be of plain bytes")
    return dtype


@lru_cache(256)
def _described(dtype: Any) -> Any:
    """The sender checks it too, so that its error says what is wrong."""
    described = ndarrays.describe(dtype)
    _dtype(described)
    return described


def on_host(array: Any) -> Any:
    """Another library's array, since the parent imports nothing that a worker names."""
    from accelkit._arrays import gpu

    return gpu.copy_to_host(array) if gpu.device_of(array) else np.asarray(array)


def describe(value: Any, parcel: Parcel) -> tuple[object, ...]:
    if type(value) is not np.ndarray and isinstance(value, np.ma.MaskedArray):
        raise TypeError("a masked array would lose its mask")
    array, kind = np.asarray(value), "scalar" if isinstance(value, np.generic) else "ndarray"
    described = _described(array.dtype)
    shared = ndarrays.layout(array)
    if shared and array.nbytes <= shared[0].size and array.dtype.kind != "U":
        return kind, layouts.attach(shared[0], parcel), *shared[1]
    order: Any = "F" if array.flags.f_contiguous and not array.flags.c_contiguous else "C"
    if part := parcel.lend(array.nbytes):
        copy = np.ndarray(
            array.shape, array.dtype, ndarrays.view(part, "|u1", [part.size]), order=order
        )
        np.copyto(copy, array)
    else:
        copy = np.array(array, order=order)
    memory = layouts.attach(part or copy.tobytes(order), parcel)
    return kind, memory, described, copy.shape, 0, copy.strides, True


class _PrivateCopy(ndarrays._Memory):
    """The worker could go on writing to its own pages. NumPy's allocator asks for huge ones."""

    def __init__(self, part: Part) -> None:
        self.transfer, self.owner = COPIED, np.array(part.peek(), np.uint8)
        self.__array_interface__ = self.owner.__array_interface__


def build(
    parts: list[Part | None],
    kind: str,
    reference: Any,
    described: Any,
    shape: Any,
    offset: Any,
    strides: Any,
    is_writeable: Any,
) -> Any:
    dtype, (memory, size, is_shared) = _dtype(described), layouts.memory_at(reference, parts)
    span = layouts.span(size, dtype.itemsize, shape, offset, strides)
    if is_shared and span and kind == "ndarray" and dtype.kind != "U":
        return ndarrays.view(memory, described, shape, offset, strides, is_writeable is True)
    if is_shared or offset or not span == size == dtype.itemsize * math.prod(shape):
        raise ValueError("a copy must fill its memory")
    if isinstance(memory, bytes):
        array = ndarrays.view(
            memory, described, shape, 0, strides, transfer=COPIED if span else EMPTY
        )
    else:
        array = np.ndarray(shape, dtype, np.asarray(_PrivateCopy(memory)), 0, strides)
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise ValueError("a copy must be contiguous")
    if dtype.kind == "b":
        np.not_equal(array.view(np.uint8), 0, out=array)
    elif dtype.kind == "U" and span and array.ravel("K").view(f"{dtype.str[0]}u4").max() > 0x10FFFF:
        raise ValueError("an array of text holds what is no character")
    return array[()] if kind == "scalar" else array
