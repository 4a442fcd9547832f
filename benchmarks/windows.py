"""The CPU's products in accelkit.exe under Wine, beside the Linux build's."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import BINARY, ROOT, Scorecard, alternate

EXE = ROOT / "target/windows/x86_64-pc-windows-gnu/release/accelkit.exe"


def tflops(program: list[str], precision: str) -> float:
    flags = ["1", "-d", "cpu", "-p", precision, "-s", "2048", "--memory", "256M", "--json"]
    done = subprocess.run([*program, "burn", *flags], capture_output=True, check=True)
    return float(json.loads(done.stdout)["results"][0]["tflops"])


def main(prefix: Path) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("precisions", nargs="*", default=["fp64", "fp32", "fp16", "bf16", "int8"])
    parser.add_argument("--rounds", type=int, default=45)
    asked = parser.parse_args()
    os.environ.update(WINEPREFIX=str(prefix), WINEDEBUG="-all", WINEDLLOVERRIDES="mscoree,mshtml=")
    quietly = partial(subprocess.run, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    quietly(["wineserver", "--persistent"], check=True)
    try:
        quietly(["wine", "wineboot", "--init"], check=True)
        source, library = "tests/windows/bcryptprimitives.c", "system32/bcryptprimitives.dll"
        words = ["-shared", ROOT / source, "-o", prefix / "drive_c/windows" / library]
        subprocess.run(["x86_64-w64-mingw32-gcc", *map(str, words)], check=True)
        card, programs = Scorecard(), {"windows": ["wine", str(EXE)], "linux": [BINARY]}
        for precision in asked.precisions:
            runs = {name: partial(tflops, it, precision) for name, it in programs.items()}
            found = alternate(asked.rounds, runs)
            card.ratio(precision, found["windows"], found["linux"], "TFLOP/s", at_least=0.95)
        return card.exit_status()
    finally:
        quietly(["wineserver", "--kill"], check=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(main(Path(folder)))
