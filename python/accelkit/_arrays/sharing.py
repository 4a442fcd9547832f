"""Putting an array where other processes can map it, and asking how one came."""

import importlib
from functools import partial
from typing import Any, TypeVar, cast

from accelkit._arrays import containers, kinds
from accelkit._arrays.routes import FROM_ANOTHER_HOST, SHARED, Transfer, from_other_hosts
from accelkit._errors import RequestError

Array = TypeVar("Array")


def library_of(array: object) -> Any:
    """Our module for that kind of array."""
    kind = type(array)
    name = "ndarrays" if kinds.is_ndarray(kind) else "tensors" if kinds.is_tensor(kind) else None
    if name is None and kinds.is_jax_on_cpu(array):
        name = "jax_arrays"
    if name is None and importlib.import_module("accelkit._arrays.gpu").device_of(array):
        name = "gpu"
    if name is None:
        remedy = "Pass a NumPy, torch or JAX array, or one in a GPU's own memory that has DLPack."
        raise RequestError("usage", f"a {kind.__name__} is no array that can be shared", remedy)
    return importlib.import_module(f"accelkit._arrays.{name}")


def share(array: Array, *, require: bool = False, read_only: bool = False) -> Array:
    """A copy of the array that is never copied again: whoever is sent it, or a view of it, maps it.

    An array that is shared already is returned as it is. A GPU's memory can be shared only on that
    GPU, and goes elsewhere as a copy. With `require`, that raises `TransferError` instead.

    A dict, list or tuple is copied with all its arrays shared. A torch module is changed in place,
    as by its own `to`, and returned. Tensors that were tied stay tied.

    With `read_only`, the kernel lets no receiver change it, while this process still can.
    """
    if containers.is_container(array):
        share_one = partial(share, require=require, read_only=read_only)
        return cast(Array, containers.share(array, require, read_only, share_one))
    shared: Array = library_of(array).share(array, require, read_only)
    return shared


def transfer_of(array: object) -> Transfer | None:
    """How this array, or the one that it is a view of, came. None if it is a plain local one."""
    library = library_of(array)
    found: Transfer | None = library.transfer_of(array)
    if found is SHARED and library.layout(array)[0].id in from_other_hosts:
        return FROM_ANOTHER_HOST
    return found
