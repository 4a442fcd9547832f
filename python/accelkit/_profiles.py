"""Profiles of a block of this program, and named ranges within any profile."""

import json
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import TracebackType
from typing import Any, TypeAlias

from accelkit import _native
from accelkit._records import Format, Problem, Verdict, load_all
from accelkit._system import after_fork

File: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Timing:
    """One kernel, copy or range on one device. A figure that its source does not give is None."""

    name: str
    device: str
    calls: int
    total_seconds: float
    median_seconds: float | None
    deviation_seconds: float | None
    min_seconds: float | None
    max_seconds: float | None
    share_percent: float
    kind: str | None = None
    bytes: int | None = None
    bytes_per_second: float | None = None


@dataclass(frozen=True)
class DeviceTime:
    """How one device spent the time from the profile's first work to its last."""

    id: str
    name: str | None
    busy_seconds: float | None
    idle_seconds: float | None
    peak_memory_bytes: int | None


class _Environment:
    """Holds the variables of the open profiles in `os.environ`. They may end in any order."""

    _LIST = "ACCELKIT_PROFILE_FOLDERS"

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._original: dict[str, str | None] = {}
        self._folders: list[str] = []
        after_fork(lambda: setattr(self, "_lock", threading.Lock()))

    def add(self, variables: dict[str, str]) -> str:
        folder = variables[self._LIST].rpartition(":")[2]
        with self._lock:
            self._original = {name: os.environ.get(name) for name in variables} | self._original
            self._folders.append(folder)
            os.environ.update(variables)
            self._list_folders()
        return folder

    def remove(self, folder: str) -> None:
        with self._lock:
            self._folders.remove(folder)
            self._list_folders()
            while self._original and not self._folders:
                name, value = self._original.popitem()
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value

    def _list_folders(self) -> None:
        os.environ[self._LIST] = ":".join(
            filter(None, [self._original[self._LIST], *self._folders])
        )


_environment = _Environment()


class Profile:
    """What `profile()` returns. Its figures are there once its block has ended."""

    def __init__(self, output: File | None, name: str | None) -> None:
        self._output, self._name = output, name
        self._open: tuple[_native.ProfileSession, str, int] | None = None
        self._ended: tuple[_native.Recorded, dict[str, Any]] | None = None

    def __enter__(self) -> "Profile":
        if self._open or self._ended:
            raise RuntimeError("a profile records once: call profile() for another")
        if self._output is not None:
            self._output = _native.check_output(self._output).absolute()
        session = _native.ProfileSession()
        self._open = session, _environment.add(session.variables()), os.getpid()
        session.join()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        has_failed = kind and not (isinstance(error, SystemExit) and not error.code)
        self._end(f"the block raised {kind.__name__}" if kind and has_failed else None)

    def _end(self, failure: str | None) -> None:
        assert self._open
        (session, folder, pid), self._open = self._open, None
        try:
            session.leave()
        finally:
            _environment.remove(folder)
        if pid != os.getpid():
            session.disown()
            return
        recorded = session.finish(self._name, failure)
        self._ended = recorded, json.loads(recorded.summary())
        if self._output is not None:
            recorded.save(self._output)

    def _result(self) -> tuple[_native.Recorded, dict[str, Any]]:
        if not self._ended:
            raise RuntimeError("the profile has no figures until its `with` block has ended")
        return self._ended

    @property
    def document(self) -> dict[str, Any]:
        """The profile's file, without its timeline."""
        return self._result()[1]

    @property
    def verdict(self) -> Verdict:
        """It passes if it is whole and not empty, and its block raised nothing."""
        verdict: Verdict = self.document["verdict"]
        return verdict

    @property
    def device_seconds(self) -> float:
        """Of all kernels and copies, added up."""
        return float(self.document["device_seconds"])

    @property
    def kernels(self) -> list[Timing]:
        return load_all(Timing, self.document["kernels"])

    @property
    def copies(self) -> list[Timing]:
        return load_all(Timing, self.document["copies"])

    @property
    def ranges(self) -> list[Timing]:
        return load_all(Timing, self.document["ranges"])

    @property
    def devices(self) -> list[DeviceTime]:
        return load_all(DeviceTime, self.document["devices"])

    @property
    def problems(self) -> list[Problem]:
        return load_all(Problem, self.document["problems"])

    @property
    def warnings(self) -> list[Problem]:
        return load_all(Problem, self.document["warnings"])

    def render(self, format: Format) -> str:
        return self._result()[0].render(format)

    def save(self, file: File) -> None:
        self._result()[0].save(file)

    def save_trace(self, file: File) -> None:
        """Saves the timeline as a trace that Perfetto opens."""
        if lacking := self._result()[0].save_trace(file):
            warnings.warn(lacking, stacklevel=2)

    def __str__(self) -> str:
        return self.render("table") if self._ended else repr(self)

    def __bool__(self) -> bool:
        """Whether it passed, so that an empty profile is not taken for a fast one."""
        return self.verdict == "pass"


def profile(output: File | None = None, *, name: str | None = None) -> Profile:
    """Records the kernels and copies of a `with` block, and of the processes that it starts.

    The block's end waits for the work that is under way. `output` is a file to save the profile in.
    """
    return Profile(output, name)


@contextmanager
def profile_range(name: str) -> Iterator[None]:
    """Names the work that a block or a function launches. Outside a profile it does nothing."""
    opened = _native.ProfileRange(name)
    try:
        yield
    finally:
        opened.end()
