"""What recording costs torch's kernels of 100 µs on an NVIDIA GPU, and how true its totals are."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, Scorecard, alternate, figures

CALLS = 5000


def contend() -> None:
    """Adds arrays, which keeps the GPU's clock steady, where a GEMM would meet its power limit."""
    import torch

    def run(array: "torch.Tensor", calls: int, waits: bool) -> tuple[float, float]:
        """The seconds by the host's clock, and by the stream's events."""
        first, last = torch.cuda.Event(True), torch.cuda.Event(True)
        torch.cuda.synchronize()
        start = time.perf_counter()
        first.record()
        for _ in range(calls):
            array.add_(1)
            if waits:
                torch.cuda.synchronize()
        last.record()
        last.synchronize()
        return time.perf_counter() - start, first.elapsed_time(last) / 1e3

    array = torch.zeros(int(sys.argv[2]), device="cuda")
    run(array.int(), CALLS // 5, False)
    (queued, events), (waited, _) = (
        run(array, CALLS, False),
        run(array.view(torch.int64), CALLS, True),
    )
    print("figures", json.dumps({"queued": queued, "waited": waited, "events": events}))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--elements", type=int, default=36_000_000, help="100 µs on an H100")
    flags = parser.parse_args()
    plain = [sys.executable, __file__, "contend", str(flags.elements)]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "profile.json")

        def traced() -> dict[str, float]:
            own = figures([BINARY, "profile", "-q", "-o", str(file), "--", *plain])
            rows = json.loads(file.read_text())["kernels"]
            row = next(it for it in rows if it["calls"] == CALLS and "float" in it["name"])
            return own | {"total": row["total_seconds"]}

        runs = alternate(flags.rounds, {"traced": traced, "plain": lambda: figures(plain)})

    def each(side: str, figure: str) -> list[float]:
        return [1e6 * run[figure] / CALLS for run in runs[side]]

    card = Scorecard()
    for name, figure in [("queued back to back", "queued"), ("each waited for", "waited")]:
        card.ratio(
            f"traced / plain, {name}",
            each("traced", figure),
            each("plain", figure),
            "µs",
            at_most=1.03,
        )
    totals, events = each("traced", "total"), each("traced", "events")
    card.ratio("total / the program's events", totals, events, "µs", at_least=0.98, at_most=1.02)
    return card.exit_status()


if __name__ == "__main__":
    if sys.argv[1:2] == ["contend"]:
        contend()
    else:
        sys.exit(main())
