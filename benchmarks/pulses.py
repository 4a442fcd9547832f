"""How closely the workers of two simulated GPUs align the edges of their pulses."""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BINARY, Scorecard
from simulated import build, build_nvml, machine


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_nvml(folder)
        build(folder, "cuda.c", "libcuda.so.1")
        build(folder, "blas.c", "libcublas.so.12")
        command = [BINARY, "burn", "40", "--tests=pulse", "-dnvidia", "-s16", "--json"]
        run = json.loads(subprocess.check_output(command, env=machine(folder, 2, [])))

    card, periods = Scorecard(), run["pulses"]["periods"]
    for edge in ("rising", "falling"):
        medians = [period[edge]["median_microseconds"] for period in periods]
        worst = max(period[edge]["worst_microseconds"] for period in periods)
        spread = f"{min(medians):.3g}-{max(medians):.3g}"
        detail = f"µs; {len(periods)} periods {spread}, worst {worst:.0f}"
        card.figure(f"{edge} edges", statistics.median(medians), detail, at_most=100)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
