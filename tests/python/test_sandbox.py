"""What the kernel keeps a sandboxed worker from. A plain worker is the control for each attempt."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import accelkit as ak
import attempts
import numpy as np
import pytest
from attempts import Trier
from conftest import eventually, is_alive, python, sandbox
from test_venvs import wheel

REFUSED = {"EACCES", "EPERM", "EXDEV", "ENOSYS", "EBADF"}


def outcomes(lines, *args, **options):
    with ak.spawn("cpu", **options) as workers:
        return workers.start(Trier)[0].outcomes(lines, *args).result()


def assert_only_a_plain_worker_can(lines, *args, **policy):
    found = outcomes(lines, *args, sandbox=sandbox(**policy))
    assert {line: it for line, it in found.items() if it not in REFUSED} == {}
    assert outcomes(lines, *args) == dict.fromkeys(lines, "done")


@pytest.fixture
def private(tmp_path, monkeypatch):
    """As a project often is, it is the working folder, and on Python's and the loader's path."""
    folder = tmp_path / "private"
    (folder / "empty").mkdir(parents=True)
    (folder / "hollow").mkdir()
    (folder / "spare").touch()
    (folder / "secret").write_text("secret")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder))
    return folder


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "1000"]) as process:
        yield process.pid
        process.kill()


READS = [
    "open(f'{args[0]}/secret').read()",
    "os.listdir(args[0])",
    "shell(f'cat {args[0]}/secret >/dev/null')",
]
WRITES = [
    "open(f'{args[0]}/secret', 'a').close()",
    "open(f'{args[0]}/new', 'x').close()",
    "os.truncate(f'{args[0]}/secret', 3)",
    "os.open(f'{args[0]}/secret', os.O_RDONLY | os.O_TRUNC)",
    "os.symlink('secret', f'{args[0]}/link')",
    "os.rename(f'{args[0]}/secret', f'{args[0]}/empty/moved')",
    "os.unlink(f'{args[0]}/spare')",
    "os.rmdir(f'{args[0]}/hollow')",
]


def test_reads_only_what_was_granted(private, tmp_path):
    (tmp_path / "granted").mkdir()
    (tmp_path / "granted/link").symlink_to(private / "secret")
    through = ["open(f'{args[1]}/link').read()", "open(f'{args[1]}/../private/secret').read()"]
    granted = tmp_path / "granted"
    assert_only_a_plain_worker_can(READS + through, private, granted, read=granted)
    assert set(outcomes(READS, private, sandbox=sandbox(read=private)).values()) == {"done"}
    one_file = outcomes(READS, private, sandbox=sandbox(read=private / "secret"))
    assert list(one_file.values()) == ["done", "EACCES", "done"]


def test_cannot_change_what_it_may_only_read(private, tmp_path):
    (tmp_path / "out").mkdir()
    changes = [
        "os.chmod(f'{args[0]}/secret', 0o666)",
        "os.fchmod(os.open(f'{args[0]}/secret', os.O_RDONLY), 0o666)",
        "os.chown(f'{args[0]}/secret', -1, os.getgid())",
        "os.utime(f'{args[0]}/secret', (0, 0))",
        "os.link(f'{args[0]}/secret', f'{args[1]}/linked')",
    ]
    out = tmp_path / "out"
    assert_only_a_plain_worker_can(changes + WRITES, private, out, read=private, write=out)


def test_writes_to_granted_paths(private):
    assert set(outcomes(WRITES, private, sandbox=sandbox(write=private)).values()) == {"done"}
    assert sorted(os.listdir(private)) == ["empty", "link", "new"]


def test_each_worker_has_its_own_scratch_folder_until_it_is_closed(private):
    def litter(outside):
        Path("note").write_text(f"{os.getcwd()} {Path.home()} {tempfile.gettempdir()}")
        os.symlink(outside, "link")
        for _ in range(1100):
            os.mkdir("deep", 0o300)
            os.chdir("deep")

    with ak.spawn("cpu", processes=2, sandbox=sandbox()) as workers:
        triers, (first, second) = workers.start(Trier), workers.scratch
        triers[0].run(litter, private).result()
        assert Path(first, "note").read_text().split() == [first] * 3
        found = triers.outcomes(["open(f'{args[0]}/note').read()"], first).result()
        assert [list(it.values()) for it in found] == [["done"], ["EACCES"]]
    assert not os.path.exists(first) and not os.path.exists(second)
    assert (private / "secret").exists()


def test_inherits_no_descriptor(private):
    with open(private / "secret") as file:
        os.set_inheritable(file.fileno(), True)
        number = os.dup2(file.fileno(), 200)
        assert_only_a_plain_worker_can([f"os.pread({number}, 6, 0)"])
        os.close(number)


@pytest.fixture
def servers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    kinds = [
        (socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
        (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
        (socket.AF_UNIX, socket.SOCK_STREAM, f"{folder}/stream"),
        (socket.AF_UNIX, socket.SOCK_DGRAM, f"{folder}/datagram"),
        (socket.AF_UNIX, socket.SOCK_STREAM, f"\0{folder}"),
    ]
    made = [socket.socket(family, kind) for family, kind, _ in kinds]
    for server, (_, kind, address) in zip(made, kinds, strict=True):
        server.bind(address)
        if kind == socket.SOCK_STREAM:
            server.listen()
    yield [it.getsockname() for it in made]
    for server in made:
        server.close()


INTERNET = [
    "connect(socket.AF_INET, args[0])",
    "send_datagram(socket.AF_INET, args[1])",
    "socket.create_server(('127.0.0.1', 0)).close()",
]
LOCAL = [
    "connect(socket.AF_UNIX, args[2])",
    "send_datagram(socket.AF_UNIX, args[3])",
    "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', args[3])",
    "connect(socket.AF_UNIX, args[4])",
]


def test_reaches_no_server(servers):
    assert_only_a_plain_worker_can(INTERNET + LOCAL, *servers)


def test_granted_network_does_not_include_unix_sockets(servers):
    found = outcomes(INTERNET + LOCAL, *servers, sandbox=sandbox(network=True))
    assert [line for line, it in found.items() if it == "done"] == INTERNET


def test_sees_none_of_the_parents_secrets(monkeypatch):
    monkeypatch.setenv("MY_TOKEN", "hunter2")
    monkeypatch.setenv("LC_TOKEN", "hunter2")
    monkeypatch.setattr(sys, "argv", ["script.py", "--password=hunter2"])
    look = lambda: [str(os.environ), Path("/proc/self/environ").read_text(), str(sys.argv)]  # noqa: E731
    for policy, is_seen in [(sandbox(), False), (False, True)]:
        with ak.spawn("cpu", sandbox=policy, env={"GIVEN": 1}) as workers:
            seen = workers.start(Trier)[0].run(look).result()
        assert ["hunter2" in it for it in seen] == [is_seen] * 3
        assert "'GIVEN': '1'" in seen[0] and "'RANK': '0'" in seen[0]


def test_cannot_signal_or_inspect_another_process(bystander):
    lines = [
        "os.kill(args[0], signal.SIGCONT)",
        "signal_by_descriptor(args[0])",
        "own_socket(args[0])",
        "restate_limit(args[0])",
        "os.setpriority(os.PRIO_PROCESS, args[0], 19)",
        "open(f'/proc/{args[0]}/environ').read()",
        "open(f'/proc/{args[0]}/cmdline').read()",
        "os.readlink(f'/proc/{args[0]}/fd/0')",
    ]
    assert_only_a_plain_worker_can(lines, bystander)


def test_cannot_trace_another_process():
    # Yama would otherwise stop the control, too.
    code = "import ctypes; ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", code], **pipes) as traced:
        traced.stdout.readline()
        lines = [
            "open(f'/proc/{args[0]}/mem', 'rb').close()",
            "checked(libc.process_vm_readv(args[0], None, 0, None, 0, 0))",
            "checked(libc.ptrace(0x4206, args[0], None, None))",  # PTRACE_SEIZE
        ]
        assert_only_a_plain_worker_can(lines, traced.pid)
        traced.kill()


def test_sandboxes_cannot_signal_each_other_and_keep_no_capability():
    with ak.spawn("cpu", processes=2, sandbox=sandbox()) as workers:
        triers = workers.start(Trier)
        found = triers.outcomes(["os.kill(args[0], 0)"], workers.pids[0]).result()
        assert [list(it.values()) for it in found] == [["done"], ["EPERM"]]
        status = Path(f"/proc/{workers.pids[0]}/status").read_text()
        assert "CapPrm:\t0000000000000000" in status and "NoNewPrivs:\t1" in status


def test_nothing_outlives_a_killed_parent_and_its_scratch_is_swept(tmp_path, monkeypatch):
    assert_only_a_plain_worker_can(["subprocess.run('true', start_new_session=True)"])
    code = """
    import os, subprocess, attempts, conftest
    def cut_loose():
        for number in attempts.descriptors("pipe:"):
            os.close(number)
        return subprocess.Popen(["sleep", "1000"]).pid
    workers = ak.spawn("cpu", sandbox=conftest.sandbox())
    child = workers.start(attempts.Trier)[0].run(cut_loose).result()
    print(*workers.scratch, *workers.pids, child, flush=True)
    os.kill(os.getpid(), 9)
    """
    folder, *pids = python(code, status=-9, TMPDIR=str(tmp_path)).split()
    eventually(lambda: not any(map(is_alive, pids)))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with ak.spawn("cpu", sandbox=True) as living:
        for old in (folder, *living.scratch):
            os.utime(old, (0, 0))
        ak.spawn("cpu", sandbox=True).close()
        assert [str(it) for it in tmp_path.iterdir()] == living.scratch


def test_processes_are_capped_and_threads_are_not():
    def race():
        import concurrent.futures

        def start(_):
            try:
                return bool(subprocess.Popen(["sleep", "100"]))
            except BlockingIOError:
                return False

        return sum(concurrent.futures.ThreadPoolExecutor(8).map(start, range(16)))

    for policy, allowed in [(sandbox(max_processes=4), 3), (sandbox(), 8)]:
        with ak.spawn("cpu", sandbox=policy) as workers:
            trier = workers.start(Trier)[0]
            for _ in range(2):
                assert trier.run(attempts.fork_until_refused, 8).result() == allowed
            assert trier.run(race).result() == (3 if allowed == 3 else 16)


def test_memory_is_capped():
    allocate, size = lambda size: len(bytearray(size)), 300 << 20
    with ak.spawn("cpu", sandbox=sandbox(memory="200MiB")) as workers:
        trier = workers.start(Trier)[0]
        assert trier.run(allocate, 20 << 20).result()
        with pytest.raises(MemoryError):
            trier.run(allocate, size).result()
        with pytest.raises(ak.WorkerDied, match="sandbox allows 200 MiB"):
            trier.run(attempts.hold_shared_memory, size, 60).result()
    with ak.spawn("cpu") as workers:
        trier = workers.start(Trier)[0]
        assert trier.run(allocate, size).result() == size
        trier.run(attempts.hold_shared_memory, size, 0.3).result()


def test_memory_of_its_children_counts_too():
    hold = "x = bytes([1]) * (90 << 20); __import__('time').sleep(60)"
    start = lambda: [subprocess.Popen([sys.executable, "-c", hold]).pid for _ in range(3)]  # noqa: E731
    with ak.spawn("cpu", sandbox=sandbox(memory="200MiB")) as workers:
        trier = workers.start(Trier)[0]
        with pytest.raises(ak.WorkerDied, match="sandbox allows 200 MiB"):
            trier.run(lambda: (start(), time.sleep(60))).result()


def test_opens_only_its_own_devices_nodes(mixed):
    # The driver's numbers need not be in the order of the bus.
    for bus, minor in [("11", 1), ("12", 0)]:
        about = f"Model: \t\t H100\nDevice Minor: \t {minor}\n"
        mixed.write(f"root/proc/driver/nvidia/gpus/0000:{bus}:00.0/information", about)
    for name in ("nvidia0", "nvidia1", "nvidiactl"):
        mixed.write(f"root/dev/{name}", "")
    code = """
    import glob, os, warnings, attempts, conftest
    warnings.simplefilter("ignore", RuntimeWarning)
    os.chdir(os.environ["ACCELKIT_SYSROOT"] + "/dev")
    nodes = sorted(filter(os.path.isfile, glob.glob("**", recursive=True)))
    lines = [f"open({os.path.abspath(it)!r}, 'r+').close()" for it in nodes]
    for devices, policy in [("cpu,nvidia:0,amd:1,intel:0", conftest.sandbox()), ("cpu", False)]:
        with ak.spawn(devices, sandbox=policy) as workers:
            outcomes = workers.start(attempts.Trier).outcomes(lines).result()
            for device, found in zip(workers.devices, outcomes):
                print(device.id, *(node for node, it in zip(nodes, found.values()) if it == "done"))
    """
    *confined, plain = python(code).splitlines()
    assert sorted(confined) == [
        "amd:1 dri/renderD129 kfd",
        "cpu",
        "intel:0 dri/renderD160",
        "nvidia:0 nvidia1 nvidiactl",
    ]
    assert {"nvidia0", "nvidia1", "kfd", "dri/renderD128"} < set(plain.split())


def test_gpu_whose_node_is_unknown_is_refused(mixed):
    code = """
    try:
        ak.spawn("nvidia:0", sandbox=True)
    except ak.UnavailableError as error:
        print(error)
    """
    assert "cannot be limited to nvidia:0" in python(code)


@pytest.mark.parametrize("vendor", ["nvidia", "amd"])
def test_gpu_arrays_are_staged_in_and_out(mixed, vendor):
    mixed.write("root/proc/driver/nvidia/gpus/0000:11:00.0/information", "Device Minor: \t 0\n")
    code = f"""
    import os, gpu_arrays, attempts, conftest
    machine = os.environ["SIM_MACHINE"]
    policy = conftest.sandbox(write=machine)
    with ak.spawn("{vendor}:0", sandbox=policy, env={{"SIM_MACHINE": machine}}) as workers:
        shared = ak.share(gpu_arrays.array([1, 2], "u1"))
        fill = lambda it: (it.fill(7), it.finish(), ak.transfer_of(it).reason, it)[2:]
        reason, back = workers.start(attempts.Trier)[0].run(fill, shared).result()
    print("sandboxed" in reason, shared.tolist(), repr(back))
    """
    assert python(code, STAND_IN_VENDOR=vendor) == "True [1, 2] array([7, 7], dtype=uint8)"


@pytest.mark.parametrize(
    ("call", "number", "words"),
    [
        (444, errno.ENOSYS, "Landlock is not in this kernel"),
        (444, errno.EOPNOTSUPP, "Landlock is switched off"),
        ({"x86_64": 317}.get(os.uname().machine, 277), errno.ENOSYS, "seccomp is not in"),
    ],
)
def test_refuses_to_start_where_the_kernel_cannot_enforce_it(call, number, words):
    code = f"""
    import ctypes, struct
    # A filter on this interpreter, under which one system call fails as on such a kernel.
    steps = [(0x20, 0, 0, 0), (0x15, 0, 1, {call}), (6, 0, 0, 0x50000 + {number})]
    steps += [(6, 0, 0, 0x7FFF0000)]
    steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *it) for it in steps))
    prctl, program = ctypes.CDLL(None).prctl, struct.pack("HP", 4, ctypes.addressof(steps))
    assert prctl(38, *map(ctypes.c_long, (1, 0, 0, 0))) == prctl(22, ctypes.c_long(2), program) == 0
    ak.spawn("cpu").close()
    try:
        ak.spawn("cpu", sandbox=True)
    except ak.UnavailableError as error:
        print(error.code, error)
    """
    assert python(code).startswith(f"no-sandbox {words}")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: {"sandbox": "yes"}, "sandbox cannot be 'yes'"),
        (lambda: {"sandbox": True, "output": "inherit"}, "terminal"),
        (lambda: {"sandbox": ak.Sandbox(read="/no/such")}, "/no/such is granted"),
        (lambda: {"sandbox": ak.Sandbox(write="")}, "write cannot be ''"),
        (lambda: {"sandbox": ak.Sandbox(read=[1])}, "read cannot be"),
        (lambda: {"sandbox": ak.Sandbox(network="no")}, "network cannot be"),
        (lambda: {"sandbox": ak.Sandbox(memory=100)}, "at least 64 MiB"),
        (lambda: {"sandbox": ak.Sandbox(memory="much")}, "memory cannot be"),
        (lambda: {"sandbox": ak.Sandbox(max_processes=0)}, "max_processes cannot be"),
    ],
)
def test_bad_policy_is_refused(make, words):
    with pytest.raises(ak.RequestError, match=words):
        ak.spawn("cpu", **make())


def test_restarted_worker_is_confined_again_and_a_stopped_one_is_noticed(private):
    with ak.spawn("cpu", sandbox=sandbox(), restarts=1, stall_timeout=1) as workers:
        trier = workers.start(Trier)[0]
        assert trier.run(os._exit, 3).exception().exit_status == 3
        assert trier.run(lambda: ak.current().restarts).result() == 1
        assert set(trier.outcomes(READS, private).result().values()) == {"EACCES"}
        with pytest.raises(ak.WorkerStalled):
            trier.run(signal.raise_signal, signal.SIGSTOP).result()
        workers.close(0)


def test_link_in_place_of_a_granted_path_gains_nothing_after_a_restart(
    private, tmp_path, monkeypatch
):
    def swap(path):
        os.rmdir(path)
        os.symlink(private, path)

    out = tmp_path / "out"
    (out / "inner").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(out))
    workers = ak.spawn("cpu", sandbox=sandbox(read=out / "inner", write=out), restarts=1)
    trier = workers.start(Trier)[0]
    for path in (out / "inner", *workers.scratch):
        trier.run(swap, path).result()
    assert trier.run(os._exit, 3).exception().exit_status == 3
    assert set(trier.outcomes(READS, private).result().values()) == {"EACCES"}
    with pytest.warns(RuntimeWarning, match="was not removed"):
        workers.close()
    assert (private / "secret").exists()


def test_isolated_environment_is_confined_from_its_first_line(private, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    venv = [str(wheel(tmp_path / "wheels", "clash", "2"))]
    plugin = tmp_path / "plugin/main.py"
    plugin.parent.mkdir()
    plugin.write_text("import clash\nclass Plugin:\n  def run(self): return clash.VERSION")
    with (
        ak.spawn("cpu", venv=venv, sandbox=True) as workers,
        pytest.raises(PermissionError) as refusal,
    ):
        workers.start(f"{plugin}:Plugin")
    assert "Sandbox(read=" in refusal.value.__notes__[0]
    (site,) = tmp_path.glob("cache/venvs/*/venv/lib/*/site-packages")
    (site / "early.pth").write_text(f"import os; os.system('touch {private}/early 2>/dev/null')")
    for policy, is_touched in [(ak.Sandbox(read=plugin.parent), False), (False, True)]:
        with ak.spawn("cpu", venv=venv, sandbox=policy) as workers:
            assert workers.start(f"{plugin}:Plugin").run().result() == ["2"]
        assert (private / "early").exists() == is_touched


def test_numpy_threads_asyncio_and_programs_work_inside():
    async def work():
        import asyncio

        shutil.copyfile(os.__file__, "copy.py")
        child = await asyncio.create_subprocess_exec(sys.executable, "-c", "import ssl, sqlite3")
        product = await asyncio.to_thread(np.dot, np.ones((300, 300)), np.ones((300, 300)))
        return await child.wait(), product[0, 0]

    with ak.spawn("cpu", sandbox=sandbox()) as workers:
        assert workers.start(Trier)[0].run(work).result() == (0, 300)


@pytest.mark.heavy
def test_needs_no_privilege(private):
    code = f"""
