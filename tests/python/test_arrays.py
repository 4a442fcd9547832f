import gc
import os
import pickle
import random
import signal
import textwrap
from pathlib import Path

import accelkit as ak
import ml_dtypes
import numpy as np
import pytest
from conftest import IS_WINDOWS, eventually, need, python

RECORD = np.dtype([("a", ">i2"), ("b", "f8", (2,)), ("c", [("d", "S3")])], align=True)
DTYPES = ["?", "i1", ">u2", "f2", "f4", "i8", "c16", "M8[ms]", "U3", RECORD]
DTYPES += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]


def random_view(chance, array):
    array = array[
        (..., *(slice(None, None, chance.choice([1, 1, 2, -1, -3])) for _ in array.shape))
    ]
    return array.transpose(chance.sample(range(array.ndim), array.ndim))


def same(one, other):
    if one.dtype.names:
        return one.dtype == other.dtype and all(same(one[it], other[it]) for it in one.dtype.names)
    return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_arrays_keep_their_dtype_shape_and_values(runners, dtype):
    chance, dtype = random.Random(1), np.dtype(dtype)
    for shape in [(), (0,), (3, 0, 2), (7,), (4, 5, 6), (600, 700)]:
        values = np.random.default_rng(2).integers(0, 100, shape)
        whole = np.asarray(values).astype(dtype)
        for array in [whole, ak.share(whole)]:
            for view in [array, array.T, *(random_view(chance, array) for _ in range(3))]:
                back = runners[0].echo({"deep": [(view,)]}).result()["deep"][0][0]
                assert type(back) is np.ndarray and same(back, view) and back.flags.writeable
                route = "shared" if array is not whole and view.size else "copied"
                assert ak.transfer_of(back).route == ak.transfer_of(back[...]).route == route
                assert np.shares_memory(back, view) == (route == "shared")


def test_other_things_of_numpys_arrive_too(runners):
    objects = np.array([[1, "two"], [None, [3]]], dtype=object)
    masked = np.ma.masked_array([1, 2], [True, False])
    values = [np.float32(1.5), np.str_("a"), np.dtype("f2"), objects, masked]
    values += [np.broadcast_to(np.arange(3), (10**5, 3)), np.array(["long text"], "T")]
    assert repr(runners[0].echo(values).result()) == repr(values)
    assert ak.transfer_of(np.ones(3)) is None
    for wrong in [objects, masked, [1, 2]]:
        with pytest.raises(ak.RequestError):
            ak.share(wrong)


@pytest.mark.parametrize("size", [10, 10**6])
def test_ordinary_array_is_a_copy_from_the_moment_of_the_call(runners, size):
    array = np.zeros(size)
    runners.keep(array)
    array += 1
    runners[0].on_kept(lambda it: it.fill(5)).result()
    for turn in range(4):
        runners.echo(np.full(size, turn + 10.0)).result()
    assert (runners.on_kept(np.unique).result(), np.unique(array)) == ([5, 0], 1)


FORK = """
import numpy, os, resource, runner, threading
actor = ak.spawn("cpu").start(runner.Runner)[0]
def received(value):
    return actor.run(numpy.full, 100_000, value).result()
def fork(work):
    "Returns a call that lets the child work, and gives its exit status."
    def finish():
        os.write(gate[1], b".")
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if not (child := os.fork()):
        os.read(gate[0], 1)
        os._exit(int(work()))
    return finish
gate = os.pipe()
__import__("warnings").simplefilter("ignore", DeprecationWarning)
"""


def forking(code):
    return python(FORK + textwrap.dedent(code))


@pytest.mark.linux
def test_after_a_fork_each_side_has_its_own_copy_but_shared_arrays_stay_shared():
    code = """
    copy, shared = received(8), actor.echo(ak.share(numpy.zeros(100_000))).result()
    def halve():
        copy[:] //= 2
        shared[0] += 1
        return copy.max()
    print(*(fork(halve)() for _ in range(3)), copy.min(), shared[0])
    copy = received(8)
    finish = fork(lambda: copy.min())
    copy[:50_000] = 1
    del copy
    later = [received(2) for _ in range(4)]
    print(finish(), actor.echo(later[0]).result().max())
    """
    assert forking(code) == "4 4 4 8 3.0\n8 2"


