"""Collectives between the processes of one host, on any mix of devices."""

import os
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from accelkit import _native
from accelkit._errors import RequestError
from accelkit._groups.operands import Operand, Stager, is_on, lend, span, wrong
from accelkit._groups.work import Work, seconds_of

DEFAULT_SECONDS = 1800.0
_REDUCTIONS = ("sum", "product", "min", "max", "average", "and", "or", "xor")
_ALIASES = {"prod": "product", "avg": "average", "mean": "average"}
_ALIASES |= {"band": "and", "bor": "or", "bxor": "xor"}
_IN_PLACE = ("all_reduce", "reduce")


def _reduction(op: object) -> str:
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


def _library_gpu(notes: Sequence[str]) -> tuple[int, int] | None:
    """This rank's GPU by DLPack's numbers, if each rank has its own, and one library serves all."""
    gpu = own_gpu()
    if not gpu or gpu[0] == "intel" or not 1 < len(notes) == len(set(notes)):
        return None
    from accelkit._arrays.blocks import KINDS

    return (KINDS[gpu[0]], gpu[1]) if all(it.startswith(f"{gpu[0]}:") for it in notes) else None


class _Unsettled(NamedTuple):
    """An async operation that will write to these addresses of its arrays."""

    work: Work
    spans: list[tuple[int, int]]
    is_on_gpu: bool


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
    if not (isinstance(timeout, int | float | timedelta) and seconds_of(timeout) > 0):
        raise RequestError("usage", f"the timeout cannot be {timeout!r}", "Pass seconds above 0.")
    return _native.Roster(store, name, note, (rank, size), seconds_of(timeout))


