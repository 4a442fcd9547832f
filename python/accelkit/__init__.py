"""Find, prove and use a machine's accelerators: NVIDIA, AMD, Intel, OpenCL and the CPU.

Importing this loads neither torch, NumPy nor a compute runtime. Vendors' libraries load only in
child processes, so every call works after a fork and on any thread.

PYTEST_DONT_REWRITE
"""

from accelkit import _native

# Importing `typing` or `dataclasses` would double the time that counting devices takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from accelkit._actors.futures import Future
    from accelkit._actors.handles import Actor, Actors, Method, Methods, offer
    from accelkit._actors.line import CallTiming
    from accelkit._actors.place import Worker, current
    from accelkit._actors.service import concurrent
    from accelkit._actors.spawning import Workers, spawn
    from accelkit._actors.streams import Stream
    from accelkit._actors.typed import method
    from accelkit._arrays.handles import export, open
    from accelkit._arrays.routes import Transfer
    from accelkit._arrays.sharing import share, transfer_of
    from accelkit._commands import bench, burn, compare, torch_index
    from accelkit._devices import Monitor, devices, env_for, process_memory, resolve
    from accelkit._errors import (
        CollectiveError,
        DeviceMismatchError,
        Error,
        LateEnvironmentWarning,
        RequestError,
        SharingWarning,
        TransferError,
        UnavailableError,
        WorkerDied,
        WorkerStalled,
    )
    from accelkit._groups.group import ProcessGroup
    from accelkit._groups.store import FileStore
    from accelkit._groups.work import Work
    from accelkit._hosts.request import Hosts
    from accelkit._profiles import DeviceTime, Profile, Timing, profile, profile_range
    from accelkit._records import (
        Comparison,
        Device,
        Measurement,
        Problem,
        Process,
        Result,
        Row,
        Run,
        TorchIndex,
    )
    from accelkit._runtime import runtime_initialized, watch_env
    from accelkit._sandbox.policy import Sandbox
    from accelkit._torch import check_torch_device
else:
    _HOMES = {
        "_actors.futures": "Future",
        "_actors.handles": "Actor Actors Method Methods offer",
        "_actors.line": "CallTiming",
        "_actors.place": "Worker current",
        "_actors.service": "concurrent",
        "_actors.spawning": "Workers spawn",
        "_actors.streams": "Stream",
        "_actors.typed": "method",
        "_arrays.handles": "export open",
        "_arrays.routes": "Transfer",
        "_arrays.sharing": "share transfer_of",
        "_commands": "bench burn compare torch_index",
        "_devices": "Monitor devices env_for process_memory resolve",
        "_errors": (
            "CollectiveError DeviceMismatchError Error LateEnvironmentWarning "
            "RequestError SharingWarning TransferError UnavailableError WorkerDied WorkerStalled"
        ),
        "_groups.group": "ProcessGroup",
        "_groups.store": "FileStore",
        "_groups.work": "Work",
        "_hosts.request": "Hosts",
        "_profiles": "DeviceTime Profile Timing profile profile_range",
        "_records": "Comparison Device Measurement Problem Process Result Row Run TorchIndex",
        "_runtime": "runtime_initialized watch_env",
        "_sandbox.policy": "Sandbox",
        "_torch": "check_torch_device",
    }

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                module = __import__(f"accelkit.{home}", fromlist=[name])
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'accelkit' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__version__: str = _native.VERSION
__all__ = [
    "Actor",
    "Actors",
    "CallTiming",
    "CollectiveError",
    "Comparison",
    "Device",
    "DeviceMismatchError",
    "DeviceTime",
    "Error",
    "FileStore",
    "Future",
    "Hosts",
    "LateEnvironmentWarning",
    "Measurement",
    "Method",
    "Methods",
    "Monitor",
    "Problem",
    "Process",
    "ProcessGroup",
    "Profile",
    "RequestError",
    "Result",
    "Row",
    "Run",
    "Sandbox",
    "SharingWarning",
    "Stream",
    "Timing",
    "TorchIndex",
    "Transfer",
    "TransferError",
    "UnavailableError",
    "Work",
    "Worker",
    "WorkerDied",
    "WorkerStalled",
    "Workers",
    "bench",
    "burn",
    "check_torch_device",
    "compare",
    "concurrent",
    "current",
    "device_count",
    "devices",
    "env_for",
    "export",
    "method",
    "offer",
    "open",
    "process_memory",
    "profile",
    "profile_range",
    "resolve",
    "runtime_initialized",
    "share",
    "spawn",
    "torch_index",
    "transfer_of",
    "watch_env",
]


def device_count() -> int:
    """The number of visible GPUs, of all vendors together."""
    return _native.device_count()
