"""Loads a class from its name, in the worker: `module:Class` or `path/to/file.py:Class`."""

import importlib
import importlib.util
import os
import sys
from functools import reduce
from types import ModuleType
from typing import Any

from accelkit._actors.wire import extensions
from accelkit._errors import RequestError

_FORMS = "Name it as module:Class, or as path/to/file.py:Class."


def is_path(source: str) -> bool:
    return source.endswith(".py") or "/" in source or os.sep in source


def checked(name: str) -> str:
    """In the parent, whose working directory a path is relative to."""
    source, _, attribute = name.rpartition(":")
    if not source or not all(it.isidentifier() for it in attribute.split(".")):
        raise RequestError("usage", f"{name!r} names no class", _FORMS)
    if not is_path(source):
        return name
    source = os.path.abspath(os.path.expanduser(source))
    if os.path.isdir(source):
        source = os.path.join(source, "__init__.py")
    if not os.path.isfile(source):
        raise RequestError("no-such-file", f"there is no file {source}", _FORMS)
    return f"{source}:{attribute}"


def _from_file(path: str) -> ModuleType:
    folder, stem = os.path.split(os.path.splitext(path)[0])
    if stem == "__init__":
        stem = os.path.basename(folder)
    elif folder not in sys.path:
        # As for a script, the files beside it can be imported.
        sys.path.insert(0, folder)
    name = stem.replace(".", "_")
    # Two extensions may both be called plugin.py.
    while name in sys.modules and getattr(sys.modules[name], "__file__", None) != path:
        name += "_"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not spec or not spec.loader:
            raise RequestError("usage", f"{path} is no Python file", _FORMS)
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            extensions.add(name)
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def load(name: str) -> Any:
    source, _, attribute = name.rpartition(":")
    if is_path(source):
        module = _from_file(source)
    else:
        extensions.update({source.partition(".")[0]} - sys.stdlib_module_names)
        module = importlib.import_module(source)
    return reduce(getattr, attribute.split("."), module)
