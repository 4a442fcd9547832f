"""Collectives between processes, on any mix of devices and hosts."""

import atexit
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from accelkit import _native
from accelkit._errors import RequestError
from accelkit._groups.carriers import choose_carrier
from accelkit._groups.operands import Stager, is_on, lend, wrong
from accelkit._groups.work import Work, seconds_of
from accelkit._system import after_fork

Timeout = float | timedelta | None

DEFAULT_SECONDS = 1800.0
_REDUCTIONS = ("sum", "product", "min", "max", "average", "and", "or", "xor")
_ALIASES = {"prod": "product", "avg": "average", "mean": "average"}
_ALIASES |= {"band": "and", "bor": "or", "bxor": "xor"}


def reduction_of(op: object) -> str:
    """A name, or one of torch's `ReduceOp`s."""
    name = str(op if isinstance(op, str) else getattr(getattr(op, "op", op), "name", op)).lower()
    if (name := _ALIASES.get(name, name)) not in _REDUCTIONS:
        raise RequestError("usage", f"{name!r} is no reduction", f"Choose from {_REDUCTIONS}.")
    return name


def _listed(arrays: Any) -> Sequence[Any]:
    return () if arrays is None else arrays if isinstance(arrays, list | tuple) else (arrays,)


def own_gpu() -> tuple[str, int] | None:
    """The vendor and the ordinal of the GPU that this process was given."""
    vendor = os.environ.get("ACCELKIT_DEVICE", "").partition(":")[0]
    ordinal = int(os.environ.get("ACCELKIT_DEVICE_ORDINAL", "0"))
    return (vendor, ordinal) if vendor in ("nvidia", "amd", "intel") else None


def _own_card() -> tuple[int, int] | None:
    """This rank's GPU by DLPack's numbers, if it is NVIDIA's or AMD's."""
    if not (gpu := own_gpu()) or gpu[0] == "intel":
        return None
    from accelkit._arrays.blocks import KINDS

    return KINDS[gpu[0]], gpu[1]


def _library_gpu(ranks: Sequence[tuple[str, str]]) -> tuple[int, int] | None:
    """This rank's GPU, if each rank has its own, and one library serves all."""
    if not (gpu := own_gpu()) or not 1 < len(ranks) == len(set(ranks)):
        return None
    return _own_card() if all(note.startswith(f"{gpu[0]}:") for _, note in ranks) else None


def _checked_seconds(timeout: object) -> float:
    if not (isinstance(timeout, int | float | timedelta) and seconds_of(timeout) > 0):
        raise RequestError("usage", f"the timeout cannot be {timeout!r}", "Pass seconds above 0.")
    return seconds_of(timeout)


def gather_roster(
    store: object, name: str, note: str, rank: int, size: int, timeout: float | timedelta
) -> _native.Roster:
    if not all(hasattr(store, it) for it in ("set", "get", "check", "add")):
        raise RequestError(
            "usage", f"{store!r} is no store", "Pass a FileStore, or one of torch's."
        )
    if not (isinstance(rank, int) and isinstance(size, int) and 0 <= rank < size <= 2**20):
        remedy = "Count ranks from 0."
        raise RequestError("usage", f"there is no rank {rank!r} among {size!r}", remedy)
    return _native.Roster(store, name, note, (rank, size), _checked_seconds(timeout))


