import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import accelkit as ak
import numpy as np
import pytest
import uv
from conftest import CACHE, IS_WINDOWS, eventually, is_alive, need, python
from runner import Runner

PLUGIN = """
import clash
class Own(KeyError):
    pass
class Plugin:
    def version(self):
        return clash.VERSION
    def can_import(self, name):
        return __import__("importlib.util").util.find_spec(name) is not None
    def fail(self):
        raise Own("inside")
    def itself(self):
        return self
"""


def wheel(folder, name, version, needs=(), claims=None):
    folder.mkdir(exist_ok=True)
    path, info = folder / f"{name}-{version}-py3-none-any.whl", f"{name}-{version}.dist-info"
    about = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    with zipfile.ZipFile(path, "w") as made:
        made.writestr(f"{name}.py", f"VERSION = {claims or version!r}")
        made.writestr(f"{info}/METADATA", about + "".join(f"Requires-Dist: {it}\n" for it in needs))
        made.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any"
        )
        made.writestr(f"{info}/RECORD", "")
    return path


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A folder with a plugin and two versions of a package, and a uv that notes its arguments."""
    wheel(tmp_path / "my wheels", "clash", "1"), wheel(tmp_path / "my wheels", "clash", "2")
    (tmp_path / "plugin.py").write_text(PLUGIN)
    (tmp_path / "uv").write_text(
        f'#!/bin/sh\necho "$$ $*" >>{tmp_path}/calls\n{uv.find_uv_bin()} "$@" || exit\n'
        f'[ "$1" != pip ] || [ ! -e {tmp_path}/hang ] || exec sleep 1000'
    )
    (tmp_path / "uv").chmod(0o755)
    if IS_WINDOWS:
        (tmp_path / "uv.cmd").write_text("@echo 0 %*>>%~dp0calls\n@uv.exe %*")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACCELKIT_UV", str(tmp_path / ("uv.cmd" if IS_WINDOWS else "uv")))
    monkeypatch.setenv("ACCELKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    monkeypatch.setenv("UV_OFFLINE", "1")


def local(*requirements):
    return ["--no-index", "--find-links my wheels", *requirements]


def installs():
    calls = Path("calls").read_text().splitlines() if Path("calls").exists() else []
    return [it for it in calls if " pip install " in it]


def version(venv):
    with ak.spawn("cpu", venv=venv) as workers:
        return workers.start("plugin.py:Plugin")[0].version().result()


def venvs(*flags):
    return json.loads(subprocess.check_output(["accelkit", "venvs", "--json", *flags]))["venvs"]


def test_conflicting_versions_run_side_by_side_and_nothing_leaks_in(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(Path(np.__file__).parents[1]))
    monkeypatch.syspath_prepend(tmp_path)
    old = ak.spawn("cpu", venv=local("clash==1")).start("plugin.py:Plugin")[0]
    new = ak.spawn("cpu", venv=local("clash==2")).start("plugin:Plugin")[0]
    assert (old.version().result(), new.version().result()) == ("1", "2")
    assert [old.can_import(it).result() for it in ("numpy", "pytest", "json")] == [
        False,
        False,
        True,
    ]
    for plugin in (old, new):
        error = plugin.fail().exception()
        assert (type(error).__name__, isinstance(error, KeyError), error.args) == (
            "Own",
            True,
            ("inside",),
        )
        with pytest.raises(ak.TransferError, match="extension that this process has not imported"):
            plugin.itself().result()
    assert "plugin" not in sys.modules


def test_names_find_packages_and_two_files_of_one_name(workers):
    for name in ("a", "b-pack"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("from .plugin import Plugin")
        Path(name, "plugin.py").write_text(f"class Plugin:\n def name(self): return {name!r}")
    names = ["a/plugin.py:Plugin", "b-pack/plugin.py:Plugin", "./b-pack:Plugin"]
    assert [workers.start(it)[0].name().result() for it in names] == ["a", "b-pack", "b-pack"]
    assert workers.start("collections:Counter", "aab")[0].total().result() == 3
    wrong = {
        "a": ak.RequestError,
        "c.py:C": ak.RequestError,
        "c:C": ImportError,
        "os:C": AttributeError,
    }
    for name, error in wrong.items():
        with pytest.raises(error):
            workers.start(name)


def test_same_content_is_built_once_however_it_was_saved():
    Path("sub").mkdir()
    Path("sub/base.txt").write_text("--no-index\n-f '../my wheels'\n")
    text = "# Ünïcode\r\n\r\n-r sub/base.txt\r\n  clash==1 \\\r\n  # why\r\n"
    assert version(local("clash==1")) == "1"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        Path("needs.txt").write_bytes(text.encode(encoding))
        assert version("needs.txt") == version(Path("needs.txt")) == "1"
    assert (len(installs()), version(venvs()[0]["path"])) == (1, "1")
    path = wheel(Path("other"), "clash", "3")
    assert version([path]) == version([f"clash @ {path.absolute().as_uri()}"]) == "3"
    assert wheel(Path("other"), "clash", "3", claims="changed") == path
    assert (len(venvs()), version([path]), len(venvs())) == (3, "changed", 4)


def test_failed_install_gives_uvs_reason_and_bad_requests_their_own():
    with pytest.raises(ak.UnavailableError, match=r"no version of clash==7"):
        version(local("clash==7"))
    Path("loop.txt").write_text("-r loop.txt")
    for wrong in ["missing.txt", ["./missing.whl"], 7, [7], "loop.txt"]:
        with pytest.raises(ak.RequestError):
            version(wrong)
    assert [it["ready"] for it in venvs()] == [False]


def starter():
    code = f"import test_venvs; print(test_venvs.version({local('clash==2')}))"
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment)


@pytest.mark.linux
def test_kill_during_the_install_ends_uv_and_concurrent_users_then_build_once():
    Path("hang").touch()
    with starter() as first:
        installer = int(eventually(installs)[0].split()[0])
        others = [starter() for _ in range(3)]
        eventually(lambda: Path(f"/proc/{installer}/comm").read_text() == "sleep\n")
        Path("hang").unlink()
        first.send_signal(signal.SIGKILL)
    assert [it.communicate(timeout=100)[0] for it in others] == [b"2\n"] * 3
    assert (len(installs()), is_alive(installer)) == (2, False)


def test_command_lists_and_cleans_but_spares_what_is_in_use():
    assert venvs() == []
    version(local("clash==1"))
    with ak.spawn("cpu", venv=local("clash==2")) as workers:
        table = subprocess.check_output(["accelkit", "venvs"], text=True)
        assert "in use" in table and "clash==1" in table
        assert not any(it["removed"] for it in venvs("--clean", "--older-than=1h"))
        gone = {it["requirements"][-1]: it["removed"] for it in venvs("--clean")}
        assert gone == {"clash==1": True, "clash==2": False}
        assert workers.start("plugin.py:Plugin").version().result() == ["2"]
    venvs("--clean")
    assert (list(Path("cache/venvs").iterdir()), version(local("clash==1"))) == ([], "1")


def test_torch_comes_from_the_index_that_suits_each_workers_device(mixed):
    code = f"""
    import warnings; warnings.simplefilter("ignore")
    ak.spawn("nvidia:0,nvidia:1,amd:0,intel:0,cpu", venv={local("clash")}).close()
    ak.spawn("nvidia:0", venv={local("clash")}, torch="plain").close()
    print(*(ak.torch_index(it).backend for it in ("nvidia:0", "amd:0", "intel:0", "cpu")))
    """
    builds = python(code).split()
    named = [it.partition("--torch-backend=")[2].partition(" ")[0] for it in installs()]
    assert (named, len(set(builds))) == ([*builds, ""], 4)


@pytest.mark.parametrize(
    ("driver", "capability", "build"),
    [
        ("595.45", "9 0", "cu132"),
        ("570.26", "10 0", "cu128"),
        ("550.54", "9 0", "cu126"),
        ("470.57", "8 0", "cu118"),
    ],
)
def test_uv_knows_the_index_of_every_driver(mixed, driver, capability, build):
    mixed.set("nvidia/version", driver)
    mixed.set("nvidia/0/capability", capability)
    spawn = f"ak.spawn('nvidia:0', venv={local('clash')}).close()"
    python(f"import warnings; warnings.simplefilter('ignore'); {spawn}")
    assert f"--torch-backend={build} " in installs()[0]


@pytest.mark.heavy
def test_parents_torch_is_shared_and_never_harmed(with_torch):
    wheel(Path("my wheels"), "needy", "1", ["torch>=2"])
    code = f"""
    import runner, torch
    def look(tensor):
        import importlib.util, needy, warnings
        return tensor.add_(1), torch.__version__, importlib.util.find_spec("threadpoolctl")
    shared = ak.share(torch.ones(2))
    with ak.spawn("cpu", venv={local("needy", "torch>=2")}, torch="parent") as workers:
        _, version, stranger = workers.start(runner.Runner)[0].run(look, shared).result()
    try:
        ak.spawn("cpu", venv={local("torch<2")}, torch="parent")
    except ak.UnavailableError as error:
        print(shared.tolist(), version == torch.__version__, stranger, error.message)
    """
    Path("runner.py").write_text(Path(__file__).with_name("runner.py").read_text())
    assert python(code, interpreter=with_torch) == (
        "[2.0, 2.0] True None the environment could not be built: "
        "the parent's packages do not satisfy torch<2"
    )
    assert max(it["size_bytes"] for it in venvs("--clean")) < 10**7
    assert python("import torch; print(torch.ones(1).item())", interpreter=with_torch) == "1.0"


@pytest.mark.linux
def test_numpy_1_and_numpy_2_exchange_arrays():
    if sys.version_info >= (3, 13):
        pytest.skip("NumPy 1 has no build for this Python")
    old = ["--no-index", f"-f {need(CACHE / 'numpy1')}", "numpy<2"]
    record = np.ones(3, [("a", "i2"), ("b", "f4", (2,))])
    values = [
        np.arange(6).reshape(2, 3).T,
        np.ones(10**5, "f2"),
        record,
        np.float32(2),
        np.dtype("u1"),
    ]
    values += [np.array([None, 1]), np.array(3)]
    shared = ak.share(np.zeros(4))
    with ak.spawn("cpu", venv=old) as workers:
        runner = workers.start(Runner)[0]
        assert runner.run(lambda: np.__version__[0]).result() + np.__version__[0] == "12"
        assert repr(runner.echo(values).result()) == repr(values)
        runner.run(lambda it: it.fill(1), shared[::2]).result()
        assert runner.run(lambda: ak.share(np.arange(3))).result().tolist() == [0, 1, 2]
    assert shared.tolist() == [1, 0, 1, 0]
