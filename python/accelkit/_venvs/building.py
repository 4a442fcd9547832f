"""Runs uv to fill a folder."""

import os
import shutil
import sys
from pathlib import Path

from accelkit._errors import UnavailableError
from accelkit._native import Heartbeat, Part, Process
from accelkit._system import VENV_PYTHON, VENV_SITE_PATTERN
from accelkit._venvs import parents_torch
from accelkit._venvs.requirements import Requirements

# These would make uv look at, or install into, another environment.
_FOREIGN = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "UV_SYSTEM_PYTHON")


def _uv() -> str:
    try:
        import uv

        return os.environ.get("ACCELKIT_UV") or str(uv.find_uv_bin())
    except (ImportError, FileNotFoundError):
        if found := os.environ.get("ACCELKIT_UV") or shutil.which("uv"):
            return found
        raise UnavailableError("no-uv", "uv is not installed", "Run `pip install uv`.") from None


def _run(folder: Path, *words: str) -> str | None:
    """Returns uv's reason if it failed. Like a worker, it cannot outlive this process."""
    log, heartbeat = folder / "uv.log", Heartbeat(None)
    environment = {name: value for name, value in os.environ.items() if name not in _FOREIGN}
    # From this folder, uv reads the user's settings but not those of the caller's project.
    flags = ["--color=never", "--no-progress", "--no-python-downloads", f"--directory={folder}"]
    uv, file = _uv(), Part.file(log)
    try:
        process = Process(uv, [*words, *flags], environment, [], None, heartbeat, (file, file))
    except OSError as error:
        return f"{uv} could not be started: {error}"
    try:
        while not heartbeat.deaths():
            heartbeat.await_death(0, 0.05)
    finally:
        process.kill()
        heartbeat.await_death(0, 5)
    how, status, _ = heartbeat.last_exit()
    lines = log.read_text("utf-8", errors="replace").strip().splitlines()
    said = "\n".join(it for it in lines[-40:] if not it.startswith("Using "))
    return None if status == 0 else said or f"uv {how}"


def build(folder: Path, wanted: Requirements, torch: str) -> None:
    """`torch` is `parent`, `plain`, or the name of a build such as `cu126`."""
    venv, listed = folder / "venv", folder / "requirements.txt"
    install = ["pip", "install", f"--python={venv / VENV_PYTHON}"]
    remedy = "Correct the requirements, or see uv's settings for indexes and certificates."
    flags = ["--refresh"] if wanted.builds_a_folder else []
    shared = parents_torch.closure() if torch == "parent" else {}
    left_out = parents_torch.binaries(shared)
    if shared:
        (folder / "shared.txt").write_text("\n".join(left_out))
        flags.append("--excludes=shared.txt")
    elif torch != "plain":
        flags.append(f"--torch-backend={torch}")
    listed.write_text("\n".join([*wanted.lines, ""]), "utf-8")

    reason = _run(folder, "venv", "--no-project", f"--python={sys.executable}", str(venv))
    reason = reason or _run(folder, *install, "--compile-bytecode", *flags, "-r", listed.name)
    if shared and not reason:
        parents_torch.link(shared, next(venv.glob(VENV_SITE_PATTERN)))
        named = [
            it.split(" --hash")[0] for it in wanted.lines if parents_torch.canonical(it) in left_out
        ]
        if named and _run(folder, *install, "--dry-run", "--no-deps", "--no-index", *named):
            reason = f"the parent's packages do not satisfy {', '.join(named)}"
            remedy = 'Pass torch="device" for a torch of its own.'
    if reason:
        if "pytorch.org" in reason:
            remedy = 'Without PyTorch\'s own index, pass torch="parent" or torch="plain".'
        message = f"the environment could not be built: {reason.rstrip('.')}"
        raise UnavailableError("install-failed", message, remedy)
