"""A call to another host beside an echo over the same ssh and beside Monarch, and a large start.

It runs among the hosts of tests/ssh-hosts, whose network leads nowhere else, and needs root.
"""

import argparse
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import callees
from callers import median
from harness import ROOT, Scorecard, alternate, figures

NAMES = ["h1", "h2", "h3"]
# About as long as a call.
MESSAGE = b"x" * 128


def echo() -> dict[str, float]:
    ours, theirs = socket.socketpair()
    with (
        subprocess.Popen(["ssh", "-T", "h1", "cat"], stdin=theirs.fileno(), stdout=theirs.fileno()),
        ours,
        theirs,
    ):

        def call() -> bytes:
            ours.sendall(MESSAGE)
            return ours.recv(len(MESSAGE), socket.MSG_WAITALL)

        return {"nothing": median(call, MESSAGE)}


def accelkit() -> dict[str, float]:
    import accelkit as ak

    with ak.spawn("cpu", hosts="h1") as workers:
        callee = workers.start(callees.Callee)[0]
        return {"nothing": median(lambda: callee.nothing().result())}


def monarch() -> dict[str, float]:
    from monarch.actor import Actor, attach_to_workers, enable_transport, endpoint

    class Callee(Actor):  # type: ignore[misc]
        nothing = endpoint(lambda self: None)

    # A port for each round, whose predecessor's may still be closing.
    address = f"tcp://h1:{20000 + os.getpid() % 10000}"
    serve = "import monarch.actor as it; it.run_worker_loop_forever"
    serve += f"(address={address!r}, ca='trust_all_connections')"
    # The shell ends its process group when ssh's input does.
    line = f"{shlex.join([sys.executable, '-c', serve])} & cat >/dev/null; kill -KILL 0"
    with subprocess.Popen(["ssh", "-T", "h1", line], stdin=subprocess.PIPE):
        enable_transport("tcp")
        host = attach_to_workers(ca="trust_all_connections", workers=[address])
        callee = host.spawn_procs(per_host={"workers": 1}).spawn("callee", Callee)
        found = {"nothing": median(lambda: callee.nothing.call_one().get())}
        host.shutdown().get()
    return found


def large_start(card: Scorecard) -> None:
    import accelkit as ak

    start = time.perf_counter()
    with ak.spawn("cpu", hosts=NAMES, processes=22) as workers:
        count = len(workers.start(callees.Callee).nothing().result())
        seconds = time.perf_counter() - start
        connections = subprocess.check_output(["ss", "-Htu", "state", "established"]).splitlines()
    detail = f"the first calls were answered after {seconds:.1f} s"
    card.figure(f"connections, {count} workers on 3 hosts", len(connections), detail, at_most=3)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--contender", help=argparse.SUPPRESS)
    arguments, card = parser.parse_args(), Scorecard()
    script = [sys.executable, str(Path(__file__).resolve())]
    if not os.path.isdir("/run/ssh-hosts"):
        return subprocess.call([ROOT / "tests/ssh-hosts", *script, *sys.argv[1:]])
    if arguments.contender:
        os.write(1, f"\nfigures {json.dumps(globals()[arguments.contender]())}\n".encode())
        return 0
    commands = {it: [*script, "--contender", it] for it in ("accelkit", "echo", "monarch")}
    found = alternate(
        arguments.rounds, {name: partial(figures, it) for name, it in commands.items()}
    )
    times = {name: [it["nothing"] for it in rounds] for name, rounds in found.items()}
    card.ratio("remote no-op / echo over ssh", times["accelkit"], times["echo"], "us", at_most=2)
    card.ratio("remote no-op / monarch", times["accelkit"], times["monarch"], "us", at_most=1)
    large_start(card)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
