"""What the benchmarks run in workers. It imports nothing, so that starts compare fairly."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Callee:
    def nothing(self) -> None:
        return None

    def echo(self, value: object) -> object:
        return value

    def call_back(self, host: "Any") -> None:
        host.nothing().result()

    def last(self, array: "Any") -> float:
        return float(array[-1])


def serve_pipe(pipe: "Any") -> None:
    while message := pipe.recv():
        pipe.send(getattr(Callee(), message[0])(*message[1]))


def serve_queues(requests: "Any", replies: "Any") -> None:
    while (tensor := requests.get()) is not None:
        replies.put(float(tensor[-1]))
