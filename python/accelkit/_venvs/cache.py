"""Finds or builds an environment. `accelkit venvs` reads the same folders.

KEY.lock is held shared by whoever uses KEY/, and exclusively to remove it. KEY/build.lock is held
by whoever builds it. KEY/ready.json is written last, so a folder without one is built again.
"""

import hashlib
import json
import os
import platform
import shutil
import sys
from contextlib import closing
from pathlib import Path

from accelkit import _native
from accelkit._errors import UnavailableError
from accelkit._system import VENV_PYTHON, VENV_SCRIPTS
from accelkit._venvs import parents_torch
from accelkit._venvs.requirements import Requirements, Wanted

_INDEXES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")


class Venv:
    """It is not cleaned away for as long as this lives."""

    def __init__(self, folder: Path, lock: _native.FileLock | None) -> None:
        self.folder, self.lock = folder, lock
        self.python = str(folder / VENV_PYTHON)

    def release(self) -> None:
        if self.lock:
            self.lock.close()

    __del__ = release

    def variables(self) -> dict[str, str | None]:
        path = f"{self.folder / VENV_SCRIPTS}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
        return {
            "VIRTUAL_ENV": str(self.folder),
            "PATH": path,
            "PYTHONPATH": None,
            "PYTHONHOME": None,
        }


def own_path() -> list[str]:
    """Where the parent's own code lies: the entries of its path that are no installation's."""
    stdlib = os.path.dirname(os.__file__)
    inherited = map(
        os.path.abspath, filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    )
    # On Windows the last comes before the standard library.
    foreign = {*inherited, os.path.dirname(sys.executable), os.path.join(sys.base_prefix, "DLLs")}
    path = [os.path.abspath(it) for it in sys.path]
    ahead = path[: path.index(stdlib)] if stdlib in path else path[:1]
    return [it for it in ahead if it not in foreign and not it.endswith(("-packages", ".zip"))]


def _build(folder: Path, wanted: Requirements, torch: str) -> None:
    from accelkit._venvs.building import build

    folder.mkdir(exist_ok=True)
    with closing(_native.FileLock(folder / "build.lock", is_shared=False)):
        if _is_ready(folder):
            return
        (folder / "ready.json").unlink(missing_ok=True)
        shutil.rmtree(folder / "venv", ignore_errors=True)
        try:
            build(folder, wanted, torch)
        except BaseException:
            shutil.rmtree(folder / "venv", ignore_errors=True)
            raise
        # An index's address may hold a password.
        shown = [it for it in wanted.lines if "@" not in it.partition("://")[2].partition("/")[0]]
        about = {"requirements": shown, "python": sys.version.split()[0], "torch": torch}
        (folder / "ready.new").write_text(json.dumps(about))
        (folder / "ready.new").replace(folder / "ready.json")


def _is_ready(folder: Path) -> bool:
    return (folder / "ready.json").exists() and (folder / "venv" / VENV_PYTHON).exists()


def find(wanted: Wanted, torches: list[str]) -> dict[str, Venv]:
    """An environment for each way of getting torch."""
    if isinstance(wanted, str | os.PathLike) and Path(wanted, "pyvenv.cfg").is_file():
        return dict.fromkeys(torches, Venv(Path(wanted).absolute(), None))
    read, root, found = Requirements(wanted), Path(_native.venv_cache()), {}
    # The order of options can matter, and that of requirements cannot.
    options = [it for it in read.lines if it.startswith("-")]
    content = [
        options,
        sorted(set(read.lines)),
        sorted(read.stamps),
        [*map(os.environ.get, _INDEXES)],
    ]
    python = [os.path.realpath(sys.executable), sys.version, platform.machine()]
    for torch in dict.fromkeys(torches):
        source = parents_torch.fingerprint() if torch == "parent" else torch
        key = hashlib.sha256(repr((content, python, source)).encode()).hexdigest()[:20]
        try:
            root.mkdir(0o700, parents=True, exist_ok=True)
            lock = _native.FileLock(root / f"{key}.lock", is_shared=True)
            found[torch] = Venv(root / key / "venv", lock)
            if not _is_ready(root / key):
                _build(root / key, read, torch)
        except OSError as error:
            message = f"the environment cannot be kept in {root}: {error}"
            raise UnavailableError(
                "no-cache", message, "Set ACCELKIT_CACHE to a folder."
            ) from error
    return found
