"""What `profile` costs on PoCL, whether `compare` finds a slow kernel there, and reading traces."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import BINARY, ROOT, Scorecard, alternate, figures
from torch_trace import write_trace

KERNELS = 50
CALLS = 100


def recording(card: Scorecard, folder: Path, rounds: int) -> None:
    program, file = str(folder / "fifty"), folder / "profile.json"
    source = ROOT / "tests/clients/fifty_kernels.c"
    subprocess.run(["cc", "-O2", "-o", program, source, "-l:libOpenCL.so.1"], check=True)
    figures([program, "1", "1"])
    seconds = figures([program, "20", "100000"])["events"] / (20 * KERNELS)
    plain = [program, str(CALLS), str(round(100_000 * 100e-6 / seconds))]

    def traced(*words: str, to: Path = file) -> dict[str, float]:
        return figures([BINARY, "profile", "-q", "-o", str(to), "--", *plain, *words])

    def cost(name: str, *words: str) -> None:
        runs = {"traced": lambda: traced(*words), "plain": lambda: figures([*plain, *words])}
        times = alternate(rounds, runs).values()
        ours, own = ([1e6 * it["seconds"] / (CALLS - 1) / KERNELS for it in all] for all in times)
        card.ratio(f"traced / plain, {name}", ours, own, "µs", at_most=1.03)

    cost("queued", "plain")
    cost("each waited for", "plain", "waits")
    events = traced()["events"]
    total = sum(row["total_seconds"] for row in json.loads(file.read_text())["kernels"])
    card.ratio("total / the program's events", [total], [events], "s", at_least=0.98, at_most=1.02)

    def compared(*words: str) -> tuple[str, bool]:
        """The kernel that is ranked first, and whether the gate failed."""
        traced(to=folder / "before.json")
        traced(*words)
        command = [BINARY, "compare", str(folder / "before.json"), str(file), "--json"]
        done = subprocess.run(command, capture_output=True, check=False)
        return json.loads(done.stdout)["rows"][0]["name"], done.returncode == 1

    slowed = [(f"k{at}", *compared(f"slow={at}")) for at in range(0, KERNELS, 2)]
    first = sum(name == found for name, found, _ in slowed)
    detail = f"of {len(slowed)}; the gate failed in {sum(failed for *_, failed in slowed)}"
    card.figure("slower by 10%, ranked first", first, detail, at_least=len(slowed))
    alarms = sum(compared()[1] for _ in slowed)
    card.figure("false alarms", alarms, f"of {len(slowed)} pairs of equal runs", at_most=1)


def reading(card: Scorecard, trace: Path, rounds: int) -> None:
    report = [BINARY, "report", str(trace)]
    load = (
        "import json, sys, time; start = time.perf_counter(); kept = json.load(open(sys.argv[1]))"
    )
    load += "; print('figures', json.dumps({'seconds': time.perf_counter() - start}))"

    def ours() -> float:
        start = time.perf_counter()
        subprocess.run(report, stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    def theirs() -> float:
        return figures([sys.executable, "-c", load, str(trace)])["seconds"]

    times, size = alternate(rounds, {"ours": ours, "json": theirs}), trace.stat().st_size / 1e6
    fast, slow = ([size / seconds for seconds in own] for own in times.values())
    card.ratio(f"reading {size:.0f} MB / json.load", fast, slow, "MB/s", at_least=5)
    timed = ["time", "-f", "%M", *report, "-o", str(trace.with_name("profile.json"))]
    peak = subprocess.run(timed, capture_output=True, check=True).stderr.split()[-1]
    card.figure("its peak memory in MB", int(peak) * 1024 / 1e6, "with its timeline", at_most=200)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["recording", "reading"])
    parser.add_argument("--rounds", type=int, default=15, help="reading has a fifth of them")
    parser.add_argument("--trace", type=Path, help="in place of one of 1 GB that is made up")
    flags, card = parser.parse_args(), Scorecard()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if "recording" in flags.parts:
            recording(card, folder, flags.rounds)
        if "reading" in flags.parts:
            trace = folder / "trace.json"
            trace.symlink_to(flags.trace.absolute()) if flags.trace else write_trace(trace, 10**9)
            reading(card, trace, max(1, flags.rounds // 5))
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
