"""JAX's arrays on one CPU device. They travel as NumPy arrays, whose memory JAX then uses."""

import weakref
from typing import Any

import jax
import numpy as np

from accelkit._actors.wire import Parcel
from accelkit._arrays import ndarrays
from accelkit._arrays.routes import COPIED, EMPTY, SHARED, Transfer
from accelkit._errors import TransferError
from accelkit._native import Part

# By `id`, since an array has neither a hash nor room for an attribute.
_transfers: dict[int, Transfer] = {}
_UNMAPPED = Transfer("copied", "JAX did not take over the shared memory")


def _from_numpy(values: Any) -> Any:
    if jax.dtypes.canonicalize_dtype(values.dtype) != values.dtype:
        message = f"JAX would narrow this array of {values.dtype} in the receiving process"
        remedy = "Set JAX_ENABLE_X64=1 in both, or send a NumPy array."
        raise TransferError("unreceivable", message, remedy)
    is_shared = ndarrays.layout(values) is not None
    if is_shared:
        array = jax.device_put(values, jax.local_devices(backend="cpu")[0], may_alias=True)
    else:
        array = jax.device_put(values, may_alias=True)
    if not (is_shared and _is_shared(array)):
        _transfers[id(array)] = _UNMAPPED if is_shared else COPIED if values.size else EMPTY
        weakref.finalize(array, _transfers.pop, id(array), None)
    return array


def _is_shared(array: Any) -> bool:
    return bool(array.size) and Part.around(array.unsafe_buffer_pointer()) is not None


def reduce(array: Any, parcel: Parcel) -> Any:
    # Only JAX's own pickling keeps a weak type.
    return NotImplemented if array.weak_type else (_from_numpy, (np.asarray(array),))


def share(array: Any, require: bool, read_only: bool = False) -> Any:
    values = np.asarray(array)
    made = ndarrays.share(values, require, read_only)
    if made is values and _is_shared(array):
        return array
    shared = _from_numpy(made)
    if require and transfer_of(shared) == _UNMAPPED:
        raise TransferError("copy-needed", _UNMAPPED.reason, "Share it without `require`.")
    return shared


def transfer_of(array: Any) -> Transfer | None:
    return SHARED if _is_shared(array) else _transfers.get(id(array))


def layout(array: Any) -> tuple[Part, tuple[Any, ...]] | None:
    return ndarrays.layout(np.asarray(array))


def exportable(array: Any) -> tuple[str, Part | None, tuple[Any, ...]] | None:
    found = ndarrays.exportable(np.asarray(array))
    return found and ("jax_arrays", *found[1:])


def opened(part: Part | None, *layout: Any) -> Any:
    return _from_numpy(ndarrays.opened(part, *layout))
