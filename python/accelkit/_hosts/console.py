"""In the parent: shows what one host prints."""

import sys

from accelkit._actors.output import Output, StreamName

_LONGEST_LINE = 1 << 20


class Console:
    """Its agent calls it."""

    def __init__(self) -> None:
        self._outputs: dict[tuple[int, int], Output] = {}
        self._stdout = Unmarked("stdout")

    def _output(self, source: tuple[int, int, str]) -> Output:
        serial, rank, device = source
        if (serial, rank) not in self._outputs:
            self._outputs[serial, rank] = Output(rank, device)
        return self._outputs[serial, rank]

    def feed(self, source: tuple[int, int, str], stream: StreamName, data: bytes) -> bool:
        """`source` is a process's serial number, rank and device. Says if a line is unfinished."""
        output = self._output(source)
        output.feed(stream, data)
        return output.has_unfinished()

    def flush(self, source: tuple[int, int, str], is_last: bool) -> None:
        self._output(source).flush(is_last)
        if is_last:
            del self._outputs[source[:2]]

    def write(self, data: bytes) -> None:
        self._stdout.write(data)


class Unmarked:
    """One of our streams. Only whole lines are written, so that hosts' lines do not mix."""

    def __init__(self, stream: StreamName) -> None:
        self._stream, self._unfinished = stream, b""

    def write(self, data: bytes) -> None:
        """No bytes mean the end."""
        text = self._unfinished + data
        whole = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if not data or len(text) - whole > _LONGEST_LINE:
            whole = len(text)
        self._unfinished, file = text[whole:], getattr(sys, self._stream)
        if whole and file and not file.closed:
            print(text[:whole].decode(errors="replace"), end="", file=file, flush=True)
