"""A thread that reads the replies for which no caller waits. It runs only while there are some."""

import _thread
import logging
import sys
import time
from collections import deque
from collections.abc import Iterable
from typing import Protocol

from accelkit._actors.host import TICK
from accelkit._native import Client, Waker, readable
from accelkit._system import after_fork


class Job(Protocol):
    def urgent_clients(self) -> Iterable[Client]:
        """Those whose news should wake the thread at once, and not at the next tick."""

    def advance(self, is_tick: bool) -> bool:
        """Whether it is finished. Between ticks, only news from its clients needs a look."""


class _Watcher:
    """Finalizers add jobs, at any point of any thread, so adding one never waits for a lock."""

    def __init__(self) -> None:
        self.added: deque[Job] = deque()
        self.running = _thread.allocate_lock()
        self.waker: Waker | None = None

    def add(self, job: Job, is_urgent: bool) -> None:
        self.added.append(job)
        if sys.is_finalizing():
            return
        if self.running.acquire(blocking=False):
            try:
                _thread.start_new_thread(self._run, ())
            except RuntimeError:
                # The interpreter is ending, or has no thread to spare. The next job tries again.
                self.running.release()
                if is_urgent:
                    raise
        elif is_urgent and (waker := self.waker):
            waker.wake()

    def _run(self) -> None:
        while True:
            try:
                self.waker = Waker()
                self._work(self.waker)
            finally:
                self.waker = None
                self.running.release()
            if not (self.added and self.running.acquire(blocking=False)):
                return

    def _work(self, waker: Waker) -> None:
        jobs: list[Job] = []
        next_tick = time.monotonic() + TICK
        while jobs or self.added:
            waker.silence()
            jobs += [self.added.popleft() for _ in range(len(self.added))]
            clients = {client for job in jobs for client in job.urgent_clients()}
            for client in clients:
                client.listen(waker, True)
            live = [client for client in clients if client.collect() is not None]
            if is_tick := time.monotonic() >= next_tick:
                next_tick = time.monotonic() + TICK
            jobs = [job for job in jobs if not _advance(job, is_tick)]
            if jobs:
                readable([waker, *live], max(next_tick - time.monotonic(), 0))
            live.clear()
            while clients:
                clients.pop().listen(waker, False)


def _advance(job: Job, is_tick: bool) -> bool:
    try:
        return job.advance(is_tick)
    except BaseException:
        logging.getLogger("accelkit").exception("a reply could not be handled")
        return True


_watcher = _Watcher()


def add(job: Job, *, is_urgent: bool = False) -> None:
    _watcher.add(job, is_urgent)


def _forget_the_parents_jobs() -> None:
    global _watcher
    _watcher = _Watcher()


after_fork(_forget_the_parents_jobs)
