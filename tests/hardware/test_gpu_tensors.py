import gc
import os
import signal
import time

import accelkit as ak
import pytest
import torch


class Holder:
    def run(self, function, *arguments):
        return function(*arguments)

    def keep(self, value):
        self.kept = value

    def on_kept(self, function):
        return function(self.kept)


def start(*devices, **options):
    return ak.spawn(*devices or ["nvidia:0"], **options).start(Holder)


@pytest.fixture(scope="module")
def holder():
    return start()[0]


def keep_busy():
    """Queues about 20 ms of work, so that a missing wait shows."""
    load = torch.ones(8192, 8192, device="cuda")
    load @ load


def route(array):
    return ak.transfer_of(array).route


def add_late(tensor):
    arrived = tensor.min().item(), route(tensor)
    keep_busy()
    return arrived, tensor.add_(1)


@pytest.mark.parametrize("is_shared", [False, True])
def test_each_side_waits_for_the_others_queued_work(holder, is_shared):
    for round in range(20):
        with torch.cuda.stream(torch.cuda.Stream() if round % 2 else None):
            tensor = torch.zeros(2**22, device="cuda")
            tensor = ak.share(tensor, require=True) if is_shared else tensor
            keep_busy()
            arrived, back = holder.run(add_late, tensor.add_(3)[5::2]).result()
            assert arrived == (3, "shared" if is_shared else "staged")
            assert (back.min().item(), tensor[5].item()) == (4, 4 if is_shared else 3)


@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int64", "bfloat16", "float8_e4m3fn", "complex64"]
)
def test_every_type_and_shape_arrives_whole(holder, dtype):
    for shape in [(), (0,), (3, 5), (700, 900)]:
        plain = torch.randint(0, 2, shape, device="cuda").to(getattr(torch, dtype))
        for tensor in [plain, plain.t(), ak.share(plain), ak.share(plain).t()]:
            back = holder.run(lambda it: it, tensor).result()
            assert (back.device, back.dtype, back.shape) == (
                plain.device,
                plain.dtype,
                tensor.shape,
            )
            assert back.to(torch.complex64).equal(tensor.to(torch.complex64))


def test_many_small_tensors_of_one_allocation_are_each_their_own(holder):
    tensors = [ak.share(torch.full((7,), it, device="cuda")) for it in range(300)]
    holder.keep(tensors).result()
    holder.on_kept(lambda it: it.__delitem__(slice(0, None, 2))).result()
    found = holder.on_kept(lambda it: [each.add_(1)[6].item() for each in it]).result()
    assert found == [it + 1 for it in range(1, 300, 2)]
    assert [it[0].item() for it in tensors] == [it + it % 2 for it in range(300)]
    holder.keep(None).result()


def test_module_keeps_its_tied_weights(holder):
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)).cuda()
    model[1].weight = model[0].weight
    tied = lambda it: it["0.weight"].data_ptr() == it["1.weight"].data_ptr()  # noqa: E731
    assert holder.run(tied, model.state_dict()).result()
    assert holder.run(tied, ak.share(model).state_dict()).result()
    holder.run(lambda it: it[1].weight.detach().fill_(2), model).result()
    assert model[0].weight.min().item() == 2


def test_exporter_gets_its_memory_back_when_the_importer_is_killed():
    importer = start()[0]
    gc.collect()
    time.sleep(0.2)
    before = torch.cuda.memory_allocated()
    importer.keep(ak.share(torch.ones(2**28, device="cuda"))).result()
    assert torch.cuda.memory_allocated() - before >= 2**30
    assert importer.on_kept(lambda it: it.sum().item()).result() == 2**28
    importer.run(lambda: os.kill(os.getpid(), signal.SIGKILL)).exception()
    deadline = time.monotonic() + 10
    while torch.cuda.memory_allocated() > before:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_handle_opens_in_another_process(holder):
    shared = ak.share(torch.zeros(8, device="cuda"))
    holder.run(lambda it: ak.open(it).fill_(5).sum().item(), ak.export(shared[6:])).result()
    assert shared.tolist() == [0] * 6 + [5] * 2


@pytest.mark.parametrize("setting", ["expandable_segments:True", "backend:cudaMallocAsync"])
def test_allocator_that_cannot_export_means_staging(setting):
    maker = start(env={"PYTORCH_CUDA_ALLOC_CONF": setting})[0]
    tensor = maker.run(lambda: ak.share(torch.ones(2**20, device="cuda"))).result()
    assert (route(tensor), tensor.sum().item()) == ("staged", 2**20)
    required = maker.run(lambda: ak.share(torch.ones(4, device="cuda"), require=True))
    assert required.exception().code == "copy-needed"


def test_worker_without_a_gpu_gets_a_copy():
    seen = start("cpu")[0].run(lambda it: (it.is_cpu, it.tolist()), ak.share(torch.ones(2).cuda()))
    assert seen.result() == (True, [1, 1])


def test_cupy_arrays_are_shared_or_staged(holder):
    cupy = pytest.importorskip("cupy")

    def add(array):
        array += 1
        return route(array), array

    for is_shared in [False, True]:
        array = cupy.arange(2**20, dtype="f4")
        array = ak.share(array, require=True) if is_shared else array
        way, back = holder.run(add, array[::-2]).result()
        assert (way, type(back)) == ("shared" if is_shared else "staged", cupy.ndarray)
        assert (back[0].item(), array[-1].item()) == (2**20, 2**20 - 1 + is_shared)


def test_jax_arrays_are_shared_or_staged(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    first, second = start(processes=2)

    def send(other):
        import jax.numpy as jnp

        look = lambda it: (route(it), it.device.platform, float(it.sum()))  # noqa: E731
        array = jnp.ones((512, 512), jnp.bfloat16)
        return [other.run(look, it).result() for it in [array, ak.share(array)]]

    found = first.run(send, second).result()
    assert found == [("staged", "gpu", 2**18), ("shared", "gpu", 2**18)]


def test_sandboxed_worker_computes_on_its_gpu():
    worker = start(sandbox=ak.Sandbox(read=[os.path.dirname(__file__)]))[0]
    square = lambda it: (it.device.type, it @ it)  # noqa: E731
    kind, back = worker.run(square, ak.share(torch.ones(256, 256, device="cuda"))).result()
    assert (kind, back.device.type, back.min().item()) == ("cuda", "cuda", 256)
