"""Arrays as ranges of memory: the host's own, or a stage's."""

import math
import sys
from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple

from accelkit import _native
from accelkit._arrays import kinds
from accelkit._errors import RequestError
from accelkit._groups.stages import JoinedStage, NdarrayStage, Stage, TensorStage
from accelkit._native import Card


class Operand(NamedTuple):
    range: tuple[int, int, Stage | None]
    element: tuple[str, int]
    owner: object


def wrong(message: str) -> RequestError:
    remedy = "Pass NumPy arrays, torch tensors, buffers, or contiguous GPU arrays, of one dtype."
    return RequestError("usage", message, remedy)


@cache
def _is_plain(kind: Any, layout: object) -> bool:
    torch = sys.modules["torch"]
    return kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__ and layout == torch.strided


def _has_memory(tensor: Any) -> bool:
    kind: Any = type(tensor)
    return _is_plain(kind, tensor.layout) and not (tensor.is_meta or tensor.is_quantized)


def _is_dense(tensor: Any) -> bool:
    return tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())


@cache
def _element_of(dtype: Any) -> tuple[str, int]:
    return str(dtype)[6:], dtype.itemsize


def plain_tensor(tensor: Any) -> Operand | None:
    """A tensor's own memory, if that is the host's and in one piece."""
    if tensor.is_cpu and _has_memory(tensor) and _is_dense(tensor):
        return Operand((tensor.data_ptr(), tensor.nbytes, None), _element_of(tensor.dtype), tensor)
    return None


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
        return Operand((address, array.nbytes, None), _element_of(array.dtype), lent)
    lent, address, form = gpu.borrow(array, card)
    size, shape = math.prod(form.shape) * form.width, form.shape
    dense = [math.prod(shape[at + 1 :]) for at in range(len(shape))]
    if size and any(n > 1 and a != b for n, a, b in zip(shape, form.strides, dense, strict=True)):
        raise wrong("this GPU array is not contiguous")
    return Operand((address, size, None), (form.dtype, form.width), lent)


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

    def take(self, array: Any, is_written: bool) -> Operand:
        kind = type(array)
        if kinds.is_tensor(kind):
            return plain_tensor(array) or self.scaled(array, None)
        if kind is Operand:
            return array  # type: ignore[no-any-return]
        if kinds.is_ndarray(kind):
            return _ndarray(array, is_written)
        if found := _native.plain_buffer(array, is_written):
            view = memoryview(array)
            return Operand((*found[:2], None), (found[2], view.itemsize), view)
        return self._foreign(array, is_written)

    def scaled(self, tensor: Any, factor: float | None) -> Operand:
        """A tensor that is staged, and multiplied as it is read."""
        if not _has_memory(tensor):
            raise wrong(
                "a sparse, quantised or meta tensor, or one that wraps others, has no memory"
            )
        if factor is not None and not (tensor.is_floating_point() or tensor.is_complex()):
            if factor != int(factor) or tensor.dtype is sys.modules["torch"].bool:
                raise wrong(f"a tensor of {tensor.dtype} cannot be multiplied by {factor}")
            factor = int(factor)
        stream = None if tensor.is_cpu else self.torch_stream(str(tensor.device))
        stage = TensorStage(tensor, stream, factor)
        return Operand((0, tensor.nbytes, stage), _element_of(tensor.dtype), tensor)

    def joined(self, arrays: Sequence[Any]) -> list[Operand]:
        """One operand for each run of arrays that have the same dtype."""
        found = []
        for element, run in groupby((self.take(it, True) for it in arrays), lambda it: it.element):
            parts = list(run)
            stage, size = JoinedStage([it.range for it in parts]), sum(it.range[1] for it in parts)
            found.append(Operand((0, size, stage), element, parts))
        return found

    def _foreign(self, array: Any, is_written: bool) -> Operand:
        from accelkit._arrays import gpu

        if not (device := gpu.device_of(array)):
            raise wrong(f"a {type(array).__name__} is no {'writable ' * is_written}array")
        lent = lend(array, card := self.card(device))
        return lent._replace(range=(*lent.range[:2], card))


def _ndarray(array: Any, is_written: bool) -> Operand:
    dtype = array.dtype
    if dtype.hasobject or (is_written and not array.flags.writeable):
        raise wrong("this array is read-only, or holds Python objects")
    if found := _native.plain_buffer(array, is_written):
        return Operand((*found[:2], None), (found[2], dtype.itemsize), array)
    is_dense = array.flags.c_contiguous and array.flags.aligned
    if not array.nbytes or (is_dense and (dtype.isnative or dtype.kind not in "iufc")):
        place: tuple[int, int, Stage | None] = array.ctypes.data, array.nbytes, None
    else:
        place = 0, array.nbytes, NdarrayStage(array)
    return Operand(place, (dtype.name, dtype.itemsize), array)
