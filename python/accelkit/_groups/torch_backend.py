"""Our group as a backend inside torch's own process group."""

import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from accelkit._groups.group import ProcessGroup, gather_roster
from accelkit._groups.torch_calls import TorchCalls

_Backend: Any = torch._C._distributed_c10d.Backend

DEVICES = ["cpu", "cuda", "xpu"]
_RECORDER_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


def is_supported() -> bool:
    """A release whose `Backend` cannot be subclassed gives it no constructor, and so no
    signature for one."""
    return "rank" in (_Backend.__init__.__doc__ or "")


def choose_flight_recorder(is_ours: bool) -> None:
    """For the group that is being made. torch's recorder would double the time of our small
    operations, so those are recorded only if one of its variables asks for that."""
    unrecorded: set[str] = getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set())
    if is_ours and not any(map(os.environ.get, _RECORDER_VARIABLES)):
        unrecorded.add("accelkit")
    else:
        unrecorded.discard("accelkit")


class TorchBackend(TorchCalls, _Backend):  # type: ignore[misc]
    supports_splitting = True

    def __init__(self, group: ProcessGroup, note: str, timeout: timedelta) -> None:
        _Backend.__init__(self, group.rank, group.size)
        self.group, self._note = group, note
        choose_flight_recorder(is_ours=True)
        self._options = _Backend.Options("accelkit", timeout)

    @property
    def options(self) -> Any:
        return self._options

    def set_timeout(self, timeout: timedelta) -> None:
        self.group.set_timeout(timeout)
        self._options._timeout = timeout

    def _get_sequence_number_for_group(self) -> int:
        return int(self.group._group.collectives)

    def split(self, store: Any, ranks: list[int], opts: Any) -> "TorchBackend | None":
        """The new group has this one's priority, unless the options are NCCL's or XCCL's."""
        if self.group.rank not in ranks:
            return None
        rank, timeout = ranks.index(self.group.rank), opts._timeout
        is_urgent = getattr(
            opts, "is_high_priority_stream", self.group.options.is_high_priority_stream
        )
        roster = gather_roster(store, opts.group_name, self._note, rank, len(ranks), timeout)
        group = ProcessGroup._of(store, roster, rank, ProcessGroup.Options(is_urgent, timeout))
        return TorchBackend(group, self._note, timeout)

    def perform_nocolor_split(self, device: object) -> None:
        """Ranks outside a new group take no part in forming it."""

    def eager_connect_single_device(self, device: object) -> None:
        """A group is connected once it has formed."""

    def _set_sequence_number_for_group(self) -> None:
        """All ranks count from the same start."""


class NamedGroup(dist.ProcessGroup):  # type: ignore[misc]
    """torch's own group, which would give "custom" as its backend's name."""

    def __init__(self, backend: TorchBackend, store: Any) -> None:
        super().__init__(store, backend.rank(), backend.size())
        kind = dist.ProcessGroup.BackendType.CUSTOM
        self._set_default_backend(kind)
        for device in DEVICES:
            self._register_backend(torch.device(device), kind, backend)

    def getBackendName(self) -> str:
        return "accelkit"
