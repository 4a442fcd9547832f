"""FSDP2: a small transformer learns to continue arithmetic sequences, with its weights sharded.

    accelkit run --max-restarts 3 examples/fsdp2.py --checkpoints checkpoints

It resumes from its last checkpoint. After SIGUSR1, which Slurm can send before it preempts a job,
it saves one and ends.
"""

import argparse
import os
import signal
import threading
from pathlib import Path
from typing import Any

import accelkit.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

TOKENS, STRIDES, LENGTH, WIDTH, BATCH = 16, 3, 8, 32, 32
SAVE_EVERY, REPORT_EVERY = 50, 10


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(TOKENS, WIDTH), nn.Embedding(LENGTH, WIDTH)
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, 0.0, batch_first=True, norm_first=True)
            for _ in range(2)
        )
        self.head = nn.Linear(WIDTH, TOKENS)

    def forward(self, tokens: Tensor) -> Any:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, tokens.device)
        state = self.tokens(tokens) + self.positions.weight
        for block in self.blocks:
            state = block(state, mask, is_causal=True)
        return self.head(state)


def sequences(step: int) -> Tensor:
    """Such as 14, 1, 4, 7. They depend on the step alone, so a resumed job sees the same."""
    random = torch.Generator().manual_seed(step * dist.get_world_size() + dist.get_rank())
    starts = torch.randint(TOKENS, (BATCH, 1), generator=random)
    strides = torch.randint(1, STRIDES + 1, (BATCH, 1), generator=random)
    return (starts + strides * torch.arange(LENGTH + 1)) % TOKENS


def own_device() -> torch.device:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if accelerator is None:
        return torch.device("cpu")
    index = int(os.environ.get("ACCELKIT_DEVICE_ORDINAL") or os.environ["LOCAL_RANK"])
    torch.accelerator.set_device_index(index)
    return torch.device(accelerator.type, index)


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text)


def save(folder: Path, step: int, model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    weights, moments = get_state_dict(model, optimizer)
    dcp.save({"model": weights, "optimizer": moments}, checkpoint_id=folder / str(step))
    say(f"saved step {step}")


def resume(folder: Path, model: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    # A checkpoint's metadata is written last, so one that was cut short is passed over.
    step = max((int(it.parent.name) for it in folder.glob("*/.metadata")), default=0)
    if step:
        weights, moments = get_state_dict(model, optimizer)
        dcp.load({"model": weights, "optimizer": moments}, checkpoint_id=folder / str(step))
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)
        say(f"resumed step {step}")
    return step


def main() -> None:
    parser = argparse.ArgumentParser(description="FSDP2 with checkpoints")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--checkpoints", type=Path, help="a folder that every rank sees")
    parser.add_argument("--backend", default="accelkit")
    options = parser.parse_args()
    warned = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: warned.set())

    device = own_device()
    accelkit.torch.register()
    dist.init_process_group(options.backend)
    mesh = init_device_mesh(device.type, (dist.get_world_size(),))
    torch.manual_seed(0)
    model = Transformer().to(device)
    for module in (*model.blocks, model):
        fully_shard(module, mesh=mesh)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    done = resume(options.checkpoints, model, optimizer) if options.checkpoints else 0

    for step in range(done + 1, options.steps + 1):
        batch = sequences(step).to(device)
        # The stride cannot be known before the second token.
        logits, targets = model(batch[:, :-1])[:, 1:], batch[:, 2:]
        loss = nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        # A signal reaches the ranks at different steps, and they must all save at the same one.
        totals = torch.tensor([loss.item(), warned.is_set()], device=device)
        dist.all_reduce(totals)
        is_ending = bool(totals[1] > 0) or step == options.steps
        if step == 1 or step % REPORT_EVERY == 0:
            say(f"step {step}: loss {totals[0] / dist.get_world_size():.3f}")
        if options.checkpoints and (is_ending or step % SAVE_EVERY == 0):
            save(options.checkpoints, step, model, optimizer)
        if is_ending:
            break
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
