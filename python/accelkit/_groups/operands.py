"""Arrays as ranges of memory: their own, or a copy in the host's that is written back."""

import ctypes
import math
import mmap
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from accelkit import _native
from accelkit._arrays import kinds
from accelkit._errors import RequestError
from accelkit._native import Card


class Operand(NamedTuple):
    range: tuple[int, int]
    element: tuple[str, int]
    owner: object
    write_back: Callable[[], object] | None = None


def wrong(message: str) -> RequestError:
    remedy = "Pass NumPy arrays, torch tensors, buffers, or contiguous GPU arrays, of one dtype."
    return RequestError("usage", message, remedy)


def span(array: Any) -> tuple[int, int]:
    """Addresses that cover it, to tell whether two arrays may overlap."""
    if kinds.is_tensor(type(array)):
        steps = [it * array.element_size() for it in array.stride()]
        start, shape, width = array.data_ptr(), array.shape, array.element_size()
    elif kinds.is_ndarray(type(array)):
        start, shape, width = array.ctypes.data, array.shape, array.itemsize
        steps = array.strides
    else:
        return 0, sys.maxsize
    reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    return start + sum(min(it, 0) for it in reaches), start + sum(
        max(it, 0) for it in reaches
    ) + width


def _has_memory(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    return (
        is_plain and tensor.layout == torch.strided and not (tensor.is_meta or tensor.is_quantized)
    )


def _is_dense(tensor: Any) -> bool:
    return tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


def _element_of(tensor: Any) -> tuple[str, int]:
    return str(tensor.dtype)[6:], tensor.element_size()


def is_on(device: tuple[int, int], array: Any) -> bool:
    """Whether `lend` can take it, on the card of that device."""
    from accelkit._arrays import gpu

    if kinds.is_tensor(type(array)) and not (
        _has_memory(array) and array.is_cuda and _is_dense(array)
    ):
        return False
    return gpu.device_of(array) == device


def lend(array: Any, card: Card) -> Operand:
    """A GPU array's own memory. The card's stream waits for the work that makes it."""
    from accelkit._arrays import gpu

    if kinds.is_tensor(type(array)):
        from accelkit._arrays import tensors

        # torch lends a tensor only while its device is current.
        with sys.modules["torch"].cuda.device(array.device):
            lent, address, _ = gpu.borrow(tensors.plain(array), card)
        return Operand((address, array.nbytes), _element_of(array), lent)
    lent, address, form = gpu.borrow(array, card)
    size, shape = math.prod(form.shape) * form.width, form.shape
    dense = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    if size and any(n > 1 and a != b for n, a, b in zip(shape, form.strides, dense, strict=True)):
        raise wrong("this GPU array is not contiguous")
    return Operand((address, size), (form.dtype, form.width), lent)


class Stager:
    """It copies from and to GPUs on streams of one priority."""

    def __init__(self, is_urgent: bool) -> None:
        self.is_urgent = is_urgent
        self.cards: dict[tuple[int, int], Card] = {}
        self.streams: dict[str, Any] = {}

    def card(self, device: tuple[int, int]) -> Card:
        return self.cards.get(device) or self.cards.setdefault(device, Card(device, self.is_urgent))

    def torch_stream(self, device: str) -> Any:
        if device not in self.streams:
            module = getattr(sys.modules["torch"], device.partition(":")[0])
            self.streams[device] = module.Stream(device, priority=-int(self.is_urgent))
        return self.streams[device]

    def was_granted(self) -> list[bool]:
        streams = [it.priority < 0 for it in self.streams.values()]
        return [*streams, *(it.is_urgent for it in self.cards.values())]

    def take(self, array: Any, is_read: bool, is_written: bool) -> Operand:
        kind = type(array)
        if kinds.is_tensor(kind):
            return self._tensor(array, is_read, is_written)
        if kinds.is_ndarray(kind):
            return _ndarray(array, is_written)
        if found := _native.plain_buffer(array, is_written):
            view = memoryview(array)
            return Operand(found[:2], (found[2], view.itemsize), view)
        return self._foreign(array, is_read, is_written)

    def _copy(self, to: Any, source: Any, device: Any) -> None:
        module, stream = getattr(sys.modules["torch"], device.type), self.torch_stream(str(device))
        stream.wait_stream(module.current_stream(device))
        with module.stream(stream):
            to.copy_(source, non_blocking=True)
        stream.synchronize()

    def _tensor(self, tensor: Any, is_read: bool, is_written: bool) -> Operand:
        torch, element = sys.modules["torch"], _element_of(tensor)
        if not _has_memory(tensor):
            raise wrong(
                "a sparse, quantised or meta tensor, or one that wraps others, has no memory"
            )
        if tensor.is_cpu and _is_dense(tensor):
            return Operand((tensor.data_ptr(), tensor.nbytes), element, tensor)
        tensor, is_staged = tensor.detach(), not tensor.is_cpu
        host = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=is_staged)

        def copy(to: Any, source: Any) -> None:
            with torch.inference_mode():
                self._copy(to, source, tensor.device) if is_staged else to.copy_(source)

        if is_read:
            copy(host, tensor)
        back = (lambda: copy(tensor, host)) if is_written else None
        return Operand((host.data_ptr(), host.nbytes), element, host, back)

    def _foreign(self, array: Any, is_read: bool, is_written: bool) -> Operand:
        from accelkit._arrays import gpu

        if not (device := gpu.device_of(array)):
            raise wrong(f"a {type(array).__name__} is no {'writable ' * is_written}array")
        card = self.card(device)
        (address, size), element, lent, _ = lend(array, card)
        host = mmap.mmap(-1, size or 1, mmap.MAP_PRIVATE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(host))
        if is_read:
            card.copy(start, address, size, False)
        back = (lambda: card.copy(start, address, size, True)) if is_written else None
        return Operand((start, size), element, (host, lent), back)


def _ndarray(array: Any, is_written: bool) -> Operand:
    numpy, dtype = sys.modules["numpy"], array.dtype
    if dtype.hasobject or (is_written and not array.flags.writeable):
        raise wrong("this array is read-only, or holds Python objects")
    if found := _native.plain_buffer(array, is_written):
        return Operand(found[:2], (found[2], dtype.itemsize), array)
    host = numpy.require(array, dtype.newbyteorder("=") if dtype.kind in "iufc" else dtype, "CA")
    back = (lambda: numpy.copyto(array, host)) if is_written and host is not array else None
    return Operand((host.ctypes.data, host.nbytes), (dtype.name, dtype.itemsize), host, back)
