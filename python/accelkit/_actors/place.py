"""Where this process stands: its rank and device, if it is a worker."""

from __future__ import annotations

import os
import sys
import threading

from accelkit import _native
from accelkit._actors.host import Host
from accelkit._errors import DeviceMismatchError, RequestError
from accelkit._system import after_fork

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from accelkit._records import Device


class Worker:
    """This worker: its `rank` among `size` workers, its `device`, and its `restarts` so far.

    `host` is the name that `spawn` was given for its host, if any.
    """

    def __init__(
        self, rank: int, size: int, restarts: int, device: dict[str, Any], host: str | None
    ) -> None:
        self.rank, self.size, self.restarts, self._device = rank, size, restarts, device
        self.host = host

    @property
    def device(self) -> Device:
        """As this process sees it: `ordinal` and `torch_device` hold here. Readings are old."""
        from accelkit._records import load_device

        return load_device(self._device)

    def __repr__(self) -> str:
        return f"<Worker {self.rank} of {self.size} on {self._device['id']}>"


worker: Worker | None = None
_host: Host | None = None
_is_confirmed = False


def current() -> Worker:
    """The worker that this code runs in."""
    if worker is None:
        remedy = "Call it in an actor, or in the `setup` of `spawn`."
        raise RequestError("not-a-worker", "this process is no worker", remedy)
    return worker


def take_seat(host: Host, size: int, device: dict[str, Any]) -> None:
    global worker, _host
    if device["gpu"] and device["torch_device"]:
        device["ordinal"] = int(os.environ.get("ACCELKIT_DEVICE_ORDINAL", "0"))
        device["torch_device"] = f"{device['torch_device'].partition(':')[0]}:{device['ordinal']}"
    worker, _host = Worker(host.rank or 0, size, host.heartbeat.deaths(), device, host.name), host


def own_host(known_place: str | None = None) -> Host:
    global _host
    if _host is None:
        place = _native.own_place() if known_place is None else known_place
        _host = Host(None, None, None, place, None)
    return _host


def torch_device() -> str | None:
    """torch's name for this worker's GPU."""
    return worker._device["torch_device"] if worker and worker._device["gpu"] else None


class _Thread(threading.local):
    has_device = False
    # The actor that this thread serves.
    actor = b""


thread = _Thread()
# For each async actor, the task that its later calls are waiting behind.
busy: dict[bytes, object] = {}


def holds_up(actor: bytes) -> bool:
    """Whether this code must return before the actor can take another call."""
    if actor not in busy:
        return thread.actor == actor
    asyncio = sys.modules["asyncio"]
    return bool(asyncio._get_running_loop()) and asyncio.current_task() is busy.get(actor)


def make_device_current() -> None:
    """Once torch is imported. It keeps a current device for each thread."""
    global _is_confirmed
    name = torch_device()
    if name and "torch" not in sys.modules:
        return
    module = getattr(sys.modules.get("torch"), (name or "").partition(":")[0], None)
    if name and module and module.is_available():
        module.set_device(int(name.partition(":")[2]))
        from accelkit._torch import check_torch_device

        try:
            _is_confirmed = _is_confirmed or bool(check_torch_device())
        except DeviceMismatchError as error:
            if error.code == "wrong-device":
                raise
    thread.has_device = True


def _forget_the_parents_self() -> None:
    global _host
    _native.disown()
    _host = _host and Host(None, None, None, _host.place, None)
    thread.actor = b""


after_fork(_forget_the_parents_self)
