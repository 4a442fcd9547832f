"""Checks that each crate imports only those below it, and that no files import in a circle.

It also keeps system calls, and conditional compilation for a system, in `os`.

A re-export is no import: a name counts as coming from the file that defines it. Tests are left out.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

CRATES = Path(__file__).resolve().parent.parent / "crates"

# What each crate may import. docs/architecture.md gives their jobs.
ALLOWED = {
    "model": "",
    "os": "model",
    "driver": "model os",
    "device": "model os driver",
    "compute": "model os driver device",
    "report": "model os",
    "tensor": "os",
    "tracer": "os",
    "health": "model os device",
    "worker": "model os device",
    "calls": "model os tensor",
    "collective": "os driver",
    "profile": "model os device report health tracer",
    "workload": "model os device compute report health worker profile",
    "cli": "model os device compute report health worker profile workload",
    "python": "model os driver device report tensor health worker calls collective profile "
    "workload cli",
}

Names = tuple[str, ...]

RELATIVE = ("crate", "super", "self")
LITERAL = re.compile(r'//[^\n]*|r(#+)".*?"\1|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])\'', re.DOTALL)
USE = re.compile(r"(\bpub(?:\([^)]*\))? )?\buse ([^;<]+);")
PATH = re.compile(r"(?<![\w:$])(\w+(?:::\w+)+)")
SYSTEM_CONDITION = re.compile(
    r"cfg(?:!|_attr)?\([^;\]]*\b(?:windows|unix|target_os|target_family)\b"
    r"|CARGO_CFG_(?:WINDOWS|UNIX|TARGET_OS|TARGET_FAMILY)"
)
MAY_NAME_A_SYSTEM = [CRATES / "os", CRATES / "driver/src/names.rs"]


@dataclass
class Module:
    file: Path
    # Each name that a `use` brings in, with its path. A glob is under `*` and its place.
    imported: dict[str, Names] = field(default_factory=dict)
    used: list[Names] = field(default_factory=list)
    words: set[str] = field(default_factory=set)


def leaves(tree: str) -> Iterator[tuple[str, Names]]:
    """The names and paths of a `use` tree."""
    open_paths: list[Names] = [()]
    current: Names = ()
    alias = None
    for token in re.findall(r"as \w+|\w+|[*{},]", tree + ","):
        if token == "{":
            open_paths.append(open_paths[-1] + current)
            current = ()
        elif token in ",}":
            if current:
                whole = open_paths[-1] + (() if current == ("self",) else current)
                yield alias or whole[-1], whole
            current, alias = (), None
            if token == "}":
                open_paths.pop()
        elif token.startswith("as "):
            alias = token[3:]
        else:
            current += (token,)


def read(file: Path) -> Module:
    text = LITERAL.sub(" ", file.read_text()).partition("#[cfg(test)]\nmod tests {")[0]
    body = USE.sub(" ", re.sub(r"pub\(in [\w:]+\)", "pub", text))
    module = Module(file, used=[tuple(path.split("::")) for path in PATH.findall(body)])
    module.words = set(re.findall(r"\w+", re.sub(r"\bmod \w+;", " ", body)))
    for visibility, tree in USE.findall(text):
        for name, path in leaves(tree):
            module.imported[name if name != "*" else f"*{len(module.imported)}"] = path
            if not visibility or name in module.words:
                module.used.append(path)
    return module


def definer(modules: dict[Names, Module], here: Names, path: Names) -> Names | None:
    """The module in which a path ends, as seen from another. None if it leaves the crate."""
    for position, name in enumerate(path):
        target, rest = modules[here].imported.get(name), path[position + 1 :]
        # A macro may import from the very file that defines it.
        target = None if target == ("crate", *here, name) else target
        if name in RELATIVE:
            here = {"crate": (), "super": here[:-1], "self": here}[name]
        elif (*here, name) in modules and (rest or not target):
            here = (*here, name)
        elif target and (target[0] in RELATIVE or (*here, target[0]) in modules):
            return definer(modules, here, target + rest)
        else:
            return here if position and not target else None
    return here


def circles(source: Path) -> Iterator[list[Path]]:
    modules, root = {}, "injected" if (source / "injected.rs").exists() else "lib"
    for file in sorted(source.rglob("*.rs")):
        names = file.relative_to(source).with_suffix("").parts
        if names[-1] not in ("tests", "main"):
            modules[names[:-1] if names[-1] in ("mod", root) else names] = read(file)
    graph = {
        here: {definer(modules, here, path) for path in module.used} - {here, None}
        for here, module in modules.items()
    }
    while True:
        try:
            graphlib.TopologicalSorter(graph).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
            yield [modules[names].file.relative_to(CRATES) for names in circle]
            graph[circle[-2]].remove(circle[-1])


def main() -> int:
    faults = []
    for manifest in sorted(CRATES.glob("*/Cargo.toml")):
        crate = manifest.parent.name
        dependencies = manifest.read_text().partition("[dev-dependencies]")[0]
        for name in re.findall(r"^accelkit(?:-(\w+))?\.workspace", dependencies, re.MULTILINE):
            if (name or "cli") not in ALLOWED.get(crate, "").split():
                faults.append(f"{crate} may not import {name or 'cli'}")
        for name in re.findall(
            r"^(landlock|libc|rustix|seccompiler|memmap2|signal-hook|windows-sys)\b",
            dependencies,
            re.MULTILINE,
        ):
            if crate != "os":
                faults.append(f"{crate} may not import {name}: system calls belong in os")
        for circle in circles(manifest.parent / "src"):
            faults.append("a circle of imports: " + " -> ".join(map(str, circle)))
    for file in sorted([*CRATES.rglob("*.rs"), *CRATES.glob("*/Cargo.toml")]):
        is_exempt = any(map(file.is_relative_to, MAY_NAME_A_SYSTEM))
        if not is_exempt and SYSTEM_CONDITION.search(file.read_text()):
            faults.append(f"{file.relative_to(CRATES)} compiles for one system: that belongs in os")
    sys.stderr.writelines(f"{fault}\n" for fault in faults)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
