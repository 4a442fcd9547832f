"""A script's own classes and functions in a worker."""

import subprocess
import sys
import textwrap

import pytest


def run(folder, code, interpreter=sys.executable):
    """The script's file is gone before any worker starts, as it is on another host."""
    start = (
        "import linecache, os, accelkit as ak\n"
        "linecache.cache[__file__] = 0, None, list(open(__file__)), __file__; os.remove(__file__)"
    )
    (folder / "train.py").write_text(f"{start}\n{textwrap.dedent(code)}")
    command = [interpreter, folder / "train.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def test_they_can_be_pickled_again_and_read_by_the_script(tmp_path):
    code = """
    import dataclasses, enum, pickle, typing
    SCALE = 2
    class Mode(enum.Enum):
        FAST = 1
    class Pair(typing.NamedTuple):
        left: int
    class Outer:
        class Inner:
            pass
    def main(value):
        return SCALE * value
    @dataclasses.dataclass
    class Config:
        parts: list
    class Saver:
        def __init__(self, config):
            self.config = config
        def save(self, *more):
            return pickle.dumps((self.config, more))
        def load(self, data):
            return pickle.loads(data)[0].parts[2](4)
    with ak.spawn("cpu", processes=2) as workers:
        config = Config([Mode.FAST, Pair(1), main, Outer.Inner])
        savers = workers.start(Saver, config)
        data = savers[0].save(main, config).result()
        print(pickle.loads(data) == (config, (main, config)), savers[1].load(data).result())
    """
    assert run(tmp_path, code) == "True 8"


def test_function_that_is_sent_again_has_the_globals_of_that_moment(tmp_path):
    code = """
    FACTOR, SEEN, COUNT = 1, [], 0
    def factor():
        return FACTOR
    def note():
        SEEN.append(1)
        return len(SEEN)
    def count():
        return COUNT
    def bump():
        global COUNT
        COUNT += 1
        return count()
    class Caller:
        def call(self, function):
            return function()
        def note(self):
            return note()
    caller = ak.spawn("cpu").start(Caller)[0]
    kept = [caller.note().result(), caller.call(factor).result()]
    FACTOR = 2
    print(kept, [caller.call(it).result() for it in (factor, note, note, bump, bump)])
    print(caller.note().result())
    """
    assert run(tmp_path, code) == "[1, 1] [2, 1, 1, 1, 1]\n2"


def test_their_source_comes_with_them(tmp_path):
    code = """
    import inspect
    SECRET = "not sent"
    def divide(value):
        return 1 / value  # the culprit
    class Worker:
        def fail(self):
            divide(0)
        def read(self):
            whole = linecache.getlines(divide.__code__.co_filename)
            return inspect.getsource(divide), "".join(whole)
    worker = ak.spawn("cpu").start(Worker)[0]
    source, whole = worker.read().result()
    print(source.splitlines()[1].strip(), "SECRET" in whole)
    print(worker.fail().exception().__cause__)
    """
    printed = run(tmp_path, code)
    assert printed.startswith("return 1 / value  # the culprit False")
    assert 'train.py", line 7, in divide\n    return 1 / value  # the culprit' in printed


@pytest.mark.heavy
def test_small_training_script_works_as_it_stands(tmp_path, with_torch):
    code = """
    os.environ["TRITON_CACHE_DIR"] = os.path.abspath("cache")
    import dataclasses, torch, torch.distributed as dist, triton, triton.language as tl
    from triton.backends.compiler import GPUTarget
    @dataclasses.dataclass
    class Config:
        rank: int
    @triton.jit
    def twice(value):
        return 2 * value
    @triton.jit(do_not_specialize=["count"])
    def double(pointer, count, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(pointer + at, twice(tl.load(pointer + at)), at < count)
    class Trainer:
        def gather(self):
            dist.init_process_group("gloo")
            configs = [None, None]
            dist.all_gather_object(configs, Config(dist.get_rank()))
            torch.save(configs, f"{dist.get_rank()}.pt")
            dist.destroy_process_group()
        def compile(self):
            @triton.jit
            def local(pointer):
                tl.store(pointer, twice(1.0))
            types = {"pointer": "*fp32", "count": "i32", "BLOCK": "constexpr"}
            source = triton.compiler.ASTSource(double, types, {"BLOCK": 32})
            ptx = triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
            return "def local" in local.src, double.do_not_specialize, ".entry double" in ptx
    with ak.spawn("cpu", processes=2, env={"GLOO_SOCKET_IFNAME": "lo"}) as workers:
        trainers = workers.start(Trainer)
        trainers.gather().result()
        print(torch.load("1.pt", weights_only=False), trainers[0].compile().result())
    """
    printed = run(tmp_path, code, with_torch).splitlines()[-1]
    assert printed == "[Config(rank=0), Config(rank=1)] (True, ['count'], True)"