class ProcessGroup:
    """All ranks must make the same collective calls in the same order.

    Arrays are changed in place. Where a call takes one for each rank, a single array may stand for
    them, cut into equal parts. With `async_op=True` a call returns a `Work`, and otherwise None.
    A call's `timeout` stands in for the group's.
    """

    @dataclass
    class Options:
        """`timeout` bounds each wait for other ranks. It defaults to 30 minutes, or to torch's.

        If any rank clears `use_vendor_library`, GPU arrays never go to NCCL or RCCL.
        """

        is_high_priority_stream: bool = False
        timeout: float | timedelta | None = None
        use_vendor_library: bool = True

    def __init__(
        self, store: object, rank: int, size: int, options: Options | None = None, *, name: str = ""
    ) -> None:
        """Waits for all ranks. On one store, groups of different ranks need different names."""
        options = options or self.Options()
        timeout = DEFAULT_SECONDS if options.timeout is None else options.timeout
        note = "gpu" if own_gpu() else ""
        # The options may also be torch's.
        if note and getattr(options, "use_vendor_library", True):
            note = os.environ["ACCELKIT_DEVICE"]
        self._form(store, gather_roster(store, name, note, rank, size, timeout), rank, options)

    @classmethod
    def _of(
        cls, store: object, roster: _native.Roster, rank: int, options: Options
    ) -> "ProcessGroup":
        (group := cls.__new__(cls))._form(store, roster, rank, options)
        return group

    def _form(self, store: object, roster: _native.Roster, rank: int, options: Options) -> None:
        ranks = roster.notes()
        self.rank, self.size, self.options = rank, len(ranks), options
        self._has_gpus, self._gpu = any(note for _, note in ranks), _library_gpu(ranks)
        self._stager = Stager(_native.wants_high_priority(bool(options.is_high_priority_stream)))
        self._carrier, between_hosts = None, None
        if len({host for host, _ in ranks}) > 1:
            seconds = seconds_of(options.timeout or DEFAULT_SECONDS)
            card = _own_card() if getattr(options, "use_vendor_library", True) else None
            carrier = choose_carrier(store, roster, (rank, self.size), seconds, self._stager, card)
            self._carrier, between_hosts = carrier.name, (store, *carrier[1:])
            # Two communicators that work on one GPU at once can deadlock.
            self._gpu = self._gpu if carrier.network else None
        kind = self._gpu[0] if self._gpu else None
        self._group: Any = _native.Group(roster, self._stager.is_urgent, kind, between_hosts)
        _groups.add(self)
        if between_hosts:
            _between_hosts.add(self._group)

    @property
    def transport(self) -> Literal["shared-memory", "staged", "nccl", "rccl", "gloo"]:
        """NCCL or RCCL starts with the first collective in which all ranks pass GPU arrays.

        Until then, a group that spans hosts gives the library that joins those.
        """
        if self._gpu and self._group.uses_vendor_library:
            from accelkit._arrays.blocks import KINDS

            return "nccl" if self._gpu[0] == KINDS["nvidia"] else "rccl"
        return self._carrier or ("staged" if self._has_gpus else "shared-memory")

    @property
    def priority(self) -> Literal["high", "normal"]:
        """What this rank was really given. On a GPU, that is its stream's priority."""
        stager, gpu = self._stager, own_gpu()
        if gpu and stager.is_urgent and not stager.was_granted():
            if card := _own_card():
                stager.card(card)
            elif "torch" in sys.modules:
                stager.torch_stream(f"xpu:{gpu[1]}")
        return "high" if stager.is_urgent and all(stager.was_granted()) else "normal"

    def _card_for(self, arrays: Sequence[Any]) -> _native.Card | None:
        """The card, if the arrays can stay on it."""
        gpu = self._gpu
        if gpu and arrays and self._group.may_use_vendor_library:
            return self._stager.card(gpu) if all(is_on(gpu, it) for it in arrays) else None
        return None

    def set_timeout(self, timeout: float | timedelta) -> None:
        """It holds for this rank's waits, even those that have begun."""
        self._group.set_timeout(_checked_seconds(timeout))

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """A collective whose arguments turn out wrong here then fails on the other ranks too."""
        try:
            yield
        except BaseException:
            self._group.refuse()
            raise

    def _call(
        self,
        kind: str,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        is_async: bool,
        timeout: Timeout,
        op: object = "sum",
        peer: int | None = None,
        tag: int = 0,
    ) -> Any:
        is_collective, take = kind not in ("send", "recv"), self._stager.take
        try:
            card = self._card_for([*inputs, *outputs]) if self._gpu and is_collective else None
            if peer is not None and not (isinstance(peer, int) and 0 <= peer < self.size):
                remedy = f"Choose one from 0 to {self.size - 1}."
                raise RequestError("usage", f"there is no rank {peer!r}", remedy)
            seconds = None if timeout is None else _checked_seconds(timeout)
            asked = (kind, op if op == "sum" else reduction_of(op), peer, tag, seconds)
            is_written = kind != "broadcast" or peer != self.rank
            operands, ranges = [], ([], [])  # type: ignore[var-annotated]
            for side, arrays in enumerate((inputs, outputs)):
                for array in arrays:
                    operand = lend(array, card) if card else take(array, is_written and side > 0)
                    if operands and operand.element != operands[0].element:
                        first, other = operands[0].element[0], operand.element[0]
                        raise wrong(f"{kind} was given both {first} and {other}")
                    operands.append(operand)
                    ranges[side].append(operand.range)
        except BaseException:
            if is_collective:
                self._group.refuse()
            raise
        element = operands[0].element if operands else ("", 0)
        if is_async:
            return Work(self._group.start(asked, element, ranges, card, operands), self._group)
        source = self._group.run(asked, element, ranges, card)
        return source if kind == "recv" else None

    def all_reduce(
        self, array: object, op: object = "sum", *, async_op: bool = False, timeout: Timeout = None
    ) -> Any:
        """`op` is sum, product, min, max or average; for integers also and, or and xor."""
        if async_op or timeout is not None or not self._group.all_reduce(array, op):
            return self._call("all_reduce", (), [array], async_op, timeout, op)
        return None

    def reduce(
        self,
        array: object,
        dst: int,
        op: object = "sum",
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        """Only the array of `dst` changes."""
        return self._call("reduce", (), [array], async_op, timeout, op, dst)

    def broadcast(
        self, array: object, src: int, *, async_op: bool = False, timeout: Timeout = None
    ) -> Any:
        return self._call("broadcast", (), [array], async_op, timeout, peer=src)

    def all_gather(
        self, outputs: object, array: object, *, async_op: bool = False, timeout: Timeout = None
    ) -> Any:
        return self._call("all_gather", [array], _listed(outputs), async_op, timeout)

    def gather(
        self,
        array: object,
        outputs: object = None,
        dst: int = 0,
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        """Only `dst` needs outputs."""
        wanted = _listed(outputs) if dst == self.rank else ()
        return self._call("gather", [array], wanted, async_op, timeout, peer=dst)

    def scatter(
        self,
        array: object,
        inputs: object = None,
        src: int = 0,
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        """Only `src` needs inputs."""
        given = _listed(inputs) if src == self.rank else ()
        return self._call("scatter", given, [array], async_op, timeout, peer=src)

    def reduce_scatter(
        self,
        array: object,
        inputs: object,
        op: object = "sum",
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        return self._call("reduce_scatter", _listed(inputs), [array], async_op, timeout, op)

    def all_to_all(
        self, outputs: object, inputs: object, *, async_op: bool = False, timeout: Timeout = None
    ) -> Any:
        """As lists, the parts may differ in length."""
        return self._call("all_to_all", _listed(inputs), _listed(outputs), async_op, timeout)

    def send(
        self,
        array: object,
        dst: int,
        tag: int = 0,
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        """A rank's messages to another that have one tag arrive in order."""
        return self._call("send", [array], (), async_op, timeout, peer=dst, tag=tag)

    def recv(
        self,
        array: object,
        src: int | None = None,
        tag: int = 0,
        *,
        async_op: bool = False,
        timeout: Timeout = None,
    ) -> Any:
        """The first message with this tag, from `src` or else any rank. Returns the sender."""
        return self._call("recv", (), [array], async_op, timeout, peer=src, tag=tag)

    def barrier(self, *, async_op: bool = False, timeout: Timeout = None) -> Any:
        return self._call("barrier", (), (), async_op, timeout)

    def close(self) -> None:
        """Unfinished operations fail, here and on the ranks that wait for this one."""
        self._group.close()

    def __enter__(self) -> "ProcessGroup":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<ProcessGroup rank {self.rank} of {self.size}, {self.transport}>"


class _Forked:
    def __init__(self, group: object) -> None:
        self.group = group

    def close(self) -> None:
        """It stays open for the parent."""

    drain = close

    def __getattr__(self, name: str) -> object:
        raise RequestError("forked", "this group is the parent process's", "Form a new one.")


def _disown() -> None:
    _native.forget_callbacks()
    _between_hosts.clear()
    for group in list(_groups):
        group._group, group._gpu = _Forked(group._group), None


@atexit.register
def _end_threads() -> None:
    """Threads that wait inside Gloo must be out of it before the interpreter ends."""
    for group in list(_between_hosts):
        group.close()
    _native.bar_callbacks()


_groups: weakref.WeakSet[ProcessGroup] = weakref.WeakSet()
_between_hosts: weakref.WeakSet[_native.Group] = weakref.WeakSet()
after_fork(_disown)
