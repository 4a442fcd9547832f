"""What goes into a sandbox: as into any worker, but with nothing by which it could harm others."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from accelkit._actors.handles import Actor
from accelkit._actors.host import Host
from accelkit._actors.line import Line
from accelkit._actors.wire import Parcel
from accelkit._arrays.routes import SANDBOX
from accelkit._native import Part
from accelkit._sandbox import inside

# For each sandbox, the proxies of the handles that this process still holds.
_proxies: weakref.WeakKeyDictionary[Host, weakref.WeakKeyDictionary[Actor, Part]]
_proxies = weakref.WeakKeyDictionary()


def _proxy(line: Line) -> Part:
    from accelkit._sandbox import proxy

    # It must not hold the sandbox's host, whose end lets go of its endpoint.
    return proxy.start(line, SandboxParcel)


class _Proxied:
    """Arrives as a line to a proxy."""

    def __init__(self, line: Line, endpoint: Part) -> None:
        self._fields = (line.key, line.name, endpoint, line.host.rank, line.host.device)

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return inside.proxy_line, self._fields


class SandboxParcel(Parcel):
    __slots__ = ("host",)

    def __init__(self, lender: Callable[[int], Part] | None, host: Host | None = None) -> None:
        Parcel.__init__(self, lender, SANDBOX)
        self.host = host

    def reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind is Actor and self.host:
            self.is_personal = True
            known = _proxies.setdefault(self.host, weakref.WeakKeyDictionary())
            endpoint = known.get(value) or known.setdefault(value, _proxy(value._line))
            return Actor, (_Proxied(value._line, endpoint),)
        if kind is Line:
            self.is_personal = True
            return _Proxied(value, _proxy(value)).__reduce__()
        if kind is Host:
            # The page that says whether it lives stays out of its reach.
            return inside.own_host, (value.pulse.page(), value.rank, value.device, value.place)
        if kind.__name__ == "ndarray" and not value.flags.writeable and "numpy" in sys.modules:
            from accelkit._arrays import ndarrays

            # NumPy's flag would not hold the worker back.
            if (shared := ndarrays.layout(value)) and not shared[0].is_sealed:
                return ndarrays.reduce_as_copy(value, self)
        return Parcel.reduce(self, value)
