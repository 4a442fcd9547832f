"""The first OpenCL device, for peers."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

ALL_DEVICE_TYPES = c_uint64(0xFFFFFFFF)
ALLOCATE_ON_HOST = c_uint64(1 << 4)
MAP_READ_WRITE = c_uint64(3)
COPY_FROM_HOST = c_uint64(1 << 5)


def call(function: Callable[..., int], *arguments: object) -> None:
    if status := function(*arguments):
        raise RuntimeError(f"{function} failed with status {status}")


class Device:
    def __init__(self) -> None:
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        platform, device = c_void_p(), c_void_p()
        call(self.cl.clGetPlatformIDs, 1, byref(platform), None)
        call(self.cl.clGetDeviceIDs, platform, ALL_DEVICE_TYPES, 1, byref(device), None)
        self.context = self._create("clCreateContext", None, 1, byref(device), None, None)
        self.queue = self._create("clCreateCommandQueue", self.context, device, c_uint64(0))

    def buffer(self, address: int, length: int) -> c_void_p:
        """A copy of host memory."""
        source = (COPY_FROM_HOST, c_size_t(length), c_void_p(address))
        return self._create("clCreateBuffer", self.context, *source)

    def pinned(self, length: int) -> c_void_p:
        """The address of host memory that the runtime has allocated, with every page touched."""
        size = c_size_t(length)
        memory = self._create("clCreateBuffer", self.context, ALLOCATE_ON_HOST, size, None)
        whole = (1, MAP_READ_WRITE, c_size_t(0), size, 0, None, None)
        address = self._create("clEnqueueMapBuffer", self.queue, memory, *whole)
        ctypes.memset(address, 1, length)
        return address

    def finish(self) -> None:
        call(self.cl.clFinish, self.queue)

    def _create(self, name: str, *arguments: object) -> c_void_p:
        function, status = getattr(self.cl, name), c_int()
        function.restype = c_void_p
        handle = function(*arguments, byref(status))
        call(lambda: status.value)
        return c_void_p(handle)
