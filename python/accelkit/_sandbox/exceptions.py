"""Exceptions as plain data. The receiver makes only built-in classes, ours, and stand-ins."""

import builtins
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any

from accelkit import _errors
from accelkit._sandbox.text import printable

_OURS = ("RequestError", "UnavailableError", "DeviceMismatchError", "TransferError")
# These steer their catcher's loops, or hold more than a message.
_REPLACED = (StopIteration, StopAsyncIteration)
_SIMPLER: dict[str, type[Exception]] = {
    **dict.fromkeys(["UnicodeDecodeError", "UnicodeEncodeError"], UnicodeError),
    "UnicodeTranslateError": UnicodeError,
    "ExceptionGroup": Exception,
}
_MAX_CHARACTERS = 100_000
_GRANT = "A sandboxed worker opens only what `accelkit.Sandbox(read=..., write=...)` grants."


def _is_simple(value: object) -> bool:
    return value is None or type(value) in (bool, int, float, str, bytes)


def describe(error: BaseException) -> tuple[object, ...]:
    kind = type(error)
    base: Any = next(it for it in kind.__mro__ if vars(builtins).get(it.__name__) is it)
    try:
        text = str(error)
    except Exception:
        text = "<unprintable>"
    # OSError keeps its file's name outside `args`.
    arguments = base.__reduce__(error)[1]
    arguments = arguments if all(map(_is_simple, arguments)) else (text,)
    frames = error.__traceback__ and error.__traceback__.tb_next
    remote = "".join(traceback.format_exception(kind, error, frames)).rstrip()
    return str(kind.__module__), kind.__qualname__, base.__name__, text, remote, arguments


@lru_cache(256)
def _class(module: str, name: str, base: str) -> type[Exception]:
    if module == _errors.__name__ and name in _OURS:
        return getattr(_errors, name)  # type: ignore[no-any-return]
    parent = vars(builtins).get(base)
    if not (isinstance(parent, type) and issubclass(parent, Exception)) or parent in _REPLACED:
        parent = RuntimeError
    elif (module, name) == ("builtins", base) and base not in _SIMPLER:
        return parent
    # Pickling a class imports its module, so that must be none that exists.
    fields = {"__module__": f"<remote>.{module}", "__qualname__": name}
    return type(name.rpartition(".")[2], (_SIMPLER.get(base, parent),), fields)


def _cleaned(value: Any, limit: int = _MAX_CHARACTERS) -> Any:
    if type(value) is not str:
        return value
    text = value if len(value) <= limit else f"{value[: limit // 2]} [...] {value[-limit // 2 :]}"
    return printable(text).encode(errors="backslashreplace").decode()


def build(described: Any) -> tuple[Exception, str]:
    """The exception, and the text of its traceback."""
    is_whole = type(described) is tuple and len(described) == 6 and type(described[5]) is tuple
    if not (is_whole and all(type(it) is str for it in described[:5])):
        message = "the sandboxed worker raised an exception, and sent no valid account of it"
        return _errors.TransferError("unreceivable", message, "The worker is misbehaving."), ""
    kind = _class(*(_cleaned(it, 200) for it in described[:3]))
    text, remote = map(_cleaned, described[3:5])
    arguments = [_cleaned(it) for it in described[5][:8] if _is_simple(it)]
    if issubclass(kind, _errors.Error):
        code, message, remedy = [*(it for it in arguments if type(it) is str), "", "", ""][:3]
        return kind(
            code, message, f"{remedy} {_GRANT}" if code == "unreceivable" else remedy
        ), remote
    error = kind(text)
    # The text is right in any case, and the arguments only if they give the same.
    with suppress(Exception):
        if not issubclass(kind, SyntaxError) and str(made := kind(*arguments)) == text:
            error = made
    if isinstance(error, PermissionError | ModuleNotFoundError):
        vars(error)["__notes__"] = [_GRANT]
    return error, remote
