"""What `check` costs on eight simulated H100s: its passive level beside `ls`, and its short one.

The simulator computes on the host, so the short level's time includes the work of all eight cards.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import BINARY, Scorecard, alternate
from inventory import milliseconds
from simulated import LS, build, build_nvml, machine


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, card = parser.parse_args().rounds, Scorecard()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_nvml(folder)
        build(folder, "cuda.c", "libcuda.so.1")
        build(folder, "blas.c", "libcublas.so.12")
        environment = machine(folder, 8, [])
        spec = str(folder / "spec.toml")
        subprocess.run([BINARY, "check", "--learn", "-o", spec], env=environment, check=True)
        check = [BINARY, "check", "--spec", spec]
        contenders = {
            "ls": milliseconds(LS, environment, 20),
            "passive": milliseconds(check, environment, 20),
            "short": milliseconds([*check, "--level=short"], environment, 1),
        }
        times = alternate(rounds, contenders)
    card.ratio("passive / ls", times["passive"], times["ls"], "ms", at_most=10)
    short = [time / 1e3 for time in times["short"]]
    detail = f"rounds {min(short):.2f}-{max(short):.2f}"
    card.figure("short, seconds", statistics.median(short), detail, at_most=5)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
