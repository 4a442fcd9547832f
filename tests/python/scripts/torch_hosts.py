"""Groups on several hosts, through Gloo. The argument names a function."""

import hashlib
import json
import os
import signal
import sys
import time
from datetime import timedelta

import accelkit as ak
import torch
import torch._dynamo
import torch.distributed as dist
import torch_ranks
from namespaces import FORK, Hosts

TIMEOUT = 5
torch.set_num_threads(1)


def digests(store):
    """Floats whose sum depends on its order, through a group that has no store of torch's."""
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    found = []
    with ak.ProcessGroup(store, rank, size) as group:
        for length in (3, 20_000, 700_001):
            torch.manual_seed(rank)
            for tensor in (
                torch.randn(length),
                torch.randn(length).bfloat16(),
                torch.randn(length, 2).T,
            ):
                group.all_reduce(tensor)
                found.append(hashlib.sha256(tensor.float().numpy().tobytes()).hexdigest())
        return group.transport, *found


def results(hosts):
    outcomes = hosts.outcomes("aabb", torch_ranks.beside_gloo)
    store = ak.FileStore("store")
    runs = [it for _ in range(2) for it in hosts.outcomes("abcab", digests, store)]
    return [outcomes[0], len(set(runs)), runs[0][0]]


def until_failure(running, done):
    dist.init_process_group("accelkit")
    dist.set_timeout(timedelta(seconds=TIMEOUT))
    tensor = torch.zeros(3_000_000)
    try:
        dist.all_reduce(tensor), running.release()
        while True:
            dist.all_reduce(tensor)
    except ak.CollectiveError as error:
        done.send((dist.get_rank(), error.code, error.ranks, error.message))
    time.sleep(100)


def faults(hosts):
    """What each of the other ranks says, when this happens in the middle of a collective."""
    found = {}
    for fault, victim in [("kill", 3), ("kill", 2), ("stop", 3), ("stop", 2), ("cut", "a")]:
        running, (heard, done) = FORK.Semaphore(0), FORK.Pipe(False)
        ranks = hosts.start("aabbc", until_failure, running, done)
        assert all(running.acquire(timeout=100) for _ in ranks)
        if fault == "cut":
            hosts.plug(victim, False)
        else:
            os.kill(ranks[victim].pid, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        said = [heard.poll(60) and heard.recv() for _ in range(5 if fault == "cut" else 4)]
        found[f"{fault} {victim}"] = {it[0]: it[1:] for it in said}
        for rank in ranks:
            rank.kill(), rank.join()
    return found


if __name__ == "__main__":
    print("outcome", json.dumps(globals()[sys.argv[1]](Hosts("abc"))))
