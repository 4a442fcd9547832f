"""In the parent: the one connection to a host, from starting its agent to the end."""

import os
import selectors
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress

from accelkit._actors.handles import Actor, offer
from accelkit._actors.host import Host
from accelkit._actors.line import Line
from accelkit._errors import UnavailableError
from accelkit._hosts import greeting
from accelkit._hosts.console import Console, Unmarked
from accelkit._hosts.launchers import Command, commands_for
from accelkit._hosts.request import Hosts
from accelkit._native import Bridge

_EXIT_SECONDS = 3.0
_KEPT_BYTES = 64 << 10


class Channel:
    """`agent` can be called once `read_greeting` has said so."""

    agent: Actor

    def __init__(self, hosts: Hosts, name: str, command: Command) -> None:
        self.name, self.timeout = name, hosts._timeout
        words, environment = command
        self.launcher = os.path.basename(words[0])
        self.greeting, self.line = greeting.Greeting(name, hosts._python), bytearray()
        self.bridge: Bridge | None = None
        self.socket, theirs = socket.socketpair()
        try:
            # Ctrl-C must not reach it, so it has a session of its own. It ends with its input.
            self.process = subprocess.Popen(
                words,
                stdin=theirs.fileno(),
                stdout=theirs.fileno(),
                stderr=subprocess.PIPE,
                env=environment,
                start_new_session=True,
            )
        except OSError as error:
            self.socket.close()
            message = f"{words[0]} could not be started for {name}: {error}"
            remedy = "Check that it is on PATH, and `ulimit -n` and `ulimit -u`."
            raise UnavailableError("cannot-start", message, remedy) from error
        finally:
            theirs.close()
        # What it prints is held back at first, since it may be the cause of a failure.
        self.held: bytearray | None = bytearray()
        self.stderr, self.lock = Unmarked("stderr"), threading.Lock()
        self.relay = threading.Thread(target=self._relay, name="accelkit-stderr", daemon=True)
        self.relay.start()

    def _relay(self) -> None:
        assert self.process.stderr
        with self.process.stderr as pipe:
            while text := os.read(pipe.fileno(), _KEPT_BYTES):
                with self.lock:
                    if self.held is None:
                        self.stderr.write(text)
                    else:
                        self.held = (self.held + text)[-_KEPT_BYTES:]
        self.stderr.write(b"")

    def read_greeting(self) -> bool:
        """Takes one byte, since what follows the greeting is the bridge's."""
        try:
            byte = self.socket.recv(1)
        except ConnectionResetError:
            byte = b""
        if not byte:
            self.reap(time.monotonic() + _EXIT_SECONDS)
            raise self.failure(f"exited with status {self.process.returncode}")
        self.line += byte
        if byte == b"\n" or len(self.line) > _KEPT_BYTES:
            self.greeting.read(bytes(self.line))
            self.line.clear()
        if self.greeting.is_complete():
            self._start_bridge()
        return self.greeting.is_complete()

    def failure(self, how: str) -> UnavailableError:
        output = bytes(self.held or b"").decode(errors="replace")
        return self.greeting.failure(self.launcher, how, output)

    def _start_bridge(self) -> None:
        console = offer(Console())._line
        with self.socket:
            self.socket.setblocking(False)
            ends, page = (self.socket.fileno(), self.socket.fileno()), console.host.heartbeat.page()
            self.bridge, endpoint, page = Bridge.start(
                False, ends, self.timeout, console.endpoint, page
            )
        host = Host(page, None, None, "", None, name=self.name)
        self.agent = Actor(Line(os.urandom(8), "agent", endpoint, host))
        with self.lock:
            self.stderr.write(bytes(self.held or b""))
            self.held = None
        threading.Thread(target=self._watch, name="accelkit-channel", daemon=True).start()

    def _watch(self) -> None:
        assert self.bridge
        while not (ending := self.bridge.wait(3600)):
            pass
        is_silent, fault = ending
        if fault:
            print(f"accelkit: the connection to {self.name} failed: {fault}", file=sys.stderr)
        self.reap(time.monotonic() + (0 if is_silent else _EXIT_SECONDS))

    def hang_up(self) -> None:
        """The agent then ends, with all that it has started."""
        self.socket.close()
        if self.bridge:
            self.bridge.close()
            self.bridge.wait(_EXIT_SECONDS)
        else:
            self.process.terminate()

    def reap(self, deadline: float) -> None:
        """Ends the launcher if it has not exited by then. SIGTERM lets srun cancel its step."""
        for stop in (self.process.terminate, self.process.kill):
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(max(deadline - time.monotonic(), 0))
            stop()
            deadline = time.monotonic() + 1
        self.process.wait()
        # A master connection that ssh has left in the background may keep the pipe open.
        if self.relay is not threading.current_thread():
            self.relay.join(0.2)


def connect(hosts: Hosts) -> list[Channel]:
    """Starts all agents at once, and fails with the first that does."""
    channels: list[Channel] = []
    deadline = time.monotonic() + hosts._start_timeout
    program = [hosts._python, "-c", greeting.PROGRAM, str(hosts._timeout)]
    try:
        for name, command in zip(hosts.names, commands_for(hosts, program), strict=True):
            channels.append(Channel(hosts, name, command))
        waiting = {it.socket.fileno(): it for it in channels}
        with selectors.PollSelector() as selector:
            for number in waiting:
                selector.register(number, selectors.EVENT_READ)
            while waiting:
                if (left := deadline - time.monotonic()) <= 0:
                    late = next(iter(waiting.values()))
                    raise late.failure(f"gave no answer within {hosts._start_timeout:g} s")
                for key, _ in selector.select(left):
                    if waiting[key.fd].read_greeting():
                        selector.unregister(key.fd)
                        del waiting[key.fd]
    except BaseException:
        disconnect(channels)
        raise
    return channels


def disconnect(channels: list[Channel]) -> None:
    for channel in channels:
        channel.hang_up()
    deadline = time.monotonic() + _EXIT_SECONDS
    for channel in channels:
        channel.reap(deadline)
