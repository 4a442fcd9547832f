"""Shared arrays as bytes, for projects that have their own RPC."""

import importlib
import json
from typing import Any

from accelkit._arrays.sharing import library_of
from accelkit._errors import RequestError, TransferError
from accelkit._native import Part

_SCHEMA = "accelkit.handle/1"
_LIBRARIES = ("ndarrays", "tensors", "jax_arrays", "gpu")


class _Handle(bytes):
    """It keeps its array alive. A copy of it does not."""

    held: object

    def __reduce__(self) -> tuple[type, tuple[bytes]]:
        return bytes, (bytes(self),)


def export(array: object) -> bytes:
    """A handle by which another process of this user on this host can `open` a shared array.

    This process must hold the array, or the returned object, until then.
    """
    if not (found := library_of(array).exportable(array)):
        raise RequestError("not-shared", "this array is not shared", "Export `share(array)`.")
    library, part, layout = found
    at = part and part.whereabouts()
    document = {"schema": _SCHEMA, "library": library, "at": at, "layout": layout}
    handle = _Handle(json.dumps(document).encode())
    handle.held = array
    return handle


def open(handle: bytes) -> Any:
    """The array behind a handle. Host memory then no longer needs its exporter."""
    try:
        document = json.loads(bytes(memoryview(handle)))
        if document["schema"] != _SCHEMA or document["library"] not in _LIBRARIES:
            raise KeyError("schema")
        part = document["at"] and Part.open(*document["at"])
        library = importlib.import_module(f"accelkit._arrays.{document['library']}")
        return library.opened(part, *document["layout"])
    except (TypeError, ValueError, KeyError, AttributeError, OverflowError) as error:
        remedy = "Pass the bytes that `export` returned, unchanged."
        raise RequestError("bad-handle", "this is no handle of an array", remedy) from error
    except OSError as error:
        message = f"the handle's memory cannot be opened: {error}"
        remedy = "Its exporter must still hold it, and be this user's, in this PID namespace."
        raise TransferError("stale-handle", message, remedy) from error
