"""torch's tensors on a GPU. torch itself makes the copies, so those work on every vendor."""

import os
from typing import Any

import torch

from accelkit._actors.place import own_host
from accelkit._actors.wire import Parcel
from accelkit._arrays import blocks, gpu, tensors
from accelkit._arrays.routes import Transfer
from accelkit._native import Part


def _unshareable(tensor: Any) -> str | None:
    return None if tensor.is_cuda else f"{tensor.device.type} memory cannot be shared"


def _family(tensor: Any) -> gpu.Family:
    return "torch", tensors.name_of(tensor.dtype)


def _uuid(module: Any, index: int) -> str:
    return str(getattr(module.get_device_properties(index), "uuid", ""))


def _arrival(source: str) -> str:
    """The device that this process was given; or else the sender's, or else the current one."""
    place = own_host().place
    for kind, vendors in [
        ("cuda", ("amd/" if torch.version.hip else "nvidia/")),
        ("xpu", "intel/"),
    ]:
        module = getattr(torch, kind, None)
        if vendors in place and module and module.is_available():
            if given := os.environ.get("ACCELKIT_DEVICE_ORDINAL"):
                return f"{kind}:{given}"
            same = (it for it in range(module.device_count()) if _uuid(module, it) == source)
            return f"{kind}:{next(same, module.current_device())}"
    return "cpu"


def _staged(source: str, why: str, *copy: Any) -> Any:
    return onto_own_device(tensors.copied(*copy), source, why)


def onto_own_device(tensor: Any, source: str, why: str) -> Any:
    moved = tensors.plain(tensor).to(_arrival(source)).view(tensor.dtype)
    return tensors.mark(moved, Transfer("staged", why))


def is_aliased(tensor: Any, parcel: Parcel) -> bool:
    """Whether this receiver will map it."""
    block = _block_of(tensor)
    return block is not None and not block.copy_reason_for(parcel.place)


def reduce(tensor: Any, parcel: Parcel) -> Any:
    why: Any = _unshareable(tensor)
    if not why:
        # torch lends a tensor only while its device is current.
        with torch.cuda.device(tensor.device):
            why = gpu.alias(tensors.plain(tensor), _family(tensor), parcel)
    if not isinstance(why, str):
        return why
    module = getattr(torch, tensor.device.type, None)
    source = _uuid(module, tensor.device.index) if hasattr(module, "get_device_properties") else ""
    return _staged, (source, why, *tensors.copy_out(tensor, parcel))


def share(tensor: Any, require: bool) -> Any:
    """The tensor itself if it is shared already."""
    if why := _unshareable(tensor):
        if require:
            raise blocks.copy_required(why)
        return tensors.mark(tensor.detach().clone(), Transfer("staged", why))
    with torch.cuda.device(tensor.device):
        values = tensors.plain(tensor)
        if gpu.is_shared(values, require):
            return tensor
        return gpu.share_copy(values.clone(), _family(tensor), require)


def _block_of(tensor: Any) -> blocks.Block | None:
    kind = blocks.KINDS["amd" if torch.version.hip else "nvidia"]
    return blocks.around(kind, tensor.data_ptr()) if tensor.is_cuda else None


def transfer_of(tensor: Any) -> Transfer | None:
    block = _block_of(tensor)
    return block.transfer if block else None


def exportable(tensor: Any) -> tuple[str, Part | None, tuple[Any, ...]] | None:
    if _unshareable(tensor):
        return None
    with torch.cuda.device(tensor.device):
        return gpu.exportable(tensors.plain(tensor), _family(tensor))
