"""torch's tensors, out of a sandbox. One on a GPU always goes through host memory."""

import ctypes
import math
from typing import Any

import torch

from accelkit._actors.wire import Parcel
from accelkit._arrays import tensors
from accelkit._arrays.routes import COPIED
from accelkit._native import Part
from accelkit._sandbox import layouts

_NUMBERS = ("bool", "int", "uint", "float", "bfloat", "complex")
_DTYPES = {
    name: it
    for it in vars(torch).values()
    if isinstance(it, torch.dtype) and (name := tensors.name_of(it)).startswith(_NUMBERS)
}
_STAGED = "no GPU memory is mapped from a sandbox"


def describe(tensor: Any, parcel: Parcel) -> tuple[object, ...]:
    if not tensors.is_dense(tensor):
        raise TypeError("a sparse, quantised, nested or meta tensor is not plain data")
    flags = (tensor.requires_grad and tensor.is_leaf, not tensor.is_cpu)
    shared = tensors.layout(tensor)
    if shared and tensor.nbytes <= shared[0].size and not (tensor.is_conj() or tensor.is_neg()):
        return "tensor", layouts.attach(shared[0], parcel), *shared[1], *flags
    memory, dtype, shape, strides = tensors.copy_out(tensor, parcel)
    return "tensor", layouts.attach(memory, parcel), dtype, shape, 0, tuple(strides), *flags


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    expected = 1
    for stride, length in sorted(zip(strides, shape, strict=True)):
        if length > 1 and stride != expected:
            return False
        expected *= length
    return True


def build(
    parts: list[Part | None],
    _kind: str,
    reference: Any,
    name: Any,
    shape: Any,
    offset: Any,
    strides: Any,
    needs_grad: Any,
    was_on_gpu: Any,
) -> Any:
    width, (memory, size, is_shared) = _DTYPES[name].itemsize, layouts.memory_at(reference, parts)
    span = layouts.span(size, width, shape, offset, strides, width)
    if offset % width or min(strides, default=0) < 0:
        raise ValueError("a tensor is not aligned, or has a negative stride")
    if is_shared and span and isinstance(memory, Part):
        tensor = tensors.view(memory, name, shape, offset, strides)
        return tensor.requires_grad_() if needs_grad is True else tensor
    if (
        is_shared
        or offset
        or size != width * math.prod(shape)
        or (span and not _is_dense(shape, strides))
    ):
        raise ValueError("a copy must fill its memory")
    if isinstance(memory, bytes):
        tensor = tensors.copied(memory, name, shape, strides)
    else:
        # The worker could go on writing to its own pages.
        tensor = torch.empty_strided(shape, strides, dtype=_DTYPES[name], device="cpu")
        ctypes.memmove(tensor.data_ptr(), memory.address, size)
        tensors.mark(tensor, COPIED)
    if name == "bool":
        tensor.view(torch.uint8).clamp_(max=1)
    if was_on_gpu is True:
        from accelkit._arrays import gpu_tensors

        tensor = gpu_tensors.onto_own_device(tensor, "", _STAGED)
    return tensor.requires_grad_() if needs_grad is True else tensor
