"""Calls and tensors beside a Pipe, torch.multiprocessing, pyisolate and Monarch."""

import argparse
import sys
from functools import partial
from pathlib import Path

from callers import LARGE
from harness import ALONE, Scorecard, alternate, figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds, card = parser.parse_args().rounds, Scorecard()
    script = [sys.executable, str(Path(__file__).with_name("callers.py"))]
    commands = {it: [*ALONE, *script, it] for it in ("accelkit", "pipe", "torch_queue", "monarch")}
    # It installs packages as it starts, and listens on no network.
    commands["pyisolate"] = [*script, "pyisolate"]
    found = alternate(rounds, {name: partial(figures, it) for name, it in commands.items()})

    def of(name: str, figure: str = "nothing") -> list[float]:
        return [it[figure] for it in found[name]]

    card.ratio("no-op / Pipe", of("accelkit"), of("pipe"), "us", at_most=1)
    for peer in ("pyisolate", "monarch"):
        card.ratio(f"no-op / {peer}", of("accelkit"), of(peer), "us", at_most=0.1)
    for kind in ("array", "tensor"):
        for size in (100, LARGE, 16 * LARGE):
            shared = of("accelkit", f"shared {kind} {size}")
            card.ratio(
                f"shared {kind}, {4 * size:.0e} B / no-op", shared, of("accelkit"), "us", at_most=3
            )
        card.ratio(
            "the same, mapped anew / no-op",
            of("accelkit", f"new {kind}"),
            of("accelkit"),
            "us",
            at_most=2 if kind == "tensor" else 3,
        )
        copied, queued = of("accelkit", f"copied {kind}"), of("torch_queue", "copied tensor")
        card.ratio(f"64 MB {kind} / memcpy", copied, of("accelkit", "memcpy"), "us", at_most=2)
        card.ratio(f"64 MB {kind} / torch's queue", copied, queued, "us", at_most=0.25)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
