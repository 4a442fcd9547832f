"""What ranks do in the tests of the torch backend. The argument names a function."""

import os
import sys
import time
import types
from datetime import timedelta

import accelkit as ak
import accelkit.torch
import torch
import torch.distributed as dist
from accelkit._groups import torch_backend
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.fsdp import fully_shard

URGENT = ak.ProcessGroup.Options(is_high_priority_stream=True)
OPS = dist.ReduceOp


def operations(group):
    """Everything that they return, to be held against Gloo's."""
    rank, size, found = group.rank(), group.size(), []

    def data(*shape, dtype=torch.float32):
        torch.manual_seed(len(found) * size + rank)
        found.append(torch.randint(1, 4, shape).to(dtype))
        return found[-1]

    def each(*shape):
        return [data(*shape) for _ in range(size)]

    for op in ("SUM", "PRODUCT", "MIN", "MAX"):
        for dtype in (torch.bfloat16, torch.float64, torch.int32):
            dist.all_reduce(data(70_000, dtype=dtype), getattr(OPS, op), group)
    dist.all_reduce(data(1_500_001), group=group)
    dist.all_reduce(data(5, dtype=torch.complex64), group=group)
    dist.all_reduce(data(5, dtype=torch.int64), OPS.BXOR, group, async_op=True).wait()
    found.append(dist.all_reduce(data(3), group=group, async_op=True).get_future().wait()[0])
    group.allreduce_coalesced([data(3), data(0), data(40_000), data(2, 2)]).wait()
    sparse = (data(6, 2) * (data(6, 1) == 1) * (rank != 1)).to_sparse(1)
    dist.all_reduce(sparse, group=group)
    found += [sparse.coalesce().indices(), sparse.to_dense()]
    dist.broadcast(data(2, 3), group=group, group_src=1)
    dist.reduce(data(4) if rank == 1 else data(4).clone(), group=group, group_dst=1)
    dist.all_gather(each(3), data(3), group)
    dist.all_gather_single(data(2 * size, 2), data(2, 2), group)
    dist.gather(data(2), each(2) if rank == 1 else None, group=group, group_dst=1)
    dist.scatter(data(2), None if rank else each(2), group=group, group_src=0)
    dist.reduce_scatter(data(2), each(2), group=group)
    dist.reduce_scatter_single(data(3), data(3 * size), group=group)
    dist.all_to_all_single(data(2 * size), data(2 * size), group=group)
    counts = [*range(1, size + 1)]
    dist.all_to_all_single(
        data(size * (1 + rank), 2), data(sum(counts), 2), [1 + rank] * size, counts, group
    )
    ahead, behind = (rank + 1) % size, (rank - 1) % size
    works = [dist.isend(data(n), group=group, group_dst=ahead, tag=n) for n in (10**5, 3)]
    for n in (3, 10**5):
        dist.recv(data(n), group=group, group_src=behind, tag=n)
    works += dist.batch_isend_irecv(
        [
            dist.P2POp(dist.isend, data(10**5), group=group, group_peer=behind),
            dist.P2POp(dist.irecv, data(10**5), group=group, group_peer=ahead),
        ]
    )
    for work in works:
        work.wait()
    source = dist.recv(data(2), group=group) if rank == size - 1 else None
    if rank == 0:
        dist.send(data(2), size - 1, group)
    objects = [None] * size
    dist.all_gather_object(objects, {"rank": rank}, group)
    dist.barrier(group)
    return [it.tolist() for it in found], source, objects


