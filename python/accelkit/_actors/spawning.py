"""Starting workers, and actors in them."""

import importlib.util
import json
import os
import sys
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar, overload

from accelkit import _native
from accelkit._actors import naming, place
from accelkit._actors.futures import Future
from accelkit._actors.handles import Actors
from accelkit._actors.host import Host
from accelkit._actors.line import CallTiming, Line
from accelkit._actors.output import Output
from accelkit._actors.supervision import Launch, Supervised, end
from accelkit._actors.variables import Arguments
from accelkit._devices import Spec, name_list
from accelkit._errors import LateEnvironmentWarning, RequestError
from accelkit._records import Device, load_device
from accelkit._system import need_linux

if TYPE_CHECKING:
    from accelkit._hosts.request import Hosts
    from accelkit._sandbox.confinement import Confinement
    from accelkit._sandbox.policy import Sandbox
    from accelkit._venvs.cache import Venv
    from accelkit._venvs.requirements import Wanted

Built = TypeVar("Built")
_MAX_PROCESSES = 1024
_GRACE_SECONDS = 5.0


class Options(NamedTuple):
    """The arguments of `spawn` that concern each worker. `output` takes a rank and a device."""

    env: Mapping[str, object]
    setup: Any
    venv: "Wanted | None"
    torch: str
    restarts: int
    stall_timeout: float | None
    output: Callable[[int | None, str | None], Any] | None
    sandbox: "Sandbox | None"


class Ranks(NamedTuple):
    """Those on one host begin at `first`, among `size` on all hosts."""

    first: int
    size: int
    host: str | None


