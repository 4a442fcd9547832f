"""What a parent and its agents send each other."""

from typing import Any, NamedTuple

from accelkit._actors.spawning import Options, Ranks
from accelkit._hosts.packing import Sealed


class Plan(NamedTuple):
    """A host's workers. `variables` are those that its first would have if the host were alone."""

    devices: list[dict[str, Any]]
    warning: str | None
    address: str | None
    variables: dict[str, str]


class Job(NamedTuple):
    """`variables` are torchrun's for the whole host. The last four are the parent's own."""

    ranks: Ranks
    variables: dict[str, str]
    options: Options
    setup: Sealed
    path: list[str]
    argv: list[str]
    folder: str
    log_levels: dict[str, int]


class Failure(NamedTuple):
    """A packed exception, with the traceback of the worker that raised it, if one did."""

    packed: bytes
    traceback: str | None
