"""Calls to a sandboxed worker beside the same calls to a plain one, in one process."""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import accelkit as ak
import numpy
from callees import Callee
from callers import LARGE, median
from harness import Scorecard, alternate, mean_seconds

POLICY = ak.Sandbox(read=Path(__file__).parent)


def calls() -> dict[str, tuple[Callable[[Any], object], float | None]]:
    """Each with its target. The last two do more work in a sandbox, and have none."""
    record = {"id": 7, "scores": [0.5] * 16, "labels": ["cat", "dog"]}
    shared, large = ak.share(numpy.ones(LARGE, "f4")), numpy.ones(LARGE, "f4")
    small, host = numpy.ones(100, "f4"), ak.offer(Callee())
    return {
        "no-op": (lambda it: it.nothing(), 1.2),
        "a record, there and back": (lambda it: it.echo(record), 1.2),
        "400 B array, there and back": (lambda it: it.echo(small), 1.2),
        "shared array, there and back": (lambda it: it.echo(shared), 1.2),
        "64 MB array as an argument": (lambda it: it.last(large), 1.2),
        "64 MB array, there and back": (lambda it: it.echo(large), None),
        "a call that calls back": (lambda it: it.call_back(host), None),
    }


def measure(sandbox: "ak.Sandbox | bool") -> dict[str, float]:
    def run(call: Callable[[Any], Any]) -> None:
        call(callee).result()

    start = mean_seconds(lambda: ak.spawn("cpu", sandbox=sandbox).close(), 3, warmup=1)
    with ak.spawn("cpu", sandbox=sandbox) as workers:
        callee = workers.start(Callee)[0]
        found = {name: median(partial(run, it), seconds=0.3) for name, (it, _) in calls().items()}
    return found | {"start and close": 1e6 * start}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    contenders = {"sandboxed": partial(measure, POLICY), "plain": partial(measure, False)}
    found, card = alternate(parser.parse_args().rounds, contenders), Scorecard()
    targets = {name: target for name, (_, target) in calls().items()}
    for name in found["plain"][0]:
        ours, plain = ([it[name] for it in found[side]] for side in contenders)
        bound = {"at_most": target} if (target := targets.get(name)) else {}
        card.ratio(name, ours, plain, "us", **bound)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
