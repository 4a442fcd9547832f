"""Links the parent's torch, and what that needs, into an environment. Nothing else comes along."""

import importlib.util
import re
from pathlib import Path

from accelkit import _system
from accelkit._errors import RequestError

# These are built against one torch.
_FAMILY = ("torch", "torchvision", "torchaudio")
# The rest is plain Python, of which an environment may have its own version.
_BINARY = re.compile(r"torch|.*triton|nvidia|cuda|rocm|intel|one(api|ccl|mkl)|mkl|dpcpp|impi|tbb")


def canonical(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement, maxsplit=1)[0]).lower()


def fingerprint() -> list[str]:
    """It changes with their versions, and is quick to take."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        remedy = 'Install it here, or pass torch="device".'
        raise RequestError("no-torch", "this process has no torch to share", remedy)
    return sorted(map(str, Path(spec.origin).parents[1].glob("torch*.dist-info")))


def closure() -> dict[str, list[tuple[Path, str]]]:
    """For each distribution, its site-packages and the entries there that are its own."""
    from importlib import metadata

    found: dict[str, list[tuple[Path, str]]] = {}
    waiting, seen = [(name, "") for name in _FAMILY], set()
    while waiting:
        name, extras = item = waiting.pop()
        distribution = next(iter(metadata.distributions(name=name)), None)
        if item in seen or not distribution:
            continue
        seen.add(item)
        tops = {file.parts[0] for file in distribution.files or ()} - {"..", "__pycache__"}
        found[name] = [(Path(str(distribution.locate_file(""))), top) for top in sorted(tops)]
        for need in distribution.requires or ():
            only_with = re.findall(r"extra\s*==\s*['\"](.+?)['\"]", need)
            if not only_with or set(only_with) & set(re.findall(r"[\w.-]+", extras)):
                waiting.append((canonical(need), "".join(re.findall(r"\[(.*?)\]", need)[:1])))
    return found


def binaries(distributions: dict[str, list[tuple[Path, str]]]) -> list[str]:
    return sorted(filter(_BINARY.match, distributions))


def _is_link(folder: Path) -> bool:
    """Python does not count a junction as a symbolic link."""
    return folder.resolve() != folder.parent.resolve() / folder.name


def _link(source: Path, target: Path) -> None:
    if target.suffix == ".dist-info":
        # Without a RECORD, no installer can remove the parent's files through the links.
        target.mkdir()
        for inner in source.iterdir():
            if inner.name != "RECORD":
                _link(inner, target / inner.name)
    elif target.is_dir() and source.is_dir() and not _is_link(target):
        # A namespace such as `nvidia`, to which the environment has added packages.
        for inner in source.iterdir():
            _link(inner, target / inner.name)
    elif not target.is_symlink() and not target.exists():
        _system.link(source, target)


def link(distributions: dict[str, list[tuple[Path, str]]], site: Path) -> None:
    own = {canonical(it.name.partition("-")[0]) for it in site.glob("*.dist-info")}
    for name in distributions.keys() - own:
        for folder, top in distributions[name]:
            _link(folder / top, site / top)
