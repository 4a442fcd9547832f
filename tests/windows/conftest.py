"""Runs accelkit.exe under Wine, in a prefix of its own. tests/windows.sh builds it."""

import subprocess

import drivers
import pytest
from wine import HERE, Wine, compile_c, windows_path


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    wine = Wine(folder)
    quietly = {"env": wine.variables, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    # Started by a test, Wine's services would keep that test's pipes open.
    subprocess.run(["wineserver", "--persistent"], check=True, **quietly)
    try:
        subprocess.run(["wine", "wineboot", "--init"], check=True, **quietly)
        subprocess.run(["wine", "winecfg", "/v", "win10"], check=True, **quietly)
        compile_c(HERE / "bcryptprimitives.c", wine.system / "bcryptprimitives.dll", "-shared")
        # Wine's own two pass calls on to whatever the host has.
        (wine.system / "dxgi.dll").unlink()
        (wine.system / "opencl.dll").rename(folder / "opencl.dll")
        compile_c(HERE / "helper.c", folder / "helper.exe")
        yield wine
    finally:
        subprocess.run(["wineserver", "--kill"], check=False, **quietly)


@pytest.fixture
def wine(prefix, tmp_path, monkeypatch):
    folder = tmp_path / "Zoë's 结果 here"
    folder.mkdir()
    monkeypatch.chdir(folder)
    # A burn that one test kills must not show in the journal of another.
    monkeypatch.setitem(prefix.variables, "XDG_STATE_HOME", windows_path(tmp_path))
    return prefix


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    return drivers.build(tmp_path_factory.mktemp("libraries"))


@pytest.fixture
def pc(wine, libraries, tmp_path, monkeypatch):
    """A machine to which a test adds simulated cards."""
    made = drivers.Machine(wine, libraries, tmp_path / "machine")
    monkeypatch.setitem(wine.variables, "SIM_MACHINE", windows_path(made.folder))
    yield made
    made.empty()
