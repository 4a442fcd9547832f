//! The part of the CUDA driver that we call. Where a call has versions, it is the one that every
//! driver from CUDA 11.4 on exports. Clusters and tensor maps need CUDA 12.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

use accelkit_model::recording::{Call, Private};

use crate::trace::PrivatePart;

bindings! {
    handles { CUcontext, CUdeviceptr, CUstream, CUevent, CUmodule, CUfunction }
    constants {
        CUDA_SUCCESS: u32 = 0;
        CUDA_ERROR_OUT_OF_MEMORY: u32 = 2;
        CUDA_ERROR_STUB_LIBRARY: u32 = 34;
        CUDA_ERROR_DEVICE_UNAVAILABLE: u32 = 46;
        CUDA_ERROR_NO_DEVICE: u32 = 100;
        CUDA_ERROR_INVALID_DEVICE: u32 = 101;
        CUDA_ERROR_INVALID_IMAGE: u32 = 200;
        CUDA_ERROR_NO_BINARY_FOR_GPU: u32 = 209;
        CUDA_ERROR_ECC_UNCORRECTABLE: u32 = 214;
        CUDA_ERROR_CONTAINED: u32 = 226;
        CUDA_ERROR_NVLINK_UNCORRECTABLE: u32 = 220;
        CUDA_ERROR_ILLEGAL_ADDRESS: u32 = 700;
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES: u32 = 701;
        CUDA_ERROR_LAUNCH_TIMEOUT: u32 = 702;
        CUDA_ERROR_HARDWARE_STACK_ERROR: u32 = 714;
        CUDA_ERROR_LAUNCH_FAILED: u32 = 719;
        CUDA_ERROR_SYSTEM_NOT_READY: u32 = 802;
        CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: u32 = 803;
        CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: u32 = 804;
        CUDA_ERROR_UNKNOWN: u32 = 999;

        CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: u32 = 16;
        CU_DEVICE_ATTRIBUTE_TCC_DRIVER: u32 = 35;
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: u32 = 75;
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: u32 = 76;
        CU_STREAM_NON_BLOCKING: u32 = 1;
        CU_EVENT_BLOCKING_SYNC: u32 = 1;
        CU_EVENT_DISABLE_TIMING: u32 = 2;
        CU_EVENT_INTERPROCESS: u32 = 4;
        CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS: u32 = 1;
        CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
        CU_FUNC_CACHE_PREFER_SHARED: u32 = 1;
        CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION: u32 = 4;
        CU_TENSOR_MAP_INTERLEAVE_NONE: u32 = 0;
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B: u32 = 2;
        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE: u32 = 0;
    }
    structures {
        CUuuid { bytes: [c_char; 16] }
        CUipcMemHandle { reserved: [c_char; 64] }
        CUipcEventHandle { reserved: [c_char; 64] }
        CUtensorMap { opaque: [u64; 16] }
        CUlaunchAttributeValue { pad: [c_char; 64] }
        CUlaunchAttribute { id: u32, pad: [c_char; 4], value: CUlaunchAttributeValue }
        CUlaunchConfig {
            gridDimX: u32, gridDimY: u32, gridDimZ: u32, blockDimX: u32, blockDimY: u32,
            blockDimZ: u32, sharedMemBytes: u32, hStream: CUstream, attrs: *mut CUlaunchAttribute,
            numAttrs: u32,
        }
    }
    functions {
        fn cuInit(flags: u32) -> u32;
        fn cuDriverGetVersion(out: *mut i32) -> u32;
        fn cuDeviceGetCount(out: *mut i32) -> u32;
        fn cuDeviceGet(out: *mut i32, ordinal: i32) -> u32;
        fn cuDevicePrimaryCtxRetain(out: *mut CUcontext, device: i32) -> u32;
        fn cuCtxSetCurrent(context: CUcontext) -> u32;
        fn cuCtxGetCurrent(out: *mut CUcontext) -> u32;
        fn cuCtxSynchronize() -> u32;
        fn cuDeviceGetUuid_v2(out: *mut CUuuid, device: i32) -> u32;
        fn cuDeviceGetPCIBusId(out: *mut c_char [Items(capacity)], capacity: i32, device: i32) -> u32;
        fn cuDeviceGetAttribute(out: *mut i32, attribute: u32, device: i32) -> u32;

        fn cuMemGetInfo_v2(free: *mut usize, total: *mut usize) -> u32;
        fn cuMemAlloc_v2(out: *mut CUdeviceptr, bytes: usize) -> u32;
        fn cuMemFree_v2(address: CUdeviceptr) -> u32;
        fn cuMemHostAlloc(out: *mut *mut c_void, bytes: usize, flags: u32) -> u32;
        fn cuMemFreeHost(address: *mut c_void) -> u32;

        fn cuMemsetD8Async(to: CUdeviceptr, byte: u8, bytes: usize, stream: CUstream) -> u32;
        fn cuMemcpyHtoDAsync_v2(
            to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream,
        ) -> u32;
        fn cuMemcpyDtoHAsync_v2(
            to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream,
        ) -> u32;

        fn cuDeviceCanAccessPeer(out: *mut i32, device: i32, peer: i32) -> u32;
        fn cuCtxEnablePeerAccess(peer: CUcontext, flags: u32) -> u32;
        fn cuMemcpyPeerAsync(
            to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext,
            bytes: usize, stream: CUstream,
        ) -> u32;

        fn cuCtxGetStreamPriorityRange(least: *mut i32, greatest: *mut i32) -> u32;
        fn cuStreamCreateWithPriority(out: *mut CUstream, flags: u32, priority: i32) -> u32;
        fn cuStreamGetPriority(stream: CUstream, out: *mut i32) -> u32;
        fn cuStreamSynchronize(stream: CUstream) -> u32;
        fn cuStreamWaitEvent(stream: CUstream, event: CUevent, flags: u32) -> u32;
        fn cuStreamDestroy_v2(stream: CUstream) -> u32;

        fn cuEventCreate(out: *mut CUevent, flags: u32) -> u32;
        fn cuEventRecord(event: CUevent, stream: CUstream) -> u32;
        fn cuEventSynchronize(event: CUevent) -> u32;
        fn cuEventElapsedTime(out: *mut f32, from: CUevent, to: CUevent) -> u32;
        fn cuEventDestroy_v2(event: CUevent) -> u32;

        fn cuMemGetAddressRange_v2(
            base: *mut CUdeviceptr, bytes: *mut usize, address: CUdeviceptr,
        ) -> u32;
        fn cuIpcGetMemHandle(out: *mut CUipcMemHandle, base: CUdeviceptr) -> u32;
        fn cuIpcOpenMemHandle_v2(out: *mut CUdeviceptr, handle: CUipcMemHandle, flags: u32) -> u32;
        fn cuIpcCloseMemHandle(base: CUdeviceptr) -> u32;
        fn cuIpcGetEventHandle(out: *mut CUipcEventHandle, event: CUevent) -> u32;
        fn cuIpcOpenEventHandle(out: *mut CUevent, handle: CUipcEventHandle) -> u32;

        fn cuModuleLoadData(out: *mut CUmodule, image: *const c_void) -> u32;
        fn cuModuleGetFunction(out: *mut CUfunction, module: CUmodule, name: *const c_char) -> u32;
        fn cuLaunchKernel(
            function: CUfunction, groups_x: u32, groups_y: u32, groups_z: u32, items_x: u32,
            items_y: u32, items_z: u32, shared_bytes: u32, stream: CUstream,
            arguments: *mut *mut c_void, extra: *mut *mut c_void,
        ) -> u32;
        fn cuModuleUnload(module: CUmodule) -> u32;

        fn cuFuncSetAttribute(function: CUfunction, attribute: u32, value: i32) -> u32;
        fn cuFuncSetCacheConfig(function: CUfunction, config: u32) -> u32;
        fn cuLaunchKernelEx(
            config: *const CUlaunchConfig, function: CUfunction, arguments: *mut *mut c_void,
            extra: *mut *mut c_void,
        ) -> u32;
        fn cuTensorMapEncodeTiled(
            out: *mut CUtensorMap, data_type: u32, rank: u32, address: *mut c_void,
            sides: *const u64, strides: *const u64, box_sides: *const u32, steps: *const u32,
            interleave: u32, swizzle: u32, promotion: u32, fill: u32,
        ) -> u32;
    }
    private = private;
}

fn private(call: &Call) -> Vec<PrivatePart> {
    let is_uuid = call.function == "cuDeviceGetUuid_v2";
    Vec::from_iter(is_uuid.then(|| PrivatePart::whole(Private::Uuid, 0)))
}
