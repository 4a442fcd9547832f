"""fp32 all-reduce on two ranks beside Open MPI and Gloo, alone and next to bulk traffic."""

import argparse
import os
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import accelkit as ak
from harness import ALONE, Scorecard, alternate, figures


def death_milliseconds(store: str) -> float:
    with ak.spawn("cpu", processes=2) as workers:
        groups = workers.start(lambda: ak.ProcessGroup(ak.FileStore(store), ak.current().rank, 2))
        waiting = groups[0].barrier()
        time.sleep(0.07)
        start = time.perf_counter()
        os.kill(workers.pids[1], signal.SIGKILL)
        if "rank 1 died" not in str(waiting.exception()):
            raise RuntimeError("the death was not reported")
        return 1e3 * (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds, card = parser.parse_args().rounds, Scorecard()
    os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    script = [sys.executable, str(Path(__file__).with_name("ranks.py"))]
    run = [*ALONE, sys.executable, "-m", "accelkit", "run", "-d", "cpu", "-n"]
    mpirun, crowd = [*ALONE, "mpirun", "--allow-run-as-root", "--oversubscribe", "-n"], "8"
    with tempfile.TemporaryDirectory() as folder:
        commands = {
            "ours": [*run, "2", *script, "accelkit", f"{folder}/two"],
            "mpi": [*mpirun, "2", *script, "mpi"],
            "backend": [*run, "2", *script, "torch_backend", "accelkit"],
            "gloo": [*run, "2", *script, "torch_backend", "gloo"],
            "our crowd": [*run, crowd, *script, "accelkit", f"{folder}/crowd"],
            "mpi's crowd": [*mpirun, crowd, "-x", f"WORLD_SIZE={crowd}", *script, "mpi"],
        }
        found = alternate(rounds, {name: partial(figures, it) for name, it in commands.items()})
        slowest = max(death_milliseconds(f"{folder}/deaths") for _ in range(rounds))

    def compare(title: str, ours: str, theirs: str, **target: float) -> None:
        sides = (it.split(": ") for it in (ours, theirs))
        mine, peers = ([it[figure] for it in found[name]] for name, figure in sides)
        card.ratio(title, mine, peers, "us", **target)

    for size, most in [("8 B", 1.5), ("4 KB", 1.5), ("64 MB", 1 / 3)]:
        compare(f"{size} / Open MPI", f"ours: {size}", f"mpi: {size}", at_most=most)
    compare("urgent 8 B / Gloo's own group", "backend: high", "gloo: normal", at_most=1 / 3)
    compare("urgent 8 B / ours at normal", "backend: high", "backend: normal", at_most=1)
    for size in ("8 B", "64 MB"):
        compare(f"{crowd} ranks, {size} / Open MPI", f"our crowd: {size}", f"mpi's crowd: {size}")
    card.figure("kill to a rank's error, ms", slowest, f"the slowest of {rounds}", at_most=1000)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