@pytest.mark.linux
def test_fork_separates_copies_with_no_descriptor_free_and_takes_no_mapping():
    code = """
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
    copies = [received(8) for _ in range(200)]
    mappings = lambda: open("/proc/self/maps").read().count("memfd:accelkit")
    __import__("warnings").simplefilter("ignore", ResourceWarning)
    before, taken = mappings(), []
    try:
        while True:
            taken.append(os.dup(0))
    except OSError:
        status = fork(lambda: any(it.fill(1) for it in copies))()
    os.close(taken.pop())
    print(status, {int(it.min()) for it in copies}, mappings() - before)
    """
    assert forking(code) == "0 {8} 0"


@pytest.mark.linux
def test_fork_loses_no_write_of_another_thread():
    code = """
    def count():
        for _ in range(50):
            numpy.add(copy, 1, out=copy)
    for _ in range(20):
        copy, thread = received(0), threading.Thread(target=count)
        thread.start()
        fork(lambda: copy.fill(-1000) or 0)()
        thread.join()
        assert set(copy.tolist()) == {50}
    """
    forking(code)


@pytest.mark.linux
def test_copy_that_cannot_be_made_private_is_out_of_a_childs_reach():
    code = """
    copy, unlimited = received(8), resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    lift = lambda: resource.setrlimit(resource.RLIMIT_DATA, unlimited)
    os.register_at_fork(after_in_parent=lift, after_in_child=lift)
    resource.setrlimit(resource.RLIMIT_DATA, (4096, unlimited[1]))
    for _ in range(2):
        print(fork(lambda: copy.fill(1) or 0)(), copy.min())
    """
    assert forking(code) == f"{-signal.SIGSEGV} 8\n0 8"


@pytest.mark.heavy
def test_data_loaders_process_does_not_change_an_actors_array(with_torch):
    code = """
    import numpy, runner
    def epochs(array):
        from torch.utils.data import DataLoader, Dataset
        class Halved(Dataset):
            def __len__(self):
                return len(array)
            def __getitem__(self, at):
                row = array[at]
                row /= 2
                return row[0]
        loader = DataLoader(Halved(), num_workers=1, multiprocessing_context="fork")
        return [max(loader).item() for _ in range(3)]
    actor = ak.spawn("cpu").start(runner.Runner)[0]
    print(actor.run(epochs, numpy.full((4, 100_000), 8.0)).result())
    """
    assert python(code, interpreter=with_torch) == "[4.0, 4.0, 4.0]"


def test_shared_array_and_its_views_stay_shared_when_passed_on(runners):
    shared = ak.share(np.zeros((4, 4)))
    assert ak.share(shared) is shared
    runners[0].run(lambda it, other: other.keep(it[1:, ::-2]).result(), shared, runners[1]).result()
    runners[1].on_kept(lambda it: it[0].fill(7)).result()
    shared[3, 3] = 9
    assert shared[1].tolist() == [0, 7, 0, 7]
    assert runners[1].on_kept(lambda it: it[2, 0]).result() == 9
    shared.flags.writeable = False
    assert not runners[0].run(lambda it: it.flags.writeable, shared).result()


def mapped(pid="self"):
    lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
    ranges = [it.split()[0].split("-") for it in lines if "memfd:accelkit" in it]
    return sum(int(end, 16) - int(start, 16) >= 10**7 for start, end in ranges)


@pytest.mark.linux
def test_memory_lives_exactly_as_long_as_someone_holds_it(workers, runners):
    gc.collect()
    before = mapped()
    futures = [
        runners[0].run(make, 2 * 10**6) for make in (np.ones, lambda n: ak.share(np.ones(n)))
    ]
    runners[0].echo(1).result()
    os.kill(workers.pids[0], signal.SIGKILL)
    runners[0].echo(1).exception()
    runners[1].keep(futures[1].result()).result()
    assert (futures[0].result().sum(), mapped(), mapped(workers.pids[1])) == (2e6, before + 2, 1)
    futures.pop()
    assert (runners[1].on_kept(np.sum).result(), mapped()) == (2e6, before + 1)
    runners[1].keep(None).result()
    eventually(lambda: mapped(workers.pids[1]) == 0)


