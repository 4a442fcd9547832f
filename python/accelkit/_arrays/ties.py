"""Keeps tensors that lie in the same memory together when they are copied, as tied weights do.

Memory is copied in spans. A span is the range of a dense tensor, or of several that overlap, and
every tensor within one becomes a view of its copy. So a slice alone never takes its whole storage.
"""

import bisect
from collections import defaultdict
from operator import itemgetter
from typing import Any, NamedTuple

import torch

_WIDEST = 16
_START = itemgetter(0)


class _Span(NamedTuple):
    """In bytes from the start of the storage. `tensor` is dense, and covers it."""

    start: int
    end: int
    tensor: Any


def _extent(tensor: Any) -> tuple[int, int, bool]:
    """Its first byte, the one after its last, and whether it uses each between them once."""
    width, count = tensor.element_size(), tensor.numel()
    start = tensor.storage_offset() * width
    if tensor.is_contiguous():
        return start, start + count * width, True
    last, is_dense = 0, True
    for step, size in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        is_dense = is_dense and (size == 1 or step == last + 1)
        last += (size - 1) * step
    return start, start + (last + 1) * width, is_dense


def view_of(base: Any, dtype: str, offset: int, shape: Any, strides: Any) -> Any:
    """`offset` is in bytes from the start of `base`."""
    kind = getattr(torch, dtype)
    first = (base.storage_offset() * base.element_size() + offset) // kind.itemsize
    empty = torch.empty(0, dtype=kind, device=base.device)
    return empty.set_(base.untyped_storage(), first, shape, strides)


class Ties:
    """Those of one message. If `regroup` returns true after a pass, another pass is needed."""

    def __init__(self) -> None:
        self._first: Any = None
        self._spans: defaultdict[object, list[_Span]] = defaultdict(list)
        # The tensors that were copied although they may overlap others.
        self._loose: defaultdict[object, list[tuple[_Span, bool]]] = defaultdict(list)
        self._is_final = False

    def base_of(self, tensor: Any) -> tuple[Any, int] | None:
        """The tensor that this one is to be a view of, and the offset. None if it is copied."""
        # Most messages have one tensor, which need not be measured.
        if self._first is None:
            self._first = [tensor]
            return None
        if self._first:
            self.base_of(self._first.pop())
        if not tensor.numel() or tensor.is_conj() or tensor.is_neg():
            return None
        key = (tensor.device, tensor.untyped_storage().data_ptr())
        (start, end, is_dense), spans = _extent(tensor), self._spans[key]
        at = bisect.bisect(spans, start, key=_START)
        if at and end <= (span := spans[at - 1]).end:
            if span.tensor is tensor:
                return None
            if (start - span.start) % tensor.element_size() == 0:
                return span.tensor, start - span.start
        overlaps = (at and start < spans[at - 1].end) or (at < len(spans) and spans[at].start < end)
        if is_dense and not overlaps:
            spans.insert(at, _Span(start, end, tensor))
        else:
            self._loose[key].append((_Span(start, end, tensor), is_dense))
        return None

    def regroup(self) -> bool:
        if self._is_final:
            return False
        self._is_final, is_needed = True, False
        for key, loose in self._loose.items():
            spans = self._spans[key] = _merged(
                [*self._spans[key], *(span for span, is_dense in loose if is_dense)]
            )
            for span, is_dense in loose:
                at = bisect.bisect(spans, span.start, key=_START)
                is_needed = is_needed or is_dense or bool(at and span.end <= spans[at - 1].end)
        return is_needed


def _merged(spans: list[_Span]) -> list[_Span]:
    merged: list[_Span] = []
    for span in sorted(spans, key=_START):
        if not merged or merged[-1].end <= span.start:
            merged.append(span)
            continue
        before = merged.pop()
        # Each tensor's elements must stay aligned in the copy.
        start, end = before.start - before.start % _WIDEST, max(before.end, span.end)
        if merged and start < merged[-1].end:
            start = before.start
        empty = torch.empty(0, dtype=torch.uint8, device=span.tensor.device)
        whole = empty.set_(span.tensor.untyped_storage(), start, (end - start,), (1,))
        merged.append(_Span(start, end, whole))
    return merged
