"""The source of functions that travel by value, for tracebacks, `inspect` and compilers."""

import inspect
import linecache
import tokenize
from functools import lru_cache
from types import CodeType

from accelkit._actors import place

_received: dict[str, list[str]] = {}


@lru_cache(1024)
def of(code: CodeType, filename: str) -> tuple[int, str]:
    """The first line's number and the text of this function alone, which may have none.

    Equal code can lie in two files, so the name is part of the cache's key.
    """
    lines = linecache.getlines(filename)[code.co_firstlineno - 1 :]
    try:
        return code.co_firstlineno, "".join(inspect.getblock(lines))
    except (SyntaxError, tokenize.TokenError):
        # A lambda in the middle of a statement.
        return code.co_firstlineno, "".join(lines[:1])


def remember(filename: str, first: int, text: str) -> None:
    """In a worker, whose copy of that file may be missing, hidden or different."""
    if place.worker is None or not text:
        return
    lines = [f"{it}\n" for it in text.removesuffix("\n").split("\n")]
    where = slice(first - 1, first - 1 + len(lines))
    if filename not in _received and linecache.getlines(filename)[where] == lines:
        return
    known = _received.setdefault(filename, list(linecache.getlines(filename)))
    known.extend(["\n"] * (where.stop - len(known)))
    known[where] = lines
    # An entry without a time is never compared with the file.
    linecache.cache[filename] = (0, None, known, filename)