def test_handle_opens_in_an_unrelated_process_while_it_is_held():
    handle = ak.export(ak.share(np.arange(6, dtype="i2"))[::-2])
    gc.collect()
    assert isinstance(handle, bytes)
    assert python(f"array = ak.open({bytes(handle)!r}); print(array); array[0] = 9") == "[5 3 1]"
    copy = pickle.loads(pickle.dumps(handle))
    assert ak.open(copy).tolist() == [9, 3, 1]
    for wrong in [b"", b"[]", copy[:-5], "text", copy.replace(b"[3]", b"[4000]")]:
        with pytest.raises(ak.RequestError, match="no handle"):
            ak.open(wrong)
    del handle
    gc.collect()
    with pytest.raises(ak.TransferError, match="must still hold it"):
        ak.open(copy)
    with pytest.raises(ak.RequestError, match="not shared"):
        ak.export(np.ones(3))
    assert ak.open(ak.export(ak.share(np.ones((0, 2))))).shape == (0, 2)


@pytest.mark.linux
def test_ten_thousand_arrays_need_few_descriptors():
    code = """
    import numpy, resource, runner
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    arrays = [ak.share(numpy.full(2, it)) for it in range(10_000)]
    with ak.spawn("cpu") as workers:
        actor = workers.start(runner.Runner)[0]
        actor.keep(arrays).result()
        del arrays
        back = actor.on_kept(list).result()
        copies = [actor.echo(numpy.full(17_000, it)).result() for it in range(600)]
        print(sum(it[1] for it in back), {ak.transfer_of(it).route for it in back})
        print(sum(it[-1] for it in copies))
    """
    assert python(code) == "49995000 {'shared'}\n179700"


def test_too_large_an_array_is_refused_with_the_reason():
    reason = "Windows refused" if IS_WINDOWS else "more memory than this machine has"
    with pytest.raises(ak.TransferError, match=reason):
        ak.share(np.broadcast_to(np.zeros(1), (2**45,)))


@pytest.mark.heavy
def test_small_dev_shm_does_not_matter(tmp_path):
    need("/usr/bin/unshare")
    script = tmp_path / "python"
    script.write_text(
        "#!/bin/sh\nexec unshare --map-root-user --mount sh -c "
        '\'mount -t tmpfs -o size=4k none /dev/shm && exec python "$@"\' sh "$@"'
    )
    script.chmod(0o755)
    code = """
    import numpy, runner
    arrays = [numpy.ones(10**7), ak.share(numpy.ones(10**7))]
    print(sum(ak.spawn("cpu").start(runner.Runner)[0].echo(arrays).result()).sum())
    """
    assert python(code, interpreter=script) == "20000000.0"


@pytest.mark.heavy
def test_torch_tensors_keep_their_dtype_shape_values_and_sharing(with_torch):
    code = """
    import runner, torch
    def bits(it):
        return it.resolve_conj().clone().reshape(-1).contiguous().view(torch.uint8).tolist()
    actor = ak.spawn("cpu").start(runner.Runner)[0]
    names = "bool int8 uint16 int64 float16 bfloat16 float32 complex64 complex128 float8_e4m3fn"
    for dtype in [getattr(torch, it) for it in names.split()]:
        for shape in [(), (0,), (3, 0), (5, 4), (400, 400)]:
            whole = torch.randint(0, 9, shape).to(dtype)
            for tensor in [whole, ak.share(whole)]:
                views = [tensor, tensor.conj()]
                if len(shape) == 2 and all(shape):
                    views += [tensor.T[::2], tensor[1:, :1].expand(-1, 3)]
                for view in views:
                    back = actor.echo([{0: view}]).result()[0][0]
                    assert (back.dtype, back.shape, bits(back)) == (dtype, view.shape, bits(view))
                    is_shared = tensor is not whole and view.numel() > 0
                    assert ak.transfer_of(back[...]).route == ("shared" if is_shared else "copied")
                    assert not view.numel() or (back.data_ptr() == view.data_ptr()) == is_shared

    shared = ak.share(torch.zeros(4, dtype=torch.bfloat16))
    actor.run(lambda it: it[1:].add_(2).sum().item(), shared).result()
    ak.open(ak.export(shared[:1])).add_(1)
    assert shared.tolist() == [1, 2, 2, 2]
    mixed = ak.share(torch.zeros(2))
    actor.run(lambda it: it.fill(3), mixed.numpy()).result()
    assert mixed.tolist() == [3, 3]

    model = actor.echo(torch.nn.Linear(300, 300)).result()
    assert type(model.weight) is torch.nn.Parameter and model.weight.requires_grad
    assert not actor.echo(model(torch.ones(300))).result().requires_grad
    image = torch.rand(2, 3, 200, 200).to(memory_format=torch.channels_last)
    assert actor.echo(image).result().stride() == image.stride()
    import warnings; warnings.simplefilter("ignore")
    assert actor.echo(torch.eye(3).to_sparse()).result().to_dense().equal(torch.eye(3))
    assert ak.transfer_of(torch.ones(2)) is None
    print("fine")
    """
    assert python(code, interpreter=with_torch) == "fine"


