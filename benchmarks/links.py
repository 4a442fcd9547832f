"""The link test's checked copies on PoCL, beside the runtime's own with nothing checked."""

import argparse
import statistics
import sys
import time
from ctypes import c_size_t, c_void_p

from harness import Scorecard, alternate, document
from opencl import Device, call

SIDE, COPIES = 8192, 20
BYTES = 4 * SIDE * SIDE
WAYS = ("host to device", "device to host")
Figures = dict[str, float]


def ours() -> Figures:
    run = document("burn", "--tests=link", "-dopencl:0", f"-s{SIDE}", f"-i{COPIES}")
    if run["links"]["bytes"] != BYTES:
        raise RuntimeError(f"there is too little memory for copies of {BYTES} bytes")
    figures = {}
    for way, path in zip(WAYS, run["links"]["paths"], strict=True):
        figures[way] = path["gigabytes_per_second"]
        figures[f"{way}, checks"] = path["check_percent"]
    return figures


def runtime(device: Device, memory: c_void_p, host: c_void_p) -> Figures:
    figures = {}
    copies = (device.cl.clEnqueueWriteBuffer, device.cl.clEnqueueReadBuffer)
    for way, copy in zip(WAYS, copies, strict=True):
        times = []
        for _ in range(COPIES + 1):
            start = time.perf_counter()
            call(copy, device.queue, memory, 1, c_size_t(0), c_size_t(BYTES), host, 0, None, None)
            times.append(time.perf_counter() - start)
        figures[way] = BYTES / statistics.median(times[1:]) / 1e9
    return figures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    device, card = Device(), Scorecard()
    host = device.pinned(BYTES)
    memory = device.buffer(host.value or 0, BYTES)
    contenders = {"ours": ours, "peer": lambda: runtime(device, memory, host)}
    both = alternate(parser.parse_args().rounds, contenders)
    for way in WAYS:
        mine, theirs = ([figures[way] for figures in both[who]] for who in contenders)
        card.ratio(way, mine, theirs, "GB/s", at_least=0.95)
        idle = [figures[f"{way}, checks"] for figures in both["ours"]]
        detail = f"percent of the time; rounds {min(idle):.3g}-{max(idle):.3g}"
        card.figure(f"{way}, between copies", statistics.median(idle), detail, at_most=5)
    return card.exit_status()


if __name__ == "__main__":
    sys.exit(main())
