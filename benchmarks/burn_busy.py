"""How busy a burn keeps a simulated GPU that takes an H100's time for each product.

The simulator replays products that OpenBLAS has computed once, which takes some minutes and 12 GB
in the test cache. Its own clock gives the figures, and accelkit's report is held against it.
"""

import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import BINARY, Scorecard
from simulated import build, build_nvml, machine

PRODUCTS = Path(os.environ["ACCELKIT_TEST_CACHE"], "h100-products")


@dataclass
class Observed:
    run: dict[str, Any]
    seconds: float
    busy_seconds: float
    first_product_seconds: float


def burn(environment: dict[str, str], *flags: str) -> Observed:
    account = Path(environment["SIM_MACHINE"], "nvidia/0/busy")
    account.unlink(missing_ok=True)
    command = [BINARY, "burn", "-d0", "-s8192", "--seed=1", "--json", *flags]
    start = time.monotonic()
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    seconds = time.monotonic() - start
    if done.returncode != 0:
        raise RuntimeError(f"{command} exited with {done.returncode}: {done.stdout}{done.stderr}")
    first_product, busy_seconds = struct.unpack("dd", account.read_bytes())
    return Observed(json.loads(done.stdout), seconds, busy_seconds, first_product - start)


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        build_nvml(folder)
        build(folder, "timed_cuda.c", "libcuda.so.1")
        build(folder, "blas.c", "libcublas.so.12")
        environment = machine(folder, 1, []) | {"SIM_PRODUCTS": str(PRODUCTS)}
        PRODUCTS.mkdir(exist_ok=True)
        if "--recorded" not in sys.argv:
            burn(environment | {"SIM_RECORD": "1"}, "-pall", "-i1", "--stall-timeout=1h")
        full = burn(environment, "60", "--full", "--tests=memory,gemm")
        plain = burn(environment, "5", "-pfastest")

    card = Scorecard()
    share, reported = full.busy_seconds / full.seconds, full.run["activity"][0]["busy_percent"]
    detail = f"of {full.seconds:.1f} s; accelkit reports {reported:.1f}%"
    card.figure("--full, busy share", share, detail, at_least=0.9)
    card.figure("--full, first product", full.first_product_seconds, "seconds", at_most=2)
    before_load = plain.seconds - plain.run["results"][0]["seconds"]
    detail = f"seconds; the timed load starts after {before_load:.1f}"
    card.figure("-p fastest, first product", plain.first_product_seconds, detail, at_most=2)
    for result in full.run["results"][1:]:
        print(
            f"{result['precision']}: set up in {result['setup_host_seconds']:.1f} s, "
            f"ran {result['seconds']:.1f} s, {result['check_percent']:.1f}% of it between products"
        )
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
