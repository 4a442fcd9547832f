"""Reads requirements into lines that mean the same in any folder, and fingerprints their files."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from accelkit._errors import RequestError

Wanted = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_MAX_BYTES = 4 << 20
_MAX_DEPTH = 16
_OPTION = re.compile(r"(-[rcef]|--(?:requirements?|constraints?|editable|find-links))[=\s]*(.+)")
_LOCAL = re.compile(
    r"([\w.\[\], -]+@\s*)?(file://|(?=[./~]|\w:[/\\]|[^:<>=;@]*(?:[/\\]|\.whl$|\.tar\.gz$)))(.+)"
)
_REMEDY = "Pass a list of requirements, or the path of a requirements file or of an environment."


def _stamp(path: Path) -> str:
    """Reading large files and whole trees at each start would take too long."""
    if path.is_file() and path.stat().st_size <= _MAX_BYTES:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    files = [path] if path.is_file() else []
    for folder, inner, names in os.walk(path):
        is_made = re.compile(r"\..*|build|dist|target|__pycache__|.*\.egg-info|v?env").fullmatch
        inner[:] = sorted(it for it in inner if not is_made(it))
        files += [Path(folder, it) for it in sorted(names)]
    stats = [(str(it), it.lstat().st_size, it.lstat().st_mtime_ns) for it in files]
    return hashlib.sha256(repr(stats).encode()).hexdigest()


def _read(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
        if len(data) > _MAX_BYTES:
            raise ValueError("it is larger than 4 MiB")
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except (OSError, ValueError) as error:
        raise RequestError("unreadable", f"{path} cannot be read: {error}", _REMEDY) from error


def _lines(text: str) -> Iterator[str]:
    for line in re.sub(r"\\\r?\n", " ", text).splitlines():
        if line := re.sub(r"(^|\s)#.*", "", line).strip():
            yield line


class Requirements:
    """`lines` are for uv, and `stamps` change when a file that they name does."""

    def __init__(self, wanted: Wanted) -> None:
        self.lines: list[str] = []
        self.stamps: list[str] = []
        self.builds_a_folder = False
        if not isinstance(wanted, str | os.PathLike | Iterable):
            raise RequestError("usage", f"venv cannot be {wanted!r}", _REMEDY)
        for item in [wanted] if isinstance(wanted, str | os.PathLike) else wanted:
            if not isinstance(item, str | os.PathLike):
                raise RequestError("usage", f"{item!r} is no requirement", _REMEDY)
            text = os.fspath(item)
            is_file = (
                text.endswith((".txt", ".in")) and not text.startswith("-") and "\n" not in text
            )
            self._add(f"-r {text}" if is_file else text, Path.cwd(), 0)

    def _url(self, text: str, folder: Path) -> str:
        path = (folder / os.path.expanduser(text.strip("'\" "))).resolve()
        if not path.exists():
            raise RequestError("no-such-file", f"there is no {path}", _REMEDY)
        self.stamps.append(_stamp(path))
        self.builds_a_folder |= any((path / it).exists() for it in ("pyproject.toml", "setup.py"))
        return path.as_uri()

    def _local(self, text: str, folder: Path) -> str:
        if not (found := _LOCAL.fullmatch(text)):
            return text
        name, scheme, rest = found.groups("")
        path, tail = re.split(r"(?=\[[\w, -]*\]$|\s*;|\s--hash|$)", rest, maxsplit=1)
        if scheme:
            from urllib.request import url2pathname

            path = url2pathname(path)
        return name + self._url(path, folder) + tail.replace(";", " ;", 1)

    def _add(self, text: str, folder: Path, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise RequestError("unreadable", "the requirements files include each other", _REMEDY)
        for line in _lines(text):
            option, rest = found.groups() if (found := _OPTION.fullmatch(line)) else ("", line)
            letter = option.lstrip("-")[:1]
            if line.startswith("-") and (not option or "://" in rest.replace("file://", "")):
                self.lines.append(line)
            elif letter == "r":
                path = folder / os.path.expanduser(rest.strip("'\""))
                self._add(_read(path), path.parent, depth + 1)
            else:
                rest = rest if not letter or re.search(r"[/\\]", rest) else f"./{rest}"
                self.lines.append(f"{letter and '-' + letter} {self._local(rest, folder)}".strip())
