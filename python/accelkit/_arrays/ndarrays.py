"""NumPy's arrays. Nothing here names NumPy's insides, so NumPy 1 and 2 read each other's."""

import importlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from accelkit._actors.wire import Parcel
from accelkit._arrays.routes import COPIED, EMPTY, SHARED, Transfer
from accelkit._errors import RequestError, TransferError
from accelkit._native import Part


class _Memory:
    """The base of an array that lies in a part."""

    def __init__(self, part: Part, transfer: Transfer) -> None:
        self.part, self.transfer = part, transfer
        data = (part.address, part.is_read_only)
        self.__array_interface__ = {
            "version": 3,
            "shape": (part.size,),
            "typestr": "|u1",
            "data": data,
        }


class _Bytes(bytearray):
    """The base of an array that came inside a pickle."""

    transfer = COPIED


@lru_cache(256)
def describe(dtype: Any) -> Any:
    """A dtype as text, lists and numbers."""
    if dtype.names is not None:
        fields = [dtype.fields[name] for name in dtype.names]
        return {
            "names": list(dtype.names),
            "formats": [describe(field[0]) for field in fields],
            "offsets": [field[1] for field in fields],
            "titles": [field[2] if len(field) > 2 else None for field in fields],
            "itemsize": dtype.itemsize,
            "aligned": dtype.isalignedstruct,
        }
    if dtype.subdtype:
        return [describe(dtype.subdtype[0]), list(dtype.subdtype[1])]
    # bfloat16 and fp8 come from ml_dtypes.
    is_foreign = dtype.isbuiltin == 2
    return f"{dtype.type.__module__}:{dtype.type.__name__}" if is_foreign else dtype.str


@lru_cache(256)
def _plain(name: str) -> Any:
    module, _, scalar = name.rpartition(":")
    return np.dtype(getattr(importlib.import_module(module), scalar) if module else name)


def dtype_of(described: Any) -> Any:
    if isinstance(described, str):
        return _plain(described)
    if isinstance(described, list):
        return np.dtype((dtype_of(described[0]), tuple(described[1])))
    return np.dtype({**described, "formats": [dtype_of(it) for it in described["formats"]]})


def address_of(array: Any) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def view(
    memory: Part | bytes,
    dtype: Any,
    shape: Sequence[int],
    offset: int = 0,
    strides: Sequence[int] | None = None,
    writeable: bool = True,
    transfer: Transfer = SHARED,
) -> Any:
    if isinstance(memory, Part):
        base: Any = np.asarray(_Memory(memory, transfer))
    else:
        base = _Bytes(memory)
        base.transfer = transfer
    array: Any = np.ndarray(shape, dtype_of(dtype), base, offset, strides)
    if not writeable:
        array.flags.writeable = False
    return array


def layout(array: Any) -> tuple[Part, tuple[Any, ...]] | None:
    """Its memory and the other arguments of `view`, if it is shared."""
    address = address_of(array)
    if not array.size or not (part := Part.around(address)):
        return None
    where = (array.shape, address - part.address, array.strides, array.flags.writeable)
    return part, (describe(array.dtype), *where)


def _is_by_columns(array: Any) -> bool:
    return bool(array.flags.f_contiguous and not array.flags.c_contiguous)


def _copy_into(part: Part, array: Any) -> Any:
    if _is_by_columns(array):
        return _copy_into(part, array.T).T
    copy = view(part, describe(array.dtype), array.shape)
    np.copyto(copy, array)
    return copy


def _copied(memory: Part | bytes, dtype: Any, shape: Sequence[int], is_by_columns: bool) -> Any:
    transfer = EMPTY if 0 in shape else COPIED
    array = view(memory, dtype, shape[::-1] if is_by_columns else shape, transfer=transfer)
    return array.T if is_by_columns else array


def _objects(dtype: Any, shape: Sequence[int], items: list[object]) -> Any:
    array = np.empty(len(items), dtype_of(dtype))
    for at, item in enumerate(items):
        array[at] = item
    return array.reshape(shape)


def _reduce_array(array: Any, parcel: Parcel) -> Any:
    if array.dtype.kind == "T":
        return NotImplemented
    if array.dtype.hasobject:
        return _objects, (describe(array.dtype), array.shape, array.ravel().tolist())
    if shared := layout(array):
        return view, parcel.attach_shared(array, *shared)
    return reduce_as_copy(array, parcel)


def reduce_as_copy(array: Any, parcel: Parcel) -> Any:
    is_by_columns = _is_by_columns(array)
    if part := parcel.lend(array.nbytes):
        _copy_into(part, array)
    memory = part or array.tobytes("F" if is_by_columns else "C")
    return _copied, (memory, describe(array.dtype), array.shape, is_by_columns)


def _scalar(array: Any) -> Any:
    return array[()]


def reducer_for(kind: type) -> Callable[[Any, Parcel], Any] | None:
    if kind is np.ndarray:
        return _reduce_array
    if issubclass(kind, np.dtype) and kind.__name__ != "StringDType":
        return lambda dtype, _: (dtype_of, (describe(dtype),))
    if issubclass(kind, np.generic) and kind.__module__ == "numpy":
        return lambda scalar, _: (_scalar, (np.asarray(scalar),))
    return None


def share(array: Any, require: bool, read_only: bool = False) -> Any:
    if array.dtype.hasobject or isinstance(array, np.ma.MaskedArray):
        what = "Python objects" if array.dtype.hasobject else "a mask"
        kind = TransferError if require else RequestError
        raise kind("unshareable", f"an array with {what} cannot be shared", "Share plain numbers.")
    if (shared := layout(array)) and (shared[0].is_sealed or not read_only):
        return array
    return _copy_into(Part.shared(array.nbytes, read_only), np.asarray(array))


def transfer_of(array: Any) -> Transfer | None:
    if layout(array):
        return SHARED
    base = array
    while isinstance(base, np.ndarray):
        base = base.base
    base = base.obj if isinstance(base, memoryview) else base
    return base.transfer if isinstance(base, _Memory | _Bytes) else None


def exportable(array: Any) -> tuple[str, Part | None, tuple[Any, ...]] | None:
    """The module whose `opened` makes it again, and the arguments."""
    if not array.size:
        return "ndarrays", None, (describe(array.dtype), array.shape)
    found = layout(array)
    return ("ndarrays", *found) if found else None


def opened(part: Part | None, dtype: Any, *where: Any) -> Any:
    if dtype_of(dtype).hasobject:
        raise ValueError("its elements would be addresses")
    return view(part or b"", dtype, *where)