class Workers:
    """Running workers. They end with `close`, with the last reference to them or their actors, or
    with this process."""

    def __init__(
        self, workers: list[Supervised], on_call: Callable[[CallTiming], object] | None
    ) -> None:
        self._workers = workers
        hosts, devices = [it.host for it in workers], [it.launch.device for it in workers]
        self._own(hosts, devices, on_call, partial(end, workers))

    def _own(
        self,
        hosts: list[Host],
        devices: list[dict[str, Any]],
        on_call: Callable[[CallTiming], object] | None,
        end_all: Callable[[int, float], None],
    ) -> None:
        self._hosts, self._devices, self._on_call, self._end = hosts, devices, on_call, end_all
        self._parent = os.getpid()
        self._ending = weakref.finalize(self, end_all, self._parent, _GRACE_SECONDS)

    @overload
    def start(self, actor: str, /, *args: object, **kwargs: object) -> Actors[Any]: ...
    @overload
    def start(
        self,
        actor: Callable[Arguments, Built],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Actors[Built]: ...
    def start(
        self, actor: Callable[..., object] | str, /, *args: Any, **kwargs: Any
    ) -> Actors[Any]:
        """Builds `actor(*args, **kwargs)` in each worker, and waits for that.

        A name, as `module:Class` or `path/to/file.py:Class`, is imported by the workers alone.
        """
        if not self._ending.alive or self._parent != os.getpid():
            message = "these workers are closed, or belong to the process that this was forked from"
            raise RequestError("worker-closed", message, "Spawn new ones.")
        if isinstance(actor, str):
            actor, name = naming.checked(actor), actor.rpartition(":")[2]
        elif callable(actor):
            name = getattr(actor, "__name__", "actor")
        else:
            raise RequestError("usage", f"{actor!r} is no class", "Pass the class, or its name.")
        lines = self._build(name, actor, args, kwargs)
        for line in lines:
            line.owner, line.hook = self, self._on_call
        return Actors(lines)

    def _build(self, name: str, actor: object, args: object, kwargs: object) -> list[Line]:
        built = [worker.build(name, actor, args, kwargs) for worker in self._workers]
        Future([call for _, call in built], True).result()
        return [line for line, _ in built]

    @property
    def pids(self) -> list[int]:
        """By rank. A restart changes one."""
        return [worker.process.pid for worker in self._workers if worker.process]

    @property
    def devices(self) -> list[Device]:
        """By rank, as they were at the start."""
        return list(map(load_device, self._devices))

    @property
    def hosts(self) -> list[str | None]:
        """By rank, as `spawn` was given them. Without `hosts`, each is None."""
        return [it.name for it in self._hosts]

    @property
    def scratch(self) -> list[str]:
        """By rank, the folders of sandboxed workers, which `close` removes."""
        confinements = [worker.launch.confinement for worker in self._workers]
        return [it.scratch for it in confinements if it and it.scratch]

    def close(self, timeout: float = _GRACE_SECONDS) -> None:
        """Lets this process's calls finish and the workers exit, and kills them after `timeout`."""
        if self._ending.detach():
            self._end(self._parent, timeout)

    def __len__(self) -> int:
        return len(self._hosts)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # After a failure, the other ranks may be waiting for one that will never come.
        self.close(0.5 if kind else _GRACE_SECONDS)

    def __repr__(self) -> str:
        return f"<Workers on {', '.join(it.location for it in self._hosts)}>"


@cache
def _borrowed() -> dict[str, str]:
    """Workers use our own copies of these, so that both sides agree and no registry is needed."""
    specs = filter(None, map(importlib.util.find_spec, ["accelkit", "cloudpickle"]))
    return {it.name: os.path.dirname(os.path.dirname(it.origin or "")) for it in specs}


def _demand(holds: bool, name: str, value: object, wanted: str) -> None:
    if not holds:
        raise RequestError("usage", f"{name} cannot be {value!r}", f"Pass {wanted}.")


def _venvs(wanted: "Wanted", torch: str, seats: list[Any]) -> list["Venv"]:
    from accelkit._venvs.cache import find

    # Without a build for the device, an environment that needs no torch must still work.
    builds = [seat["torch"].get("Ok", "plain") if torch == "device" else torch for seat in seats]
    found = find(wanted, builds)
    return [found[build] for build in builds]


def _launch(
    seat: Any,
    size: int,
    env: Mapping[str, object],
    setup: Any,
    venv: "Venv | None",
    confinement: "Confinement | None" = None,
) -> Launch:
    python, path = sys.executable, [os.path.abspath(it) for it in sys.path]
    if venv:
        from accelkit._venvs.cache import own_path

        python, path, env = venv.python, own_path(), {**venv.variables(), **env}
    inherited, pin = (confinement.inherited, confinement.pin) if confinement else (os.environ, {})
    merged = {
        **inherited,
        **dict.fromkeys(seat["pin"]["unset"]),
        **seat["pin"]["set"],
        **pin,
        **env,
    }
    environment = {name: str(value) for name, value in merged.items() if value is not None}
    processors, device = seat["processors"], seat["device"]
    return Launch(
        python,
        _borrowed(),
        path,
        environment,
        processors,
        device,
        size,
        setup,
        venv,
        confinement=confinement,
    )


def spawn(
    devices: Spec | Iterable[Spec] | None = None,
    *,
    hosts: "Hosts | str | Iterable[str] | None" = None,
    processes: int | None = None,
    visibility: Literal["group", "own"] = "group",
    env: Mapping[str, object] | None = None,
    setup: Callable[[], object] | None = None,
    venv: "Wanted | None" = None,
    torch: Literal["device", "parent", "plain"] = "device",
    sandbox: "bool | Sandbox" = False,
    restarts: int = 0,
    stall_timeout: float | None = 10.0,
    on_call: Callable[[CallTiming], object] | None = None,
    output: Literal["marked", "inherit"] = "marked",
) -> Workers:
    """Starts a worker on each device, or `processes` of them, which take the devices in turn.

    With `hosts` it does so on each of them, through ssh, or through srun if that is "slurm".

    Each has torchrun's variables and then `env`, where None unsets one. It runs `setup` first, and
    is started again up to `restarts` times. `on_call` is given each call's timing.

    `venv` gives them an environment of their own: requirements, a file of them, or one that exists.
    Its `torch` is the build for the device, the parent's own, or that of the usual index.

    `sandbox` is True or a `Sandbox`. It keeps them from this user's files, processes and network,
    and each sees only its own device. They can then send only plain data and arrays.

    What they print and log comes to this process's streams and loggers, marked by rank. With
    `output="inherit"` they write straight to its terminal or files.
    """
    is_count = processes is None or (isinstance(processes, int) and 0 < processes <= _MAX_PROCESSES)
    _demand(is_count, "processes", processes, f"a whole number from 1 to {_MAX_PROCESSES}")
    _demand(str(visibility).lower() in ("group", "own"), "visibility", visibility, "group or own")
    _demand(isinstance(restarts, int) and 0 <= restarts < 2**31, "restarts", restarts, "a count")
    is_time = stall_timeout is None or (
        isinstance(stall_timeout, int | float) and stall_timeout > 0
    )
    _demand(is_time, "stall_timeout", stall_timeout, "seconds, or None for no limit")
    _demand(setup is None or callable(setup), "setup", setup, "a function without arguments")
    _demand(on_call is None or callable(on_call), "on_call", on_call, "a function")
    _demand(env is None or isinstance(env, Mapping), "env", env, "a dictionary")
    _demand(torch in ("device", "parent", "plain"), "torch", torch, "device, parent or plain")
    _demand(output in ("marked", "inherit"), "output", output, "marked or inherit")

    policy = None
    if sandbox is not False and sandbox is not None:
        if hosts is not None:
            remedy = "Sandbox workers on this host, or start them on other hosts without one."
            raise RequestError("usage", "sandbox cannot be combined with hosts", remedy)
        need_linux("a sandbox", "no-sandbox", "Use Linux or WSL for code that is not trusted.")
        from accelkit._sandbox import confinement

        policy = confinement.checked(sandbox, output)

    wanted = (name_list(devices), processes, visibility.lower() == "own" or bool(policy))
    shown = Output if output == "marked" else None
    options = Options(env or {}, setup, venv, torch, restarts, stall_timeout, shown, policy)
    if hosts is None:
        seats, warning = plan(*wanted, is_sandboxed=bool(policy))
        if warning:
            warnings.warn(warning, RuntimeWarning, stacklevel=2)
        workers, late = start_workers(seats, Ranks(0, len(seats), None), options, on_call)
    else:
        need_linux("`hosts`", "cannot-start", "Start workers on other hosts from Linux or WSL.")
        from accelkit._hosts.workers import spawn_on

        workers, late = spawn_on(hosts, wanted, options, on_call)
    try:
        for message in dict.fromkeys(late):
            warnings.warn(message, LateEnvironmentWarning, stacklevel=2)
    except BaseException:
        workers.close(0)
        raise
    return workers


def plan(
    devices: str, processes: int | None, is_own: bool, is_sandboxed: bool = False
) -> tuple[list[Any], str | None]:
    """Each worker's device and variables on this host, and any warning."""
    made = json.loads(_native.plan_workers(devices, processes, is_own, is_sandboxed))
    place.own_host(made["place"])
    warning = made["warning"]
    return made["seats"], warning and f"{warning['message']}. {warning['remedy']}"


def start_workers(
    seats: list[Any], ranks: Ranks, options: Options, on_call: Callable[[CallTiming], object] | None
) -> tuple[Workers, list[str]]:
    """Also returns the warnings of `setup`."""
    venv, policy, supervised = options.venv, options.sandbox, []
    if policy:
        from accelkit._sandbox import confinement
    venvs = [None] * len(seats) if venv is None else _venvs(venv, options.torch, seats)
    for at, seat in enumerate(seats):
        links_torch = venv is not None and options.torch == "parent"
        confined = confinement.Confinement(policy, seat, links_torch) if policy else None
        launch = _launch(seat, ranks.size, options.env, options.setup, venvs[at], confined)
        launch = replace(launch, output=confined.output if confined else options.output)
        own_page = _native.Heartbeat(None).page() if policy else None
        rank, device = ranks.first + at, seat["device"]["id"]
        host = Host(None, rank, device, seat["place"], options.stall_timeout, own_page, ranks.host)
        supervised.append(Supervised(launch, host, options.restarts))

    workers = Workers(supervised, on_call)
    try:
        calls = [call for it in supervised for call in it.start()]
        answers: list[list[str]] = Future(calls, True).result()
        if policy:
            answers = [confinement.warnings_in(it) for it in answers]
    except BaseException:
        workers.close(0)
        raise
    for worker in supervised:
        worker.watch()
    return workers, [it for late in answers[1::2] for it in late]
