"""Chooses how a group under torch moves its data."""

from collections.abc import Sequence
from typing import Literal

Transport = Literal["shared-memory", "staged", "nccl", "rccl", "xccl", "gloo"]


def choose(ranks: Sequence[tuple[str, str]]) -> Transport:
    """Each rank gives its host, and its GPU as `library vendor identity` or nothing."""
    kinds = {tuple(note.split()[:2]) for _, note in ranks}
    library = next(iter(kinds))[:1]
    # The vendors' libraries refuse two ranks on one GPU.
    if len(kinds) == 1 and len(set(ranks)) == len(ranks) and library in (("nccl",), ("xccl",)):
        return "nccl" if library == ("nccl",) else "xccl"
    if len({host for host, _ in ranks}) > 1:
        return "gloo"
    return "staged" if any(kinds) else "shared-memory"
