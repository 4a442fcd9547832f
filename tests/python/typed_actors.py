"""What a type checker makes of handles. `scripts/lint` checks this, and nothing runs it.

Under `--strict`, an `ignore` that hides no error is an error itself.
"""

import concurrent.futures
from collections.abc import AsyncIterator, Iterator
from typing import Any

import accelkit as ak
from typing_extensions import assert_type


class Trainer:
    def __init__(self, rate: float) -> None: ...

    def step(self, batch: int) -> float:
        return 0.0

    async def save(self) -> str:
        return ""

    def losses(self) -> Iterator[float]:
        yield 0.0

    async def lines(self) -> AsyncIterator[str]:
        yield ""


class Other:
    def step(self) -> None: ...


async def use(workers: ak.Workers, bare: ak.Actors, future: ak.Future) -> None:
    trainers = assert_type(workers.start(Trainer, rate=0.1), ak.Actors[Trainer])
    assert_type(workers.start("module:Class"), ak.Actors[Any])
    workers.start(Trainer, rate="fast")  # type: ignore[call-overload]
    one = assert_type(trainers[1:][0], ak.Actor[Trainer])
    assert_type(ak.offer(Other()), ak.Actor[Other])

    assert_type(trainers.step(1).result(), list[Any])
    step = ak.method(trainers, Trainer.step)
    assert_type(step(1).result(), list[float])
    assert_type(await step.choose(batch=1), float)
    assert_type(list(step.stream(1)), list[float])
    step("one")  # type: ignore[arg-type]
    step.broadcast()  # type: ignore[call-arg]
    ak.method(one, Other.step)  # type: ignore
    assert_type(await ak.method(one, Trainer.save)(), str)
    for done in concurrent.futures.as_completed([step(1)]):
        assert_type(done.result(), list[float])

    for loss in ak.method(one, Trainer.losses)():
        assert_type(loss, float)
    for losses in ak.method(trainers, Trainer.losses)():
        assert_type(losses, list[float])
    async for line in ak.method(trainers, Trainer.lines).stream():
        assert_type(line, str)
