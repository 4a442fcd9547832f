"""Decides where tests run, and pins this process if they run here.

With xdist, the controller looks at the machine once, and each worker starts with its seat in its
environment. Only the controller sees every GPU.
"""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from accelkit import _native
from accelkit._errors import Error
from accelkit._pytest.assignment import Machine, Needs, Seat
from accelkit._pytest.figures import ResultFile
from accelkit._pytest.profiles import Profiler, ProfileSummary
from accelkit._pytest.worker import Worker
from accelkit._runtime import runtime_initialized

SEAT_VARIABLE = "ACCELKIT_PYTEST_SEAT"


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (Error, ValueError) as error:
        raise pytest.UsageError(f"accelkit: {error}") from None


def _apply(environment: Mapping[str, str | None]) -> None:
    for name, value in environment.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


class Session:
    def __init__(self, config: pytest.Config, options: object) -> None:
        self._config, self._options = config, options
        self._seats: list[Seat] = []
        if told := os.environ.pop(SEAT_VARIABLE, None):
            self._sit(Seat(**json.loads(told)))
        elif not self._may_distribute():
            self._sit(self._machine.seats(1)[0])
        config.pluginmanager.register(self, "accelkit-session")

    def _option(self, name: str) -> Any:
        return getattr(self._options, name, None)

    def _may_distribute(self) -> bool:
        workers = self._option("numprocesses")
        return bool(self._option("tx") if workers is None else workers)

    @cached_property
    def _machine(self) -> Machine:
        names = [f"accelkit_{name}" for name in ("devices", "worker_memory", "worker_ram")]
        devices, *sizes = (self._option(name) or self._config.getini(name) for name in names)
        with _as_usage_error():
            device_bytes, ram_bytes = map(_native.parse_size, sizes)
            needs = Needs(device_bytes, ram_bytes, bool(self._option("accelkit_exclusive")))
            return Machine(devices, needs)

    @property
    def seat(self) -> Seat:
        return self._seats[0]

    def _sit(self, seat: Seat) -> None:
        changes = any(os.environ.get(name) != it for name, it in seat.pinned.items() if it)
        if changes and seat.gpus and runtime_initialized():
            raise pytest.UsageError(
                "accelkit: a GPU runtime started before this process could be pinned. "
                "Do not use a GPU while a plugin is imported."
            )
        self._seats = [seat]
        _apply(seat.pinned)
        self._config.add_cleanup(lambda: _apply(seat.original))
        if self._option("accelkit_profile"):
            # HIP and OpenCL take a tracer only as they start, which a conftest.py may have them do.
            with _as_usage_error():
                variables = _native.tracer_variables()
            original = {name: os.environ.get(name) for name in variables}
            _apply(variables)
            self._config.add_cleanup(lambda: _apply(original))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        config = self._config
        if config.pluginmanager.has_plugin("dsession"):
            # The header is printed before xdist sets its workers up.
            self._seats = self._machine.seats(len(config.option.tx))
            return
        if not self._seats:
            self._sit(self._machine.seats(1)[0])
        records, checks = bool(config.option.accelkit_memory), not config.option.accelkit_no_check
        config.pluginmanager.register(Worker(self.seat, records=records, checks=checks))
        if folder := self._profile_folder():
            config.pluginmanager.register(Profiler(folder))

    def _profile_folder(self) -> Path | None:
        config = self._config
        if not config.option.accelkit_profile or config.option.collectonly:
            return None
        with _as_usage_error():
            folder = config.invocation_params.dir / config.option.accelkit_profile
            return _native.check_output(folder / "profile").parent

    def pytest_configure(self, config: pytest.Config) -> None:
        path = config.option.accelkit_memory
        if path and not hasattr(config, "workerinput") and not config.option.collectonly:
            with _as_usage_error():
                config.pluginmanager.register(ResultFile(config.invocation_params.dir / path))
        if not hasattr(config, "workerinput") and (folder := self._profile_folder()):
            config.pluginmanager.register(ProfileSummary(folder))

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_auto_num_workers(self) -> int | None:
        is_overruled = os.environ.get("PYTEST_XDIST_AUTO_NUM_WORKERS")
        return None if is_overruled else self._machine.auto_workers()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: Sequence[Any]) -> None:
        if not all(spec.popen and not spec.via for spec in specs):
            raise pytest.UsageError("accelkit: workers must be on this machine. Use -n, not --tx.")
        self._seats = self._machine.seats(len(specs))
        if len({(seat.vendor, seat.memory_bytes) for seat in self._seats}) > 1:
            folder = tempfile.TemporaryDirectory(prefix="accelkit-")
            self._config.add_cleanup(folder.cleanup)
            self._seats = [
                replace(seat, unfit_file=f"{folder.name}/{index}")
                for index, seat in enumerate(self._seats)
            ]
        for spec, seat in zip(specs, self._seats, strict=True):
            # Set as the worker starts, before even other plugins are imported.
            spec.env = {**spec.env, **{name: it for name, it in seat.pinned.items() if it}}
            spec.env[SEAT_VARIABLE] = seat.to_json()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: object) -> object:
        if self.seat.unfit_file is None or config.getoption("dist") != "load":
            return None
        from accelkit._pytest.scheduling import DeviceScheduling

        return DeviceScheduling(config, log)

    @pytest.hookimpl(trylast=True)
    def pytest_report_header(self) -> str | None:
        counts = Counter(seat.device for seat in self._seats)
        listed = ", ".join(f"{device} ({count})" for device, count in counts.items())
        return f"accelkit: workers on {listed}" if counts else None
