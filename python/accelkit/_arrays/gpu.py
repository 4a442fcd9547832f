"""Arrays on a CUDA or HIP device, of any library that speaks DLPack."""

import ctypes
import importlib
import math
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from accelkit import _native
from accelkit._actors.place import own_host
from accelkit._actors.wire import Parcel
from accelkit._arrays import blocks, leases
from accelkit._arrays.routes import COPIED, Transfer, refuse_on_gpu
from accelkit._errors import RequestError, TransferError
from accelkit._native import Card, Lent, Mark, Part

# A library's module, and for torch the dtype.
Family = Sequence[str]
Element = tuple[int, int, int]
_NUMPY_CODES = {0: "int", 1: "uint", 2: "float", 5: "complex"}
_ML_CODES = {4: "bfloat16", 10: "float8_e4m3fn", 11: "float8_e4m3fnuz", 12: "float8_e5m2"}
_BOOL = 6


class Form(NamedTuple):
    """DLPack's type of element, the shape, and the strides in elements."""

    element: Element
    shape: Sequence[int]
    strides: Sequence[int]

    @property
    def width(self) -> int:
        return (self.element[1] * self.element[2] + 7) // 8

    @property
    def dtype(self) -> str:
        """As NumPy and torch call it."""
        code, bits, _ = self.element
        usual = "bool" if code == _BOOL else f"{_NUMPY_CODES.get(code, f'code{code}_')}{bits}"
        return _ML_CODES.get(code, usual)

    def span(self) -> tuple[int, int]:
        """The bytes before the first element, and the bytes in all."""
        if not math.prod(self.shape):
            return 0, 0
        reaches = [(size - 1) * step for size, step in zip(self.shape, self.strides, strict=True)]
        before = -sum(it for it in reaches if it < 0)
        return before * self.width, (sum(map(abs, reaches)) + 1) * self.width


def device_of(array: Any) -> tuple[int, int] | None:
    try:
        kind, ordinal = array.__dlpack_device__()
    except (AttributeError, BufferError, ValueError):
        return None
    return (int(kind), int(ordinal)) if kind in blocks.KINDS.values() else None


def _on_its_device(array: Any) -> AbstractContextManager[object]:
    """CuPy copies to the current device, and has us wait for that one's stream."""
    device = getattr(array, "device", None)
    is_cupy = any(it.__module__.partition(".")[0] == "cupy" for it in type(array).__mro__)
    return device if is_cupy and device is not None else nullcontext()


def _copy(array: Any) -> Any:
    with _on_its_device(array):
        return array.copy()


def _has_whole_strides(array: Any) -> bool:
    """DLPack counts strides in elements, and CuPy rounds those of a record's field down."""
    width = getattr(array, "itemsize", 1) or 1
    return not any(it % width for it in getattr(array, "strides", ()))


def borrow(array: Any, card: Card) -> tuple[Lent, int, Form]:
    """The library makes the card's stream wait for its own work."""
    with _on_its_device(array):
        lent = Lent(array.__dlpack__(stream=card.stream))
    address, _, *form = lent.layout()
    return lent, address, Form(*form)  # type: ignore[arg-type]


def _locate(array: Any) -> tuple[Card, Lent, int, Form]:
    card = blocks.card_at(device_of(array) or (0, 0))
    return card, *borrow(array, card)


def _family(array: Any) -> Family:
    if space := getattr(array, "__array_namespace__", None):
        return (space().__name__,)
    # A subclass may come from anywhere.
    names = [it.__module__.partition(".")[0] for it in type(array).__mro__]
    return (next((it for it in names if hasattr(sys.modules.get(it), "from_dlpack")), names[0]),)


class _Offer:
    """Memory that is ready for any stream, as a library's `from_dlpack` takes it."""

    def __init__(self, block: blocks.Block, offset: int, form: Form) -> None:
        self.block, self.address, self.form = block, block.address + offset, form

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.block.card.device

    def __dlpack__(self, **_: object) -> object:
        return _native.lend(self.block, (self.address, self.block.card.device, *self.form))


def _wrap(family: Family, block: blocks.Block, offset: int, form: Form) -> Any:
    library = importlib.import_module(family[0])
    array = library.from_dlpack(_Offer(block, offset, form))
    return array.view(getattr(library, family[1])) if family[1:] else array


def share_copy(copy: Any, family: Family, require: bool) -> Any:
    """`copy` is the library's own, and nobody else has it."""
    card, lent, address, form = _locate(copy)
    before, size = form.span()
    card.finish()
    if not size:
        return _wrap(family, blocks.Block(card, address, 0, lent, COPIED), 0, form)
    return _wrap(family, blocks.exported(card, address - before, size, lent, require), before, form)


