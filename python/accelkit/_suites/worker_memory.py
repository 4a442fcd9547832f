"""What a worker costs in memory: alone, with a copy of a large tensor, and with a shared one."""

import time
from typing import Any

import accelkit as ak
from accelkit._native import footprint
from accelkit._suites import tensors
from accelkit._suites.session import Session, Skipped, demand, figure
from accelkit._system import IS_WINDOWS

_MIB = 1 << 20
# What a worker may take before any tensor: an interpreter, a library and a GPU's context.
_WORKER_BYTES = {False: 64 * _MIB, True: 768 * _MIB}
# By then the sender no longer maps the memory that it lent for a copy.
_SETTLE_SECONDS = 1.7


class Holder:
    def hold(self, array: Any, size: int) -> tuple[int, ak.Transfer | None]:
        self.array = array
        return tensors.checksum(array, size), ak.transfer_of(array)


def _host_figure(pids: list[int]) -> dict[str, object]:
    found = [it for pid in pids if (it := footprint(pid))]
    if len(found) < len(pids):
        raise Skipped("the system does not say how much memory a worker holds")
    return figure("MiB", [size / _MIB for _, size in found], figure=found[0][0])


def _measure(session: Session, device: ak.Device, count: int, size: int, transfer: str) -> None:
    copies = count if transfer == "copied" else 1
    session.need_room(size, copies + 2 + count * _WORKER_BYTES[device.gpu] // max(size, _MIB))
    array = tensors.filled(device, size, session.request.seed)
    array = ak.share(array) if transfer == "shared" else array
    expected, before = tensors.checksum(array, size), ak.resolve(device).memory_used_bytes
    with ak.spawn(device, processes=count) as workers:
        holders = workers.start(Holder)
        for total, (route, reason) in holders.hold(array, size).result():
            demand(total, expected, "the tensor that arrived")
            if transfer == "shared" and route != "shared":
                raise Skipped(reason)
        time.sleep(_SETTLE_SECONDS if transfer == "copied" else 0)
        figures = [_host_figure(workers.pids)]
        after = ak.resolve(device).memory_used_bytes
    # A working set counts shared pages in full, so only the whole machine shows what sharing saves.
    if (device.gpu or IS_WINDOWS) and before is not None and after is not None:
        figures.append(figure("MiB", [max(after - before, 0) / count / _MIB], figure="device"))
    session.report(tensors.library_for(device), count, *figures)


def run(session: Session) -> None:
    device, quick = ak.resolve(session.request.devices[0]), session.request.quick
    large = min((16 if quick else 256) * _MIB, session.request.largest_bytes or 1 << 40) // 4 * 4
    if device.gpu and device.memory_used_bytes is None:
        with session.case(figure="device"):
            raise Skipped("the device does not say how much memory is used")
    for count in (1, 4) if quick else (1, 2, 5, 10, 20):
        for transfer, size in [("tiny", 4), ("copied", large), ("shared", large)]:
            with session.case(operation=transfer, bytes=size, workers=count):
                _measure(session, device, count, size, transfer)
