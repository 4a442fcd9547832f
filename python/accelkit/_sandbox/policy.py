"""What a sandboxed worker is given, beyond its environment and its scratch folder."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from accelkit import _native
from accelkit._errors import RequestError

Path = str | os.PathLike[str]
# Less would not start an interpreter with its threads.
_MIN_MEMORY = 64 << 20


def _refusal(name: str, value: object, wanted: str) -> RequestError:
    return RequestError("usage", f"a sandbox's {name} cannot be {value!r}", f"Pass {wanted}.")


def _paths(name: str, given: Path | Iterable[Path]) -> tuple[str, ...]:
    paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found = []
    for path in paths:
        text = os.fspath(path) if isinstance(path, os.PathLike) else path
        # An empty name would come to mean the working folder.
        if not isinstance(text, str) or not text or "\0" in text:
            raise _refusal(name, given, "a path, or a list of paths")
        found.append(os.path.abspath(os.path.expanduser(text)))
    return tuple(found)


def _bytes(size: int | str | None) -> int | None:
    wanted = "bytes, or a size such as '4GiB', of at least 64 MiB"
    try:
        count = _native.parse_size(size) if isinstance(size, str) else size
    except ValueError:
        raise _refusal("memory", size, wanted) from None
    if count is not None and not (type(count) is int and _MIN_MEMORY <= count < 2**63):
        raise _refusal("memory", size, wanted)
    return count


@dataclass(frozen=True, init=False)
class Sandbox:
    """A policy for `spawn(sandbox=...)`. `Sandbox()` is what `sandbox=True` means.

    `read` and `write` are files, or folders with all that lies in them. `network` allows IPv4 and
    IPv6. `memory` and `max_processes` cap each worker together with the processes that it starts.
    """

    read: tuple[str, ...]
    write: tuple[str, ...]
    network: bool
    memory: int | None
    max_processes: int | None

    def __init__(
        self,
        *,
        read: Path | Iterable[Path] = (),
        write: Path | Iterable[Path] = (),
        network: bool = False,
        memory: int | str | None = None,
        max_processes: int | None = None,
    ) -> None:
        if not isinstance(network, bool):
            raise _refusal("network", network, "True or False")
        count = max_processes
        if count is not None and not (type(count) is int and 0 < count < 2**22):
            raise _refusal("max_processes", count, "a count from 1, which is the worker alone")
        vars(self).update(read=_paths("read", read), write=_paths("write", write), network=network)
        vars(self).update(memory=_bytes(memory), max_processes=count)
