"""torch's Gloo as the network between a group's hosts."""

import ctypes
import logging
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

# Gloo closes every connection when a wait times out, so the group keeps the time itself.
_FOR_EVER = timedelta(days=3650)
_UNUSED_TAG = 99

Transfer = tuple[int, int, int]
"""A rank, an address and a count of bytes."""


class _TorchStore(dist.Store):  # type: ignore[misc]
    """Any store with `set`, `get`, `check` and `add`, as torch takes it."""

    def __init__(self, store: Any, timeout: timedelta) -> None:
        super().__init__()
        self._store, self._limit = store, timeout
        self.set, self.check, self.add = store.set, store.check, store.add

    def get(self, key: str) -> Any:
        self.wait([key])
        return self._store.get(key)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        deadline = time.monotonic() + (timeout or self._limit).total_seconds()
        while not self._store.check(keys):
            if time.monotonic() > deadline:
                raise TimeoutError(f"no rank has set {keys} in the store")
            time.sleep(0.005)


def _view(address: int, size: int) -> list[Any]:
    if not size:
        return [torch.empty(0, dtype=torch.uint8, device="cpu")]
    return [torch.frombuffer((ctypes.c_char * size).from_address(address), dtype=torch.uint8)]


class GlooNetwork:
    def __init__(self, store: Any, prefix: str, rank: int, size: int, timeout: timedelta) -> None:
        self._store = store if isinstance(store, dist.Store) else _TorchStore(store, timeout)
        own = dist.PrefixStore(f"{prefix}/gloo", self._store)
        self._gloo: Any = dist.ProcessGroupGloo(own, rank, size, timeout)
        # Dropping a transfer that has begun would stall its connection, and the notes behind it.
        self._abandoned: list[object] = []

    def exchange(self, tag: int, sends: Sequence[Transfer], receives: Sequence[Transfer]) -> None:
        gloo, works = self._gloo, []
        if gloo is None:
            raise RuntimeError("the group was closed")
        try:
            for start, transfers in ((gloo.recv, receives), (gloo.send, sends)):
                for rank, address, size in transfers:
                    works.append(start(_view(address, size), rank, tag))
            for work in works:
                work.wait(_FOR_EVER)
        except BaseException:
            self._abandoned += works
            raise

    def break_off(self) -> None:
        """Gloo's own `abort` leaves its waits waiting, but a timeout ends them all."""
        gloo, self._gloo = self._gloo, None
        try:
            if gloo is not None:
                gloo.recv_anysource(_view(0, 0), _UNUSED_TAG).wait(timedelta(milliseconds=1))
        except RuntimeError as error:
            logging.getLogger("accelkit").debug("Gloo's connections are closed: %s", error)
