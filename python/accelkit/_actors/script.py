"""Gives a script's classes and functions their names in a worker's `__main__`.

`pickle` stores a class or a function as its name, and refuses one that the name does not lead to.
"""

import dis
import os
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from accelkit._actors import place
from accelkit._actors.wire import find

_CONSTANTS = (type(None), bool, int, float, complex, str, bytes)
_tokens: weakref.WeakKeyDictionary[object, bytes] = weakref.WeakKeyDictionary()
_functions: weakref.WeakValueDictionary[object, FunctionType] = weakref.WeakValueDictionary()


class _Mutable(Exception):
    """Two copies of a function could come to differ."""


def is_global(value: Any) -> bool:
    name = getattr(value, "__qualname__", "")
    return getattr(value, "__module__", None) == "__main__" and find("__main__", name) is value


def outermost(kind: type) -> object:
    outer, dot, _ = kind.__qualname__.partition(".")
    return find("__main__", outer) if dot and is_global(kind) else None


def publish(value: type | FunctionType) -> None:
    if place.worker is not None and "." not in value.__qualname__:
        setattr(sys.modules["__main__"], value.__qualname__, value)


def function_for(identity: object, make: Callable[..., FunctionType], arguments: Any) -> object:
    """A function that arrives twice is one object, so that both holders can pickle it."""
    return _functions.setdefault(identity, make(*arguments))


def identity(function: FunctionType) -> object:
    """Equal for copies that cannot be told apart. None if it uses anything that can change."""
    used: set[str] = set()
    try:
        described = _describe(function, used, set())
    except _Mutable:
        return None
    rebound = (_globals(it, "STORE_GLOBAL") for it in _all_code(function.__globals__))
    return None if used and any(used & it for it in rebound) else described


def _describe(value: Any, used: set[str], seen: set[object]) -> object:
    if type(value) in _CONSTANTS:
        return repr(value)
    if type(value) is tuple:
        return tuple(_describe(it, used, seen) for it in value)
    if not isinstance(value, ModuleType | type | FunctionType | BuiltinFunctionType):
        raise _Mutable
    token = _tokens.get(value) or _tokens.setdefault(value, os.urandom(12))
    if type(value) is not FunctionType or value.__module__ != "__main__" or value in seen:
        return token
    if value.__closure__ or vars(value):
        raise _Mutable
    seen.add(value)
    names = sorted(_globals(value.__code__, "LOAD_GLOBAL") & value.__globals__.keys())
    used.update(names)
    defaults = (value.__defaults__, *(value.__kwdefaults__ or {}).values())
    inputs = (defaults, *(value.__globals__[it] for it in names))
    return token, hash(value.__code__), _describe(inputs, used, seen)


@lru_cache(4096)
def _globals(code: CodeType, operation: str) -> frozenset[str]:
    own = frozenset(it.argval for it in dis.get_instructions(code) if it.opname == operation)
    return own.union(*(_globals(it, operation) for it in code.co_consts if type(it) is CodeType))


def _all_code(namespace: dict[str, Any]) -> Iterator[CodeType]:
    for value in list(namespace.values()):
        is_own_class = issubclass(type(value), type) and value.__module__ == "__main__"
        for member in vars(value).values() if is_own_class else [value]:
            function = member.__func__ if type(member) in (staticmethod, classmethod) else member
            if type(function) is FunctionType and function.__module__ == "__main__":
                yield function.__code__
