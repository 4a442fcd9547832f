"""Sends the code of classes and functions that the receiver could not import."""

import io
import weakref
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from accelkit._actors import script, sources
from accelkit._actors.wire import Parcel

_defined_here: weakref.WeakSet[type] = weakref.WeakSet()
_received: weakref.WeakSet[type] = weakref.WeakSet()
# The attributes of a Triton kernel that are arguments of its constructor.
_JIT_OPTIONS = (
    *("version", "do_not_specialize", "do_not_specialize_on_alignment"),
    *("debug", "noinline", "_repr", "launch_metadata"),
)


def _fill_class(fill: Callable[[type, object], object], made: type, state: Any) -> None:
    """A class that comes home keeps its own methods, which see the real globals."""
    fields, qualname, _outer, is_global = state
    if made not in _defined_here:
        _received.add(made)
        fill(made, fields)
        made.__qualname__ = qualname
        if is_global:
            script.publish(made)


def _fill_function(
    fill: Callable[[FunctionType, object], object], made: FunctionType, state: Any
) -> None:
    fields, source, is_global = state
    fill(made, fields)
    sources.remember(made.__code__.co_filename, *source)
    if is_global:
        script.publish(made)


def _kernel(kind: type, function: FunctionType, options: dict[str, object]) -> object:
    return kind(function, **options)


def _reduce_kernel(kernel: Any) -> Any:
    """It holds a lock and compiled code, so the receiver applies `@triton.jit` itself."""
    options = {it.lstrip("_"): vars(kernel)[it] for it in _JIT_OPTIONS if it in vars(kernel)}
    return _kernel, (type(kernel), kernel.fn, options)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    parcel: Parcel

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is CodeType:
            # Some releases of cloudpickle put a placeholder where the file's name was.
            make, fields = self.dispatch_table[CodeType](value)
            return make, tuple(value.co_filename if _is_placeholder(it) else it for it in fields)
        if kind.__name__ == "JITFunction" and kind.__module__ == "triton.runtime.jit":
            return _reduce_kernel(value)
        reduced = self.parcel.reduce(value)
        if reduced is NotImplemented:
            reduced = super().reducer_override(value)
        if not (isinstance(reduced, tuple) and len(reduced) == 6):
            return reduced
        make, arguments, fields, _, _, fill = reduced
        is_global = script.is_global(value)
        if isinstance(value, type):
            if value not in _received:
                _defined_here.add(value)
            # A nested class is found through the outermost one.
            state = (fields, value.__qualname__, script.outermost(value), is_global)
            return make, arguments, state, None, None, partial(_fill_class, fill)
        if kind is not FunctionType:
            return reduced
        if is_global and (identity := script.identity(value)):
            make, arguments = script.function_for, (identity, make, arguments)
        source = sources.of(value.__code__, value.__code__.co_filename)
        fill = partial(_fill_function, fill)
        return make, arguments, (fields, source, is_global), None, None, fill


def _is_placeholder(field: object) -> bool:
    return isinstance(field, str) and field == "<dynamic-code>"


def dumps(value: object, parcel: Parcel) -> bytes:
    file = io.BytesIO()
    pickler = _Pickler(file, 5, buffer_callback=parcel.is_in_band)
    pickler.parcel = parcel
    pickler.dump(value)
    return file.getvalue()