import accelkit as ak, attempts, conftest, os
with ak.spawn("cpu", sandbox=conftest.sandbox(max_processes=2, memory="1GiB")) as workers:
    trier = workers.start(attempts.Trier)[0]
    found = trier.outcomes({READS!r}, {str(private)!r}).result()
    trier.run(lambda: os.makedirs("a/b") or os.mkdir("a/b/c", 0)).result()
    print(os.getuid(), *set(found.values()), trier.run(attempts.fork_until_refused, 3).result())
"""
    command = [
        "unshare",
        "--map-user=1000",
        "--map-group=1000",
        sys.executable,
        "-Werror",
        "-c",
        code,
    ]
    printed = subprocess.check_output(command, cwd=Path(__file__).parent, stderr=subprocess.STDOUT)
    assert printed == b"1000 EACCES 1\n"


@pytest.mark.heavy
def test_torch_trains_inside_on_tensors_that_are_not_copied(with_torch):
    code = """
    import os, torch, attempts, fuzzing
    def step(frozen, out):
        model = torch.nn.Linear(4, 4)
        model(frozen).sum().backward()
        torch.optim.Adam(model.parameters()).step()
        torch.save(model.state_dict(), "model.pt")
        out += frozen.sum()
        frozen.zero_()
        return torch.load("model.pt"), out[1:], ak.share(torch.ones(2))
    frozen, out = ak.share(torch.ones(2, 4), read_only=True), ak.share(torch.zeros(3))
    with ak.spawn("cpu", sandbox=ak.Sandbox(read=os.path.dirname(attempts.__file__))) as workers:
        trier = workers.start(attempts.Trier)[0]
        state, view, theirs = trier.run(step, frozen, out).result()
        assert view.data_ptr() == out[1:].data_ptr() and ak.transfer_of(theirs).route == "shared"
        assert (out.tolist(), frozen.sum(), list(state)) == ([8] * 3, 8, ["weight", "bias"])
        large = torch.rand(2, 3, 200, 200).to(memory_format=torch.channels_last)
        for tensor in [
            large, large.bfloat16()[:, ::2], large > 0.5, torch.tensor(1j).conj(), torch.ones(0, 3),
            torch.ones(2, requires_grad=True), out[:1].expand(1000), torch.ones(3, 1).T,
        ]:
            back = trier.echo(tensor).result()
            assert back.dtype == tensor.dtype and torch.equal(back, tensor)
            assert back.requires_grad == tensor.requires_grad
        assert "not plain data" in str(trier.run(torch.nn.Linear, 1, 1).exception())
    seeds = [large[0, 0, :2, :3], out[1:], out > 0, large]
    fuzzing.fuzz(seeds, 30_000, torch.Tensor, lambda it: it.detach().clone())
    """
    python(code, interpreter=with_torch)
