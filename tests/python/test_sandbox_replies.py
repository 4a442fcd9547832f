"""The parent believes nothing that a sandboxed worker sends, by any way."""

import collections
import contextlib
import enum
import gc
import logging
import os
import pickle
import socket
import struct
import sys
import threading
import time
import traceback

import accelkit as ak
import attempts
import numpy as np
import pytest
from accelkit._native import Part, dump_plain
from accelkit._sandbox import exceptions, plain
from attempts import Forger, Planted, Trier, memory, packet
from conftest import eventually, sandbox
from fuzzing import fuzz

VALUES = [
    *(None, True, -1, 2**63, -(10**50), 0.5, 1 - 2j, "é\udc80", b"\0", bytearray(b"a")),
    [(), {}, {1: {"a": [frozenset({(1, 2)})], None: {3}}}],
]
ARRAYS = [
    np.arange(6, dtype=">i2").reshape(2, 3).T,
    np.arange(40_000.0).reshape(200, 200)[::-1],
    np.array([True, False]),
    np.array(["é", "bc"]),
    np.array([1, 2], "M8[10s]"),
    np.zeros(2, [("a", "f4", (2,)), ("b", [("c", "S3")])]),
    np.zeros((0, 3)),
    np.array(1j),
    np.float32(2),
]


@pytest.fixture
def confined():
    with ak.spawn("cpu", sandbox=sandbox()) as workers:
        yield workers


@pytest.fixture
def trier(confined):
    return confined.start(Trier)[0]


def extension(*fields):
    return b"x" + dump_plain(fields, None)


def test_plain_data_and_arrays_come_back_as_they_were(trier):
    import ml_dtypes

    for value in [*VALUES, "x" * 100_000]:
        assert repr(trier.echo(value).result()) == repr(value)
    for array in [*ARRAYS, np.ones(3, ml_dtypes.bfloat16)]:
        back = trier.echo(array).result()
        assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
        assert np.array_equal(back, array)
        assert back.ndim == 0 or (back.flags.writeable and ak.transfer_of(back).route == "copied")
    point, colour = collections.namedtuple("Point", "x")(1), enum.IntEnum("Colour", "red").red
    back = trier.echo([point, collections.OrderedDict(a=colour)]).result()
    assert repr(back) == "[(1,), {'a': 1}]"
    assert list(trier.count([1, "a"]).result()) == [1, "a"]


def test_shared_arrays_are_not_copied_either_way(trier):
    shared = ak.share(np.zeros(4))
    view = trier.run(lambda it: it.fill(2) or it[::-2], shared).result()
    assert shared.tolist() == [2] * 4 and np.shares_memory(view, shared)
    theirs = trier.run(lambda: ak.share(np.zeros(3))).result()
    trier.run(lambda it: it.fill(1), theirs).result()
    assert theirs.tolist() == [1] * 3


def test_other_objects_are_refused_and_no_pickle_is_loaded(trier, tmp_path):
    planted = str(tmp_path / "planted")
    for make in [
        lambda: Planted(planted),
        lambda: np.array([Planted(planted)]),
        lambda: ak.offer([]),
    ]:
        with pytest.raises(ak.Error, match=r"cannot leave|cannot offer"):
            trier.run(make).result()
    with pytest.raises(ak.TransferError, match="not plain data"):
        next(trier.count([int]).result())
    with pytest.raises(ak.TransferError, match="refused"):
        trier.run(attempts.reply_with, pickle.dumps(Planted(planted))).result()
    assert not os.path.exists(planted)
    with ak.spawn("cpu") as workers:
        workers.start(Trier).run(Planted, planted).result()
    assert os.path.exists(planted)


