"""Our operations in the shape of torch's `Work`."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import cache, partial
from typing import Any

import torch
import torch.distributed as dist

from accelkit._groups.work import Work

_TYPED_FUTURE = """
def after(ended: Future[Any], tensors: List[Tensor]) -> List[Tensor]:
    wait(ended)
    return tensors

def typed(ended: Future[Any], tensors: List[Tensor]) -> Future[List[Tensor]]:
    return fork(after, ended, tensors)
"""


class _WaitTimeoutError(TimeoutError, RuntimeError):
    """Programs written for Gloo catch the second."""


@cache
def _finishers() -> ThreadPoolExecutor:
    # A future's callback may start another collective and wait for its future.
    return ThreadPoolExecutor(256, "accelkit-future")


@cache
def _script() -> Any:
    """A future made in Python holds a Python object, but DDP's built-in fp16 hook asserts that it
    gets a list of tensors. Only TorchScript can make such a future that is not yet complete."""
    unit = torch.jit.CompilationUnit()
    unit.define(_TYPED_FUTURE, {"fork": torch.jit._fork, "wait": torch.jit._wait}.get)
    return unit


def _outcome(works: Sequence[Work], tensors: Any, _: object) -> Any:
    for work in works:
        work.wait()
    return tensors


class TorchWork(dist.Work):  # type: ignore[misc]
    future: Any = None
    needs_typed_future = False
    recording: Any = None
    """A future that is complete once the profiler has noted the end."""

    def __init__(self, works: Sequence[Work], tensors: Any) -> None:
        super().__init__()
        self.works, self.tensors = works, tensors

    def wait(self, timeout: timedelta | None = None) -> bool:
        try:
            for work in self.works:
                # For torch, zero means no limit.
                work.wait(timeout or None)
        except TimeoutError as error:
            raise _WaitTimeoutError(*error.args) from None
        if self.recording is not None:
            self.recording.wait()
        return True

    def is_completed(self) -> bool:
        return all(work.is_completed() for work in self.works)

    def result(self) -> Any:
        return self.tensors

    def source_rank(self) -> int | None:
        return self.works[0].source_rank

    _source_rank = source_rank

    def _finish(self, signal: Any) -> None:
        for work in self.works:
            work._await_end()
        signal.set_result(None)

    def ending(self) -> Any:
        """A new future that is complete once it has ended, with a failure too."""
        signal = torch.futures.Future()
        if self.is_completed():
            signal.set_result(None)
        else:
            _finishers().submit(self._finish, signal)
        return signal

    def get_future(self) -> Any:
        if self.future is None:
            # Only an exception from a callback is a failure to C++ code such as DDP's.
            self.future = self.ending().then(partial(_outcome, self.works, self.tensors))
            if self.needs_typed_future:
                self.future = _script().typed(self.future, self.tensors)
        return self.future
