"""Picks actors by their hosts and devices."""

from collections.abc import Sequence

from accelkit._actors.line import Line
from accelkit._errors import RequestError

_ALL = slice(None)


def select(lines: Sequence[Line], address: str | tuple[object, ...]) -> list[Line]:
    """A device is given by its id, such as `nvidia:1`, or by its vendor."""
    host, *rest = (address,) if isinstance(address, str) else address or (None,)
    device = rest[0] if rest else _ALL
    if rest[1:] or not all(isinstance(it, str) or it == _ALL for it in (host, device)):
        remedy = 'Write actors["gpu1"], actors["gpu1", "nvidia:0"] or actors[:, "nvidia:0"].'
        raise RequestError("usage", f"{address!r} names no host or device", remedy)
    on_host = [it for it in lines if host in (_ALL, it.host.name)]
    if not on_host:
        names = ", ".join(dict.fromkeys(it.host.name for it in lines if it.host.name))
        remedy = f"Choose among {names}." if names else "Name hosts only if `spawn` had `hosts`."
        raise RequestError("no-such-host", f"none of these actors is on {host!r}", remedy)
    ids = [str(it.host.device) for it in on_host]
    found = [
        it for it, id in zip(on_host, ids, strict=True) if device in (_ALL, id, id.split(":")[0])
    ]
    if not found:
        remedy = f"Choose among {', '.join(dict.fromkeys(ids))}."
        raise RequestError("no-such-device", f"none of these actors is on {device!r}", remedy)
    return found
