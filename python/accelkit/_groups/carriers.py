"""Chooses the library that carries a group between its hosts."""

import importlib.util
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from accelkit import _native
from accelkit._errors import CollectiveError
from accelkit._groups.operands import Stager


class Carrier(NamedTuple):
    name: Literal["gloo", "nccl", "rccl"]
    network: object = None
    gpu_kind: int | None = None
    card: _native.Card | None = None


def _has_gloo() -> bool:
    if not importlib.util.find_spec("torch"):
        return False
    distributed = getattr(__import__("torch"), "distributed", None)
    return bool(distributed and distributed.is_available() and distributed.is_gloo_available())


def choose_carrier(
    store: Any,
    roster: _native.Roster,
    place: tuple[int, int],
    seconds: float,
    stager: Stager,
    gpu: tuple[int, int] | None,
) -> Carrier:
    """Gloo if every rank has it, and otherwise the library of the leaders' GPUs."""

    def offers(name: str, own: str) -> list[str]:
        gathered = _native.Roster(store, f"{roster.prefix}/{name}", own, place, seconds)
        return [note for _, note in gathered.notes()]

    has_gloo = offers("has gloo", "gloo" * _has_gloo())
    if all(has_gloo):
        from accelkit._groups.gloo import GlooNetwork

        limit = timedelta(seconds=min(seconds, 1e9))
        return Carrier("gloo", GlooNetwork(store, roster.prefix, *place, limit))

    hosts = [host for host, _ in roster.notes()]
    leaders = sorted({host: rank for rank, host in reversed(list(enumerate(hosts)))}.values())
    card = stager.card(gpu) if gpu and place[0] in leaders else None
    offered = offers("library", (card and _native.vendor_library(card)) or "")
    if len(shared := {offered[it] for it in leaders}) == 1 and "" not in shared:
        name: Literal["nccl", "rccl"] = "nccl" if "nccl" in shared else "rccl"
        from accelkit._arrays.blocks import KINDS

        return Carrier(name, None, KINDS["nvidia" if name == "nccl" else "amd"], card)

    far = [rank for rank, host in enumerate(hosts) if host != hosts[0]]
    lacking = [rank for rank, it in enumerate(has_gloo) if not it]
    error = CollectiveError(
        "other-host",
        f"ranks {far} run on another host, in another container or as another user, "
        f"and ranks {lacking} have no library that reaches it",
        "Install torch, for its Gloo, on every host. Or give each host's first rank a GPU of one "
        "vendor, and install NCCL (nvidia-nccl-cu12 or nvidia-nccl-cu13) or RCCL.",
    )
    error.ranks = far
    raise error