def trained(group, wrap):
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(9, 301), torch.nn.Tanh(), torch.nn.Linear(301, 1))
    first = model[0].weight.detach().clone()
    model = wrap(model, group)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(1 + group.rank())
    for _ in range(10):
        batch = torch.randn(16, 9)
        optimiser.zero_grad()
        (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
        optimiser.step()
    found = [it.full_tensor() if hasattr(it, "full_tensor") else it for it in model.parameters()]
    assert not found[0].equal(first)
    return [it.tolist() for it in found]


def ddp(model, group):
    return torch.nn.parallel.DistributedDataParallel(
        model, process_group=group, bucket_cap_mb=0.001
    )


def halved(model, group):
    (model := ddp(model, group))._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    return model


def fsdp(model, group):
    mesh = DeviceMesh.from_group(group, "cpu")
    fully_shard(model[0], mesh=mesh)
    return fully_shard(model, mesh=mesh)


def failure(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except (RuntimeError, ValueError) as error:
        return str(error)
    raise AssertionError(f"{call} did not fail")


def beyond_gloo(group):
    rank, size = group.rank(), group.size()
    total = size * (size + 1) // 2
    dist.all_reduce(mean := torch.full((2, 2), 1.0 + rank).T[0], OPS.AVG, group)
    assert mean.tolist() == [total / size] * 2
    # The second must scale what the first has left.
    first = dist.all_reduce(scaled := torch.ones(5), group=group, async_op=True)
    dist.all_reduce(scaled, OPS.PREMUL_SUM(1.0 + rank), group), first.wait()
    given, factor = torch.ones(2 * size), torch.tensor([0.5 + rank / 2])
    dist.reduce_scatter_single(part := torch.empty(2), given, OPS.PREMUL_SUM(factor), group)
    assert (scaled[0], part[0], given[0]) == (size * total, total / 2, 1)

    odd = torch.ones(size + 1, size)
    assert "cannot split a tensor of" in failure(dist.all_to_all_single, odd, odd, group=group)
    future = dist.all_reduce(torch.ones(1 + rank), group=group, async_op=True).get_future()
    assert "of 1 float32; rank 1 made all_reduce (sum) of 2 float32" in failure(future.wait)
    sparse = torch.ones(2 + rank).to_sparse()
    assert "rank 0 has a tensor of [2]" in failure(dist.all_reduce, sparse, group=group)
    misfit = "rank 0 sent a message of 4 float32 with tag 0, but rank"
    receiving = rank == size - 1 and dist.irecv(torch.ones(3), 0, group)
    dist.barrier(group)
    assert rank != 0 or misfit in failure(dist.send, torch.ones(4), size - 1, group)
    assert not receiving or misfit in failure(receiving.wait)
    dist.monitored_barrier(group) if group._device_types else group.monitored_barrier()


def timeouts():
    """The last rank never comes, and each group has half an hour."""
    short, last = timedelta(seconds=1), dist.get_world_size() - 1

    def set_later(group):
        dist.set_timeout(short, group)
        dist.all_reduce(torch.ones(1), group=group)

    calls = [
        lambda group: dist.barrier(group, timeout=short),
        lambda group: dist.monitored_barrier(group, short),
        set_later,
    ]
    for call in calls:
        dist.broadcast(torch.ones(7), 0, group := dist.new_group())
        if dist.get_rank() != last:
            said = failure(call, group)
            assert f"rank {last} last finished broadcast of 7 float32 with root 0" in said, said
        dist.barrier()


def destroyed_with_work_pending():
    group, rank = dist.new_group(), dist.get_rank()
    time.sleep(0.2 * (rank == 0))
    tensors = [torch.ones(10**6), torch.ones(4, 3).T]
    for tensor in tensors:
        dist.all_reduce(tensor, group=group, async_op=True)
    dist.destroy_process_group(group)
    assert all(it.eq(dist.get_world_size()).all() for it in tensors)
    dist.all_reduce(torch.ones(1 + rank), group=(group := dist.new_group()), async_op=True)
    assert "the ranks disagree" in failure(dist.destroy_process_group, group)
    dist.destroy_process_group(group)


def seen_by_torch():
    from torch.distributed._functional_collectives import all_reduce
    from torch.distributed.tensor.debug import CommDebugMode

    world, size = dist.group.WORLD, dist.get_world_size()
    assert torch.device("cpu") in world._device_types and world.name() == "accelkit"
    dist.all_reduce(lazy := all_reduce(torch.ones(2), "sum", world))
    assert type(lazy).__name__ == "AsyncCollectiveTensor" and lazy.tolist() == [size**2] * 2
    with CommDebugMode() as mode, torch.profiler.profile() as profile:
        dist.all_reduce(torch.ones(2))
        dist.broadcast(torch.ones(2), 0, async_op=True).wait()
    names = {it.name for it in profile.events()}
    assert mode.get_total_counts() == 2
    assert names >= {"c10d::allreduce_", "accelkit:all_reduce", "accelkit:broadcast"}, names
    recorded = dist.distributed_c10d._world.pg_flight_recorder_hooks
    os.environ["TORCH_FR_BUFFER_SIZE"] = "10"
    assert dist.new_group() in recorded and world not in recorded
    del os.environ["TORCH_FR_BUFFER_SIZE"]
    half = dist.split_group(split_ranks=[[*range(at, size, 2)] for at in (0, 1)])
    dist.all_reduce(total := torch.tensor([dist.get_rank()]), group=half)
    assert total == sum(range(dist.get_rank() % 2, size, 2))
    assert accelkit.torch.describe(half).priority == "high"
    dist.all_reduce(
        torch.ones(1), group=(mixed := dist.new_group(backend="cpu:accelkit,cuda:gloo"))
    )
    assert accelkit.torch.describe(mixed).priority == "normal"


def beside_gloo():
    dist.init_process_group("accelkit", pg_options=URGENT)
    ours, gloo = dist.new_group(), dist.new_group(backend="gloo")
    expected = operations(gloo)
    assert operations(ours) == expected
    for wrap in (ddp, halved, fsdp):
        found = [trained(it, wrap) for it in (dist.group.WORLD, gloo)]
        # Only two terms have one sum in any order.
        slack = 0 if ours.size() == 2 else 1e-4
        torch.testing.assert_close(
            *(list(map(torch.tensor, it)) for it in found), rtol=0, atol=slack
        )
    beyond_gloo(ours), seen_by_torch(), destroyed_with_work_pending(), timeouts()
    alone = dist.new_group([1], pg_options=URGENT)
    assert ours.rank() != 1 or accelkit.torch.describe(alone) == ("shared-memory", "high")

    torch_backend.is_supported = lambda: False
    older = dist.new_group()
    assert operations(older) == expected and not older._device_types
    beyond_gloo(older)
    assert trained(older, ddp) == trained(ours, ddp)
    return [*accelkit.torch.describe(), *accelkit.torch.describe(older)]


def summed():
    dist.init_process_group("accelkit", pg_options=URGENT)
    dist.all_reduce(total := torch.ones(1))
    return [*accelkit.torch.describe(), total.item()]


def with_a_store_of_torchs():
    rank, address = int(os.environ["RANK"]), os.environ["MASTER_ADDR"]
    store = dist.TCPStore(address, 29400, 2, rank == 0)
    ak.ProcessGroup(store, rank, 2).all_reduce(total := torch.ones(1))
    return [*summed(), total.item()]


def handed_over():
    """The ranks claim GPUs, and Gloo stands in for the vendor's library."""
    found, kept = [], []
    for library in ("nccl", "xccl"):

        def vendors(store, rank, size, options, found=found):
            found.append(options.is_high_priority_stream)
            backend = type("Vendors", (dist.ProcessGroupGloo,), {"options": options})
            kept.append(backend(store, rank, size))
            return kept[-1]

        vendors.Options = lambda: types.SimpleNamespace(is_high_priority_stream=False)
        setattr(torch._C._distributed_c10d, f"ProcessGroup{library.upper()}", vendors)
        accelkit.torch._gpu_note = lambda _, it=library: f"{it} vendor {os.environ['RANK']}"
        found += accelkit.torch.describe(dist.new_group()) if found else summed()
    return found


if __name__ == "__main__":
    outcome = globals()[sys.argv[1]]()
    dist.destroy_process_group()
    os.write(1, f"outcome {outcome}\n".encode())
