"""The process that an actor lives in, as its callers see it."""

from __future__ import annotations

import time
from collections.abc import Callable

from accelkit._actors.wire import REMOTE
from accelkit._errors import WorkerDied, WorkerStalled
from accelkit._native import Heartbeat, Part, reach_of

TICK = 0.05
# An interpreter on a slow file system takes this long before it can answer at all.
START_SECONDS = 60.0
_LOSSES = {
    "disconnected": "the connection to its host has ended",
    "silent": "its host has not answered within the timeout of `Hosts`",
}


class Host:
    """`place` lists the GPUs on which it takes tensors. A process that is no worker has no rank.

    `name` is its machine's, if it was started through `hosts`. Seen from another machine, its
    `place` is `REMOTE`.
    """

    def __init__(
        self,
        page: Part | None,
        rank: int | None,
        device: str | None,
        place: str,
        stall_timeout: float | None,
        own_page: Part | None = None,
        name: str | None = None,
    ) -> None:
        self.heartbeat, self.rank, self.device = Heartbeat(page), rank, device
        self.place = REMOTE if page and reach_of(page) != "local" else place
        self._own_place, self.stall_timeout, self.name = place, stall_timeout, name
        # A sandboxed worker answers on a page of its own, and never has the one that is believed.
        self.is_sandboxed = own_page is not None
        self.pulse = Heartbeat(own_page) if own_page else self.heartbeat
        # In a sandbox's parent: the remedy, if the sandbox itself killed it.
        self.explain_kill: Callable[[], str | None] | None = None
        self._checked, self._answered, self._silence = 0.0, -1, 0.0
        # In its parent: shows what it has printed so far.
        self.drain_output: Callable[[], None] | None = None

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        where = (self.rank, self.device, self._own_place)
        own_page = self.pulse.page() if self.is_sandboxed else None
        return Host, (self.heartbeat.page(), *where, self.stall_timeout, own_page, self.name)

    @property
    def location(self) -> str:
        return f"{self.device} of {self.name}" if self.name else str(self.device)

    def __str__(self) -> str:
        if self.rank is None:
            return f"the agent on {self.name}" if self.name else "the offering process"
        return f"rank {self.rank} on {self.location}"

    def check_for_stall(self) -> None:
        now = time.monotonic()
        if self.stall_timeout is None or now - self._checked < TICK / 2:
            return
        answered = self.pulse.feel()
        # A long gap means that we were stopped too, or not waiting.
        gap = min(now - self._checked, 1.0)
        self._silence = self._silence + gap if answered == self._answered else 0.0
        self._checked, self._answered = now, answered
        if self._silence >= max(self.stall_timeout, 0 if self.pulse.is_awake() else START_SECONDS):
            message = f"{self} is stopped or frozen: it has not answered for {self._silence:.1f} s"
            error = WorkerStalled("worker-stalled", message, "Continue it, or close its workers.")
            error.rank, error.device, error.host = self.rank, self.device, self.name
            raise error

    def death(self, life: int) -> WorkerDied:
        """Why a connection made in this `life` is over."""
        heartbeat, deadline = self.heartbeat, time.monotonic() + 1
        # Sockets close a moment before the parent can learn the reason.
        while heartbeat.lives() and heartbeat.deaths() <= life and time.monotonic() < deadline:
            heartbeat.await_death(life, TICK)
        if loss := _LOSSES.get(reach_of(heartbeat.page())):
            remedy = "Check that host and the network, and spawn new workers."
            error = WorkerDied("host-lost", f"{self} is lost: {loss}", remedy)
        elif heartbeat.deaths() > life and heartbeat.lives():
            words, status, number = heartbeat.last_exit()
            if heartbeat.deaths() < heartbeat.lives():
                remedy = "It is being restarted with new actors: repeat the call."
            elif number == 9 and self.explain_kill and (explained := self.explain_kill()):
                remedy = explained
            elif number == 9:
                remedy = "If nobody sent that, it ran out of memory: see `dmesg`."
            else:
                remedy = "See its output for the cause. `spawn(restarts=N)` starts it again."
            error = WorkerDied("worker-died", f"{self} {words}", remedy)
            error.exit_status, error.signal = status, number and _named(number)
        elif heartbeat.lives() and self.is_sandboxed:
            message = f"{self} closed its connection, or broke the protocol"
            error = WorkerDied("worker-died", message, "Close its workers: it is misbehaving.")
        elif heartbeat.lives() or self.rank is None:
            error = WorkerDied("worker-died", f"{self} has gone", "See its output for the cause.")
        else:
            remedy = "Collect results before leaving the `with` block."
            error = WorkerDied("worker-closed", f"{self} was closed", remedy)
        error.rank, error.device, error.host = self.rank, self.device, self.name
        return error


def _named(number: int) -> int:
    import signal

    return next((it for it in signal.Signals if it == number), number)
