"""In the parent: one worker's sandbox, in which each of its lives is started."""

import json
import os
from typing import Any

from accelkit import _native
from accelkit._actors.host import Host
from accelkit._errors import RequestError, UnavailableError
from accelkit._native import Part, SandboxedProcess
from accelkit._sandbox import grants, scratch
from accelkit._sandbox.output import SandboxedOutput
from accelkit._sandbox.policy import Sandbox
from accelkit._sandbox.text import printable


def checked(wanted: object, output: str) -> Sandbox:
    """The policy, if this kernel can enforce it."""
    policy = Sandbox() if wanted is True else wanted
    if not isinstance(policy, Sandbox):
        remedy = "Pass True, or an `accelkit.Sandbox`."
        raise RequestError("usage", f"sandbox cannot be {wanted!r}", remedy)
    if output == "inherit":
        message = (
            "a sandboxed worker cannot be given this process's terminal or files for its output"
        )
        raise RequestError("usage", message, "Leave `output` out.")
    for path in (*policy.read, *policy.write):
        if not os.path.exists(path):
            message = f"{path} is granted to the sandbox, but does not exist"
            raise RequestError("no-such-file", message, "Create it first, or leave it out.")
    if missing := _native.missing_for_sandbox():
        remedy = "A sandbox needs Linux 6.2 or later, with Landlock and seccomp."
        raise UnavailableError("no-sandbox", missing, remedy)
    scratch.sweep()
    return policy


def _device_files(seat: Any) -> Any:
    if cause := seat["files"].get("Err"):
        message = f"a sandbox cannot be limited to {seat['device']['id']}: {cause}"
        raise UnavailableError("no-sandbox", message, "Choose another device, or use no sandbox.")
    return seat["files"]["Ok"]


def warnings_in(answer: object) -> list[str]:
    """Those of a worker's `setup`."""
    found = answer if type(answer) is list else []
    return [printable(it[:1000]) for it in found[:100] if type(it) is str]


class Confinement:
    output = SandboxedOutput

    def __init__(self, policy: Sandbox, seat: Any, has_parents_torch: bool) -> None:
        files = _device_files(seat)
        self._policy, self._names_threads = policy, files["names_threads"]
        # The user may have meant a link that is there now, but not one that a worker makes later.
        self._writable = [os.path.realpath(it) for it in policy.write]
        wanted = [
            *((it, "read") for it in (*map(os.path.realpath, policy.read), *files["readable"])),
            *((it, "write") for it in self._writable),
            *((it, "device") for it in files["nodes"]),
            *(grants.parents_torch() if has_parents_torch else []),
        ]
        self._grants = grants.settled(wanted, self._writable)
        self.inherited, self.pin = grants.inherited(), files["pin"]["set"]
        self._scratch: scratch.Scratch | None = None

    @property
    def scratch(self) -> str | None:
        """It is made at the first start."""
        return self._scratch.path if self._scratch else None

    def start(
        self, launch: Any, words: list[str], endpoint: Part, host: Host, output: Any
    ) -> SandboxedProcess:
        policy = self._policy
        if not self._scratch:
            self._scratch = scratch.Scratch()
            own = grants.of_environment(
                launch.python, launch.borrowed, launch.environment, policy.network
            )
            self._grants += grants.settled([*own, (self._scratch.path, "write")], self._writable)
        folder = self._scratch.path
        environment = {"HOME": folder, "TMPDIR": folder, **launch.environment}
        caps = {"memory": policy.memory, "max_processes": policy.max_processes}
        switches = {"network": policy.network, "names_threads": self._names_threads}
        process = SandboxedProcess(
            ([launch.python, *words], environment, folder),
            launch.processors,
            (endpoint, output[0], output[1]),
            (host.heartbeat, host.pulse),
            json.dumps({**caps, **switches}),
            self._grants,
        )
        if cap := policy.memory:
            host.explain_kill = lambda: _over_cap(process.exceeded_bytes, cap)
        return process

    def release(self) -> None:
        if self._scratch:
            self._scratch.remove()


def _over_cap(held: int | None, cap: int) -> str | None:
    if held is None:
        return None
    return f"It held {held >> 20} MiB, and its sandbox allows {cap >> 20} MiB: raise `memory`."