def test_exceptions_arrive_without_their_code(trier, confined, tmp_path):
    planted = str(tmp_path / "planted")

    def fail(module):
        error = type("Own", (KeyError,), {"__module__": module})("k")
        error.field = Planted(planted)
        raise error

    error = trier.run(fail, "this").exception()
    assert isinstance(error, KeyError) and type(error).__name__ == "Own" and error.args == ("k",)
    assert error.rank == 0 and "raise error" in str(error.__cause__)
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(error)
    assert "this" not in sys.modules
    missing = trier.run(open, "missing").exception()
    assert (type(missing), missing.errno, missing.filename) == (FileNotFoundError, 2, "missing")
    assert isinstance(trier.run(next, iter([])).exception(), RuntimeError)
    assert not isinstance(
        trier.run(exec, "import accelkit; raise accelkit.WorkerDied(*'abc')").exception(),
        ak.WorkerDied,
    )
    # In the form that a trusted worker's exception has, whose pieces are pickles.
    piece = pickle.dumps(Planted(planted))
    body = dump_plain(((piece, piece, piece, {}), ("a", "b", "Exception"), "", ""), None)
    forged = confined.start(Forger)[0].answer(lambda: [(packet(body, kind=1), [])])
    assert isinstance(forged.exception(), ak.TransferError) and not os.path.exists(planted)
    with ak.spawn("cpu") as workers:
        workers.start(Trier).run(fail, "this_is_no_module").exception()
    assert os.path.exists(planted)


def test_trusted_worker_does_not_trust_a_sandbox_either(trier, runners, tmp_path):
    planted = str(tmp_path / "planted")
    ask = lambda other, body: other.run(attempts.reply_with, body).result()  # noqa: E731
    with pytest.raises(ak.TransferError, match="refused"):
        runners[0].run(ask, trier, pickle.dumps(Planted(planted))).result()
    assert not os.path.exists(planted)


@pytest.mark.parametrize(
    "fields",
    [
        ("ndarray", 0, "<f8", (9,), 0, (8,), True),
        ("ndarray", 0, "<f8", (8,), 1, (8,), True),
        ("ndarray", 0, "<f8", (2,), 0, (-8,), True),
        ("ndarray", 0, "<f8", (1,), -8, (8,), True),
        ("ndarray", 0, "<f8", (2**40,), 0, (0,), True),
        ("ndarray", 0, "<f8", (2**61 + 1,), 0, (8,), True),
        ("ndarray", 0, "|O", (1,), 0, (8,), True),
        ("ndarray", 0, "os:system", (1,), 0, (8,), True),
        ("ndarray", 0, "<M8[0s]", (1,), 0, (8,), True),
        ("ndarray", 0, "<U2", (1,), 0, (8,), True),
        ("ndarray", 1, "<f8", (1,), 0, (8,), True),
        ("ndarray", -1, "<f8", (1,), 0, (8,), True),
        ("ndarray", b"\xff" * 4, "<U1", (1,), 0, (4,), True),
        ("ndarray", b"", "<f8", (2**50, 0), 0, (8, 8), True),
        ("actors", b"12345678"),
    ],
)
def test_array_outside_its_memory_or_of_addresses_is_refused(fields):
    parts = [Part.shared(64)]
    assert plain.decode(extension("ndarray", 0, "<f8", (8,), 0, (8,), True), parts).shape == (8,)
    with pytest.raises(ak.TransferError):
        plain.decode(extension(*fields), parts)


def test_deep_nesting_and_huge_lengths_are_refused():
    one, huge = struct.pack("Q", 1), struct.pack("Q", 2**62)
    for body in [b"<" + one + (b"(" + one) * 10**6 + b"N", b"x" * 10**6, b"[" + huge, b"s" + huge]:
        with pytest.raises(ak.TransferError):
            plain.decode(body, [])


def test_malformed_packets_and_descriptors_fail_only_that_call(confined):
    body, size = extension("ndarray", 0, "|u1", (8192,), 0, (1,), True), 8192

    def with_memory(file, claimed=size, tag=0):
        return [(packet(body, [(tag, 7, claimed, claimed)]), [file])]

    def in_scratch():
        file = os.open("file", os.O_CREAT | os.O_RDWR)
        os.write(file, bytes(size))
        return file

    answer = lambda make: confined.start(Forger)[0].answer(make)  # noqa: E731
    assert answer(lambda: with_memory(memory(size))).result().sum() == 0
    sealed = attempts.SEAL_SHRINK | attempts.SEAL_WRITE
    assert not answer(lambda: with_memory(memory(size, seals=sealed))).result().flags.writeable
    gc.collect()
    for make, words in [
        (lambda: with_memory(memory(size, seals=0)), "no sealed memfd"),
        (lambda: with_memory(memory(100)), "no sealed memfd"),
        (lambda: with_memory(memory(size), 2**64 - 1, tag=2), "no sealed memfd"),
        (lambda: with_memory(memory(2**40, is_filled=False), 2**40), "does not hold"),
        (lambda: with_memory(memory(size, name="other")), "another name"),
        (lambda: with_memory(in_scratch()), "memfd"),
        (lambda: with_memory(os.pipe()[0]), "no memfd"),
        (lambda: with_memory(socket.socketpair()[0].detach(), tag=1), "no endpoint"),
        (lambda: [(packet(body, [(3, 99, size, size)]), [])], "lost"),
        (lambda: [(packet(b"\x1b]0;title\x07", role=3), [])], "lost on its way: \ufffd"),
    ]:
        with pytest.raises(ak.TransferError, match=words):
            answer(make).result()
    endless = [(packet(b"", [(3, 1, 1, 1)] * 16, role=0), [])] * 600
    garbled = [[(it, [])] for it in (packet(count=2**61), packet(count=3), packet(call=5))]
    for packets in [*garbled, endless]:
        with pytest.raises(ak.WorkerDied, match="broke the protocol"):
            answer(lambda it=packets: it).result()
    assert confined.start(Trier)[0].echo(1).result() == 1


