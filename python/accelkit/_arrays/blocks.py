"""GPU memory that `share` made or that has arrived, and mapping it in another process."""

import bisect
import os
import threading
import weakref
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from accelkit import _native
from accelkit._actors.place import own_host
from accelkit._arrays import leases
from accelkit._arrays.routes import COPIED, OTHER_HOST, SANDBOX, Transfer
from accelkit._errors import TransferError
from accelkit._native import Card, CardMemory, Part
from accelkit._system import IS_WINDOWS

# DLPack's numbers.
KINDS = {"nvidia": 2, "amd": 10}
BY_IPC = Transfer("shared", "it is in GPU memory that every holder maps")
_PART = "MIG instances and partitions cannot share memory"


@cache
def card_at(device: tuple[int, int]) -> Card:
    return Card(device, False)


def card_named(name: str) -> Card:
    vendor, _, identity = name.partition("/")
    if identity == "part":
        return card_at((KINDS[vendor], int(os.environ.get("ACCELKIT_DEVICE_ORDINAL", "0"))))
    names = _native.card_names(KINDS[vendor])
    if name not in names:
        remedy = "Do not change the device masks after the process starts."
        raise TransferError("wrong-device", f"this process does not see the GPU {name}", remedy)
    return card_at((KINDS[vendor], names.index(name)))


class Export(NamedTuple):
    """A caching allocator puts many tensors into one allocation, which is what has a handle."""

    card: str
    handle: str
    offset: int
    size: int
    is_required: bool


class Block:
    """Arrays that lie in it keep it alive. Without an `export`, `copy_reason` says why."""

    def __init__(self, card: Card, address: int, size: int, owner: object, how: Transfer) -> None:
        self.card, self.address, self.size, self.owner = card, address, size, owner
        self.transfer, self.copy_reason = how, COPIED.reason
        self.export: Export | None = None
        self.lease: Part | None = None
        self.process = os.getpid()
        with _lock:
            if len(_starts) > 2 * len(_by_address) + 64:
                _starts[:] = sorted(_by_address)
            bisect.insort(_starts, (card.device[0], address))
            _by_address[card.device[0], address] = self

    def __del__(self) -> None:
        # The exporter may use the memory again as soon as we let go.
        if self.export and isinstance(self.owner, CardMemory) and self.process == os.getpid():
            with suppress(TransferError):
                self.card.synchronize()
        self.owner = None

    def copy_reason_for(self, place: str) -> str | None:
        """Why a process that takes tensors there cannot map it."""
        if not self.export:
            return self.copy_reason
        if place == SANDBOX:
            return "the receiver is sandboxed, and would map all the tensors of its allocation"
        if place == OTHER_HOST:
            return "the receiver is on another host"
        names, vendor = place.split(","), self.card.name.partition("/")[0]
        if self.card.name in names:
            return None
        if f"{vendor}/part" in names:
            return _PART
        if vendor in place:
            return "the receiver is on another GPU"
        return "the receiver's GPU is another vendor's" if place else "the receiver has no GPU"


_lock = threading.RLock()
_starts: list[tuple[int, int]] = []
_by_address: weakref.WeakValueDictionary[tuple[int, int], Block] = weakref.WeakValueDictionary()
_by_lease: weakref.WeakValueDictionary[int, Block] = weakref.WeakValueDictionary()
# A process may map an allocation only once.
_mapped: weakref.WeakValueDictionary[str, CardMemory] = weakref.WeakValueDictionary()


def around(kind: int, address: int) -> Block | None:
    with _lock:
        while at := bisect.bisect(_starts, (kind, address)):
            if block := _by_address.get(_starts[at - 1]):
                is_inside = block.card.device[0] == kind and address < block.address + block.size
                return block if is_inside else None
            del _starts[at - 1]
    return None


def copy_required(copy_reason: str) -> TransferError:
    message = f"the tensor can only be sent as a copy, because {copy_reason}"
    return TransferError("copy-needed", message, "Share it without `require`, or on that device.")


def exported(card: Card, address: int, size: int, owner: object, require: bool) -> Block:
    block, place = Block(card, address, size, owner, BY_IPC), own_host().place
    try:
        if card.name not in place and f"{card.name.partition('/')[0]}/part" in place:
            block.copy_reason = _PART
        else:
            handle, offset = card.export(address)
            block.lease = leases.keep((address, owner))
            block.export = Export(card.name, handle.hex(), offset, size, require)
            _by_lease[block.lease.id] = block
            return block
    except TransferError as error:
        block.copy_reason = f"its allocator cannot export it ({error.message})"
    except OSError as error:
        cause = "Windows does not tell of them" if IS_WINDOWS else "see fs.inotify's limits"
        block.copy_reason = f"its holders cannot be counted: {cause} ({error})"
    if require:
        raise copy_required(block.copy_reason)
    block.transfer = Transfer("staged", block.copy_reason)
    return block


def imported(lease: Part, export: Export) -> Block:
    with _lock:
        if block := _by_lease.get(lease.id):
            return block
        card, own = card_named(export.card), leases.kept_by(lease)
        if isinstance(own, tuple):
            address, owner = own
        else:
            owner = _mapped.get(export.handle) or card.open(bytes.fromhex(export.handle))
            address, _mapped[export.handle] = owner.address + export.offset, owner
        block = _by_lease[lease.id] = Block(card, address, export.size, owner, BY_IPC)
        block.lease, block.export = lease, export
        return block