@pytest.mark.heavy
def test_torch_keeps_its_ties_and_says_when_sharing_is_lost(with_torch):
    code = """
    import random, runner, torch, warnings
    actor = ak.spawn("cpu").start(runner.Runner)[0]
    echo = lambda value: actor.echo(value).result()
    def tied(width):
        model = torch.nn.Sequential(torch.nn.Embedding(width, width), torch.nn.Linear(width, width))
        model[1].weight = model[0].weight
        return model.append(torch.nn.BatchNorm1d(width))

    for width in (4, 300):
        model, state = echo([tied(width), tied(width).state_dict()])
        assert model[0].weight is model[1].weight
        assert state["0.weight"].data_ptr() == state["1.weight"].data_ptr()
        row = (grown := echo(torch.ones(width, width)))[0]
        grown.resize_(width + 1, width)
        assert grown[:width].sum() == width**2 and grown.fill_(2).sum() == 2 * grown.numel()
        assert row.min() == 2 and echo(grown).resize_as_(torch.ones(10**6)).numel() == 10**6

    # A write through any view shows in just those where it does at home.
    chance = random.Random(1)
    for turn in range(100):
        base, views = torch.arange(64.0), []
        for _ in range(chance.randint(2, 5)):
            first = chance.randrange(48)
            view = base[first : first + 4 * chance.randint(1, 4)]
            shapes = [view, view.view(2, -1).T, view.view(torch.int16), view.view(torch.uint8)[1:]]
            views += chance.choice([[it] for it in shapes] + [[view[::2], view]])
        for copies in [echo(views), ak.share(views)]:
            saved = base.clone()
            for at in range(len(views)):
                assert all(a.equal(b) for a, b in zip(views, copies)), turn
                views[at].fill_(at), copies[at].fill_(at)
            base.copy_(saved)
    large = torch.zeros(10**6)
    large.head = large[:2]
    assert (back := echo(large)).head.data_ptr() == back.data_ptr()
    assert [it.untyped_storage().nbytes() for it in echo([large[:2], large[-3:]])] == [8, 12]

    model = tied(4)
    parameters = list(model.parameters())
    assert ak.share(model) is model and all(a is b for a, b in zip(parameters, model.parameters()))
    actor.run(lambda it: it[1].weight.data.fill_(3) is it[2].running_mean.fill_(4), model).result()
    assert (model[0].weight.mean(), model[2].running_mean.mean()) == (3, 4)
    state = ak.share({"step": 1, "model": tied(4).state_dict()})
    actor.run(lambda it: it["model"]["0.weight"].fill_(5) is None, state).result()
    assert (state["step"], state["model"]["1.weight"].mean()) == (1, 5)
    assert state["model"]._metadata and tied(4).load_state_dict(state["model"])

    # A garbage collection can free a tensor in the middle of one of the extension's calls.
    class Dropping(list):
        def __index__(self):
            return self.clear() or 0
    ak._native.Part.around(Dropping([ak.share(torch.ones(2))]))

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        echo(tied(4).share_memory())
    print({(it.category.__name__, it.filename) for it in caught})
    """
    assert python(code, interpreter=with_torch) == "{('SharingWarning', '<string>')}"


def test_containers_are_shared_with_their_shape():
    array = np.ones(3)
    original = {"a": [array, "text"], "b": (array,)}
    shared = ak.share(original)
    assert shared["a"][0] is shared["b"][0] and ak.transfer_of(shared["b"][0]).route == "shared"
    assert (shared["a"][1], original["a"][0] is array) == ("text", True)