def test_scribbling_on_all_shared_memory_harms_neither_copies_nor_the_workers_status():
    with ak.spawn("cpu", sandbox=sandbox()) as workers:
        trier, shared = workers.start(Trier)[0], ak.share(np.zeros(5000, "u1"))
        trier.keep([shared, ak.offer([]), trier]).result()
        copy = trier.echo(np.zeros(1 << 20, "u1")).result()
        assert trier.run(attempts.scribble).result() >= 3
        assert (shared.min(), copy.max()) == (255, 0)
        assert trier.echo(np.ones(1 << 20, "u1")).result().sum() == 1 << 20
        assert trier.run(os._exit, 3).exception().exit_status == 3


def test_array_lent_read_only_stays_unchanged(trier):
    sealed, shared = ak.share(np.ones(4096, "u1"), read_only=True), ak.share(np.ones(4096, "u1"))
    trier.keep(sealed).result()
    sealed[0] = 5
    seen = trier.on_kept(lambda it: (it[0], it.flags.writeable, ak.transfer_of(it).route)).result()
    assert seen == (5, False, "shared")
    trier.on_kept(attempts.overwrite).result()
    assert sealed.tolist() == [5] + [1] * 4095
    flagged = shared.view()
    flagged.flags.writeable = False
    trier.run(attempts.overwrite, flagged).result()
    assert set(shared) == {1}
    trier.run(attempts.overwrite, shared).result()
    assert set(shared) == {9}
    assert ak.share(sealed, read_only=True) is sealed is ak.share(sealed)
    assert not np.shares_memory(ak.share({"a": shared}, read_only=True)["a"], shared)


def proxies():
    gc.collect()
    return [it for it in threading.enumerate() if it.name == "accelkit-proxy"]


class Service:
    def __init__(self):
        self.seen = []

    def note(self, value):
        self.seen.append(value)
        return len(self.seen)

    def other(self):
        return ak.offer(Service())

    def count(self):
        yield from "ab"

    def fail(self):
        error = KeyError("k")
        error.token = "hunter2"
        raise error

    def _wipe(self):
        self.seen.clear()


def test_given_handles_work_from_inside_and_end_with_their_last_holder(trier, runners):
    def use(service, runners):
        service.note.broadcast(np.ones(2))
        failure = service.fail().exception()
        told = "".join(traceback.format_exception(failure)) + str(vars(failure))
        assert type(failure) is KeyError and "hunter2" not in told and "raise error" not in told
        found = service.other().result().note(1).result(), list(service.count().result())
        return service.note(runners[0]).result(), *found, runners.echo(3).result(), service

    service = Service()
    handle = ak.offer(service)
    assert trier.run(use, handle, runners).result() == (2, 1, ["a", "b"], [3, 3], handle)
    assert service.seen[0].tolist() == [1, 1] and service.seen[1].echo(4).result() == 4
    del handle
    trier.run(gc.collect).result()
    eventually(lambda: not proxies())


def test_proxy_ends_with_its_sandbox_although_the_handle_lives_on():
    handle = ak.offer(Service())
    for _ in range(2):
        with ak.spawn("cpu", sandbox=sandbox()) as workers:
            trier = workers.start(Trier)[0]
            for _ in range(3):
                trier.run(lambda it: it.note(1).result(), handle).result()
            eventually(lambda: len(proxies()) == 1)
        del workers, trier
        eventually(lambda: not proxies())


