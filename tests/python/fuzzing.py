"""A seeded fuzzer for the decoder of a sandbox's messages. It mutates valid ones."""

import random
import struct
import traceback

import accelkit as ak
from accelkit._actors.wire import Parcel
from accelkit._sandbox import exceptions, plain

EDGES = [0, 1, 2, 3, 7, 8, 63, 64, 65, 2**31, 2**32, 2**61, 2**63 - 1, 2**63, 2**64 - 8, 2**64 - 1]


def mutated(rng, bodies):
    body = bytearray(rng.choice(bodies))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        at, other = rng.randrange(len(body) or 1), rng.choice(bodies)
        numbers = [it + 1 for it, tag in enumerate(body) if tag in b"i([{sb"]
        match rng.randrange(7):
            case 0:
                body[at : at + 1] = rng.randbytes(1)
            case 1:
                body[at : at + 1] = [rng.choice(b"NTFiIfcsbB[({<>xOUV0")]
            case 2:
                del body[at : at + rng.choice([1, 9, 1000])]
            case 3:
                body[at:at] = other[rng.randrange(len(other)) :][: rng.randrange(40)]
            case _ if numbers:
                at = rng.choice(numbers)
                body[at : at + 8] = struct.pack("Q", rng.choice(EDGES))
    return bytes(body)


def fuzz(seeds, rounds, array_type, read):
    """Whatever is decoded must be plain, and its arrays must lie within their memory."""
    parcel, rng, accepted = Parcel(None, ""), random.Random(22), 0
    bodies = [body for it in seeds if len(body := plain.encode(it, parcel)[0]) < 2000]
    parts = parcel.parts

    def check(value):
        if isinstance(value, array_type):
            is_tensor = hasattr(value, "data_ptr")
            start = value.data_ptr() if is_tensor else value.ctypes.data
            steps = [it * value.itemsize for it in value.stride()] if is_tensor else value.strides
            reaches = [(length - 1) * step for length, step in zip(value.shape, steps, strict=True)]
            if ak.transfer_of(value).route == "shared":
                low = start + sum(min(it, 0) for it in reaches)
                high = start + sum(max(it, 0) for it in reaches) + value.itemsize
                assert any(it.address <= low and high <= it.address + it.size for it in parts)
            assert value.nbytes <= 4096
            read(value)
        elif isinstance(value, dict | list | tuple | set | frozenset):
            for item in [*value, *(value.values() if isinstance(value, dict) else ())]:
                check(item)
        else:
            assert type(value).__module__ in ("builtins", "numpy") and not callable(value)

    for _ in range(rounds):
        try:
            value = plain.decode(mutated(rng, bodies), parts)
        except ak.TransferError:
            continue
        accepted += 1
        check(value)
        error, _ = exceptions.build(value)
        assert isinstance(error, Exception) and traceback.format_exception(error)
    assert rounds / 50 < accepted < rounds / 2
