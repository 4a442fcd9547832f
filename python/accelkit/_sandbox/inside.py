"""Inside a sandboxed worker: what its parent's messages call as they are unpickled."""

from __future__ import annotations

from accelkit._actors import wire
from accelkit._actors.host import Host
from accelkit._native import Part
from accelkit._sandbox import plain


def own_host(page: Part, rank: int | None, device: str | None, place: str) -> Host:
    """From now on this process sends only plain data, since nothing else would be read."""
    wire.encode_instead = plain.encode
    return Host(page, rank, device, place, None)


def proxy_line(
    key: bytes, name: str, endpoint: Part, rank: int | None, device: str | None
) -> object:
    from accelkit._actors.line import line_to

    return line_to(key, name, endpoint, Host(None, rank, device, "", None))
