"""Carries an exception to the caller, as much of it as can be carried."""

import builtins
import pickle
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from accelkit._actors import wire
from accelkit._actors.host import Host
from accelkit._actors.wire import Parcel, decode, encode

# Raised in the caller, these would end it.
_ENDINGS = (SystemExit, KeyboardInterrupt, GeneratorExit)
_PYTEST = "_pytest.outcomes"


class RemoteTraceback(Exception):
    """The cause of an exception that was raised in another process."""


def _pickled(value: object) -> bytes | None:
    with suppress(Exception):
        body, parts = encode(value, Parcel(None, ""))
        return None if parts else body
    return None


def _text(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<unprintable>"


def _builtin_base(kind: type) -> Any:
    return next(it for it in kind.__mro__ if vars(builtins).get(it.__name__) is it)


def _outcome(name: str) -> type | None:
    """pytest's skip, fail and xfail. Their classes claim to be built in, which defeats pickle."""
    found = getattr(sys.modules.get(_PYTEST), name, None)
    return found if name in ("Skipped", "Failed", "XFailed") else None


def format_exception(error: BaseException) -> str:
    """Without our own frame, which is the first."""
    frames = error.__traceback__ and error.__traceback__.tb_next
    return "".join(traceback.format_exception(type(error), error, frames)).rstrip()


def pack(error: BaseException) -> bytes:
    """Each piece is pickled alone, since any one may fail on either side."""
    if wire.encode_instead:
        from accelkit._sandbox import exceptions

        return encode(exceptions.describe(error), Parcel(None, ""))[0]
    kind, base = type(error), _builtin_base(type(error))
    # OSError keeps its file's name outside `args`.
    arguments = base.__reduce__(error)[1]
    fields = {name: _pickled(value) for name, value in vars(error).items()}
    pieces = (_pickled(error), _pickled(kind), _pickled(arguments), fields)
    names = (kind.__module__, kind.__qualname__, base.__name__)
    if _outcome(kind.__name__) is kind:
        pieces, names = (None, None, *pieces[2:]), (_PYTEST, kind.__name__, "Exception")
    return pickle.dumps((pieces, names, _text(error), format_exception(error)), 5)


def _loaded(piece: bytes | None) -> Any:
    with suppress(Exception):
        return decode(piece or b"", ())
    return None


@cache
def _stand_in(module: str, name: str, base: str) -> type:
    parent = getattr(builtins, base)
    # These need arguments that may not have come.
    parent = {"Unicode": UnicodeError, "Excepti": Exception, "BaseExc": Exception}.get(
        base[:7], parent
    )
    return type(name.rpartition(".")[2], (parent,), {"__module__": module, "__qualname__": name})


def _candidates(pieces: Any, names: tuple[str, str, str], text: str) -> Iterator[BaseException]:
    whole, kind, arguments, fields = pieces
    if isinstance(made := _loaded(whole), BaseException):
        yield made
    kind = _loaded(kind) or (names[0] == _PYTEST and _outcome(names[1])) or _stand_in(*names)
    for given in (_loaded(arguments), (text,)):
        # The class's own constructor may take other arguments than those that it passes on.
        with suppress(Exception):
            made = _builtin_base(kind).__new__(kind, *given)
            _builtin_base(kind).__init__(made, *given)
            vars(made).update({name: _loaded(value) for name, value in fields.items()})
            yield made


def unpack(packed: Any, actor: str, host: Host) -> BaseException:
    origin = f"{actor} of {host}"
    if host.is_sandboxed:
        from accelkit._sandbox import exceptions

        built, remote = exceptions.build(packed)
        return mark(built, origin, host, remote)
    pieces, names, text, remote = packed
    found = list(_candidates(pieces, names, text)) or [_stand_in(*names)(text)]
    error = next((it for it in found if _text(it) == text), found[0])
    if isinstance(error, _ENDINGS):
        error = RuntimeError(f"{origin} raised {error!r}")
    return mark(error, origin, host, remote)


def mark(error: BaseException, origin: str, host: Host, remote: str) -> BaseException:
    """Says where it was raised. An attribute that it already has is its own, and stays."""
    # A frozen dataclass refuses plain assignment.
    object.__setattr__(error, "__cause__", RemoteTraceback(f"in {origin}\n{remote}"))
    fields = vars(error)
    where = {"rank": host.rank, "device": host.device} | ({"host": host.name} if host.name else {})
    for name, value in where.items():
        if not hasattr(error, name):
            fields[name] = value
    if isinstance(notes := fields.get("__notes__", []), list):
        fields["__notes__"] = [*notes, f"Raised in {origin}."]
    return error
