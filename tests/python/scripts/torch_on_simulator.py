"""Makes the real torch keep "GPU" tensors in the simulated CUDA's memory.

They are CPU tensors at the simulator's addresses, so torch's own views, dtypes and DLPack work on
them. Copies go to the simulator, and anything else that touched their values would crash.
"""

import contextlib
import ctypes
import os
import types

import gpu_arrays
import numpy as np
import torch
from accelkit import _native

KIND = os.environ["STAND_IN_BUILD"]
Tensor, real = torch.Tensor, types.SimpleNamespace(**vars(torch._C.TensorBase))
real_from_dlpack, real_empty = torch.from_dlpack, torch.empty
copies = []


def is_on_gpu(tensor):
    return not tensor.is_meta and tensor.data_ptr() >= 2**60


def from_dlpack(source):
    if not hasattr(source, "__dlpack__"):
        return real_from_dlpack(source)
    lent = _native.Lent(source.__dlpack__(stream=1, max_version=(1, 0)))
    address, device, *form = lent.layout()
    assert device == source.__dlpack_device__() == (2, 0)
    return real_from_dlpack(_native.lend(lent, (address, (1, 0), *form)))


def to_gpu(host):
    raw = ctypes.string_at((host := host.contiguous()).data_ptr(), host.nbytes)
    made = gpu_arrays.array(np.frombuffer(raw, "u1"), ordinal=0)
    capsule = _native.lend(made, (made.address, (1, 0), (1, 8, 1), [len(raw)], [1]))
    return real_from_dlpack(capsule).view(host.dtype).view(host.shape)


def to_host(tensor):
    count = 1 + sum(
        (size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    raw = gpu_arrays.Array(None, 0, tensor.data_ptr(), "u1", count * tensor.element_size()).numpy()
    return torch.from_numpy(raw).view(tensor.dtype).as_strided(tensor.shape, tensor.stride())


def copy_(to, source, non_blocking=False):
    if is_on_gpu(to) or is_on_gpu(source):
        copies.append(Stream.current.priority)
    if not is_on_gpu(to):
        return real.copy_(to, to_host(source) if is_on_gpu(source) else source)
    assert to.is_contiguous() and source.is_contiguous()
    gpu_arrays.call("up", to.data_ptr(), source.data_ptr(), to.nbytes, gpu_arrays.enter(0))
    gpu_arrays.call("finish", gpu_arrays.enter(0))
    return to


class Stream:
    def __init__(self, device=None, priority=0):
        self.priority = priority

    def wait_stream(self, other):
        assert other is Stream.current

    def record_event(self):
        return self

    def wait_event(self, event):
        assert event is Stream.current

    def synchronize(self):
        pass

    @contextlib.contextmanager
    def entered(self):
        before, Stream.current = Stream.current, self
        yield
        Stream.current = before


def install():
    Stream.current, module = Stream(), getattr(torch, KIND)
    vars(module).update(
        Stream=Stream,
        stream=Stream.entered,
        current_stream=lambda device: Stream.current,
        device=contextlib.nullcontext,
        is_available=lambda: True,
        set_device=int,
        current_device=int,
        device_count=lambda: 1,
        get_device_properties=lambda index: types.SimpleNamespace(uuid=""),
    )
    torch.from_dlpack = from_dlpack
    torch.empty = lambda *shape, pin_memory=False, **rest: real_empty(*shape, **rest)
    Tensor.is_cpu = property(lambda it: not is_on_gpu(it))
    Tensor.is_cuda = property(lambda it: is_on_gpu(it) and KIND == "cuda")
    Tensor.device = property(lambda it: torch.device(f"{KIND}:0" if is_on_gpu(it) else "cpu"))
    Tensor.__dlpack_device__ = lambda it: (2, 0)
    Tensor.__dlpack__ = lambda it, stream: torch.utils.dlpack.to_dlpack(it)
    Tensor.clone = lambda it: to_gpu(to_host(it)) if is_on_gpu(it) else real.clone(it)
    Tensor.to = lambda it, device: it if device == "cpu" else to_gpu(it)
    Tensor.copy_ = copy_
