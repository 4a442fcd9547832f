"""The outcome of a call, as a future of the standard library's."""

import concurrent.futures
import logging
import sys
import threading
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Iterator,
)
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar, overload

from accelkit._actors import service, streams, watcher
from accelkit._actors.host import TICK
from accelkit._actors.line import Call, Opened, call_all
from accelkit._actors.variables import Result
from accelkit._actors.waiting import finishing, finishing_async, sift
from accelkit._errors import Error
from accelkit._native import Client

Item = TypeVar("Item")
_Standard = concurrent.futures.Future
# A worker that holds its GIL cannot say whether a call has begun.
_CANCEL_SECONDS = 5.0


class _Condition:
    """Every use of the base class's state begins with its `_condition`.

    That state costs as much as a tenth of a call, and a thread must keep it current. So it is made
    only when something first asks for it, as `concurrent.futures.wait` does.
    """

    def __get__(self, future: "Future[Any] | None", _: object = None) -> object:
        if future is None:
            return self
        state = vars(_Standard())
        # The condition goes last, and threads that race agree on each field.
        condition = state.pop("_condition")
        for name, value in state.items():
            vars(future).setdefault(name, value)
        if vars(future).setdefault("_condition", condition) is condition:
            future._is_watched = True
            if not future.done():
                watcher.add(_Watch(future), is_urgent=True)
        return vars(future)["_condition"]


class _Watch:
    def __init__(self, future: "Future[Any]") -> None:
        self._future, self._pending = future, future._calls

    def urgent_clients(self) -> Iterable[Client]:
        return [client for it in self._pending if (client := it.client)]

    def advance(self, is_tick: bool) -> bool:
        if not (is_tick or any(not (it := call.ticket) or it.is_over() for call in self._pending)):
            return False
        self._pending = sift(self._pending)[1]
        return self._future.done()


