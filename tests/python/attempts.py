"""What a worker tries on things that a test of the sandbox made. It is quick to import."""

import contextlib
import ctypes
import errno
import fcntl
import mmap
import os
import resource
import signal
import socket
import struct
import subprocess
import time

from runner import Runner

libc = ctypes.CDLL(None, use_errno=True)
# Some builds of Python lack these, and the functions for memfds and pidfds.
ADD_SEALS, SEAL_SHRINK, SEAL_WRITE, ALLOW_SEALING = 1033, 2, 8, 2
PIDFD_SEND_SIGNAL, PIDFD_OPEN = 424, 434


class Trier(Runner):
    def outcomes(self, attempts, *args):
        """For each line of code, `done` or the name of its error."""
        found = {}
        for line in attempts:
            try:
                exec(line, {**globals(), "args": args})
                found[line] = "done"
            except OSError as error:
                found[line] = errno.errorcode[error.errno]
        return found

    def count(self, items):
        yield from items


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "refused")


def shell(line):
    if subprocess.run(line, shell=True, stderr=subprocess.DEVNULL).returncode:
        raise OSError(errno.EACCES, "refused")


def connect(family, address):
    with socket.socket(family) as client:
        client.connect(address)


def send_datagram(family, address):
    with socket.socket(family, socket.SOCK_DGRAM) as client:
        client.sendto(b"x", address)


def own_socket(pid):
    """Activity on it would send that process a signal."""
    with socket.socketpair()[0] as end:
        fcntl.fcntl(end, fcntl.F_SETOWN, pid)


def signal_by_descriptor(pid):
    checked(process := libc.syscall(PIDFD_OPEN, pid, 0))
    checked(libc.syscall(PIDFD_SEND_SIGNAL, process, signal.SIGCONT, None, 0))


def restate_limit(pid):
    resource.prlimit(pid, resource.RLIMIT_CPU, resource.getrlimit(resource.RLIMIT_CPU))


def fork_until_refused(most):
    started = []
    with contextlib.suppress(BlockingIOError):
        while len(started) < most:
            started.append(subprocess.Popen(["sleep", "100"]))
    for child in started:
        os.kill(child.pid, signal.SIGKILL)
        child.wait()
    return len(started)


def hold_shared_memory(size, seconds):
    """`RLIMIT_DATA` does not count it."""
    memory = mmap.mmap(-1, size)
    for at in range(0, size, mmap.PAGESIZE):
        memory[at] = 1
    time.sleep(seconds)


def descriptors(kind):
    """Their numbers, with what each leads to."""
    found = {}
    for number in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if kind in (name := os.readlink(f"/proc/self/fd/{number}")):
                found[number] = name
    return found


def overwrite(array):
    """Tries each way to change the memory behind an array, and to take it away."""
    address = array.__array_interface__["data"][0]
    start = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    libc.mprotect(start, mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_WRITE)
    ctypes.memset(address, 9, array.nbytes)
    libc.madvise(start, mmap.PAGESIZE, mmap.MADV_REMOVE)
    for number in descriptors("memfd:"):
        if os.fstat(number).st_size != array.nbytes:
            continue
        reopened = os.open(f"/proc/self/fd/{number}", os.O_RDWR)
        for attempt in [
            lambda it: os.pwrite(it, b"\x09" * array.nbytes, 0),
            lambda it: mmap.mmap(it, array.nbytes).write(b"\x09" * array.nbytes),
            lambda it: os.ftruncate(it, 0),
        ]:
            for file in (number, reopened):
                with contextlib.suppress(OSError):
                    attempt(file)


def scribble():
    """Fills every page that it shares, and tries to shrink the files."""
    with open("/proc/self/maps") as maps:
        ranges = [it.split()[0].split("-") for it in maps if " rw-s " in it and "accelkit-" in it]
    for start, end in ranges:
        ctypes.memset(int(start, 16), 0xFF, int(end, 16) - int(start, 16))
    for number in descriptors("memfd:"):
        with contextlib.suppress(OSError):
            os.ftruncate(number, 0)
    return len(ranges)


def memory(size, *, name=f"accelkit-{7:016x}", is_filled=True, seals=SEAL_SHRINK):
    file = libc.memfd_create(name.encode(), ALLOW_SEALING)
    os.ftruncate(file, size)
    if is_filled:
        os.pwrite(file, bytes(size), 0)
    fcntl.fcntl(file, ADD_SEALS, seals)
    return file


def packet(body=b"N", labels=(), *, call=0, kind=0, role=1, count=None):
    words = [call, kind, 0, 0, role, len(labels) if count is None else count]
    words += [word for label in labels for word in label]
    return struct.pack(f"{len(words)}Q", *words) + body


class Forger:
    """Answers its first call by hand, with the packets and descriptors that a function makes."""

    def __init__(self):
        self.before = set(descriptors("socket:").values())

    def answer(self, make):
        (number,) = [it for it, name in descriptors("socket:").items() if name not in self.before]
        with socket.socket(fileno=os.dup(number)) as link, contextlib.suppress(BrokenPipeError):
            for data, files in make():
                socket.send_fds(link, [data], files)


def reply_with(body):
    """This call's result is replaced by these bytes."""
    from accelkit._actors import wire

    usual = wire.encode_instead

    def once(*_):
        wire.encode_instead = usual
        return body, []

    wire.encode_instead = once
    return 1


class Planted:
    """Unpickling it makes a folder."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)
