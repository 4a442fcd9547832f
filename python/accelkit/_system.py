"""What differs between Linux and Windows for the package. The rest is in the native part."""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TextIO

IS_WINDOWS = sys.platform == "win32"

# Within a virtual environment.
VENV_SCRIPTS = "Scripts" if IS_WINDOWS else "bin"
VENV_PYTHON = r"Scripts\python.exe" if IS_WINDOWS else "bin/python"
VENV_SITE_PATTERN = "Lib/site-packages" if IS_WINDOWS else "lib/*/site-packages"


def after_fork(in_child: "Callable[[], object]") -> None:
    if not IS_WINDOWS:
        os.register_at_fork(after_in_child=in_child)


def need_linux(feature: str, code: str, remedy: str) -> None:
    if IS_WINDOWS:
        from accelkit._errors import UnavailableError

        raise UnavailableError(code, f"{feature} cannot be used on Windows", remedy)


def to_parent() -> "TextIO":
    """In a child of the native part's. Its orders come as lines on standard input."""
    return open(os.environ.get("ACCELKIT_CHANNEL") or os.dup(0), "w", encoding="utf-8")


def interpreter_of(python: str) -> tuple[str, dict[str, str]]:
    """What to start in place of `python`, and with which variables, so that we know its pid.

    On Windows, an environment's `python.exe` only starts the real one, in this same way.
    """
    settings = os.path.join(os.path.dirname(os.path.dirname(python)), "pyvenv.cfg")
    if IS_WINDOWS and os.path.isfile(settings):
        with open(settings, encoding="utf-8", errors="replace") as lines:
            for name, _, value in (line.partition("=") for line in lines):
                real = os.path.join(value.strip(), "python.exe")
                if name.strip() == "home" and os.path.isfile(real):
                    return real, {"__PYVENV_LAUNCHER__": python}
    return python, {}


def link(source: "os.PathLike[str]", target: "os.PathLike[str]") -> None:
    """On Windows a symbolic link needs a privilege, so a folder is joined and a file is copied."""
    if not IS_WINDOWS:
        os.symlink(source, target)
    elif os.path.isdir(source):
        __import__("_winapi").CreateJunction(os.fspath(source), os.fspath(target))
    else:
        __import__("shutil").copy2(source, target)
