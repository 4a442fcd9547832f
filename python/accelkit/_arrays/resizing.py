"""Lets a received copy grow.

A large copy stays in the memory that it came in, and torch cannot enlarge memory that it was lent.
A second copy on arrival would take several times as long as the call. So `resize_` and `resize_as_`
are wrapped, and make that copy only for such a tensor, when it is resized.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch


def allow(tensor: Any) -> Any:
    _wrap_torchs_methods()
    tensor.untyped_storage()._accelkit_is_lent = True
    return tensor


def _move_to_own_memory(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    if not vars(storage).pop("_accelkit_is_lent", False):
        return
    copy = storage.clone()
    if hasattr(storage, "_swap_data_ptr_"):
        # Its views follow. The old memory stays, since a NumPy array may point into it.
        storage._swap_data_ptr_(copy)
        storage._accelkit_old_memory = copy
    else:
        vars(copy).update(vars(storage))
        tensor.set_(copy, tensor.storage_offset(), tensor.shape, tensor.stride())


def _wrapped(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def resize(self: Any, *args: object, **kwargs: object) -> Any:
        # torch changes a tensor's shape before it finds that the memory cannot grow.
        is_plain = type(self) is torch.Tensor and not torch.compiler.is_compiling()
        if is_plain and self.is_cpu and torch._C._has_storage(self):
            _move_to_own_memory(self)
        return method(self, *args, **kwargs)

    return resize


@functools.cache
def _wrap_torchs_methods() -> None:
    for name in ("resize_", "resize_as_"):
        setattr(torch.Tensor, name, _wrapped(getattr(torch.Tensor, name)))