def test_given_handle_takes_only_public_methods_and_plain_data(trier, tmp_path):
    def call_private(handle):
        return ak.Method([handle._line], "_wipe")().result()

    def send_pickle(handle):
        attempts.reply_with(pickle.dumps(("note", (Planted(planted),), {}, 0)))
        return handle.note().result()

    def hang_up(handle):
        for junk in (os.pipe()[0], socket.socketpair()[0].detach()):
            with socket.socket(fileno=os.dup(handle._line.endpoint.fileno())) as endpoint:
                socket.send_fds(endpoint, [bytes(4) + b"\xff" * 5000], [junk])
        socket.socket(fileno=os.dup(handle._line.endpoint.fileno())).shutdown(socket.SHUT_RDWR)

    planted, service = str(tmp_path / "planted"), Service()
    handle = ak.offer(service)
    service.note(1)
    with pytest.raises(ak.RequestError, match="no public method"):
        trier.run(call_private, handle).result()
    with pytest.raises(ak.TransferError, match="refused"):
        trier.run(send_pickle, handle).result()
    trier.run(hang_up, handle).result()
    assert handle.note(2).result() == 2 and not os.path.exists(planted)
    with ak.spawn("cpu") as workers:
        workers.start(Trier).run(call_private, handle).result()
        assert service.seen == []
        workers.start(Trier).run(send_pickle, handle).result()
    assert os.path.exists(planted)


def test_proxy_limits_connections_and_unread_replies(trier):
    def flood(handle, call):
        def knock():
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs, socket.socket(fileno=os.dup(handle._line.endpoint.fileno())) as endpoint:
                socket.send_fds(endpoint, [bytes(4)], [theirs.fileno()])
            return ours

        def is_answered(link):
            with contextlib.suppress(ConnectionError):
                return link.send(call) and bool(link.recv(100))

        links = [knock() for _ in range(70)]
        answered = sum(map(bool, map(is_answered, links)))
        with contextlib.suppress(ConnectionError):
            for _ in range(20_000):
                links[0].send(call)
            return answered, "open"
        return answered, "closed"

    call = packet(dump_plain(("<close>", (1,), {}, 0), None))
    assert trier.run(flood, ak.offer([]), call).result() == (64, "closed")


def test_output_logs_and_errors_cannot_drive_the_terminal(capsys, caplog):
    def shout():
        print("\x1b[31mred\x1b[0m \x1b]0;title\x07", flush=True)
        os.write(2, b"\x1e[[1]]\n\x1e" + b"[" * 10_000 + b"\n")
        logging.getLogger("plugin").warning("one\n\x1b[2Jtwo")
        raise ValueError("\x1b[2J")

    for policy, escape in [(sandbox(), "\\x1b"), (False, "\x1b")]:
        caplog.clear()
        with ak.spawn("cpu", sandbox=policy) as workers:
            assert str(workers.start(Trier)[0].run(shout).exception()) == f"{escape}[2J"
        assert capsys.readouterr().out.startswith(f"[rank 0] \x1b[31mred\x1b[0m {escape}]0;title")
        mark = "[rank 0] " if policy else ""
        assert caplog.messages == [f"[rank 0] one\n{mark}{escape}[2Jtwo"]


def test_failure_that_nobody_collects_is_logged_from_plain_data(trier, caplog):
    trier.run(lambda: time.sleep(0.1) or 1 / 0)
    eventually(lambda: "ZeroDivisionError" in caplog.text)


def test_decoder_gives_plain_data_or_one_error_for_any_bytes():
    shared = ak.share(np.arange(16.0).reshape(4, 4))
    errors = [OSError(2, "gone", "name"), ak.TransferError(*"abc"), SyntaxError("a"), KeyError(1)]
    described = [(*it[:4], "", it[5]) for it in map(exceptions.describe, errors)]
    seeds = [*VALUES, *ARRAYS, shared, shared[::-1, 1:3], {"a": [shared[1]]}, *described]
    rounds = int(os.environ.get("ACCELKIT_FUZZ_ROUNDS", "30000"))
    fuzz(seeds, rounds, np.ndarray, lambda it: it.tobytes())
