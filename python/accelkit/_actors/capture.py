"""Inside a worker whose output goes to its parent: the streams, and the hook on `logging`."""

from __future__ import annotations

import io
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Whether anything was written since the last reply, whose reader then shows that output first.
has_written = False


class _File(io.FileIO):
    def write(self, data: Any, /) -> int:
        global has_written
        has_written = True
        return super().write(data)


def _reopen(name: str) -> None:
    """Lines are sent as they are written, as to a terminal, and always as UTF-8."""
    old = getattr(sys, name)
    old.flush()
    file: Any = _File(old.fileno(), "w", closefd=False)
    file.name = f"<{name}>"
    buffer = file if old.write_through else io.BufferedWriter(file)
    new = io.TextIOWrapper(buffer, "utf-8", "backslashreplace", "\n", True, old.write_through)
    new.mode = "w"  # type: ignore[misc]
    setattr(sys, name, new)
    setattr(sys, f"__{name}__", new)


class _LoggingHook:
    """Waits for the first import of `logging`, which would slow the start of every worker."""

    def __init__(self, levels: dict[str, int]) -> None:
        # The program may point its standard error elsewhere.
        self._levels, self._file = levels, _File(os.dup(2), "w")

    def install(self) -> None:
        from accelkit._actors import log_sender

        log_sender.install(self._file, self._levels)

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if name != "logging" or not (spec := PathFinder.find_spec(name)):
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_install(module: object) -> None:
            execute(module)
            self.install()

        loader.exec_module = execute_and_install
        return spec


def begin(levels: dict[str, int]) -> None:
    """`levels` are those of the parent's loggers, by name."""
    _reopen("stdout")
    _reopen("stderr")
    hook = _LoggingHook(levels)
    if "logging" in sys.modules:
        hook.install()
    else:
        sys.meta_path.insert(0, hook)
