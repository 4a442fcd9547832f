"""Arrays whose elements the ranks cannot address in order. A group copies them piece by piece."""

import ctypes
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any, Protocol


class Stage(Protocol):
    def copy(self, host: int, address: int, size: int, up: bool) -> None:
        """Between the host's memory and its own bytes from `address` on: to those if `up`."""


def blocks(array: Any, start: int, stop: int) -> Iterator[Any]:
    """Views that hold its elements from `start` to `stop`, in the order of its rows."""
    row = math.prod(array.shape[1:])
    first, last = -(-start // row), stop // row
    if first > last:
        yield from blocks(array[last], start - last * row, stop - last * row)
        return
    if start < first * row:
        yield from blocks(array[first - 1], start - (first - 1) * row, row)
    if first < last:
        yield array[first:last]
    if stop > last * row:
        yield from blocks(array[last], 0, stop - last * row)


def _pairs(array: Any, flat: Any, start: int) -> Iterator[tuple[Any, Any]]:
    """Each block of the array, with the same elements of `flat` in its shape."""
    at = 0
    for block in blocks(array, start, start + len(flat)):
        count = math.prod(block.shape)
        yield block, flat[at : at + count].reshape(block.shape)
        at += count


def _memory(address: int, size: int) -> Any:
    return (ctypes.c_char * size).from_address(address)


class NdarrayStage:
    """Numbers reach the other ranks in the machine's byte order."""

    def __init__(self, array: Any) -> None:
        array, dtype = array.view(sys.modules["numpy"].ndarray)[None], array.dtype
        self.dtype = dtype.newbyteorder("=") if dtype.kind in "iufc" else dtype
        # A piece may end inside such an element.
        if 64 % dtype.itemsize:
            array = array[..., None].view("u1")
            self.dtype = array.dtype
        self.array = array

    def copy(self, host: int, address: int, size: int, up: bool) -> None:
        numpy = sys.modules["numpy"]
        flat = numpy.frombuffer(_memory(host, size), self.dtype)
        for own, theirs in _pairs(self.array, flat, address // self.dtype.itemsize):
            numpy.copyto(*((own, theirs) if up else (theirs, own)))


class TensorStage:
    """A GPU's tensor is copied on `stream`, after the work that was queued for it until now.

    What is read from it is multiplied by `factor`.
    """

    def __init__(self, tensor: Any, stream: Any, factor: complex | None) -> None:
        tensor = tensor.detach()
        self.tensor = tensor.view(-1) if tensor.is_contiguous() else tensor
        self.stream, self.factor = stream, factor
        if stream is not None:
            self.module = getattr(sys.modules["torch"], tensor.device.type)
            self.ready = self.module.current_stream(tensor.device).record_event()

    def copy(self, host: int, address: int, size: int, up: bool) -> None:
        torch, tensor = sys.modules["torch"], self.tensor
        with torch.inference_mode():
            flat = torch.frombuffer(_memory(host, size), dtype=tensor.dtype)
            pairs = _pairs(tensor, flat, address // tensor.element_size())
            copies = (pair if up else pair[::-1] for pair in pairs)
            if self.stream is None:
                for to, source in copies:
                    to.copy_(source)
            else:
                self.stream.wait_event(self.ready)
                with self.module.stream(self.stream):
                    for to, source in copies:
                        to.copy_(source)
                self.stream.synchronize()
            if self.factor is not None and not up:
                flat.mul_(self.factor)


class JoinedStage:
    """Several ranges, one after another."""

    def __init__(self, ranges: Sequence[tuple[int, int, Stage | None]]) -> None:
        self.ranges = ranges

    def copy(self, host: int, address: int, size: int, up: bool) -> None:
        for start, length, stage in self.ranges:
            if (count := min(size, length - address)) > 0:
                own = start + address
                if stage:
                    stage.copy(host, own, count, up)
                else:
                    ctypes.memmove(*((own, host) if up else (host, own)), count)
                host, size = host + count, size - count
            address = max(address - length, 0)