def opened(lease: Part, family: Family, export: Any, offset: int, form: Any) -> Any:
    block = blocks.imported(lease, blocks.Export(*export))
    return _wrap(family, block, offset, Form(tuple(form[0]), *form[1:]))


def _aliased(
    ready: Part, mark: bytes, lease: Part, family: Family, export: Any, *where: Any
) -> Any:
    if isinstance(own := leases.kept_by(ready), Mark):
        own.wait()
    else:
        blocks.card_named(export[0]).wait_for(mark)
    return opened(lease, family, export, *where)


def alias(array: Any, family: Family, parcel: Parcel) -> Any:
    """Its pickle, or else why it must be staged."""
    parcel.is_personal = True
    card, _lent, address, form = _locate(array)
    block = blocks.around(card.device[0], address) if form.span()[1] else None
    if not block:
        return COPIED.reason
    copy_reason = block.copy_reason_for(parcel.place)
    if copy_reason and block.export and block.export.is_required:
        raise blocks.copy_required(copy_reason)
    if copy_reason or not block.export:
        return copy_reason
    mark, where = card.mark(), (tuple(block.export), address - block.address, tuple(form))
    return _aliased, (leases.keep(mark), mark.handle, block.lease, family, *where)


def _on_host(memory: Part | bytes, before: int, form: Form, transfer: Transfer) -> Any:
    from accelkit._arrays import ndarrays

    dtype = f"ml_dtypes:{form.dtype}" if form.element[0] in _ML_CODES else form.dtype
    strides = [it * form.width for it in form.strides] if form.span()[1] else None
    return ndarrays.view(memory, dtype, form.shape, before, strides, transfer=transfer)


def _staged(memory: Part | bytes, family: Family, source: str, why: str, fields: Any) -> Any:
    form, transfer = Form(*fields), Transfer("staged", why)
    before, size = form.span()
    names = [it for it in own_host().place.split(",") if it.partition("/")[0] in blocks.KINDS]
    if not names:
        return _on_host(memory, before, form, transfer)
    # The same card, or else the same vendor's.
    card = blocks.card_named(max(names, key=lambda it: (it == source, it[:3] == source[:3])))
    owner = card.allocate(size)
    small = ctypes.create_string_buffer(b"" if isinstance(memory, Part) else memory)
    start = memory.address if isinstance(memory, Part) else ctypes.addressof(small)
    card.copy(start, owner.address, size, True)
    return _wrap(
        family, blocks.Block(card, owner.address, size or 1, owner, transfer), before, form
    )


def reduce(array: Any, parcel: Parcel) -> Any:
    if not device_of(array):
        return NotImplemented
    family = _family(array)
    if not _has_whole_strides(array):
        array = _copy(array)
    try:
        why = alias(array, family, parcel)
    except BufferError:
        # DLPack has no name for its elements, so it is left to its own pickling.
        return NotImplemented
    if not isinstance(why, str):
        return why
    card, _lent, address, form = _locate(array)
    before, size = form.span()
    part = parcel.lend(size)
    small = ctypes.create_string_buffer(0 if part else size)
    card.copy(part.address if part else ctypes.addressof(small), address - before, size, False)
    return _staged, (part or small.raw, family, card.name, why, tuple(form))


def copy_to_host(array: Any) -> Any:
    """As a NumPy array."""
    card, _lent, address, form = _locate(array)
    before, size = form.span()
    copy = ctypes.create_string_buffer(size)
    card.copy(ctypes.addressof(copy), address - before, size, False)
    return _on_host(copy.raw, before, form, COPIED)


def block_of(array: Any) -> blocks.Block | None:
    card, _lent, address, _ = _locate(array)
    return blocks.around(card.device[0], address)


def is_shared(array: Any, require: bool) -> bool:
    block = block_of(array)
    if block and block.export and require:
        block.export = block.export._replace(is_required=True)
    return bool(block and block.export)


def share(array: Any, require: bool, read_only: bool = False) -> Any:
    refuse_on_gpu(read_only)
    try:
        if _has_whole_strides(array) and is_shared(array, require):
            return array
        return share_copy(_copy(array), _family(array), require)
    except BufferError as error:
        kind = TransferError if require else RequestError
        message = f"this array cannot be shared: {error}"
        raise kind("unshareable", message, "Share plain numbers.") from error


def transfer_of(array: Any) -> Transfer | None:
    block = block_of(array)
    return block.transfer if block else None


def exportable(array: Any, family: Family = ()) -> tuple[str, Part | None, tuple[Any, ...]] | None:
    card, _lent, address, form = _locate(array)
    if not (block := blocks.around(card.device[0], address)) or not block.export:
        return None
    card.finish()
    return (
        "gpu",
        block.lease,
        (family or _family(array), block.export, address - block.address, form),
    )
