"""The start of a worker. It runs as a script, perhaps in an environment that lacks this package."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder


class Borrowed:
    """Finds the parent's copies of these packages, and nothing that lies beside them."""

    def __init__(self, folders: dict[str, str]) -> None:
        self.folders = folders

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self.folders[name]]) if name in self.folders else None


if __name__ == "__main__":
    life, *pairs = sys.argv[1:]
    sys.path[:] = [it for it in sys.path if it != os.path.dirname(__file__)]
    sys.meta_path.insert(0, Borrowed(dict(pair.split("=", 1) for pair in pairs)))
    from accelkit._actors.worker import main

    main(int(life))
