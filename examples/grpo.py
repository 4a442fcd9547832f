"""GRPO on actors: a small language model learns to write its prompt backwards.

    python examples/grpo.py

There is a generator on each device, a learner on the first, and a scorer on the CPU. The learner
publishes its weights as shared tensors. A generator on the same device maps them, and one on
another device is sent a copy.
"""

import argparse
import copy
from typing import Any, NamedTuple

import accelkit as ak
import torch
from torch import Tensor, nn

TOKENS, LENGTH, WIDTH = 6, 4, 128
PROMPTS, GROUP = 32, 8
CLIP, KL_WEIGHT, UPDATES = 0.2, 0.01, 2


class Rollouts(NamedTuple):
    """GROUP completions of each prompt, in neighbouring rows."""

    prompts: Tensor
    completions: Tensor
    log_probs: Tensor


class Policy(nn.Module):
    """Predicts each token of a completion from the prompt and the token before."""

    def __init__(self) -> None:
        super().__init__()
        self.prompt = nn.EmbeddingBag(LENGTH * TOKENS, WIDTH, mode="mean")
        self.previous = nn.Embedding(TOKENS + 1, WIDTH)
        self.heads = nn.Parameter(torch.zeros(LENGTH, WIDTH, TOKENS))

    def forward(self, prompts: Tensor, completions: Tensor) -> Tensor:
        """The log-probability of every token at every position."""
        positions = torch.arange(LENGTH, device=prompts.device)
        previous = nn.functional.pad(completions[:, :-1], (1, 0), value=TOKENS)
        state = self.prompt(prompts + TOKENS * positions)[:, None] + 0.1 * self.previous(previous)
        return torch.einsum("bpw,pwt->bpt", state.tanh(), self.heads).log_softmax(-1)

    def log_probs(self, prompts: Tensor, completions: Tensor) -> Tensor:
        every: Tensor = self(prompts, completions)
        return every.gather(-1, completions[..., None])[..., 0]


def own_device() -> torch.device:
    return torch.device(ak.current().device.torch_device or "cpu")


class Generator:
    def __init__(self, learner: Any) -> None:
        torch.manual_seed(1 + ak.current().rank)
        self.learner, self.device = learner, own_device()
        self.policy = Policy().to(self.device).requires_grad_(False)

    def refresh(self) -> str:
        """Adopts the newest weights, and returns the route by which they came."""
        weights = self.learner.publish().result()
        self.policy.load_state_dict(weights, assign=True)
        return str(ak.transfer_of(weights["heads"]).route)

    @torch.no_grad()
    def generate(self) -> Rollouts:
        prompts = torch.randint(TOKENS, (PROMPTS, LENGTH), device=self.device)
        prompts = prompts.repeat_interleave(GROUP, dim=0)
        completions = torch.zeros_like(prompts)
        for position in range(LENGTH):
            chances = self.policy(prompts, completions)[:, position].exp()
            completions[:, position] = torch.multinomial(chances, 1)[:, 0]
        log_probs = self.policy.log_probs(prompts, completions)
        return Rollouts(prompts.cpu(), completions.cpu(), log_probs.cpu())


class Scorer:
    def score(self, rollouts: Rollouts) -> Tensor:
        """One reward for each completion: the share of its tokens that are right."""
        return (rollouts.completions == rollouts.prompts.flip(-1)).float().mean(-1)


class Learner:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.device = own_device()
        self.policy = Policy().to(self.device)
        self.reference = copy.deepcopy(self.policy).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.policy.parameters(), lr=0.02)
        self.published = {name: ak.share(it) for name, it in self.policy.state_dict().items()}

    def publish(self) -> dict[str, Tensor]:
        return self.published

    def learn(self, rollouts: Rollouts, rewards: Tensor) -> None:
        prompts, completions, old = (it.to(self.device) for it in rollouts)
        # A completion is measured against the others of its prompt, so no value model is needed.
        groups = rewards.to(self.device).view(-1, GROUP)
        centred = groups - groups.mean(1, keepdim=True)
        advantages = (centred / (groups.std(1, keepdim=True) + 1e-4)).view(-1, 1)
        reference = self.reference.log_probs(prompts, completions)
        for _ in range(UPDATES):
            new = self.policy.log_probs(prompts, completions)
            ratio, drift = (new - old).exp(), reference - new
            gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            self.optimizer.zero_grad()
            (KL_WEIGHT * (drift.exp() - drift - 1) - gain).mean().backward()
            self.optimizer.step()
        # No generator is running now, so none sees half of an update.
        for name, weight in self.policy.state_dict().items():
            self.published[name].copy_(weight)


def main() -> None:
    parser = argparse.ArgumentParser(description="GRPO on actors")
    parser.add_argument(
        "--devices", help="as for `accelkit run -d`; by default every GPU, or the CPU"
    )
    parser.add_argument("--steps", type=int, default=40)
    options = parser.parse_args()
    # The learner is closed last, since its shared GPU memory must outlive those who map it.
    with (
        ak.spawn(options.devices, processes=1) as learning,
        ak.spawn(options.devices) as generating,
        ak.spawn("cpu") as scoring,
    ):
        scorer, learner = scoring.start(Scorer)[0], learning.start(Learner)[0]
        generators = generating.start(Generator, learner)
        for step in range(options.steps + 1):
            routes = generators.refresh().result()
            parts = generators.generate().result()
            rollouts = Rollouts(*(torch.cat(column) for column in zip(*parts, strict=True)))
            rewards = scorer.score(rollouts).result()
            if step % 10 == 0:
                print(f"step {step}: reward {rewards.mean():.2f}, weights {', '.join(routes)}")
            learner.learn(rollouts, rewards).result()


if __name__ == "__main__":
    main()
