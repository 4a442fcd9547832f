"""Importing this registers `accelkit` as a backend of `torch.distributed`."""

import os
from datetime import timedelta
from typing import Any, Literal, NamedTuple

import torch
import torch.distributed as dist

from accelkit import _native
from accelkit._errors import RequestError
from accelkit._groups import torch_backend
from accelkit._groups.group import ProcessGroup, gather_roster, own_gpu
from accelkit._groups.torch_group import TorchGroup
from accelkit._groups.transports import Transport, choose
from accelkit._groups.work import seconds_of

__all__ = ["Description", "describe", "register"]


class Description(NamedTuple):
    """How a group moves its data, and the priority that this rank was really given."""

    transport: Transport
    priority: Literal["high", "normal"]


def describe(group: Any = None) -> Description:
    """Of a group of this backend, or else of the default group."""
    group = group or dist.group.WORLD
    if isinstance(group, TorchGroup):
        return Description(group.group.transport, group.group.priority)
    if group is None or "accelkit" not in dist.get_backend(group):
        remedy = 'Call `init_process_group("accelkit")` first.'
        raise RequestError("usage", "this is no group of accelkit's", remedy)
    backends = {it.type: group._get_backend(it) for it in group._device_types}
    for backend in backends.values():
        # `TORCH_DISTRIBUTED_DEBUG=DETAIL` wraps it.
        if isinstance(own := getattr(backend, "wrapped_pg", backend), torch_backend.TorchBackend):
            return Description(own.group.transport, own.group.priority)
    kind = "cuda" if "cuda" in backends else "xpu"
    # Older releases of XCCL have no priority.
    is_given = getattr(getattr(backends[kind], "options", None), "is_high_priority_stream", False)
    return Description("nccl" if kind == "cuda" else "xccl", "high" if is_given else "normal")


def _gpu_note(bound: Any) -> str:
    """As `choose` takes it. Under torchrun, a rank's GPU is its current one or its local rank's."""
    given, kinds = own_gpu(), [it for it in ("cuda", "xpu") if hasattr(torch, it)]
    if (bound and bound.type == "cpu") or os.environ.get("ACCELKIT_DEVICE") == "cpu":
        return ""
    if not (kind := next((it for it in kinds if getattr(torch, it).is_available()), None)):
        return ""
    module = getattr(torch, kind)
    index = module.current_device() if module.is_initialized() else 0
    index = index or int(os.environ.get("LOCAL_RANK", "0")) % module.device_count()
    card = module.get_device_properties(bound.index if bound else given[1] if given else index)
    library = "nccl" if kind == "cuda" else "xccl"
    if "MIG" in card.name or not getattr(dist, f"is_{library}_available", bool)():
        library = "none"
    vendor = "intel" if kind == "xpu" else "amd" if torch.version.hip else "nvidia"
    return f"{library} {vendor} {getattr(card, 'uuid', index)}/{getattr(card, 'pci_bus_id', '')}"


def _gloo(opts: Any, timeout: timedelta) -> Any:
    store = dist.PrefixStore("gloo/", opts.store)
    return dist.ProcessGroupGloo(store, opts.group_rank, opts.group_size, timeout)


def _vendors(opts: Any, library: Transport, is_urgent: bool, timeout: timedelta) -> Any:
    """Made directly, because torch's own route to XCCL drops the options."""
    c10d, kinds = torch._C._distributed_c10d, dist.ProcessGroup.BackendType
    backend_class = getattr(c10d, f"ProcessGroup{library.upper()}")
    options = backend_class.Options()
    options._timeout = timeout
    options.global_ranks_in_group, options.group_name = opts.global_ranks_in_group, opts.group_id
    if hasattr(options, "is_high_priority_stream"):
        options.is_high_priority_stream = is_urgent
    backend = backend_class(opts.store, opts.group_rank, opts.group_size, options)

    group, kind = (
        dist.ProcessGroup(opts.store, opts.group_rank, opts.group_size),
        getattr(kinds, library.upper()),
    )
    group._set_default_backend(kind)
    group._register_backend(torch.device("cuda" if library == "nccl" else "xpu"), kind, backend)
    group._register_backend(torch.device("cpu"), kinds.GLOO, _gloo(opts, timeout))
    if bound := _bound(opts):
        group.bound_device_id = bound
    return group


def _bound(opts: Any) -> Any:
    return getattr(getattr(opts, "process_group", None), "bound_device_id", None)


def _create(opts: Any, options: Any) -> Any:
    """`options` are ours, or those of NCCL or XCCL."""
    if options is not None and not hasattr(options, "is_high_priority_stream"):
        remedy = "Pass `accelkit.ProcessGroup.Options`."
        raise RequestError("usage", f"pg_options cannot be {options!r}", remedy)
    is_urgent = _native.wants_high_priority(bool(options and options.is_high_priority_stream))
    timeout = getattr(options, "timeout", None) or opts.timeout
    rank, note = opts.group_rank, _gpu_note(_bound(opts))
    roster = gather_roster(opts.store, "", note, rank, opts.group_size, timeout)
    transport, limit = choose(roster.notes()), timedelta(seconds=min(seconds_of(timeout), 1e9))
    if transport in ("nccl", "xccl"):
        torch_backend.choose_flight_recorder(is_ours=False)
        return _vendors(opts, transport, is_urgent, limit)
    group = ProcessGroup._of(opts.store, roster, rank, ProcessGroup.Options(is_urgent, timeout))
    if not torch_backend.is_supported():
        return TorchGroup(group, opts.store, opts.group_id)
    backend, outer = torch_backend.TorchBackend(group, note, limit), opts.process_group
    # As in "cpu:accelkit,cuda:nccl", it may share torch's group with other backends.
    if outer.name() != "custom" or outer._device_types:
        return backend
    named = torch_backend.NamedGroup(backend, outer.get_group_store())
    named.bound_device_id = _bound(opts)
    return named


def register() -> None:
    """Importing this module calls it, and so does a torch that finds backends by entry point."""
    if "ACCELKIT" not in dist.Backend._plugins:
        devices = torch_backend.DEVICES
        dist.Backend.register_backend("accelkit", _create, extended_api=True, devices=devices)


register()
