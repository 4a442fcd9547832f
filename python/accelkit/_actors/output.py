"""In the parent: shows what a worker prints and logs, marked by its rank.

`Output` takes bytes from anywhere and trusts none of them. `Pipes` feeds it from a local process.
"""

import codecs
import json
import logging
import os
import re
import sys
import threading
from contextlib import suppress
from typing import Literal

from accelkit._native import Part, readable
from accelkit._system import IS_WINDOWS, after_fork

StreamName = Literal["stdout", "stderr"]
STREAMS: tuple[StreamName, StreamName] = ("stdout", "stderr")
_SEPARATOR = "\x1e"
_MAX_LINE = 1 << 20
# A line that has no end yet, such as a progress bar's, is shown after this much silence.
PATIENCE_SECONDS = 0.1
_LOCK_SECONDS = 5.0
_PIECES = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BLANK = logging.makeLogRecord({"name": "", "levelno": 0, "funcName": ""})

_writing = threading.RLock()
# For each stream, whose line the cursor is in, and whether it is back at the start of that line.
_cursors: dict[str, tuple[object, bool]] = {}


def levels() -> dict[str, int]:
    """Those that a worker's loggers start with."""
    loggers = list(logging.root.manager.loggerDict.items())
    named = {name: it.level for name, it in loggers if isinstance(it, logging.Logger) and it.level}
    return {"": logging.root.level, **named}


def _nearest_logger(name: str) -> logging.Logger:
    """A worker must not be able to fill this process with loggers."""
    name = name[:1000]
    while name and not isinstance(logging.root.manager.loggerDict.get(name), logging.Logger):
        name = name.rpartition(".")[0]
    return logging.getLogger(name)


class Output:
    """That of one process. One thread at a time may call it."""

    def __init__(self, rank: int | None, device: str | None) -> None:
        self._rank, self._device, self._mark = rank, device, f"[rank {rank}] "
        self._decoders = {it: codecs.getincrementaldecoder("utf-8")("replace") for it in STREAMS}
        self._unfinished = dict.fromkeys(STREAMS, "")

    def feed(self, stream: StreamName, data: bytes) -> None:
        text = self._unfinished[stream] + self._decoders[stream].decode(data)
        # Our own stream adds the carriage return again.
        text = text.replace("\r\n", "\n") if IS_WINDOWS else text
        whole, newline, rest = text.rpartition("\n")
        self._unfinished[stream] = rest
        if stream == "stderr" and _SEPARATOR in whole:
            for line in whole.split("\n"):
                before, separator, record = line.partition(_SEPARATOR)
                self._show(stream, before)
                if not (separator and self._log(record)):
                    self._show(stream, f"{record}\n")
        else:
            self._show(stream, whole + newline)
        # A progress bar may never be silent.
        if len(rest) > _MAX_LINE or ("\r" in rest[:-1] and _SEPARATOR not in rest):
            self._unfinished[stream] = ""
            self._show(stream, rest)

    def has_unfinished(self) -> bool:
        return any(it and _SEPARATOR not in it for it in self._unfinished.values())

    def flush(self, is_last: bool = False) -> None:
        """Shows unfinished lines. Half a record waits for the rest, unless none can come."""
        for stream, text in self._unfinished.items():
            if is_last or _SEPARATOR not in text:
                self._unfinished[stream] = ""
                self._show(stream, text)
            if is_last and _cursors.get(stream, (None,))[0] is self:
                self._show(stream, "\n")

    def _show(self, stream: StreamName, text: str) -> None:
        if not text:
            return
        with _writing:
            owner, is_at_start = _cursors.pop(stream, (self, True))
            shown = [] if owner is self else ["\n"]
            is_at_start = is_at_start or owner is not self
            for piece in _PIECES.findall(text):
                shown += [self._mark, piece] if is_at_start and piece != "\r" else [piece]
                is_at_start = piece[-1] in "\r\n"
            if text[-1] != "\n":
                _cursors[stream] = self, is_at_start
            # If our own stream is closed there is nowhere to say so, and the worker must not block.
            with suppress(OSError, ValueError, AttributeError):
                file, text = getattr(sys, stream), "".join(shown)
                encoding = getattr(file, "encoding", None) or "utf-8"
                file.write(text.encode(encoding, "backslashreplace").decode(encoding))
                file.flush()

    def _log(self, text: str) -> bool:
        """False if it is no record, or a handler or filter here failed on it."""
        try:
            fields, was_handled = json.loads(text)
            record = logging.makeLogRecord({})
            for name, value in fields.items():
                usual = vars(_BLANK).get(name)
                is_plain = type(value) in (bool, int, float, str)
                fits = type(value) is type(usual) if usual is not None else is_plain
                if (fits or (value is None and usual is None)) and not hasattr(type(record), name):
                    setattr(record, name, value)
            record.msg, record.args, record.exc_info = f"{self._mark}{record.msg}", (), None
            vars(record).update(rank=self._rank, device=self._device)
            logger = _nearest_logger(record.name)
            # `logging` prints a warning that has no handler, and this one had one in the worker.
            if logger.hasHandlers() or not was_handled:
                logger.handle(record)
        except Exception:
            return False
        return True


class Pipes:
    """Reads a process's two streams on a thread, until every writer has closed them."""

    def __init__(self, output: Output) -> None:
        (out, out_end), (err, err_end) = Part.pipe(), Part.pipe()
        self._output, self._lock, self._process = output, threading.RLock(), os.getpid()
        self._open: dict[StreamName, Part] = {"stdout": out, "stderr": err}
        self._ends: tuple[Part, Part] | None = (out_end, err_end)
        self._is_reading = False
        threading.Thread(target=self._pump, name="accelkit-output", daemon=True).start()

    def take_ends(self) -> tuple[Part, Part] | None:
        """The process's standard output and error."""
        ends, self._ends = self._ends, None
        return ends

    def _pump(self) -> None:
        while pipes := list(self._open.values()):
            is_waiting = self._output.has_unfinished()
            is_silent = not readable(pipes, PATIENCE_SECONDS if is_waiting else None)
            self.drain(flush=is_silent)

    def drain(self, flush: bool = True) -> None:
        """Shows all that has been written so far."""
        # The thread that has the lock may need a log handler that this one is inside.
        if self._process != os.getpid() or not self._lock.acquire(timeout=_LOCK_SECONDS):
            return
        try:
            # A log handler may itself wait for a call.
            if self._open and not self._is_reading:
                self._read(flush)
        finally:
            self._lock.release()

    def _read(self, flush: bool) -> None:
        self._is_reading = True
        try:
            for stream, pipe in list(self._open.items()):
                with suppress(BlockingIOError):
                    # One read takes all that a pipe holds.
                    if data := pipe.read():
                        self._output.feed(stream, data)
                    else:
                        del self._open[stream]
            if flush or not self._open:
                self._output.flush(is_last=not self._open)
        finally:
            self._is_reading = False


def _forget_the_parents_lock() -> None:
    global _writing
    _writing = threading.RLock()


after_fork(_forget_the_parents_lock)
