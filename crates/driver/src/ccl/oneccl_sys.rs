//! The part of oneCCL's C API that we call.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_void};

bindings! {
    handles { onecclComm_t }
    constants {
        onecclSuccess: u32 = 0;
        onecclSystemError: u32 = 2;
        onecclInvalidArgument: u32 = 4;
        onecclInvalidUsage: u32 = 5;
        onecclAllocFailureCPU: u32 = 9;
        onecclPluginException: u32 = 11;
        onecclNotImplemented: u32 = 12;

        onecclSum: u32 = 0;
        onecclFloat32: u32 = 7;
    }
    structures {
        onecclUniqueId { data: [c_char; 4096] }
    }
    functions {
        fn onecclGetVersion(out: *mut i32) -> u32;
        fn onecclGetUniqueId(out: *mut onecclUniqueId) -> u32;
        fn onecclCommInitRank(out: *mut onecclComm_t, ranks: usize, id: onecclUniqueId, rank: i32) -> u32;
        fn onecclCommDestroy(communicator: onecclComm_t) -> u32;
        fn onecclAllReduce(
            from: *mut c_void, to: *mut c_void, count: usize, element: u32, reduction: u32,
            communicator: onecclComm_t, stream: *mut c_void,
        ) -> u32;
        fn onecclReduceScatter(
            from: *const c_void, to: *mut c_void, count: usize, element: u32, reduction: u32,
            communicator: onecclComm_t, stream: *mut c_void,
        ) -> u32;
        fn onecclAllGather(
            from: *const c_void, to: *mut c_void, count: usize, element: u32,
            communicator: onecclComm_t, stream: *mut c_void,
        ) -> u32;
        fn onecclAllToAll(
            from: *const c_void, to: *mut c_void, count: usize, element: u32,
            communicator: onecclComm_t, stream: *mut c_void,
        ) -> u32;
    }
}
