"""In the parent: one worker's process, from its start through its restarts to its end."""

import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from accelkit._actors import output, service
from accelkit._actors.futures import Future
from accelkit._actors.host import TICK, Host
from accelkit._actors.line import Call, Line, call_all, drain
from accelkit._errors import Error, UnavailableError, WorkerDied
from accelkit._native import Part, Process, SandboxedProcess
from accelkit._system import interpreter_of

if TYPE_CHECKING:
    from accelkit._sandbox.confinement import Confinement
    from accelkit._venvs.cache import Venv


@dataclass(frozen=True)
class Launch:
    """How a worker is started, each time."""

    python: str
    borrowed: dict[str, str]
    path: list[str]
    environment: dict[str, str]
    processors: list[int]
    device: dict[str, Any]
    size: int
    setup: Callable[[], object] | None
    venv: "Venv | None"
    # Makes what is fed its output, from its rank and device. None lets it inherit our streams.
    output: Callable[[int | None, str | None], Any] | None = None
    confinement: "Confinement | None" = None


class Supervised:
    def __init__(self, launch: Launch, host: Host, restarts: int) -> None:
        self.launch, self.host, self.restarts = launch, host, restarts
        self.process: Process | SandboxedProcess | None = None
        self.lock = threading.Lock()
        # With restarts: each actor's endpoint, which outlives the process, and how it was made.
        self.recipes: list[tuple[bytes, Part, object, object, object]] = []
        self.launched = 0
        host.heartbeat.allow(restarts + 1)

    def tell(self, kind: int, value: object) -> list[Call]:
        calls = call_all([self.root], kind, "", value)
        # Whoever needs the outcome waits for it.
        calls[0].is_collected = True
        return calls

    def start(self) -> list[Call]:
        """The last call's value is the warnings of `setup`."""
        launch, heartbeat, (outside, inside) = self.launch, self.host.heartbeat, Part.endpoints()
        self.root = Line(os.urandom(8), "setup", outside, self.host)
        flags = ["-O"] * sys.flags.optimize + ["-B"] * sys.dont_write_bytecode
        script = os.path.join(os.path.dirname(os.path.dirname(__file__)), "_boot.py")
        borrowed = [f"{name}={folder}" for name, folder in launch.borrowed.items()]
        words = [*flags, script, str(heartbeat.deaths()), *borrowed]
        ends = levels = None
        try:
            if launch.output:
                pipes = output.Pipes(launch.output(self.host.rank, self.host.device))
                ends, levels = pipes.take_ends(), output.levels()
                self.host.drain_output = pipes.drain
            if launch.confinement:
                self.process = launch.confinement.start(launch, words, inside, self.host, ends)
            else:
                python, variables = interpreter_of(launch.python)
                environment = launch.environment | variables
                self.process = Process(
                    python, words, environment, launch.processors, inside, heartbeat, ends
                )
        except OSError as error:
            del ends
            message = f"{launch.python} could not be started: {error}"
            remedy = "Check that file, the variables in `env`, and `ulimit -u`."
            raise UnavailableError("cannot-start", message, remedy) from error
        self.launched += 1
        # The parent's arguments may hold secrets.
        argv = sys.argv[:1] if launch.confinement else sys.argv
        seat = (self.host, launch.size, launch.device, launch.path, argv, levels)
        return [*self.tell(service.CALL, seat), *self.tell(service.CALL, (launch.setup,))]

    def build(self, name: str, recipe: object, args: object, kwargs: object) -> tuple[Line, Call]:
        (outside, inside), key = Part.endpoints(), os.urandom(8)
        order = (key, inside, recipe, args, kwargs)
        while self.launched <= self.host.heartbeat.deaths() < self.host.heartbeat.lives():
            time.sleep(TICK / 5)
        with self.lock:
            if self.restarts:
                self.recipes = [*(it for it in self.recipes if not it[1].is_deserted(0)), order]
                if args or kwargs:
                    threading.Thread(target=self._forget, args=(inside,), daemon=True).start()
            line, this = Line(key, name, outside, self.host), weakref.ref(self)
            line.control = lambda: worker.root if (worker := this()) else None
            return line, self.tell(service.START, order)[0]

    def _forget(self, inside: Part) -> None:
        """An actor's arguments may be large, or the last handles to other actors."""
        inside.is_deserted(None)
        with self.lock:
            # They are dropped outside the lock, since that may end these workers.
            before, self.recipes = self.recipes, [it for it in self.recipes if it[1] is not inside]
        del before

    def watch(self) -> None:
        if self.restarts:
            threading.Thread(target=self._restart, name="accelkit-restart", daemon=True).start()

    def _restart(self) -> None:
        heartbeat = self.host.heartbeat
        while self.launched < heartbeat.lives():
            if heartbeat.deaths() < self.launched:
                heartbeat.await_death(self.launched - 1, None)
                continue
            try:
                with self.lock:
                    Future(self.start(), True).result()
                    for order in self.recipes:
                        if not order[1].is_deserted(0):
                            Future(self.tell(service.START, order), False).result()
            except Exception as error:
                if not isinstance(error, WorkerDied) or heartbeat.deaths() < self.launched:
                    print(f"accelkit: {self.host} was not restarted: {error!r}", file=sys.stderr)
                    heartbeat.allow(min(heartbeat.lives(), self.launched))
                    self.kill()
            if heartbeat.lives() < self.launched:
                # It was closed while it was being started.
                self.kill()

    def ask_to_end(self) -> None:
        heartbeat = self.host.heartbeat
        if heartbeat.deaths() >= self.launched:
            # A worker that has died keeps its own reason.
            return heartbeat.allow(min(heartbeat.lives(), self.launched))
        heartbeat.allow(0)
        with suppress(Error):
            self.tell(service.STOP, None)

    def await_end(self, deadline: float) -> None:
        heartbeat = self.host.heartbeat
        while (deaths := heartbeat.deaths()) < self.launched and time.monotonic() < deadline:
            heartbeat.await_death(deaths, min(deadline - time.monotonic(), 60))

    def kill(self) -> None:
        if self.process:
            self.process.kill()


def end(workers: list[Supervised], parent: int, seconds: float) -> None:
    """Lets calls finish and workers exit within this time, and kills what is left."""
    if parent != os.getpid():
        return
    deadline = time.monotonic() + seconds
    try:
        for worker in workers:
            drain(worker.host, deadline)
        for worker in workers:
            worker.ask_to_end()
        for worker in workers:
            worker.await_end(deadline)
    finally:
        for worker in workers:
            worker.kill()
        for worker in workers:
            worker.await_end(time.monotonic() + 5)
            worker.recipes = []
            if worker.host.drain_output:
                worker.host.drain_output()
            if worker.launch.confinement:
                worker.launch.confinement.release()
            if worker.launch.venv:
                worker.launch.venv.release()
