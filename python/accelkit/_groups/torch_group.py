"""Our group in place of torch's own, for releases whose `Backend` Python cannot subclass."""

from typing import Any

import torch.distributed as dist

from accelkit._groups.group import ProcessGroup
from accelkit._groups.torch_calls import TorchCalls


class TorchGroup(TorchCalls, dist.ProcessGroup):  # type: ignore[misc]
    def __init__(self, group: ProcessGroup, store: Any, name: str) -> None:
        dist.ProcessGroup.__init__(self, group.rank, group.size)
        self.group, self._store, self._name, self._description = group, store, name, ""

    # torch asks a group's backend what it can do. This group is its own.
    supports_coalescing = supports_splitting = supports_shrinking = False

    def _get_backend(self, device: object) -> "TorchGroup":
        return self

    def get_group_store(self) -> Any:
        return self._store

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description

    _set_group_name, _set_group_desc = setGroupName, setGroupDesc
    group_name, group_desc = property(getGroupName), property(getGroupDesc)
