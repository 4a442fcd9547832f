"""The files and variables that make up a sandboxed worker's environment."""

import glob
import importlib.util
import os
import site
import sys
from collections.abc import Iterable, Iterator, Mapping

from accelkit import _native

Grant = tuple[str, str]

_SYSTEM = """
    /bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec
    /usr/include /usr/share /usr/local/bin /usr/local/include /usr/local/lib /usr/local/lib64
    /usr/local/share /usr/local/cuda /nix/store
    /etc/ld.so.cache /etc/localtime /etc/timezone /etc/locale.alias /etc/os-release /etc/mime.types
    /etc/passwd /etc/group /etc/nsswitch.conf /etc/fonts /etc/ssl/openssl.cnf
    /proc/cpuinfo /proc/meminfo /proc/stat /proc/version /proc/filesystems /proc/sys/vm
    /sys/devices/system/cpu /sys/devices/system/node /sys/kernel/mm /sys/fs/cgroup
    /dev/random /dev/urandom
"""
_DEVICES = "/dev/null /dev/zero /dev/full"
_NETWORK = """
    /etc/hosts /etc/host.conf /etc/resolv.conf /etc/gai.conf /etc/services /etc/protocols
    /etc/ssl/certs /etc/pki/tls/certs /etc/pki/ca-trust
"""
# An installation's root may be a project's folder, or `~/.local`, so it is not granted whole.
_OF_A_PREFIX = ("bin", "include", "lib", "lib64", "pyvenv.cfg", "share/zoneinfo", "ssl/cacert.pem")
_VARIABLES = frozenset(
    """
    PATH LD_LIBRARY_PATH LANG LANGUAGE TZ USER LOGNAME NO_COLOR VIRTUAL_ENV PYTHONHOME PYTHONPATH
    PYTHONHASHSEED PYTHONUNBUFFERED PYTHONUTF8 PYTHONWARNINGS PYTHONFAULTHANDLER
    LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME
    OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS TORCH_NCCL_ASYNC_ERROR_HANDLING
    """.split()  # noqa: SIM905
)


def inherited() -> dict[str, str]:
    """Those of this process's variables that are known to hold no secret."""
    names = _VARIABLES.union(*_native.startup_variables().values())
    return {name: os.environ[name] for name in names if name in os.environ}


def _bases(venv: str) -> list[str]:
    """An environment whose interpreter is a copy names its installation only in this file."""
    with open(os.path.join(venv, "pyvenv.cfg"), errors="surrogateescape") as file:
        pairs = [line.partition("=") for line in file]
    return [os.path.dirname(home.strip()) for key, _, home in pairs if key.strip() == "home"]


def _installation(python: str) -> Iterator[str]:
    """An interpreter's environment, and the installation that this was made from."""
    real = os.path.realpath(python)
    prefixes = [os.path.dirname(os.path.dirname(it)) for it in (python, real)]
    if python == sys.executable:
        prefixes = [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix]
        yield from (it for it in sys.path if it.endswith(("site-packages", "dist-packages")))
        yield from [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    else:
        prefixes += [sys.base_prefix, *_bases(prefixes[0])]
    yield real
    yield from (os.path.join(prefix, it) for prefix in prefixes for it in _OF_A_PREFIX)


def _libraries(environment: Mapping[str, str]) -> Iterator[str]:
    """The libraries alone, since the loader's path may well name a home or a project."""
    for folder in filter(os.path.isabs, environment.get("LD_LIBRARY_PATH", "").split(":")):
        found = glob.iglob(os.path.join(glob.escape(folder), "*.so*"))
        yield from (
            it for it in found if (it.endswith(".so") or ".so." in it) and os.path.isfile(it)
        )


def _lies_in(path: str, folders: Iterable[str]) -> bool:
    return any(path != it and path.startswith(os.path.join(it, "")) for it in folders)


def settled(grants: Iterable[Grant], writable: list[str]) -> list[Grant]:
    """Their real paths. Those inside a writable folder need no rule, and must have none: a worker
    could put a link to anywhere in their place, for its next life or for another rank."""
    resolved = [(path, os.path.realpath(path), access) for path, access in grants]
    return [
        (real, access)
        for path, real, access in resolved
        if not (_lies_in(path, writable) or _lies_in(real, writable))
    ]


def parents_torch() -> list[Grant]:
    """An environment with `torch="parent"` has links into this folder."""
    spec = importlib.util.find_spec("torch")
    return [(os.path.dirname(os.path.dirname(spec.origin)), "read")] if spec and spec.origin else []


def of_environment(
    python: str, borrowed: Mapping[str, str], environment: Mapping[str, str], network: bool
) -> list[Grant]:
    readable = [*_SYSTEM.split(), *_installation(python), *_libraries(environment)]
    readable += _NETWORK.split() if network else []
    readable += [os.path.join(folder, name) for name, folder in borrowed.items()]
    return [
        *((it, "read") for it in dict.fromkeys(readable)),
        *((it, "device") for it in _DEVICES.split()),
        # Importing a package begins with a listing of its folder.
        *((it, "list") for it in borrowed.values()),
    ]
