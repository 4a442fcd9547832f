"""A sweep of each collective over sizes, with one rank on each device and at least two."""

import array
import tempfile
import time
from collections.abc import Iterable
from typing import Any

import accelkit as ak
from accelkit._suites import tensors
from accelkit._suites.session import Session, demand, figure

_SIZES = (8, 64, 512, 4 << 10, 32 << 10, 256 << 10, 2 << 20, 16 << 20, 64 << 20)
_QUICK_SIZES = (8, 4 << 10, 2 << 20)
# A prime, so that data in the wrong place does not look right.
_PERIOD = 251
_MAX_ROUNDS = 20_000


def bus_factor(operation: str, ranks: int) -> float:
    """As nccl-tests defines it: the share of the data that each rank's link must carry."""
    others = (ranks - 1) / ranks
    return {"all_reduce": 2 * others, "broadcast": 1, "reduce": 1}.get(operation, others)


def _summed(ranks: Iterable[int], turn: int, start: int, count: int) -> bytes:
    """A stretch of the sum of these ranks' inputs. Small whole numbers add exactly."""
    ranks = list(ranks)
    tile = [sum((start + at + 7 * it) % _PERIOD + turn for it in ranks) for at in range(_PERIOD)]
    return (array.array("f", tile).tobytes() * (count // _PERIOD + 1))[: 4 * count]


class Rank:
    def __init__(self, store: ak.FileStore) -> None:
        self.me = ak.current()
        self.group = ak.ProcessGroup(
            store, self.me.rank, self.me.size, ak.ProcessGroup.Options(timeout=60)
        )

    def transport(self) -> str:
        return self.group.transport

    def _buffer(self, size: int) -> Any:
        device = self.me.device
        return tensors.make(device, size) if device.gpu else memoryview(bytearray(size)).cast("f")

    def _expected(self, operation: str, turn: int, count: int) -> bytes:
        rank, everyone, part = self.me.rank, range(self.me.size), count // self.me.size
        if operation in ("all_gather", "all_to_all"):
            start = rank * part if operation == "all_to_all" else 0
            return b"".join(_summed([it], turn, start, part) for it in everyone)
        if operation == "reduce_scatter":
            return _summed(everyone, turn, rank * part, part)
        sources = {"all_reduce": everyone, "broadcast": [0], "reduce": [rank] if rank else everyone}
        return _summed(sources[operation], turn, 0, count)

    def measure(self, operation: str, count: int, seconds: float) -> list[float]:
        """The time of each round, after the warm-up."""
        given = count // self.me.size if operation == "all_gather" else count
        inputs = [_summed([self.me.rank], turn, 0, given) for turn in range(2)]
        expected = [self._expected(operation, turn, count) for turn in range(2)]
        source = output = self._buffer(4 * given)
        arguments = {"all_reduce": (source,), "broadcast": (source, 0), "reduce": (source, 0)}.get(
            operation
        )
        if arguments is None:
            output = self._buffer(len(expected[0]))
            arguments = (output, source)
        call, times, start = getattr(self.group, operation), list[float](), time.monotonic()
        goes_on = array.array("b", [1])
        while goes_on[0]:
            turn = len(times) % 2
            tensors.write(source, inputs[turn])
            self.group.barrier()
            began = time.perf_counter()
            call(*arguments)
            times.append(1e6 * (time.perf_counter() - began))
            is_right = tensors.read(output, 0, len(expected[turn])) == expected[turn]
            is_early = time.monotonic() - start < 1.5 * seconds and len(times) < _MAX_ROUNDS
            # Wrong data on one rank must end the loop on all.
            goes_on[0] = is_right and (len(times) < 12 or is_early)
            self.group.all_reduce(goes_on, "min")
            demand(is_right, True, f"the result on rank {self.me.rank}")
        return times[len(times) // 3 :]


def run(session: Session) -> None:
    devices, quick = session.request.devices, session.request.quick
    ranks = max(len(devices), 2)
    with ak.spawn(devices, processes=ranks) as workers:
        with tempfile.TemporaryDirectory() as folder:
            actors = workers.start(Rank, ak.FileStore(f"{folder}/store"))
        for operation in (
            "all_reduce",
            "all_gather",
            "reduce_scatter",
            "all_to_all",
            "broadcast",
            "reduce",
        ):
            factor = bus_factor(operation, ranks)
            unit = 4 * (1 if operation in ("all_reduce", "broadcast", "reduce") else ranks)
            for size in dict.fromkeys(
                max(it // unit, 1) * unit for it in (_QUICK_SIZES if quick else _SIZES)
            ):
                with session.case(operation=operation, bytes=size, ranks=ranks):
                    session.need_room(size, 8 * ranks)
                    each = actors.measure(operation, size // 4, session.seconds / 2).result()
                    times = [max(slowest) for slowest in zip(*each, strict=True)]
                    speeds = [size / it / 1e3 for it in times]
                    session.report(
                        actors[0].transport().result(),
                        len(times),
                        figure("us", times, figure="time"),
                        figure("GB/s", speeds, figure="algorithm-bandwidth"),
                        figure("GB/s", [factor * it for it in speeds], figure="bus-bandwidth"),
                    )
