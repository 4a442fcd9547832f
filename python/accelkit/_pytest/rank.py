"""Inside one rank of a test: the test's module, and its body."""

import ast
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from types import CodeType, ModuleType
from typing import Any

from accelkit._actors.place import current


class _Rewriting(SourceFileLoader):
    """A failed `assert` shows its values, as it does in pytest's own process."""

    def get_code(self, fullname: str) -> CodeType:
        from _pytest.assertion.rewrite import rewrite_asserts

        source = self.get_data(self.path)
        tree = ast.parse(source, self.path)
        rewrite_asserts(tree, source, self.path)
        return compile(tree, self.path, "exec", dont_inherit=True)


def _import_package(name: str) -> None:
    """Under `--import-mode=importlib`, a test's module may be in packages that do not exist."""
    if not name:
        return
    _import_package(name.rpartition(".")[0])
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        sys.modules[name] = ModuleType(name)


class Rank:
    def __init__(self, name: str, path: str) -> None:
        _import_package(name.rpartition(".")[0])
        spec = importlib.util.spec_from_file_location(name, path, loader=_Rewriting(name, path))
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])

    def run(self, test: Callable[..., object], fixtures: dict[str, Any]) -> object:
        if "accelkit_device" in fixtures:
            fixtures["accelkit_device"] = current().device
        return test(**fixtures)
