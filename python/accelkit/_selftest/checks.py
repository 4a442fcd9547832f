"""Tensors between workers, and process groups, on the real devices."""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist

import accelkit as ak
from accelkit._system import IS_WINDOWS


def demand(got: object, expected: object) -> str:
    if got != expected:
        raise AssertionError(f"{got} is not {expected}")
    return str(got)


def own_device() -> str:
    return ak.current().device.torch_device or "cpu"


def seen(tensor: Any) -> tuple[str, float, str]:
    transfer = ak.transfer_of(tensor)
    return tensor.device.type, tensor.min().item(), transfer.route if transfer else ""


class Rank:
    def send(self, other: ak.Actor, is_shared: bool) -> tuple[Any, float]:
        """Both sides write late, behind other work, so that a missing wait shows."""
        tensor = torch.zeros(2**24, dtype=torch.bfloat16, device=own_device())
        tensor = ak.share(tensor) if is_shared else tensor
        self.keep_busy()
        tensor += 3
        arrived, back = other.receive(tensor[5::2]).result()
        return (*arrived, back.min().item()), tensor[5].item()

    def receive(self, tensor: Any) -> tuple[Any, Any]:
        arrived = seen(tensor)
        self.keep_busy()
        return arrived, tensor.add_(1)

    def keep_busy(self) -> None:
        load = torch.ones(2048, 2048, device=own_device())
        for _ in range(1 if load.is_cpu else 50):
            load @ load

    def add(self, store: ak.FileStore) -> tuple[str, str, bool]:
        me = ak.current()
        group = ak.ProcessGroup(store, me.rank, me.size, ak.ProcessGroup.Options(True, 120))
        tensor = torch.zeros(10**7, device=own_device())
        self.keep_busy()
        group.all_reduce(tensor.add_(1), async_op=True).wait()
        return group.transport, group.priority, bool((tensor == me.size).all())

    def train(self) -> tuple[str, str, bool]:
        """Each rank has a part of the batch, and the result must be that of one with all of it."""
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard

        import accelkit.torch

        dist.init_process_group("accelkit", pg_options=ak.ProcessGroup.Options(True, 120))
        me, device, weights = ak.current(), torch.device(own_device()), []
        for is_sharded in (False, True):
            torch.manual_seed(0)
            model, batch = (
                torch.nn.Linear(64, 64).to(device),
                torch.randn(me.size, 8, 64).to(device),
            )
            if is_sharded:
                fully_shard(model, mesh=init_device_mesh(device.type, (me.size,)))
            optimiser = torch.optim.SGD(model.parameters(), lr=1)
            for _ in range(5):
                optimiser.zero_grad()
                model(batch[me.rank] if is_sharded else batch).square().mean().backward()
                optimiser.step()
            weights.append(model.weight.full_tensor() if is_sharded else model.weight)
        transport, priority = accelkit.torch.describe()
        dist.destroy_process_group()
        return transport, priority, torch.allclose(*weights, atol=1e-4)


def tensors(device: ak.Device, target: ak.Device, is_shared: bool) -> str:
    is_mapped = device.vendor != "intel" and "." not in device.id
    is_mapped = is_mapped and not (IS_WINDOWS and device.gpu)
    is_aliased = is_shared and is_mapped and (device == target or not device.gpu)
    route = "shared" if is_aliased else "staged" if device.gpu else "copied"
    kind = (target.torch_device or "cpu").partition(":")[0]
    with ak.spawn([device, target], processes=2, visibility="own") as workers:
        first, second = workers.start(Rank)
        got = first.send(second, is_shared).result(300)
    return demand(got, ((kind, 3.0, route, 4.0), 4.0 if is_aliased else 3.0))


def staged_group(devices: list[ak.Device]) -> str:
    with (
        tempfile.TemporaryDirectory() as folder,
        ak.spawn(devices, processes=len(devices) + 1) as workers,
    ):
        got = workers.start(Rank).add(ak.FileStore(f"{folder}/store")).result(300)
    return demand(set(got), {("staged" if devices[0].gpu else "shared-memory", "high", True)})


def handed_over(devices: list[ak.Device]) -> str:
    transport = {"cpu": "shared-memory", "intel": "xccl"}.get(devices[0].vendor, "nccl")
    with ak.spawn(devices, processes=len(devices) if devices[0].gpu else 2) as workers:
        return demand(set(workers.start(Rank).train().result(600)), {(transport, "high", True)})


def torch_has(device: ak.Device) -> bool:
    if device.vendor in ("nvidia", "amd"):
        return bool(torch.version.hip if device.vendor == "amd" else torch.version.cuda)
    return device.vendor == "cpu" or (device.vendor == "intel" and torch.xpu._is_compiled())


def by_name(devices: list[ak.Device]) -> dict[str, Callable[[], str]]:
    """Two devices show all that more would, and each worker takes seconds to import torch."""
    first, pair = devices[0], devices[:2]
    checks: dict[str, Callable[[], str]] = {"copied tensor": partial(tensors, first, first, False)}
    for target in dict.fromkeys([*pair, ak.resolve("cpu")]):
        place = "its own device" if target == first else "a peer" if target.gpu else "the CPU"
        checks[f"tensor shared with {place}"] = partial(tensors, first, target, True)
    checks["group with two ranks on one device"] = partial(staged_group, pair)
    # It hands the tensors to a library that Windows does not have.
    if not IS_WINDOWS:
        checks["FSDP2 at high priority"] = partial(handed_over, pair)
    return checks
