"""torch's tensors. Values move as integers of the same width, so that every dtype is alike."""

import ctypes
import importlib
import math
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch

from accelkit import _native
from accelkit._actors.wire import Parcel
from accelkit._arrays import resizing, ties
from accelkit._arrays.routes import COPIED, EMPTY, SHARED, Transfer, refuse_on_gpu
from accelkit._errors import RequestError, SharingWarning, TransferError
from accelkit._native import Part

_HOST = (1, 0)
# By width: the torch dtype, and DLPack's code, bits and lanes.
_PLAIN = {
    1: (torch.int8, (0, 8, 1)),
    2: (torch.int16, (0, 16, 1)),
    4: (torch.int32, (0, 32, 1)),
    8: (torch.int64, (0, 64, 1)),
    16: (torch.complex128, (5, 128, 1)),
}
# These need no second step.
_DIRECT = {
    **{f"float{bits}": (2, bits, 1) for bits in (16, 32, 64)},
    **{f"int{bits}": (0, bits, 1) for bits in (8, 16, 32, 64)},
    "bfloat16": (4, 16, 1),
}
# The public function first asks a capsule for methods that it lacks, which takes as long again.
_from_capsule = getattr(torch._C, "_from_dlpack", torch.from_dlpack)
_PLUMBING = ("accelkit.", "cloudpickle.")
_NOT_OURS = (
    "a tensor from share_memory() arrives as a copy, so the receiver's writes will not be seen "
    "here. Use accelkit.share() on the tensor or its module, or send a clone()."
)


def _gpu() -> Any:
    return importlib.import_module("accelkit._arrays.gpu_tensors")


def is_dense(tensor: Any) -> bool:
    """Whether it is just numbers at strides."""
    is_special = tensor.is_quantized or tensor.is_nested or tensor.is_meta
    return tensor.layout == torch.strided and not is_special


@cache
def name_of(dtype: Any) -> str:
    return str(dtype).partition(".")[2]


def plain(tensor: Any) -> Any:
    return tensor.detach().resolve_conj().resolve_neg().view(_PLAIN[tensor.element_size()][0])


def view(part: Part, dtype: str, shape: Sequence[int], offset: int, strides: Sequence[int]) -> Any:
    element = _DIRECT.get(dtype) or _PLAIN[getattr(torch, dtype).itemsize][1]
    tensor = _from_capsule(
        _native.lend(part, (part.address + offset, _HOST, element, shape, strides))
    )
    return tensor if dtype in _DIRECT else tensor.view(getattr(torch, dtype))


def layout(tensor: Any) -> tuple[Part, tuple[Any, ...]] | None:
    """Its memory and the other arguments of `view`, if it is in shared host memory."""
    address = tensor.data_ptr()
    if not (tensor.is_cpu and tensor.numel() and (part := Part.around(address))):
        return None
    where = (tuple(tensor.shape), address - part.address, tensor.stride())
    return part, (name_of(tensor.dtype), *where)


def _dense_strides(tensor: Any) -> tuple[int, ...]:
    """Those of a copy, which keeps an order such as channels-last."""
    like = tensor if tensor.is_contiguous() else torch.empty_like(tensor, device="meta")
    strides: tuple[int, ...] = like.stride()
    return strides


def mark(tensor: Any, transfer: Transfer) -> Any:
    tensor.untyped_storage()._accelkit_transfer = transfer
    return tensor


def copied(memory: Part | bytes, dtype: str, shape: Sequence[int], strides: Sequence[int]) -> Any:
    if isinstance(memory, Part):
        return mark(resizing.allow(view(memory, dtype, shape, 0, strides)), COPIED)
    tensor = torch.empty_strided(shape, strides, dtype=getattr(torch, dtype), device="cpu")
    ctypes.memmove(tensor.data_ptr(), memory, len(memory))
    return mark(tensor, COPIED if math.prod(shape) else EMPTY)


def copy_out(tensor: Any, parcel: Parcel) -> tuple[Any, ...]:
    """Copies it from any device, and returns the arguments of `copied`."""
    values, size = plain(tensor), tensor.numel() * tensor.element_size()
    shape, strides = tuple(tensor.shape), _dense_strides(values)
    memory: Part | bytes | None = parcel.lend(size)
    if isinstance(memory, Part):
        view(memory, name_of(values.dtype), shape, 0, strides).copy_(values)
    else:
        if not (values.is_cpu and values.is_contiguous()):
            values = torch.empty_strided(shape, strides, dtype=values.dtype, device="cpu").copy_(
                values
            )
        memory = ctypes.string_at(values.data_ptr(), size)
    return memory, name_of(tensor.dtype), shape, strides


def _dressed(
    tensor: Any, lazily: tuple[bool, bool], is_parameter: bool, needs_grad: bool, fields: Any
) -> Any:
    tensor = tensor.conj() if lazily[0] else tensor
    tensor = tensor._neg_view() if lazily[1] else tensor
    if is_parameter:
        tensor = torch.nn.Parameter(tensor, needs_grad)
    vars(tensor).update(fields)
    return tensor.requires_grad_(needs_grad)


def _called(function: Any, arguments: tuple[Any, ...], *dress: Any) -> Any:
    return _dressed(function(*arguments), *dress)


