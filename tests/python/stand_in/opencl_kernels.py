"""Two kernels on the first OpenCL device, in a queue that has no profiling."""

import ctypes as c
from functools import cache

SOURCE = b"kernel void one() {} kernel void two() {}"


def made(name, *arguments):
    function = getattr(opencl(), name)
    function.restype = c.c_void_p
    return c.c_void_p(function(*arguments, None))


@cache
def opencl():
    return c.CDLL("libOpenCL.so.1")


@cache
def queue_and_program():
    platform, device = c.c_void_p(), c.c_void_p()
    assert opencl().clGetPlatformIDs(1, c.byref(platform), None) == 0
    assert opencl().clGetDeviceIDs(platform, c.c_uint64(2**32 - 1), 1, c.byref(device), None) == 0
    context = made("clCreateContext", None, 1, c.byref(device), None, None)
    program = made("clCreateProgramWithSource", context, 1, c.byref(c.c_char_p(SOURCE)), None)
    assert opencl().clBuildProgram(program, 0, None, b"", None, None) == 0
    return made("clCreateCommandQueue", context, device, c.c_uint64(0)), program


def launch(name, count):
    queue, program = queue_and_program()
    kernel = made("clCreateKernel", program, name.encode())
    for _ in range(count):
        assert opencl().clEnqueueTask(queue, kernel, 0, None, None) == 0


def finish(name, count):
    launch(name, count)
    assert opencl().clFinish(queue_and_program()[0]) == 0
