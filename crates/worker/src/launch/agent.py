"""torch's elastic agent, with accelkit's supervisor in place of its worker processes.

torch decides which nodes take part, their ranks, and when to restart. It exchanges lines of
JSON with agent.rs, over the socket that is standard input, or on Windows over two pipes.
"""

import io
import json
import os
import queue
import sys
import threading
from typing import Any, NoReturn

CHANNEL = open(os.environ.get("ACCELKIT_CHANNEL") or os.dup(0), "wb")  # noqa: SIM115
ORDERS = open(os.dup(0), "rb")  # noqa: SIM115
# On Windows, loading NumPy waits for any read of standard input that is under way.
with open(os.devnull) as nothing:
    os.dup2(nothing.fileno(), 0)
SENDING = threading.RLock()
INBOX: "queue.Queue[dict[str, Any]]" = queue.Queue()


def send(kind: str, **fields: Any) -> None:
    with SENDING:
        CHANNEL.write(json.dumps({"kind": kind, **fields}).encode() + b"\n")
        CHANNEL.flush()


def leave(kind: str, **fields: Any) -> NoReturn:
    send(kind, **fields)
    os._exit(0)


def listen() -> None:
    for line in ORDERS:
        INBOX.put(json.loads(line))
    os._exit(1)


class Log(io.TextIOBase):
    """Sends what torch logs to the launcher's standard error."""

    unfinished = ""

    def write(self, text: str) -> int:
        with SENDING:
            *lines, self.unfinished = (self.unfinished + text).split("\n")
            for line in lines:
                send("log", line=line)
        return len(text)


threading.Thread(target=listen, daemon=True).start()
REQUEST = INBOX.get()
sys.stderr = Log()
# A store that the agent shared with the ranks would hand one attempt's keys to the next.
os.environ.setdefault("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")

try:
    from torch.distributed import PrefixStore
    from torch.distributed.elastic import events, rendezvous
    from torch.distributed.elastic.agent.server import api
    from torch.distributed.elastic.multiprocessing import ProcessFailure
    from torch.distributed.elastic.rendezvous import RendezvousInfo, RendezvousStoreInfo, registry
except ImportError as error:
    leave("no_torch", cause=str(error))


class FixedRank:
    """A rendezvous whose nodes keep the ranks that they were given.

    torch's own static one cannot tell a node that another is restarting.
    """

    def __init__(self, handler: Any, rank: int, address: str) -> None:
        self.handler, self.rank, self.address = handler, rank, address

    def __getattr__(self, name: str) -> Any:
        return getattr(self.handler, name)

    @property
    def use_agent_store(self) -> bool:
        return False

    def next_rendezvous(self) -> Any:
        found = self.handler.next_rendezvous()
        store = PrefixStore("fixed", found.store)
        if store.add(f"claims/{self.rank}", 1) > 1:
            raise ValueError(f"another node has --node-rank {self.rank} too")
        master = RendezvousStoreInfo.build(self.rank, store, local_addr=self.address)
        return RendezvousInfo(found.store, self.rank, found.world_size, master)


class Agent(api.SimpleElasticAgent):
    def _start_workers(self, group: Any) -> dict[int, Any]:
        first, spec = group.workers[0], group.spec
        send(
            "start",
            nodes=group.group_world_size,
            node_rank=group.group_rank,
            first_rank=first.global_rank,
            world_size=first.world_size,
            first_role_rank=first.role_rank,
            role_world_size=first.role_world_size,
            address=group.master_addr,
            port=group.master_port,
            agent_has_store=spec.rdzv_handler.use_agent_store,
            restarts=spec.max_restarts - self._remaining_restarts,
        )
        return {worker.local_rank: worker.global_rank for worker in group.workers}

    def _monitor_workers(self, group: Any) -> Any:
        if INBOX.empty():
            return api.RunResult(api.WorkerState.HEALTHY)
        news, ranks = INBOX.get(), [worker.global_rank for worker in group.workers]
        if news["kind"] == "succeeded":
            return api.RunResult(api.WorkerState.SUCCEEDED, return_values=dict.fromkeys(ranks))
        failure = ProcessFailure(news["local_rank"], news["pid"], news["status"], error_file="")
        return api.RunResult(api.WorkerState.FAILED, failures={ranks[failure.local_rank]: failure})

    def _stop_workers(self, group: Any, *_: Any, **__: Any) -> None:
        send("stop")
        while (kind := INBOX.get()["kind"]) != "stopped":
            if kind == "close":
                group.spec.rdzv_handler.shutdown()
                leave("finished", took_part=True)

    def _shutdown(self, *_: Any, **__: Any) -> None:
        """The supervisor ends the ranks when this process ends."""


def run() -> bool:
    """Returns whether this node was given a part in the job."""
    asked = REQUEST["rendezvous"]
    parameters = rendezvous.RendezvousParameters(
        backend=asked["backend"],
        endpoint=asked["endpoint"],
        run_id=REQUEST["run_id"],
        min_nodes=asked["min_nodes"],
        max_nodes=asked["max_nodes"],
        local_addr=asked["local_address"],
        **{"timeout": 900, **asked["config"]},
    )
    handler = registry.get_rendezvous_handler(parameters)
    if fixed := asked["fixed_rank"]:
        handler = FixedRank(handler, *fixed)
    spec = api.WorkerSpec(
        role=REQUEST["role"],
        local_world_size=REQUEST["ranks"],
        rdzv_handler=handler,
        entrypoint="accelkit",
        max_restarts=REQUEST["max_restarts"],
        monitor_interval=asked["monitor_seconds"],
    )
    spec.local_addr, spec.event_log_handler = asked["local_address"], asked["event_log_handler"]
    agent = Agent(spec, asked["exit_barrier_seconds"])
    result = agent.run()
    events.record(agent.get_event_succeeded(), spec.event_log_handler)
    handler.shutdown()
    return result is not None


try:
    took_part = run()
except Exception as error:
    causes = [it for it in (error, error.__cause__) if it]
    lines = [": ".join([type(it).__name__, *str(it).splitlines()[:1]]) for it in causes]
    leave("failed", cause=", from ".join(line.rstrip(".") for line in lines))
leave("finished", took_part=took_part)