def _dress(tensor: Any, is_alias: bool) -> tuple[Any, ...]:
    """What it has besides its values. A graph stays behind, so only a leaf needs a gradient."""
    lazily = (is_alias and tensor.is_conj(), is_alias and tensor.is_neg())
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    return lazily, is_parameter, tensor.requires_grad and tensor.is_leaf, vars(tensor)


def _itself(tensor: Any) -> Any:
    return tensor


def _reduce_unshared(tensor: Any, parcel: Parcel) -> Any:
    if vars(tensor):
        # Its attributes may be views of it, which need its memory before it is whole.
        return _itself, (tensor.detach(),)
    # An alias of shared GPU memory keeps its ties by itself.
    if tensor.is_cpu or not _gpu().is_aliased(tensor, parcel):
        parcel.ties = parcel.ties or ties.Ties()
        if tied := parcel.ties.base_of(tensor):
            where = (tied[1], tuple(tensor.shape), tensor.stride())
            return ties.view_of, (tied[0], name_of(tensor.dtype), *where)
    if not tensor.is_cpu:
        return _gpu().reduce(tensor, parcel)
    if tensor.is_shared():
        warnings.warn(_NOT_OURS, SharingWarning, stacklevel=_callers_level())
    return copied, copy_out(tensor, parcel)


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package and cloudpickle."""
    level, frame = 1, sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        level, frame = level + 1, frame.f_back
    return level


def reduce(tensor: Any, parcel: Parcel) -> Any:
    if not is_dense(tensor):
        return NotImplemented
    reduced: tuple[Any, tuple[Any, ...]]
    if shared := layout(tensor):
        reduced, is_alias = (view, parcel.attach_shared(tensor, *shared)), True
    else:
        reduced, is_alias = _reduce_unshared(tensor, parcel), False
    is_bare = type(tensor) is torch.Tensor and not (tensor.requires_grad or vars(tensor))
    if is_bare and not (is_alias and (tensor.is_conj() or tensor.is_neg())):
        return reduced
    return _called, (*reduced, *_dress(tensor, is_alias))


def share(tensor: Any, require: bool, read_only: bool = False) -> Any:
    if not is_dense(tensor) or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        message = "a sparse, quantised, nested or meta tensor, or a subclass, cannot be shared"
        kind = TransferError if require else RequestError
        raise kind("unshareable", message, "Share the dense tensors that it is made of.")
    if (shared := layout(tensor)) and (shared[0].is_sealed or not read_only):
        return tensor
    if not tensor.is_cpu:
        refuse_on_gpu(read_only)
        made = _gpu().share(tensor, require)
        return made if made is tensor else _dressed(made, *_dress(tensor, False))
    values = plain(tensor)
    part = Part.shared(values.numel() * values.element_size(), read_only)
    copy = view(part, name_of(values.dtype), values.shape, 0, _dense_strides(values)).copy_(values)
    return _dressed(copy.view(tensor.dtype), *_dress(tensor, False))


def _is_shared(tensor: Any, read_only: bool) -> bool:
    if read_only:
        return bool((shared := layout(tensor)) and shared[0].is_sealed)
    return getattr(transfer_of(tensor), "route", "") == "shared"


def share_all(tensors: list[Any], require: bool, read_only: bool = False) -> list[Any]:
    """Those that lie in the same memory still do afterwards."""
    groups = ties.Ties()
    plain_kinds = (torch.Tensor, torch.nn.Parameter)
    unshared = [
        it
        for it in tensors
        if type(it) in plain_kinds and is_dense(it) and not _is_shared(it, read_only)
    ]
    for tensor in unshared:
        groups.base_of(tensor)
    groups.regroup()
    tied = {id(it): groups.base_of(it) for it in unshared}
    bases = {id(it): it for it in [*tensors, *(found[0] for found in tied.values() if found)]}
    made = {key: share(it, require, read_only) for key, it in bases.items() if not tied.get(key)}
    for tensor in unshared:
        if found := tied[id(tensor)]:
            where = (name_of(tensor.dtype), found[1], tensor.shape, tensor.stride())
            alias = ties.view_of(made[id(found[0])], *where)
            made[id(tensor)] = _dressed(alias, *_dress(tensor, False))
    return [made[id(it)] for it in tensors]


def transfer_of(tensor: Any) -> Transfer | None:
    if not is_dense(tensor):
        return None
    found: Transfer | None = getattr(tensor.untyped_storage(), "_accelkit_transfer", None)
    if not tensor.is_cpu:
        found = found or _gpu().transfer_of(tensor)
    return SHARED if layout(tensor) else found


def exportable(tensor: Any) -> tuple[str, Part | None, tuple[Any, ...]] | None:
    """The module whose `opened` makes it again, and the arguments."""
    if not is_dense(tensor) or tensor.is_conj() or tensor.is_neg():
        return None
    if not tensor.numel():
        return "tensors", None, (name_of(tensor.dtype), tuple(tensor.shape), 0, tensor.stride())
    if not tensor.is_cpu:
        return _gpu().exportable(tensor)  # type: ignore[no-any-return]
    found = layout(tensor)
    return ("tensors", *found) if found else None


def opened(part: Part | None, dtype: str, shape: list[int], offset: int, strides: list[int]) -> Any:
    if part is None:
        return copied(b"", dtype, shape, strides)
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if (
        min(offset, *shape, *strides, 0)
        or offset + (last + 1) * getattr(torch, dtype).itemsize > part.size
    ):
        raise ValueError("it lies outside its memory")
    return view(part, dtype, shape, offset, strides)
