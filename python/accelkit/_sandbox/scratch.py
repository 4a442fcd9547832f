"""A worker's scratch folder. Its parent holds a lock on it, so one without a lock is left over."""

import fcntl
import os
import tempfile
import time
import warnings
from contextlib import suppress

_PREFIX = "accelkit-scratch-"
# A new folder is without its lock for a moment.
_STALE_SECONDS = 60


def _remove(path: str, descriptor: int) -> None:
    """The worker chose its modes, links and depth. Moving each folder up keeps paths short."""
    # If it could write to the folder above, the path may by now be a link.
    top = f"/proc/thread-self/fd/{descriptor}"
    waiting = [top]
    while waiting:
        folder = waiting.pop()
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                os.unlink(entry.path)
                continue
            os.chmod(entry.path, 0o700)
            waiting.append(os.path.join(top, os.urandom(16).hex()))
            os.rename(entry.path, waiting[-1])
        if folder != top:
            os.rmdir(folder)
    os.rmdir(path)


def _lock(folder: str) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def sweep() -> None:
    """Removes the folders of parents that were killed."""
    # Any of them may be in use, or another user's, or be swept by somebody else meanwhile.
    with suppress(OSError), os.scandir(tempfile.gettempdir()) as entries:
        for entry in [it for it in entries if it.name.startswith(_prefix())]:
            with suppress(OSError):
                facts = entry.stat(follow_symlinks=False)
                if facts.st_uid == os.geteuid() and time.time() - facts.st_mtime > _STALE_SECONDS:
                    lock = _lock(entry.path)
                    try:
                        _remove(entry.path, lock)
                    finally:
                        os.close(lock)


def _prefix() -> str:
    """On a network file system, a folder's lock holds only on its own host."""
    return f"{_PREFIX}{os.uname().nodename}-"


class Scratch:
    def __init__(self) -> None:
        self.path = tempfile.mkdtemp(prefix=_prefix())
        self._lock: int | None = _lock(self.path)

    def remove(self) -> None:
        """Only once the worker's processes have been killed."""
        lock, self._lock = self._lock, None
        if lock is None:
            return
        try:
            _remove(self.path, lock)
        except OSError as error:
            message = f"the scratch folder {self.path} was not removed: {error}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        finally:
            os.close(lock)
