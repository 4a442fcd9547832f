//! The part of OpenCL that the layer calls or stands in front of.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_void;

bindings! {
    handles { cl_command_queue, cl_context, cl_device_id, cl_event, cl_kernel, cl_mem, cl_platform_id }
    constants {
        CL_SUCCESS: i32 = 0;
        CL_INVALID_VALUE: i32 = -30;
        CL_COMPLETE: i32 = 0;
        CL_LAYER_API_VERSION: u32 = 0x4240;
        CL_LAYER_API_VERSION_100: u32 = 100;
        CL_CONTEXT_DEVICES: u32 = 0x1081;
        CL_DEVICE_VENDOR_ID: u32 = 0x1001;
        CL_DEVICE_NAME: u32 = 0x102B;
        CL_DEVICE_PLATFORM: u32 = 0x1031;
        CL_DEVICE_UUID_KHR: u32 = 0x106A;
        CL_DEVICE_PCI_BUS_INFO_KHR: u32 = 0x410F;
        CL_DEVICE_TYPE_ALL: u64 = 0xFFFF_FFFF;
        CL_QUEUE_DEVICE: u32 = 0x1091;
        CL_QUEUE_PROPERTIES: u64 = 0x1093;
        CL_QUEUE_PROFILING_ENABLE: u64 = 2;
        CL_KERNEL_FUNCTION_NAME: u32 = 0x1190;
        CL_EVENT_COMMAND_EXECUTION_STATUS: u32 = 0x11D3;
        CL_PROFILING_COMMAND_QUEUED: u32 = 0x1280;
        CL_PROFILING_COMMAND_START: u32 = 0x1282;
        CL_PROFILING_COMMAND_END: u32 = 0x1283;
    }
    structures {}
    callbacks {}
    functions {
        fn clGetDeviceIDs(cl_platform_id, u64, u32, *mut cl_device_id, *mut u32) -> i32;
        fn clGetDeviceInfo(cl_device_id, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetContextInfo(cl_context, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetCommandQueueInfo(cl_command_queue, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetKernelInfo(cl_kernel, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetEventInfo(cl_event, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clGetEventProfilingInfo(cl_event, u32, usize, *mut c_void, *mut usize) -> i32;
        fn clRetainEvent(cl_event) -> i32;
        fn clReleaseEvent(cl_event) -> i32;
        fn clWaitForEvents(u32, *const cl_event) -> i32;
        fn clFlush(cl_command_queue) -> i32;
        fn clFinish(cl_command_queue) -> i32;
        fn clCreateCommandQueue(cl_context, cl_device_id, u64, *mut i32) -> cl_command_queue;
        fn clCreateCommandQueueWithProperties(
            cl_context, cl_device_id, *const u64, *mut i32,
        ) -> cl_command_queue;
        fn clCreateBuffer(cl_context, u64, usize, *mut c_void, *mut i32) -> cl_mem;
        fn clCreateBufferWithProperties(
            cl_context, *const u64, u64, usize, *mut c_void, *mut i32,
        ) -> cl_mem;
        fn clSetMemObjectDestructorCallback(
            cl_mem, Option<unsafe extern "C" fn(cl_mem, *mut c_void)>, *mut c_void,
        ) -> i32;
        fn clEnqueueNDRangeKernel(
            cl_command_queue, cl_kernel, u32, *const usize, *const usize, *const usize,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueTask(cl_command_queue, cl_kernel, u32, *const cl_event, *mut cl_event) -> i32;
        fn clEnqueueReadBuffer(
            cl_command_queue, cl_mem, u32, usize, usize, *mut c_void,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueWriteBuffer(
            cl_command_queue, cl_mem, u32, usize, usize, *const c_void,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueCopyBuffer(
            cl_command_queue, cl_mem, cl_mem, usize, usize, usize, u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueFillBuffer(
            cl_command_queue, cl_mem, *const c_void, usize, usize, usize,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueReadBufferRect(
            cl_command_queue, cl_mem, u32, *const usize, *const usize, *const usize, usize, usize,
            usize, usize, *mut c_void, u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueWriteBufferRect(
            cl_command_queue, cl_mem, u32, *const usize, *const usize, *const usize, usize, usize,
            usize, usize, *const c_void, u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueCopyBufferRect(
            cl_command_queue, cl_mem, cl_mem, *const usize, *const usize, *const usize, usize, usize,
            usize, usize, u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueReadImage(
            cl_command_queue, cl_mem, u32, *const usize, *const usize, usize, usize, *mut c_void,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueWriteImage(
            cl_command_queue, cl_mem, u32, *const usize, *const usize, usize, usize, *const c_void,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueCopyImage(
            cl_command_queue, cl_mem, cl_mem, *const usize, *const usize, *const usize,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueSVMMemcpy(
            cl_command_queue, u32, *mut c_void, *const c_void, usize,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueSVMMemFill(
            cl_command_queue, *mut c_void, *const c_void, usize, usize,
            u32, *const cl_event, *mut cl_event,
        ) -> i32;
        fn clEnqueueMapBuffer(
            cl_command_queue, cl_mem, u32, u64, usize, usize, u32, *const cl_event, *mut cl_event,
            *mut i32,
        ) -> *mut c_void;
        fn clEnqueueUnmapMemObject(
            cl_command_queue, cl_mem, *mut c_void, u32, *const cl_event, *mut cl_event,
        ) -> i32;
    }
}

/// The place of each of those functions in the loader's `cl_icd_dispatch`.
#[rustfmt::skip]
pub const PLACES: &[(&str, usize)] = &[
    ("clGetDeviceIDs", 2), ("clGetDeviceInfo", 3), ("clGetContextInfo", 8), ("clCreateCommandQueue", 9),
    ("clGetCommandQueueInfo", 12), ("clCreateBuffer", 14), ("clGetKernelInfo", 39),
    ("clWaitForEvents", 41), ("clGetEventInfo", 42), ("clRetainEvent", 43), ("clReleaseEvent", 44),
    ("clGetEventProfilingInfo", 45), ("clFlush", 46), ("clFinish", 47), ("clEnqueueReadBuffer", 48),
    ("clEnqueueWriteBuffer", 49), ("clEnqueueCopyBuffer", 50), ("clEnqueueReadImage", 51),
    ("clEnqueueWriteImage", 52), ("clEnqueueCopyImage", 53), ("clEnqueueMapBuffer", 56),
    ("clEnqueueUnmapMemObject", 58), ("clEnqueueNDRangeKernel", 59), ("clEnqueueTask", 60),
    ("clSetMemObjectDestructorCallback", 83), ("clEnqueueReadBufferRect", 86),
    ("clEnqueueWriteBufferRect", 87), ("clEnqueueCopyBufferRect", 88), ("clEnqueueFillBuffer", 102),
    ("clCreateCommandQueueWithProperties", 123), ("clEnqueueSVMMemcpy", 129),
    ("clEnqueueSVMMemFill", 130), ("clCreateBufferWithProperties", 146),
];
