"""Every collective through torch.distributed beside Gloo, on one host and on two."""

import argparse
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from harness import ALONE, ROOT, Scorecard

SIZES = {
    "8 B": 8,
    "512 B": 512,
    "32 KB": 32_000,
    "256 KB": 256_000,
    "2 MB": 2_000_000,
    "16 MB": 16_000_000,
    "64 MB": 64_000_000,
    "256 MB": 256_000_000,
}
SECONDS_A_ROUND = 0.04
# Each rank's host, the rate of each host's link, and the least speed-ups of all-reduce.
SETTINGS = {
    "one-host": ("aa", None, {"8 B": 10.0, "64 MB": 8.0}),
    "two-hosts": ("aabb", "1gbit", {"64 MB": 1.3}),
}

# Each rank reads and writes its own tensor once, which no all-reduce can beat.
FLOOR = "x += 1 for all_reduce", "64 MB"

Times = dict[tuple[str, str], list[list[float]]]


def calls(size: int) -> dict[str, Callable[..., object]]:
    """`size` is that of the largest tensor, or one element for each rank if that is more."""
    ranks, is_root = dist.get_world_size(), dist.get_rank() == 0
    count = max(size // 4 // ranks, 1)
    whole, other, part = (torch.full([it], 0.0) for it in (count * ranks, count * ranks, count))
    parts = list(whole.chunk(ranks))
    return {
        "all_reduce": partial(dist.all_reduce, whole),
        "broadcast": partial(dist.broadcast, whole, 0),
        "reduce": partial(dist.reduce, whole, 0),
        "all_gather": partial(dist.all_gather_single, whole, part),
        "reduce_scatter": partial(dist.reduce_scatter_single, part, whole),
        "all_to_all": partial(dist.all_to_all_single, other, whole),
        "gather": partial(dist.gather, part, parts if is_root else None, 0),
        "scatter": partial(dist.scatter, part, parts if is_root else None, 0),
    } | ({"barrier": dist.barrier} if size == SIZES["8 B"] else {})


def seconds(call: Callable[..., object], group: Any, count: int) -> float:
    """Of one call, on the slowest rank."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(count):
        call(group=group)
    slowest = torch.tensor([(time.perf_counter() - start) / count])
    dist.all_reduce(slowest, dist.ReduceOp.MAX)
    return float(slowest)


def sweep(rounds: int, only: list[str]) -> Times:
    dist.init_process_group("accelkit")
    groups, found = [dist.new_group(backend="gloo"), dist.group.WORLD], Times()
    for name, size in SIZES.items():
        for kind, call in calls(size).items():
            if not all(it in (name, kind) for it in only):
                continue
            dist.all_reduce(ones := torch.ones(size // 4 if kind == "all_reduce" else 1))
            if not ones.eq(dist.get_world_size()).all():
                raise RuntimeError("the sum is wrong")
            first = [seconds(call, it, 1) for it in groups]
            if max(first) < SECONDS_A_ROUND:
                first = [seconds(call, it, 4) for it in groups]
            counts = [max(int(SECONDS_A_ROUND / it), 1) for it in first]
            times = found[kind, name] = [[], []]
            for turn in range(rounds if max(first) < 0.3 else 3 if max(first) < 1.2 else 1):
                for side in (turn % 2, 1 - turn % 2):
                    times[side].append(1e6 * seconds(call, groups[side], counts[side]))
    if ("all_reduce", "64 MB") in found and dist.get_world_size() == 2:
        whole = torch.zeros(SIZES["64 MB"] // 4)
        passes = [1e6 * seconds(lambda group: whole.add_(1), None, 3) for _ in range(rounds)]
        found[FLOOR] = [found["all_reduce", "64 MB"][0], passes]
    dist.destroy_process_group()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", metavar="|".join(SETTINGS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--only", action="append", default=[], help="a collective, or a size")
    parser.add_argument("--in-namespace", action="store_true", help=argparse.SUPPRESS)
    given, card = parser.parse_args(), Scorecard()
    if not given.in_namespace:
        os.execvp(ALONE[0], [*ALONE, sys.executable, *sys.argv, "--in-namespace"])
    sys.path.append(str(ROOT / "tests/python/scripts"))
    from namespaces import Hosts

    torch.set_num_threads(1)
    hosts = Hosts("ab")
    for setting in given.settings or SETTINGS:
        placement, rate, targets = SETTINGS[setting]
        hosts.limit(rate)
        found = hosts.outcomes(placement, sweep, given.rounds, given.only)[0]
        print(f"{setting}: Gloo's time over ours")
        for (kind, name), times in found.items():
            least = targets.get(name, 1) if kind == "all_reduce" else 1
            card.ratio(f"{kind}, {name}", times[0], times[1], "us", at_least=least)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
