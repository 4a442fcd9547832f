"""Four ranks train on a mesh of two by two beside Gloo, and save and load in every way."""

import sys
from datetime import timedelta

import accelkit.torch
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from namespaces import Hosts
from torch.distributed.checkpoint import format_utils
from torch.distributed.checkpoint import state_dict as states
from torch.distributed.checkpoint.state_dict_saver import AsyncCheckpointerType
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn import Linear, Sequential, Tanh
from torch.nn.functional import mse_loss


def mesh_of(backend, names):
    mesh = init_device_mesh(
        "cpu", (2, 2), mesh_dim_names=names, backend_override=dict.fromkeys(names, backend)
    )
    assert {dist.get_backend(it) for it in mesh.get_all_groups()} == {backend}
    return mesh


def layers():
    return Sequential(Linear(8, 32), Tanh(), Linear(32, 8))


def built(mesh, seed=0):
    names = mesh.mesh_dim_names
    torch.manual_seed(seed + (mesh["pipeline"].get_local_rank() if "pipeline" in names else 0))
    model = layers()
    if "tensor" in names:
        parallelize_module(model, mesh["tensor"], {"0": ColwiseParallel(), "2": RowwiseParallel()})
    if "shard" in names:
        fully_shard(model, mesh=mesh if "replicate" in names else mesh["shard"])
    if names == ("replicate", "pipeline"):
        model = torch.nn.parallel.DistributedDataParallel(
            model, process_group=mesh["replicate"].get_group()
        )
    return model, torch.optim.Adam(model.parameters(), lr=0.01)


def train(mesh, model, optimiser, steps=3):
    names, schedule = mesh.mesh_dim_names, None
    if "pipeline" in names:
        at, group = mesh["pipeline"].get_local_rank(), mesh["pipeline"].get_group()
        example = {
            "input_args": torch.ones(2, 8, requires_grad=at > 0),
            "output_args": torch.ones(2, 8, requires_grad=True),
        }
        schedule = Schedule1F1B(
            PipelineStage(model, at, 2, torch.device("cpu"), group=group, **example), 2, mse_loss
        )
    torch.manual_seed(
        sum(
            mesh[it].get_local_rank() << n
            for n, it in enumerate(names)
            if it in ("shard", "replicate")
        )
    )
    for _ in range(steps):
        batch = torch.randn(4, 8)
        optimiser.zero_grad()
        if not schedule:
            mse_loss(model(batch), batch.flip(1)).backward()
        elif at == 0:
            schedule.step(batch)
        else:
            schedule.step(target=batch.flip(1))
        optimiser.step()
    return weights(model)


def weights(model):
    return [
        (it.full_tensor() if hasattr(it, "full_tensor") else it).tolist()
        for it in model.parameters()
    ]


def state_of(model, optimiser, **options):
    found = states.get_state_dict(model, optimiser, options=states.StateDictOptions(**options))
    return dict(zip(("model", "optimiser"), found, strict=True))


def restore(model, optimiser, state, **options):
    given = states.StateDictOptions(**options)
    states.set_model_state_dict(model, state["model"], options=given)
    states.set_optimizer_state_dict(model, optimiser, state["optimiser"], options=given)


def checkpoints():
    mesh = mesh_of("accelkit", ("shard", "tensor"))
    model, optimiser = built(mesh)
    saved, state = train(mesh, model, optimiser), state_of(model, optimiser)
    dcp.save(state, checkpoint_id="plain")
    # The default group stays free for training meanwhile.
    aside = dist.new_group()
    for way in AsyncCheckpointerType:
        dcp.async_save(
            state, checkpoint_id=way.name, async_checkpointer_type=way, process_group=aside
        ).result()
    dcp.save(state, checkpoint_id="uncoordinated", use_collectives=False)
    whole = state_of(model, optimiser, full_state_dict=True, cpu_offload=True)
    if dist.get_rank() == 0:
        torch.save(whole, "whole.pt")
        format_utils.dcp_to_torch_save("plain", "converted.pt")
        format_utils.torch_save_to_dcp("whole.pt", "converted")
    dist.barrier()
    continued = train(mesh, model, optimiser, 1)

    for name in ["plain", *(it.name for it in AsyncCheckpointerType), "uncoordinated", "converted"]:
        model, optimiser = built(mesh, seed=9)
        dcp.load(state := state_of(model, optimiser), checkpoint_id=name)
        restore(model, optimiser, state)
        assert (weights(model), train(mesh, model, optimiser, 1)) == (saved, continued), name
    for name in ("whole.pt", "converted.pt"):
        model, optimiser = built(mesh, seed=9)
        state = (
            torch.load(name, weights_only=False)
            if dist.get_rank() == 0
            else {"model": {}, "optimiser": {}}
        )
        restore(model, optimiser, state, full_state_dict=True, broadcast_from_rank0=True)
        assert (weights(model), train(mesh, model, optimiser, 1)) == (saved, continued), name

    model, optimiser = built(mesh_of("accelkit", ("replicate", "shard")), seed=9)
    dcp.load(state := state_of(model, optimiser), checkpoint_id="plain")
    restore(model, optimiser, state)
    assert weights(model) == saved
    # This reader takes no sharded tensors.
    model = layers()
    if dist.get_rank() == 0:
        torch.save(whole["model"], "model.pt")
    dist.barrier()
    reader, planner = (
        format_utils.BroadcastingTorchSaveReader(),
        format_utils.DynamicMetaLoadPlanner(),
    )
    dcp.load(model.state_dict(), storage_reader=reader, planner=planner, checkpoint_id="model.pt")
    assert weights(model) == saved


def main():
    accelkit.torch.register()
    dist.init_process_group("accelkit", timeout=timedelta(minutes=3))
    plans = [
        "shard tensor",
        "replicate shard",
        "shard pipeline",
        "pipeline tensor",
        "replicate pipeline",
    ]
    for plan in plans:
        meshes = [mesh_of(it, tuple(plan.split())) for it in ("accelkit", "gloo")]
        ours, gloos = (train(it, *built(it)) for it in meshes)
        assert ours == gloos != weights(built(meshes[0])[0]), plan
    checkpoints()
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.set_num_threads(1)
    print("outcome", len(Hosts("ab").outcomes(sys.argv[1], main)))