class ProcessGroup:
    """All ranks must make the same collective calls in the same order.

    Arrays are changed in place. Where a call takes one for each rank, a single array may stand for
    them, cut into equal parts. With `async_op=True` a call returns a `Work`, and otherwise None.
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
        self._form(gather_roster(store, name, note, rank, size, timeout), rank, options)

    def _form(self, roster: _native.Roster, rank: int, options: Options) -> None:
        notes = [note for _, note in roster.notes()]
        self.rank, self.size, self.options = rank, len(notes), options
        self._has_gpus, self._gpu = any(notes), _library_gpu(notes)
        self._stager = Stager(_native.wants_high_priority(bool(options.is_high_priority_stream)))
        self._group: Any = _native.Group(
            roster, self._stager.is_urgent, self._gpu[0] if self._gpu else None
        )
        self._unsettled: list[_Unsettled] = []
        _groups.add(self)

    @property
    def transport(self) -> Literal["shared-memory", "staged", "nccl", "rccl"]:
        """NCCL or RCCL starts with the first collective in which all ranks pass GPU arrays."""
        if self._gpu and self._group.uses_vendor_library:
            from accelkit._arrays.blocks import KINDS

            return "nccl" if self._gpu[0] == KINDS["nvidia"] else "rccl"
        return "staged" if self._has_gpus else "shared-memory"

    @property
    def priority(self) -> Literal["high", "normal"]:
        """What this rank was really given. On a GPU, that is its stream's priority."""
        stager, gpu = self._stager, own_gpu()
        if gpu and stager.is_urgent and not stager.was_granted():
            if gpu[0] != "intel":
                from accelkit._arrays.blocks import KINDS

                stager.card((KINDS[gpu[0]], gpu[1]))
            elif "torch" in sys.modules:
                stager.torch_stream(f"xpu:{gpu[1]}")
        return "high" if stager.is_urgent and all(stager.was_granted()) else "normal"

    def _card_for(self, arrays: Sequence[Any]) -> _native.Card | None:
        """The card, if the arrays can stay on it."""
        gpu = self._gpu
        if gpu and arrays and self._group.may_use_vendor_library:
            return self._stager.card(gpu) if all(is_on(gpu, it) for it in arrays) else None
        return None

    def _settle(self, arrays: Sequence[Any], is_on_gpu: bool = False) -> None:
        """A collective must see the results of earlier ones on the same memory.

        Those that stay on the GPU do so anyway, since they touch it only in their turn.
        """
        spans = [span(it) for it in arrays]
        for entry in list(self._unsettled):
            work, overlaps = (
                entry.work,
                any(a < d and c < b for a, b in spans for c, d in entry.spans),
            )
            if overlaps and not (is_on_gpu and entry.is_on_gpu):
                work._await_end()
            if work.is_completed() and entry in self._unsettled:
                self._unsettled.remove(entry)

    def _call(
        self,
        kind: str,
        inputs: Any,
        outputs: Any,
        is_async: bool,
        op: object = "sum",
        peer: int | None = None,
        tag: int = 0,
    ) -> Any:
        inputs, outputs, take = _listed(inputs), _listed(outputs), self._stager.take
        # A send must never wait behind a receive, which may itself be waiting for that send.
        is_collective = kind not in ("send", "recv")
        try:
            card = self._card_for([*inputs, *outputs]) if self._gpu and is_collective else None
            if self._unsettled and is_collective:
                self._settle([*inputs, *outputs], card is not None)
            if peer is not None and not (isinstance(peer, int) and 0 <= peer < self.size):
                remedy = f"Choose one from 0 to {self.size - 1}."
                raise RequestError("usage", f"there is no rank {peer!r}", remedy)
            asked = (kind, op if op == "sum" else _reduction(op), peer, tag)
            is_root = kind == "broadcast" and peer == self.rank
            if card:
                read, written = ([lend(it, card) for it in side] for side in (inputs, outputs))
            else:
                read = [take(it, True, False) for it in inputs]
                written = [take(it, is_root or kind in _IN_PLACE, not is_root) for it in outputs]
            operands: list[Operand] = read + written
            element = operands[0].element if operands else ("", 0)
            if odd := [it.element[0] for it in operands if it.element != element]:
                raise wrong(f"{kind} was given both {element[0]} and {odd[0]}")
        except BaseException:
            if is_collective:
                self._group.refuse()
            raise
        buffers = ([it.range for it in read], [it.range for it in written])
        if is_async:
            started = self._group.start(asked, element, buffers, card, operands)
            work, pairs = Work(started, operands, self._group), zip(outputs, written, strict=True)
            late = [span(array) for array, it in pairs if card or it.write_back]
            if late and is_collective:
                self._unsettled.append(_Unsettled(work, late, card is not None))
            return work
        source = self._group.run(asked, element, buffers, card)
        if self._unsettled:
            self._settle(())
        for operand in written:
            if operand.write_back:
                operand.write_back()
        return source if kind == "recv" else None

    def all_reduce(self, array: object, op: object = "sum", *, async_op: bool = False) -> Any:
        """`op` is sum, product, min, max or average; for integers also and, or and xor."""
        if async_op or self._unsettled or not self._group.all_reduce(array, op):
            return self._call("all_reduce", None, [array], async_op, op)
        return None

    def reduce(self, array: object, dst: int, op: object = "sum", *, async_op: bool = False) -> Any:
        """Only the array of `dst` changes."""
        return self._call("reduce", None, [array], async_op, op, dst)

    def broadcast(self, array: object, src: int, *, async_op: bool = False) -> Any:
        return self._call("broadcast", None, [array], async_op, peer=src)

    def all_gather(self, outputs: object, array: object, *, async_op: bool = False) -> Any:
        return self._call("all_gather", [array], outputs, async_op)

    def gather(
        self, array: object, outputs: object = None, dst: int = 0, *, async_op: bool = False
    ) -> Any:
        """Only `dst` needs outputs."""
        return self._call(
            "gather", [array], outputs if dst == self.rank else None, async_op, peer=dst
        )

    def scatter(
        self, array: object, inputs: object = None, src: int = 0, *, async_op: bool = False
    ) -> Any:
        """Only `src` needs inputs."""
        return self._call(
            "scatter", inputs if src == self.rank else None, [array], async_op, peer=src
        )

    def reduce_scatter(
        self, array: object, inputs: object, op: object = "sum", *, async_op: bool = False
    ) -> Any:
        return self._call("reduce_scatter", inputs, [array], async_op, op)

    def all_to_all(self, outputs: object, inputs: object, *, async_op: bool = False) -> Any:
        """As lists, the parts may differ in length."""
        return self._call("all_to_all", inputs, outputs, async_op)

    def send(self, array: object, dst: int, tag: int = 0, *, async_op: bool = False) -> Any:
        """A rank's messages to another arrive in order, and `recv` must give the same tag."""
        return self._call("send", [array], None, async_op, peer=dst, tag=tag)

    def recv(
        self, array: object, src: int | None = None, tag: int = 0, *, async_op: bool = False
    ) -> Any:
        """From any rank, unless `src` names one. Returns the sender's rank."""
        return self._call("recv", None, [array], async_op, peer=src, tag=tag)

    def barrier(self, *, async_op: bool = False) -> Any:
        return self._call("barrier", None, None, async_op)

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

    def __getattr__(self, name: str) -> object:
        raise RequestError("forked", "this group is the parent process's", "Form a new one.")


def _disown() -> None:
    for group in list(_groups):
        group._group, group._unsettled, group._gpu = _Forked(group._group), [], None


_groups: weakref.WeakSet[ProcessGroup] = weakref.WeakSet()
os.register_at_fork(after_in_child=_disown)
