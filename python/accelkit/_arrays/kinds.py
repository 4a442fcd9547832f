"""Tells arrays apart by their classes, without importing their libraries."""

from __future__ import annotations

import sys
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from accelkit._actors.wire import Parcel


def _named(module: str, *names: str) -> tuple[type, ...]:
    return tuple(filter(None, (getattr(sys.modules.get(module), it, None) for it in names)))


def is_ndarray(kind: type) -> bool:
    return issubclass(kind, _named("numpy", "ndarray"))


def is_tensor(kind: type) -> bool:
    return issubclass(kind, _named("torch", "Tensor"))


def is_jax_on_cpu(array: Any) -> bool:
    """Whether it is plain numbers on one of JAX's CPU devices."""
    kind = type(array)
    if not (kind.__name__ == "ArrayImpl" and kind.__module__.startswith("jax")):
        return False
    return [it.platform for it in array.devices()] == ["cpu"]


def _reduce_dlpack(array: Any, parcel: Parcel) -> Any:
    if is_jax_on_cpu(array):
        from accelkit._arrays import jax_arrays

        return jax_arrays.reduce(array, parcel)
    from accelkit._arrays import gpu

    return gpu.reduce(array, parcel)


def reducer_for(kind: type) -> Callable[[Any, Parcel], Any] | None:
    """Subclasses are left to their own pickling, which knows what else they hold."""
    if issubclass(kind, _named("numpy", "ndarray", "generic", "dtype")):
        from accelkit._arrays import ndarrays

        return ndarrays.reducer_for(kind)
    if kind in _named("torch", "Tensor") + _named("torch.nn", "Parameter"):
        from accelkit._arrays import tensors

        return tensors.reduce
    if hasattr(kind, "__dlpack_device__") and not is_tensor(kind):
        return _reduce_dlpack
    return None
