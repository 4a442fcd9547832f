//! The part of the CUDA driver that the tracer calls.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_char;

bindings! {
    handles { CUcontext }
    constants { CUDA_SUCCESS: u32 = 0; }
    structures { CUuuid { bytes: [c_char; 16] } }
    callbacks {}
    functions {
        fn cuDriverGetVersion(*mut i32) -> u32;
        fn cuDeviceGetCount(*mut i32) -> u32;
        fn cuDeviceGetName(*mut c_char, i32, i32) -> u32;
        fn cuDeviceGetPCIBusId(*mut c_char, i32, i32) -> u32;
        fn cuDeviceGetUuid_v2(*mut CUuuid, i32) -> u32;
        fn cuDevicePrimaryCtxGetState(i32, *mut u32, *mut i32) -> u32;
        fn cuDevicePrimaryCtxRetain(*mut CUcontext, i32) -> u32;
        fn cuDevicePrimaryCtxRelease_v2(i32) -> u32;
        fn cuCtxPushCurrent_v2(CUcontext) -> u32;
        fn cuCtxPopCurrent_v2(*mut CUcontext) -> u32;
        fn cuCtxSynchronize() -> u32;
    }
}
