"""What an agent says before any call, which shows whether both ends have the same accelkit."""

import hashlib
import sys
from functools import cache
from pathlib import Path

from accelkit import _native
from accelkit._errors import UnavailableError

MARK = "accelkit-agent:"
# It must run under any Python, and tells how far it got. The home folder stays off its path.
PROGRAM = "; ".join(
    [
        "import os, sys",
        "sys.path[:] = filter(None, sys.path)",
        f'say = lambda it: os.write(1, ("{MARK} " + it + chr(10)).encode())',
        'say("%d.%d" % sys.version_info[:2])',
        "import accelkit",
        "say(accelkit.__version__)",
        "import accelkit._hosts.agent as agent",
        "say(agent.build_id())",
        "agent.main(float(sys.argv[1]))",
    ]
)


@cache
def build_id() -> str:
    """Tells apart two builds from git that have one version."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for folder in ("_actors", "_arrays", "_hosts"):
        for source in sorted((package / folder).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:12]


class Greeting:
    """Takes a host's first lines. Those that a login script has printed are passed over."""

    def __init__(self, host: str, python: str) -> None:
        self.host, self.python = host, python
        self.expected = ["{}.{}".format(*sys.version_info), _native.VERSION, build_id()]
        self.count = 0

    def is_complete(self) -> bool:
        return self.count == len(self.expected)

    def read(self, line: bytes) -> None:
        _, mark, said = line.decode(errors="replace").strip().partition(f"{MARK} ")
        if not mark:
            return
        if said != (own := self.expected[self.count]):
            what = ["Python", "accelkit", f"accelkit {_native.VERSION} of build"][self.count]
            raise self._different(f"{what} {said}, and this process has {own}")
        self.count += 1

    def failure(self, launcher: str, how: str, output: str) -> UnavailableError:
        """Why the greeting has stopped short, given how the launcher ended and what it printed."""
        lines = output.strip().splitlines()
        if self.count == 0:
            message = f"no agent started on {self.host}: {launcher} {how}"
            message += f": {' '.join(lines[-5:]).rstrip('.')}" if lines else ""
            remedy = (
                f"Check that {launcher} reaches it without a prompt, and that it has "
                f"{self.python}, or pass Hosts(python=...)."
            )
            return UnavailableError("host-unreachable", message, remedy)
        cause = lines[-1] if lines else f"{launcher} {how}"
        if self.count == 1:
            message = f"{self.python} on {self.host} cannot import accelkit: {cause}"
            return UnavailableError("no-accelkit", message, self._remedy())
        return self._different(f"an accelkit whose agent does not start: {cause}")

    def _different(self, what: str) -> UnavailableError:
        message = f"{self.python} on {self.host} has {what}"
        return UnavailableError("version-mismatch", message, self._remedy())

    def _remedy(self) -> str:
        python, version, _ = self.expected
        return (
            f"Install this process's accelkit {version} there under Python {python}, "
            "or pass Hosts(python=...)."
        )