class _Callback:
    """One that was added from an event loop runs on that loop, as asyncio's own do."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        asyncio = sys.modules.get("asyncio")
        self.function, self._loop = function, asyncio and asyncio._get_running_loop()

    def __call__(self, future: object) -> None:
        if self._loop:
            # A loop that has closed refuses it.
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(self.function, future)
                return
        self.function(future)


class Future(_Standard[Result]):
    """The outcome of a call. For several actors it is a list by rank, or the first failure."""

    if not TYPE_CHECKING:
        _condition = _Condition()
    _done_callbacks: list[_Callback]
    _is_watched = _is_cancelled = _is_published = False
    _failed: Call | None = None

    def __init__(self, calls: list[Call], is_list: bool, serial: int = 0) -> None:
        self._calls, self._is_list, self._serial = calls, is_list, serial

    def _values(self) -> Any:
        if self._is_list:
            return list(map(streams.value_of, self._calls))
        value = self._calls[0].value
        return streams.value_of(self._calls[0]) if type(value) is Opened else value

    def _publish(self) -> None:
        """Gives the outcome to the base class, which wakes its waiters and runs the callbacks."""
        with self._condition:
            if self._is_published:
                return
            self._is_published = True
            # Callbacks must not run under the lock.
            callbacks, self._done_callbacks = self._done_callbacks, []
            if self._is_cancelled:
                super().cancel()
                self.set_running_or_notify_cancel()
            elif self._failed:
                self.set_exception(self._failed.error)
            else:
                self.set_result(self._values())
        for callback in callbacks:
            try:
                callback(self)
            except Exception:
                logging.getLogger("accelkit").exception("a callback of %r raised", self)

    def _conclude(self, failed: Call | None) -> None:
        if failed and not self._failed:
            self._failed = failed
            # The first failure stands for those that it causes in other ranks.
            for call in self._calls:
                call.is_collected = call.is_collected or call is not failed
        if self._is_watched:
            self._publish()

    def _collect(self) -> BaseException | None:
        if self._is_cancelled:
            raise concurrent.futures.CancelledError
        if not self._failed:
            return None
        self._failed.is_collected = True
        return self._failed.error

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """What `result` would raise. `TimeoutError` and `WorkerStalled` are raised instead."""
        calls = self._calls
        if not (self._is_cancelled or self._failed):
            if len(calls) == 1 and calls[0].settle(
                TICK if timeout is None or timeout > TICK else 0
            ):
                if calls[0].error is None and not self._is_watched:
                    return None
                calls = [] if calls[0].error is None else calls
            self._conclude(
                next((it for it in finishing(calls, timeout) if it.error is not None), None)
            )
        return self._collect()

    def result(self, timeout: float | None = None) -> Result:
        """Waits. After `TimeoutError` or `WorkerStalled` the call goes on, and so can the wait."""
        if (error := self.exception(timeout)) is not None:
            try:
                raise error
            finally:
                # Its traceback holds this frame, and a cycle would keep the caller's handles.
                del self, error
        values: Result = self._values()
        return values

    def done(self) -> bool:
        failed = self._failed
        if not (self._is_cancelled or failed):
            over, pending = sift(self._calls)
            failed = next((it for it in over if it.error is not None), None)
            if pending and not failed:
                return False
        self._conclude(failed)
        return True

    def running(self) -> bool:
        """Whether it is unfinished. Only the actor knows whether it has begun."""
        return not self.done()

    def cancelled(self) -> bool:
        return self._is_cancelled

    def cancel(self) -> bool:
        """Withdraws the call if no actor has begun it, and says whether none will run it.

        Only the process that spawned the workers can cancel.
        """
        with vars(self).setdefault("_cancelling", threading.Lock()):
            if self._is_cancelled or self._failed or not self._serial:
                return self._is_cancelled
            targets = [(line.key, line.control) for it in self._calls if (line := it.line)]
            if len(targets) < len(self._calls):
                return False

            def order(verdict: bool | None) -> list[Call]:
                sent = []
                for key, control in targets:
                    if control and (root := control()):
                        sent += call_all([root], service.HOLD, "", (key, self._serial, verdict))
                        sent[-1].is_collected = True
                return sent

            try:
                # A worker that does not answer may have begun.
                with suppress(Error, TimeoutError):
                    held = [it.value is True for it in finishing(order(None), _CANCEL_SECONDS)]
                    # A worker that was restarted knows nothing of the calls that it ran before.
                    self._is_cancelled = sum(held) == len(targets) and not sift(self._calls)[0]
            finally:
                order(self._is_cancelled)
        return self._is_cancelled and self.done()

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        """`fn(future)` runs on the event loop that added it, or else on the thread that reads the
        reply."""
        super().add_done_callback(_Callback(fn))

    def remove_done_callback(self, fn: Callable[[Any], object]) -> int:
        """Returns how many were removed."""
        with self._condition:
            before = self._done_callbacks
            self._done_callbacks = [it for it in before if it.function != fn]
            return len(before) - len(self._done_callbacks)

    async def _wait(self) -> Any:
        failed = None
        if not (self._is_cancelled or self._failed):
            async for call in finishing_async(self._calls):
                if call.error is not None:
                    failed = call
                    break
        self._conclude(failed)
        if self._is_cancelled:
            raise sys.modules["asyncio"].CancelledError
        try:
            return self.result()
        finally:
            del self, failed

    def __await__(self) -> Generator[Any, None, Result]:
        return self._wait().__await__()

    def _generators(self) -> list[streams.RemoteGenerator]:
        values = list(map(streams.value_of, self._calls))
        if not all(isinstance(it, streams.RemoteGenerator) for it in values):
            raise TypeError(f"{self._calls[0].method} is no generator: use `result()` or `await`")
        return values

    @overload
    def __iter__(self: "Future[list[Iterator[Item]]]") -> Iterator[list[Item]]: ...
    @overload
    def __iter__(self: "Future[Iterator[Item]]") -> Iterator[Item]: ...
    @overload
    def __iter__(self) -> Iterator[Any]: ...
    def __iter__(self) -> Iterator[Any]:
        """The items of a generator method. For several actors, each is a list by rank."""
        self.result()
        sources = self._generators()
        return streams.in_step(sources) if self._is_list else sources[0]

    @overload
    def __aiter__(self: "Future[list[Iterator[Item]]]") -> AsyncIterator[list[Item]]: ...
    @overload
    def __aiter__(self: "Future[Iterator[Item]]") -> AsyncIterator[Item]: ...
    @overload
    def __aiter__(self) -> AsyncIterator[Any]: ...
    async def __aiter__(self) -> AsyncIterator[Any]:
        await self
        sources = self._generators()
        items: AsyncIterable[Any] = streams.in_step_async(sources) if self._is_list else sources[0]
        async for item in items:
            yield item

    def __repr__(self) -> str:
        state = "cancelled" if self._is_cancelled else "pending"
        if not self._is_cancelled and (self._failed or not any(it.ticket for it in self._calls)):
            state = "finished"
        return f"<Future of {self._calls[0].method if self._calls else 'no call'}, {state}>"
