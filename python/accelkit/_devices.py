"""Finding, naming, reading and pinning devices."""

import json
import os
import weakref
from collections.abc import Iterable
from typing import TypeAlias

from accelkit import _native
from accelkit._records import Device, Problem, load_all, load_device
from accelkit._system import after_fork

Spec: TypeAlias = Device | str | int | object
"""A device, any name of `-d`, or an object that prints as one: a `torch.device` or a UUID."""


def name_list(specs: Spec | Iterable[Spec] | None) -> str:
    """As `-d` takes it. None is the default."""
    if specs is None:
        return ""
    if isinstance(specs, Device):
        return specs.id
    if isinstance(specs, Iterable) and not isinstance(specs, str | bytes):
        return ",".join(name_list(spec) for spec in specs)
    return str(specs)


class Monitor:
    """Reads devices again and again, without starting their drivers' libraries each time.

    `devices` defaults to the visible GPUs, or with `all` to everything that `ls --all` lists. After
    each reading, `problems` says what is wrong with the machine.
    """

    def __init__(self, devices: Spec | Iterable[Spec] | None = None, *, all: bool = False) -> None:
        self._wanted = (name_list(devices), all)
        self._watch: _native.Watch | None = _native.Watch(*self._wanted)
        self.problems: list[Problem] = []
        _monitors.add(self)

    def read(self) -> list[Device]:
        """Fresh readings. Rates and events cover the time since the last."""
        watch = self._watch = self._watch or _native.Watch(*self._wanted)
        document = json.loads(watch.read())
        self.problems = load_all(Problem, document["problems"])
        return [load_device(device) for device in document["devices"]]

    def process_memory(self) -> dict[int, int]:
        """Each process's bytes, over all these devices. Those with no known size are left out."""
        held: dict[int, int] = {}
        for device in self.read():
            for process in device.processes or ():
                if process.memory_bytes is not None:
                    held[process.pid] = held.get(process.pid, 0) + process.memory_bytes
        return held

    def close(self) -> None:
        """Ends the helper processes. Another reading would start them again."""
        self._watch = None

    def __enter__(self) -> "Monitor":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _leave_the_parents_probes() -> None:
    for monitor in list(_monitors):
        monitor.close()


_monitors: weakref.WeakSet[Monitor] = weakref.WeakSet()
after_fork(_leave_the_parents_probes)


def devices(*, all: bool = False) -> list[Device]:
    """The visible GPUs, with their readings. `all` adds the rest of `ls --all`."""
    with Monitor(all=all) as monitor:
        return monitor.read()


def resolve(spec: Spec) -> Device:
    """The one visible device that `spec` names, with fresh readings."""
    return load_device(json.loads(_native.resolve(name_list(spec))))


def process_memory() -> dict[int, int]:
    """Each process's bytes, over all visible GPUs. Those with no known size are left out."""
    with Monitor() as monitor:
        return monitor.process_memory()


def env_for(device: Spec) -> dict[str, str]:
    """This process's environment, changed so that a child sees `device` and no other GPU."""
    pin = json.loads(_native.environment_for(name_list(device)))
    kept = {name: value for name, value in os.environ.items() if name not in pin["unset"]}
    return {**kept, **pin["set"]}
