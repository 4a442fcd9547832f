"""The simulated arrays, with those habits of CuPy's that differ from other libraries'.

They are read from `core.pyx` and `dlpack.pyx` in CuPy's source of August 2026 (6b6d9563c).
"""

import gpu_arrays
import numpy as np

current = [0]


class Device:
    def __init__(self, ordinal):
        self.ordinal = ordinal

    def __enter__(self):
        current.append(self.ordinal)

    def __exit__(self, *_):
        current.pop()


class ndarray:
    """It has no `__array_namespace__`. `strides` are in bytes, as a record's field needs."""

    def __init__(self, inner, field=None):
        self.inner, self.field, self.device = inner, field, Device(inner.ordinal)
        self.dtype = inner.dtype[field] if field else inner.dtype
        self.itemsize, self.strides = self.dtype.itemsize, (inner.step * inner.dtype.itemsize,)

    def get(self):
        return self.inner.numpy()[self.field or ...]

    def copy(self):
        """Onto the current device."""
        return array(self.get())

    def __reduce__(self):
        return array, (self.get(),)

    def __dlpack_device__(self):
        return self.inner.__dlpack_device__()

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        assert isinstance(stream, int) and stream not in ((1, 2) if gpu_arrays.IS_HIP else (0,))
        if self.dtype.names:
            raise BufferError("no such element in DLPack")
        it, step = self.inner, self.strides[0] // self.itemsize
        view = gpu_arrays.Array(it, it.ordinal, it.address, self.dtype, it.size, step)
        # The consumer waits only for the current device's stream.
        assert current[-1] == it.ordinal
        return view.__dlpack__(stream=stream)


def array(values):
    return ndarray(gpu_arrays.array(np.asarray(values), ordinal=current[-1]))


def from_dlpack(other):
    class Versioned:
        __dlpack_device__ = other.__dlpack_device__

        def __dlpack__(self, stream):
            return other.__dlpack__(stream=stream, max_version=(1, 0), copy=None)

    return ndarray(gpu_arrays.from_dlpack(Versioned()))
