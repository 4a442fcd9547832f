"""Each scenario runs in a fresh process, which has the simulated drivers on its loader's path."""

import gc
import os
import shutil
import signal
import time
import warnings
from pathlib import Path

import accelkit as ak
import ml_dtypes
import numpy as np
import pytest
from conftest import eventually, python
from runner import Runner


def scenario(vendors=("nvidia", "amd")):
    def make(function):
        @pytest.mark.parametrize("vendor", vendors)
        def test(mixed, vendor):
            code = f"""
            import gpu_arrays, {function.__module__} as tests
            tests.{function.__name__}.body(gpu_arrays, {vendor!r})
            """
            python(code, STAND_IN_VENDOR=vendor)

        test.body = function
        return test

    return make


def start(devices, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return ak.spawn(devices, **options).start(Runner)


def seen(array):
    return type(array).__name__, array.tolist(), *ak.transfer_of(array)


def fill(array, byte):
    array.fill(byte), array.finish()


@scenario()
def test_shared_array_is_mapped_on_the_same_card_whatever_its_ordinal(gpu, vendor):
    runners = start(f"{vendor}:1", processes=2, visibility="own")
    shared = ak.share(gpu.array(np.arange(8), "u1", ordinal=1), require=True)
    neighbour = ak.share(gpu.array([50], "u1", ordinal=1))
    assert ak.share(shared) is shared
    shared[:2].fill(9)
    pass_on = lambda it, other: other.keep([it[0]["a"][1:], it[1]]).result()  # noqa: E731
    runners[0].run(pass_on, ({"a": shared[:6]}, neighbour), runners[1]).result()
    found = runners[1].on_kept(lambda it: (it[0].ordinal, seen(it[0])[:3], it[1].tolist())).result()
    assert found == (0, ("Array", [9, 2, 3, 4, 5], "shared"), [50])
    back = runners[1].on_kept(lambda it: it[0][3:].fill(7) or it[0][::-2]).result()
    assert (back.ordinal, back.tolist(), back.address) == (1, [7, 3, 9], shared.address + 5)
    assert shared.tolist() == [9, 9, 2, 3, 7, 7, 6, 7]
    handle = ak.export(shared[6:])
    runners[0].run(lambda it: fill(ak.open(it), 1), handle).result()
    assert shared.tolist()[5:] == [7, 1, 1]
    assert ak.offer(lambda it: it.address)(shared).result() == shared.address


@scenario()
def test_ordinary_array_is_a_copy_on_the_receivers_device(gpu, vendor):
    runners = start(vendor)
    for dtype in ["f4", "i8", "?", ml_dtypes.bfloat16]:
        for size in [0, 5, 100_000]:
            whole = gpu.array(np.arange(size) % 7, dtype)
            for view in [whole, whole[::-3]]:
                for back in runners.echo(view).result():
                    assert (back.dtype, back.tolist()) == (view.dtype, view.tolist())
    array = gpu.array([1, 2], "u1")
    array.fill(3)
    look = lambda it: (it.ordinal, *seen(it), fill(it, 4))[:-1]  # noqa: E731
    for ordinal, found in enumerate(runners.run(look, array).result()):
        assert found == (ordinal, "Array", [3, 3], "staged", "it was not made by share()")
    assert (array.tolist(), ak.transfer_of(array)) == ([3, 3], None)
    assert runners[1].echo(array).result().ordinal == 1


@scenario()
def test_everywhere_else_it_is_staged_with_the_reason_or_refused(gpu, vendor):
    other = {"nvidia": "amd", "amd": "nvidia"}[vendor]
    runners = start(f"{vendor}:0,{vendor}:1,{other}:1,intel:0,cpu")
    shared = ak.share(gpu.array([1.5, 2], ml_dtypes.bfloat16))
    found = runners.run(seen, shared).result()
    assert [it[1] for it in found] == [[1.5, 2]] * 5
    assert [(it[0], it[2]) for it in found[:1]] == [("Array", "shared")]
    assert [(it[0], *it[2:]) for it in found[1:]] == [
        ("Array", "staged", "the receiver is on another GPU"),
        ("Array", "staged", "the receiver's GPU is another vendor's"),
        ("ndarray", "staged", "the receiver's GPU is another vendor's"),
        ("ndarray", "staged", "the receiver has no GPU"),
    ]
    required = ak.share(gpu.array([1.0]), require=True)
    runners.keep(None).result()
    with pytest.raises(ak.TransferError, match=r"only be sent as a copy.*another GPU"):
        runners.keep(required).result()
    assert runners.on_kept(repr).result() == ["None"] * 5
    with pytest.raises(ak.TransferError, match="has no GPU"):
        runners[0].run(lambda it, cpu: cpu.keep(it).result(), required, runners[4]).result()


@scenario()
def test_allocator_that_cannot_export_means_staging(gpu, vendor):
    open(f"{os.environ['SIM_MACHINE']}/{vendor}/0/no_ipc", "w").close()
    _, values, route, reason = start(f"{vendor}:0")[0].run(seen, ak.share(gpu.array([4]))).result()
    assert (values, route, "allocator cannot export" in reason) == ([4], "staged", True)
    with pytest.raises(ak.TransferError, match="allocator cannot export"):
        ak.share(gpu.array([4]), require=True)


@scenario()
def test_exporter_holds_the_memory_until_every_importer_has_let_go_or_died(gpu, vendor):
    runners = start(f"{vendor}:0", processes=2)
    runners[0].run(time.sleep, 0.3)
    arrived = runners.keep(ak.share(gpu.array([5, 6], "u1")))
    gc.collect()
    others = [gpu.array([0, 0], "u1") for _ in range(4)]
    arrived.result(), others.clear()
    assert (runners.on_kept(lambda it: it.tolist()).result(), gpu.live) == ([[5, 6]] * 2, 1)
    assert runners[0].on_kept(lambda it: it).result().tolist() == [5, 6]
    runners[0].keep(None).result()
    time.sleep(0.2)
    assert gpu.live == 1
    runners[1].run(lambda: os.kill(os.getpid(), signal.SIGKILL))
    eventually(lambda: gpu.live == 0)


@scenario(["nvidia"])
def test_shared_result_of_a_worker_that_has_died_is_an_error_and_a_staged_one_is_not(gpu, vendor):
    runner = start("nvidia:0")[0]
    shared, staged = runner.run(lambda: ak.share(gpu.array([1]))), runner.run(gpu.array, [2])
    runner.run(os._exit, 1).exception()
    assert staged.result().tolist() == [2]
    with pytest.raises(ak.TransferError, match="still runs"):
        shared.result()


def test_mig_instance_gets_and_gives_copies(mixed):
    mixed.set("nvidia/0/mig", 1)
    mixed.set("nvidia/0/mig0/uuid", "MIG-11111111-2222-3333-4444-555555555555")
    code = """
    from test_gpu_arrays import seen, start
    make = lambda **how: ak.share(__import__("gpu_arrays").array([3]), **how)
    runners = start("nvidia:0.0", processes=2)
    print(runners[0].run(lambda other: other.run(seen, make()).result(), runners[1]).result())
    print(runners[0].run(make, require=True).exception().code)
    """
    reason = "MIG instances and partitions cannot share memory"
    assert python(code) == f"('Array', [3], 'staged', '{reason}')\ncopy-needed"


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["cuda", "xpu"])
def test_torchs_gpu_tensors_travel_and_are_staged_in_groups(mixed, with_torch, tmp_path, kind):
    for name in ["stand_in/gpu_arrays.py", "scripts/torch_on_simulator.py"]:
        shutil.copy(Path(__file__).parent / name, tmp_path)
    device = {"cuda": "nvidia:0", "xpu": "intel:0"}[kind]
    code = f"""
    import runner, torch, torch_on_simulator as sim, warnings
    warnings.simplefilter("ignore")
    sim.install()
    how = {{"setup": sim.install, "env": {{"CUDA_VISIBLE_DEVICES": None}}}}
    def see(it):
        values = sim.to_host(it) if sim.is_on_gpu(it) else it
        return str(it.device), it.dtype, values.tolist(), ak.transfer_of(it[...]).route
    runners = ak.spawn("{device}", processes=2, **how).start(runner.Runner)
    host = torch.arange(6, dtype=torch.bfloat16).view(2, 3)
    plain = sim.to_gpu(host)
    shared, alias = ak.share(plain), {kind == "cuda"}
    for tensor, route in [(plain, "staged"), (shared, "shared" if alias else "staged")]:
        expected = ("{kind}:0", torch.bfloat16, host.T[1:].tolist(), route)
        assert runners[0].run(see, tensor.T[1:]).result() == expected
        assert see(runners[0].echo([tensor.T[1:]]).result()[0]) == expected
    on_cpu = ak.spawn("cpu", **how).start(runner.Runner)[0]
    assert on_cpu.run(see, shared).result()[::3] == ("cpu", "staged")
    runners[1].run(lambda it: it[0].copy_(host[1]) is None, shared).result()
    assert sim.to_host(shared).tolist() == [host[int(alias)].tolist(), host[1].tolist()]
    parameter = runners[0].echo(ak.share(torch.nn.Parameter(plain))).result()
    assert type(parameter) is torch.nn.Parameter and parameter.requires_grad
    try:
        handle = ak.export(ak.share(shared, require=True)[1])
        assert ak.open(handle).data_ptr() == shared[1].data_ptr()
    except ak.TransferError as error:
        print(error.message)

    def add(store, tensor):
        group = ak.ProcessGroup(store, ak.current().rank, 2, ak.ProcessGroup.Options(True))
        sim.copies.clear()
        group.all_reduce(tensor, async_op=True).wait()
        return group.transport, group.priority, sim.copies, sim.to_host(tensor).equal(2 * host)
    print(runners.run(add, ak.FileStore({str(tmp_path / "store")!r}), plain).result()[1])
    """
    lines = python(code, interpreter=with_torch, PYTHONPATH=str(tmp_path), STAND_IN_BUILD=kind)
    refusal = "the tensor can only be sent as a copy, because xpu memory cannot be shared\n"
    assert lines == refusal * (kind == "xpu") + "('staged', 'high', [-1, -1], True)"


@scenario()
def test_cupys_devices_records_and_subclasses(gpu, vendor):
    import cupy

    class Mine(cupy.ndarray):
        pass

    runner = start(f"{vendor}:1")[0]
    look = lambda it: (type(it).__module__, it.get().tolist())  # noqa: E731
    with cupy.Device(1):
        away = cupy.array([1.0, 2.0])
    shared = ak.share(away, require=True)
    assert shared.device.ordinal == 1
    assert runner.run(lambda it: ak.transfer_of(it).route, shared).result() == "shared"
    assert runner.run(look, Mine(away.inner)).result() == ("cupy", [1, 2])

    records = cupy.array(np.array([(1, 7), (2, 8), (3, 9)], [("wide", "i4"), ("narrow", "i1")]))
    field = cupy.ndarray(records.inner, "wide")
    assert runner.run(look, field).result() == ("cupy", [1, 2, 3])
    assert ak.share(field).get().tolist() == [1, 2, 3]
    assert runner.run(look, records).result() == ("cupy", [(1, 7), (2, 8), (3, 9)])
    with pytest.raises(ak.RequestError, match="cannot be shared"):
        ak.share(records)
