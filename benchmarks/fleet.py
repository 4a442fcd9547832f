"""`fleet` on 1,000 and 10,000 hosts of 8 devices, whose files are as large as a real run's.

The results are given as files, as one log of pods, or as a history of several jobs.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from harness import BINARY, ROOT, Scorecard

DEVICES = 8
PRECISIONS = ["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
# A file has between 64 and 128 samples and spans, however long the run.
SPANS = 120
ROUNDS = 5
FORMS = ["files", "log", "history"]


def long_burn(precisions: list[str], spans: int) -> dict[str, Any]:
    """A saved burn of one healthy device, widened to a whole node and a long run."""
    run: dict[str, Any] = json.loads((ROOT / "tests/cases/saved/run-1-burn.json").read_text())
    result, figure, history = (run[key][0] for key in ("results", "measurements", "readings"))
    run |= {"verdict": "pass", "host": "HOST", "results": [], "measurements": [], "readings": []}
    run |= {"job": "JOB", "started": "2027-01-DAYT09:00:00Z", "finished": "2027-01-DAYT10:00:00Z"}
    for index in range(DEVICES):
        device = f"nvidia:{index}"
        card = {"id": device, "uuid": f"GPU-HOST-{index}", "pci": f"0000:1{index}:00.0"}
        for precision in precisions:
            own = {"device": result["device"] | card, "precision": precision}
            run["results"].append(result | own)
            samples = [random.gauss(700, 7) for _ in range(spans)]
            own = {"device": device, "params": {"precision": precision}, "samples": samples}
            run["measurements"].append(figure | own | {"value": "VALUE"})
        run["readings"].append(history | {"device": device, "spans": history["spans"][:1] * spans})
    return run


def write(folder: Path, hosts: range, run: dict[str, Any], form: str) -> None:
    """Every hundredth host has one slow card. In a history it has lately lost too little for its
    peers to show that."""
    template = json.dumps(run, indent=2)
    if form == "log":
        prefix = "[pod/accelkit-1-HOST-x7k2p/burn] "
        template = "".join(f"{prefix}{line}\n" for line in template.splitlines())
    days, loss = (range(1, ROUNDS + 1), 0.92) if form == "history" else ([ROUNDS], 0.8)
    for day in days:
        dated = template.replace("DAY", f"{day:02}").replace("JOB", str(day))
        for host in hosts:
            first, *parts = dated.replace("HOST", f"n{host}").split('"VALUE"')
            values = [random.gauss(700, 1) for _ in parts]
            values[0] *= loss if host % 100 == 0 and day >= ROUNDS - 1 else 1
            rest = "".join(f"{value}{part}" for value, part in zip(values, parts, strict=True))
            with (folder / ("log" if form == "log" else f"n{host}-{day}.json")).open("a") as file:
                file.write(first + rest)
    os.sync()


def measure(path: Path, hosts: int) -> tuple[float, float, float]:
    """The median seconds, CPU seconds and MiB of five runs, which must find the slow cards."""
    command = [BINARY, "fleet", str(path), "--expect-hosts", f"n[0-{hosts - 1}]", "--json"]
    runs = []
    for _ in range(5):
        start = time.perf_counter()
        timed = ["/usr/bin/time", "--format=%U %M", *command]
        done = subprocess.run(timed, capture_output=True, text=True, check=False)
        busy, kibibytes = map(float, done.stderr.split()[-2:])
        runs.append((time.perf_counter() - start, busy, kibibytes / 1024))
        found = [suspect["host"] for suspect in json.loads(done.stdout)["suspects"]]
        if found != [f"n{host}" for host in range(0, hosts, 100)]:
            raise RuntimeError(f"the suspects were {found}")
    seconds, busy, peak = map(statistics.median, zip(*runs, strict=True))
    return seconds, busy, peak


def scale(card: Scorecard, form: str, precisions: list[str], spans: int) -> None:
    # A history takes the room of the other forms.
    run = long_burn(precisions, max(1, spans // ROUNDS) if form == "history" else spans)
    random.seed(1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        path = folder / "log" if form == "log" else folder
        write(folder, range(1000), run, form)
        size = f"results of {len(json.dumps(run, indent=2)) >> 10} KiB"
        seconds, busy, peak = measure(path, 1000)
        if form == "files":
            card.figure("files: 1,000 hosts, seconds", seconds, size, at_most=2)
        card.figure(f"{form}: 1,000 hosts, MiB", peak, f"{seconds:.2f} s, {size}", at_most=200)
        write(folder, range(1000, 10_000), run, form)
        longer, busier, larger = measure(path, 10_000)
        detail = f"{longer:.1f} s; {busier / busy:.1f} in user time"
        card.figure(f"{form}: 10,000 / 1,000, time", longer / seconds, detail, at_most=12)
        detail = f"{larger:.0f} MiB"
        card.figure(f"{form}: 10,000 / 1,000, memory", larger / peak, detail, at_most=10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precisions", type=int, default=1, help="7 for files like --full's")
    parser.add_argument("--spans", type=int, default=SPANS, help="fewer for a short run's files")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    arguments, card = parser.parse_args(), Scorecard()
    for form in arguments.forms:
        scale(card, form, PRECISIONS[: arguments.precisions], arguments.spans)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
