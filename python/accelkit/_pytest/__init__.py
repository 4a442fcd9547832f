"""The pytest plugin's entry. Every session loads this, so it only declares the options, and loads
the rest when one of them is given or a test asks for ranks."""

import os
from typing import TYPE_CHECKING

import pytest

import accelkit

if TYPE_CHECKING:
    from collections.abc import Callable, Generator

    from accelkit._pytest.session import Session

_SESSION: "pytest.StashKey[Session]" = pytest.StashKey()
_SETTINGS = {
    "devices": (
        "LIST",
        "",
        "the devices to use, as for -d (default: every visible GPU, or the CPU)",
    ),
    "worker-memory": ("SIZE", "2GiB", "the GPU memory that one worker needs (default: 2GiB)"),
    "worker-ram": ("SIZE", "2GiB", "the host memory that one worker needs (default: 2GiB)"),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("accelkit", "give each worker a GPU")
    group.addoption("--accelkit", action="store_true", help="turn the plugin on")
    group.addoption(
        "--accelkit-memory",
        metavar="FILE",
        help="turn it on, and save each test's peak memory as a result file",
    )
    group.addoption(
        "--accelkit-profile",
        metavar="FOLDER",
        help="turn it on, and save a profile of each test's kernels",
    )
    group.addoption("--accelkit-exclusive", action="store_true", help="one worker for each GPU")
    group.addoption(
        "--accelkit-no-check", action="store_true", help="do not confirm torch's device"
    )
    for name, (metavar, default, meaning) in _SETTINGS.items():
        group.addoption(f"--accelkit-{name}", metavar=metavar, help=meaning)
        parser.addini(f"accelkit_{name}".replace("-", "_"), meaning, default=default)


def _start(config: pytest.Config, options: object) -> None:
    switches = ["accelkit", "accelkit_memory", "accelkit_profile"]
    is_asked = any(getattr(options, name, None) for name in switches)
    if is_asked and _SESSION not in config.stash:
        from accelkit._pytest.session import Session

        config.stash[_SESSION] = Session(config, options)


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    _start(early_config, early_config.known_args_namespace)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "accelkit(vendor=None, count=None, memory=None, max_memory=None, ranks=None): under "
        "--accelkit, skip without such a GPU, that many, or one that large; fail above max_memory. "
        "With ranks, always run the body in that many workers at once",
    )
    # A conftest.py may have turned it on.
    _start(config, config.option)


def _has_ranks(item: pytest.Item) -> bool:
    return any("ranks" in mark.kwargs for mark in item.iter_markers("accelkit"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    if _has_ranks(item):
        from accelkit._pytest import ranks

        ranks.check(item)


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> "Generator[None, object, object]":
    __tracebackhide__ = True
    if not _has_ranks(pyfuncitem):
        return (yield)
    from accelkit._pytest import ranks

    session, body = pyfuncitem.config.stash.get(_SESSION, None), pyfuncitem.obj
    pyfuncitem.obj = ranks.on_ranks(pyfuncitem, session.seat if session else None)
    try:
        return (yield)
    finally:
        pyfuncitem.obj = body


@pytest.fixture(scope="session")
def accelkit_device(pytestconfig: pytest.Config) -> "accelkit.Device":
    """This worker's device. Without --accelkit, the first visible GPU or else the CPU."""
    if session := pytestconfig.stash.get(_SESSION, None):
        return accelkit.resolve(session.seat.device)
    return next(iter(accelkit.devices()), None) or accelkit.resolve("cpu")


@pytest.fixture
def accelkit_environ(pytestconfig: pytest.Config) -> dict[str, str]:
    """This process's environment without its pin, for a child that needs several GPUs."""
    session = pytestconfig.stash.get(_SESSION, None)
    merged = {**os.environ, **(session.seat.original if session else {})}
    return {name: value for name, value in merged.items() if value is not None}


@pytest.fixture
def accelkit_record(request: pytest.FixtureRequest) -> "Callable[..., None]":
    """record(name, value, unit=, better=, samples=(), **params) adds to the result file."""
    from accelkit._pytest.figures import recorder

    return recorder(request.node)
