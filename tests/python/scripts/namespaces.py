"""Hosts as network namespaces on a bridge. Use it as root of a network namespace of its own.

Ranks are forked, so that torch is imported once.
"""

import ctypes
import multiprocessing
import os
import subprocess
import time
import traceback

FORK = multiprocessing.get_context("fork")


def run(line, inside=None):
    entry = ["nsenter", f"--net=/proc/{inside}/ns/net"] if inside else []
    subprocess.run([*entry, *line.split()], check=True)


class Hosts:
    """Each is named by a letter. The first has the address 10.0.0.1, on `eth0`."""

    def __init__(self, names):
        self.holders, self.port = {}, 29500
        run("ip link add name bridge0 up type bridge")
        for number, name in enumerate(names, 1):
            holder = subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE)
            while os.readlink(f"/proc/{holder.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
                time.sleep(0.01)
            self.holders[name] = holder
            peer = f"peer name eth0 netns {holder.pid}"
            run(f"ip link add name to-{name} master bridge0 up type veth {peer}")
            for line in (
                f"address add 10.0.0.{number}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                run(f"ip {line}", holder.pid)

    def limit(self, rate):
        """What each host sends, as `tc` spells it, or None."""
        rule = f"tbf rate {rate} burst 128kb latency 50ms" if rate else "pfifo"
        for holder in self.holders.values():
            run(f"tc qdisc replace dev eth0 root {rule}", holder.pid)

    def plug(self, name, is_in):
        """The host's own link stays up, so nothing tells it of the cut."""
        run(f"ip link set to-{name} {'master bridge0' if is_in else 'nomaster'}")

    def start(self, placement, function, *arguments):
        """One rank for each letter, with torchrun's variables, and a `pipe` for its outcome."""
        self.port += 1
        ranks = []
        for rank, name in enumerate(placement):
            ours, theirs = FORK.Pipe()
            place = {"RANK": rank, "WORLD_SIZE": len(placement), "MASTER_PORT": self.port}
            ranks.append(
                FORK.Process(target=self._rank, args=(name, place, theirs, function, arguments))
            )
            ranks[-1].start(), theirs.close()
            ranks[-1].pipe = ours
        return ranks

    def outcomes(self, placement, function, *arguments):
        ranks = self.start(placement, function, *arguments)
        found = [it.pipe.recv() for it in ranks]
        for rank in ranks:
            rank.join()
            assert rank.exitcode == 0, rank
        return found

    def _rank(self, name, place, pipe, function, arguments):
        with open(f"/proc/{self.holders[name].pid}/ns/net") as space:
            assert ctypes.CDLL(None).setns(space.fileno(), 0) == 0
        os.environ.update({key: str(it) for key, it in place.items()})
        os.environ.update(ACCELKIT_HOST=name, MASTER_ADDR="10.0.0.1", GLOO_SOCKET_IFNAME="eth0")
        try:
            pipe.send(function(*arguments))
        except BaseException:
            traceback.print_exc()
            os._exit(1)
