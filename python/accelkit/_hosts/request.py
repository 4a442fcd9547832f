"""Which hosts are wanted, and how they are reached."""

import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence

from accelkit import _native
from accelkit._errors import RequestError

_MAX_HOSTS = 1024
# Nothing here means anything to a shell, and no part begins like an option.
_NAME = re.compile(r"(\w[\w.-]*@)?\w[\w.:-]{0,252}", re.ASCII)
_FORMS = 'Pass names such as ["gpu1", "me@gpu2"], a list such as "gpu[1-4]", or "slurm".'


def _expanded(hostlist: str) -> list[str]:
    try:
        return _native.expand_hosts(hostlist)
    except ValueError as error:
        raise RequestError("usage", f"hosts cannot be {hostlist!r}: {error}", _FORMS) from None


def _allocation() -> list[str]:
    nodes = os.environ.get("SLURM_JOB_NODELIST") or os.environ.get("SLURM_NODELIST")
    if not nodes or not os.environ.get("SLURM_JOB_ID"):
        remedy = "Run under `salloc` or `sbatch`, or name the hosts."
        raise RequestError("no-allocation", "this process is in no Slurm allocation", remedy)
    return _expanded(nodes)


def _checked(names: object) -> list[str]:
    if isinstance(names, str):
        names = [names] if _NAME.fullmatch(names) else _expanded(names)
    if not isinstance(names, Iterable) or not (listed := list(names)):
        raise RequestError("usage", f"hosts cannot be {names!r}", _FORMS)
    for name in listed:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise RequestError("usage", f"{name!r} is no host's name", _FORMS)
    name, count = Counter(listed).most_common(1)[0]
    if count > 1:
        remedy = "Name it once, and pass `processes` for more workers on each host."
        raise RequestError("usage", f"{name} is named {count} times", remedy)
    return listed


def _seconds(name: str, value: object) -> float:
    if not (isinstance(value, int | float) and 1 <= value < math.inf):
        raise RequestError("usage", f"{name} cannot be {value!r}", "Pass at least 1 second.")
    return min(value, 1e6)


class Hosts:
    """Hosts for `spawn`: their `names`, or "slurm" for the nodes of the current allocation.

    `python` is their interpreter, by default at this one's path. `ssh` is the command, with its
    options, that reaches named hosts. One that is silent for `timeout` seconds is lost, and each
    has `start_timeout` seconds to answer at first.
    """

    def __init__(
        self,
        names: str | Iterable[str],
        *,
        python: str | os.PathLike[str] | None = None,
        ssh: Sequence[str | os.PathLike[str]] = ("ssh",),
        timeout: float = 30.0,
        start_timeout: float = 60.0,
    ) -> None:
        self._is_allocation = isinstance(names, str) and names == "slurm"
        self.names = _allocation() if self._is_allocation else _checked(names)
        if len(self.names) > _MAX_HOSTS:
            message = f"{len(self.names)} hosts are more than one process can serve"
            raise RequestError("usage", message, f"Name at most {_MAX_HOSTS}.")
        python = sys.executable if python is None else python
        if not (_is_word(python) and os.fspath(python)[0] != "-"):
            raise RequestError(
                "usage", f"python cannot be {python!r}", "Pass an interpreter's path."
            )
        is_list = isinstance(ssh, Sequence) and not isinstance(ssh, str)
        if not (is_list and ssh and all(map(_is_word, ssh))):
            remedy = 'Pass a list of words, such as ["ssh", "-p", "2222"].'
            raise RequestError("usage", f"ssh cannot be {ssh!r}", remedy)
        self._python, self._ssh = os.fspath(python), [os.fspath(it) for it in ssh]
        self._timeout = _seconds("timeout", timeout)
        self._start_timeout = _seconds("start_timeout", start_timeout)

    def __repr__(self) -> str:
        return f"<Hosts {', '.join(self.names)}, by {'srun' if self._is_allocation else 'ssh'}>"


def _is_word(word: object) -> bool:
    text = os.fspath(word) if isinstance(word, os.PathLike) else word
    return isinstance(text, str) and text != "" and text.isprintable()
