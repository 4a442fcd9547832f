"""How many workers a machine has room for, and which device each one gets."""

import json
import os
from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

import pytest

from accelkit import _native
from accelkit._records import Device, load_device

THREAD_VARIABLES = [
    f"{library}_NUM_THREADS" for library in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR", "NUMBA")
]


def size_text(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.0f} MiB"


@dataclass(frozen=True)
class Seat:
    """All that a worker is told. In the two environments, None is unset."""

    device: str
    vendor: str
    memory_bytes: int | None
    # The vendor and the memory of each of the session's GPUs.
    gpus: list[tuple[str, int | None]]
    gpu_ids: list[str]
    pinned: dict[str, str | None]
    original: dict[str, str | None]
    # Where to list the tests that this device cannot run, if other workers' devices may.
    unfit_file: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class Needs:
    """Those of one worker."""

    device_bytes: int
    ram_bytes: int
    exclusive: bool


class Machine:
    def __init__(self, wanted: str, needs: Needs) -> None:
        found = json.loads(_native.test_machine(wanted))
        self.devices = [load_device(it["device"]) for it in found["devices"]]
        self._pins: dict[str, Any] = {it["device"]["id"]: it["pin"] for it in found["devices"]}
        self._cores: int = found["cores"]
        self._ram: int | None = found["ram_bytes"]
        self._needs = needs

    def _room(self, device: Device) -> int | None:
        """How many workers it holds. None is no limit."""
        if not device.gpu:
            return 1 if self._needs.exclusive else None
        free = device.memory_free_bytes
        if free is None and device.unified_memory and not self._needs.exclusive:
            return None
        room = 1 if free is None else free // self._needs.device_bytes
        return min(room, 1) if self._needs.exclusive else room

    def _limits(self) -> list[tuple[int, str]]:
        """The most workers that each kind of memory allows, with the reason."""
        limits, needs = [], self._needs
        if self._ram is not None:
            # Such a GPU's memory is the host's.
            unified = any(device.gpu and device.unified_memory for device in self.devices)
            each = needs.ram_bytes + unified * needs.device_bytes
            why = f"{size_text(self._ram)} of RAM is free, and each needs {size_text(each)}"
            limits.append((self._ram // each, f"{why} (--accelkit-worker-ram)"))
        rooms = [room for device in self.devices if (room := self._room(device)) is not None]
        if len(rooms) == len(self.devices):
            free = [(it.id, it.memory_free_bytes) for it in self.devices]
            listed = ", ".join(
                f"{it} has {size_text(n) if n is not None else '?'}" for it, n in free
            )
            why = f"each needs {size_text(needs.device_bytes)} of a GPU (--accelkit-worker-memory)"
            alone = " and a device to itself (--accelkit-exclusive)" * needs.exclusive
            limits.append((sum(rooms), f"{why}{alone}, and {listed} free"))
        return limits

    def auto_workers(self) -> int:
        return max(1, min([self._cores, *(most for most, _ in self._limits())]))

    def seats(self, workers: int) -> list[Seat]:
        """Spreads workers evenly, as far as each device has room. One worker is never refused."""
        for most, why in self._limits():
            if workers > max(most, 1):
                raise pytest.UsageError(
                    f"accelkit: there is room for {max(most, 1)} of the {workers} workers: {why}. "
                    "Pass -n auto or a smaller -n."
                )
        taken, seats = Counter[Device](), []
        for _ in range(workers):
            spare = [it for it in self.devices if (n := self._room(it)) is None or taken[it] < n]
            freest = max(self.devices, key=lambda it: it.memory_free_bytes or 0)
            device = min(spare, key=taken.__getitem__, default=freest)
            taken[device] += 1
            seats.append(self._seat(device, max(1, self._cores // workers)))
        return seats

    def _seat(self, device: Device, threads: int) -> Seat:
        pin = self._pins[device.id]
        pinned: dict[str, str | None] = dict.fromkeys(pin["unset"]) | pin["set"]
        for name in THREAD_VARIABLES:
            own = os.environ.get(name, "")
            pinned[name] = own if own.isdecimal() and 0 < int(own) < threads else str(threads)
        gpus = [(it.vendor, it.memory_total_bytes) for it in self.devices if it.gpu]
        original = {name: os.environ.get(name) for name in pinned}
        ids = [it.id for it in self.devices if it.gpu]
        return Seat(
            device.id, device.vendor, device.memory_total_bytes, gpus, ids, pinned, original
        )
