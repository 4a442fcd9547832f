"""`@pytest.mark.accelkit(ranks=N)`: runs a test's body in N workers at once."""

import concurrent.futures
import os
from collections.abc import Callable
from typing import Any

import pytest

import accelkit
from accelkit._pytest.assignment import Seat
from accelkit._pytest.marks import Demands, demands
from accelkit._pytest.rank import Rank

# Once one rank has stopped, the others may be waiting for it in a collective.
_GRACE_SECONDS = 3.0


def _devices(wanted: Demands, seat: Seat | None) -> list[str]:
    """The suitable GPUs of one vendor, from this process's own onwards, or else the CPU."""
    if seat:
        gpus = [(name, *gpu) for name, gpu in zip(seat.gpu_ids, seat.gpus, strict=True)]
        first = seat.gpu_ids.index(seat.device) if seat.device in seat.gpu_ids else 0
        gpus = gpus[first:] + gpus[:first]
    else:
        gpus = [(it.id, it.vendor, it.memory_total_bytes) for it in accelkit.devices()]
    gpus = [it for it in gpus if wanted.suits(*it[1:])]
    vendors = [vendor for _, vendor, _ in gpus]
    vendor = max(vendors, key=lambda it: min(vendors.count(it), wanted.ranks), default=None)
    names = [it[0] for it in gpus if it[1] == vendor]
    if len(names) < wanted.count or not (names or wanted.suits("cpu", None)):
        pytest.skip(f"needs {wanted.count or 1} suitable GPUs of one vendor, and has {len(names)}")
    return names[: wanted.ranks] or ["cpu"]


def _spawn(wanted: Demands, seat: Seat | None) -> accelkit.Workers:
    devices = _devices(wanted, seat)
    # This process sees one GPU, and the ranks need theirs. Its share of the cores stays.
    with pytest.MonkeyPatch.context() as patch:
        for name, value in seat.original.items() if seat else ():
            if name.endswith("_NUM_THREADS") and os.environ.get(name, "").isdecimal():
                patch.setenv(name, str(max(1, int(os.environ[name]) // wanted.ranks)))
            elif value is None:
                patch.delenv(name, raising=False)
            else:
                patch.setenv(name, value)
        return accelkit.spawn(devices, processes=wanted.ranks)


def _outcome(futures: "list[accelkit.Future[Any]]") -> BaseException | None:
    """The failure that came first, since it often causes the others. Any outranks a skip."""
    pending: set[concurrent.futures.Future[Any]] = set(futures)
    errors = []
    for future in concurrent.futures.as_completed(futures):
        pending.remove(future)
        if (first := future.exception()) is not None:
            done, pending = concurrent.futures.wait(pending, _GRACE_SECONDS)
            later = [it.exception() for it in futures if it in done]
            errors = [first, *(it for it in later if it is not None)]
            break
    failures = [it for it in errors if not isinstance(it, pytest.skip.Exception)]
    if not failures:
        return errors[0] if errors else None
    notes = [f"Rank {getattr(it, 'rank', '?')} also raised {it!r}." for it in failures[1:]]
    if pending:
        notes.append(
            f"Ranks {[at for at, it in enumerate(futures) if it in pending]} were still running."
        )
    fields = vars(failures[0])
    fields["__notes__"] = [*fields.get("__notes__", ()), *notes]
    return failures[0]


def check(item: pytest.Item) -> None:
    """A test that would quietly run once, in this process, fails."""
    if mistake := demands(item).mistake:
        pytest.fail(mistake, pytrace=False)
    if demands(item).ranks and type(item).runtest is not pytest.Function.runtest:
        kind = type(item).__name__
        pytest.fail(f"ranks= needs a plain test function, and this is a {kind}", pytrace=False)


def on_ranks(item: pytest.Function, seat: Seat | None) -> Callable[..., None]:
    """What pytest calls in place of the test's body."""
    test, wanted = item.obj, demands(item)
    if not wanted.ranks:
        return test  # type: ignore[no-any-return]

    def run(**fixtures: object) -> None:
        __tracebackhide__ = True
        workers, error = _spawn(wanted, seat), None
        try:
            ranks = workers.start(Rank, item.module.__name__, str(item.module.__file__))
            error = _outcome([rank.run(test, fixtures) for rank in ranks])
        except BaseException:
            workers.close(0)
            raise
        if error is None:
            return workers.close()
        workers.close(0.5)
        if isinstance(error, accelkit.TransferError) and error.code == "unsendable":
            remedy = "A test with ranks= can take only fixtures that can be pickled."
            pytest.fail(f"accelkit: {error.message}. {remedy}", pytrace=False)
        raise error

    return run
