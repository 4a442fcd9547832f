//! The part of NCCL that we call. RCCL has the same names and numbers.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use std::ffi::{c_char, c_void};

bindings! {
    handles { ncclComm_t, cudaStream_t }
    constants {
        ncclSuccess: u32 = 0;
        ncclUnhandledCudaError: u32 = 1;
        ncclSystemError: u32 = 2;
        ncclInternalError: u32 = 3;
        ncclInvalidArgument: u32 = 4;
        ncclInvalidUsage: u32 = 5;
        ncclRemoteError: u32 = 6;

        ncclSum: u32 = 0;
        ncclProd: u32 = 1;
        ncclMax: u32 = 2;
        ncclMin: u32 = 3;
        ncclAvg: u32 = 4;

        ncclInt8: u32 = 0;
        ncclUint8: u32 = 1;
        ncclInt32: u32 = 2;
        ncclUint32: u32 = 3;
        ncclInt64: u32 = 4;
        ncclUint64: u32 = 5;
        ncclFloat16: u32 = 6;
        ncclFloat32: u32 = 7;
        ncclFloat64: u32 = 8;
        ncclBfloat16: u32 = 9;
    }
    structures {
        ncclUniqueId { internal: [c_char; 128] }
    }
    functions {
        fn ncclGetVersion(out: *mut i32) -> u32;
        fn ncclGetLastError(communicator: ncclComm_t) -> *const c_char;
        fn ncclGetUniqueId(out: *mut ncclUniqueId) -> u32;
        fn ncclCommInitRank(out: *mut ncclComm_t, ranks: i32, id: ncclUniqueId, rank: i32) -> u32;
        fn ncclCommGetAsyncError(communicator: ncclComm_t, out: *mut u32) -> u32;
        fn ncclCommAbort(communicator: ncclComm_t) -> u32;
        fn ncclAllReduce(
            from: *const c_void, to: *mut c_void, count: usize, element: u32, reduction: u32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclReduce(
            from: *const c_void, to: *mut c_void, count: usize, element: u32, reduction: u32, root: i32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclReduceScatter(
            from: *const c_void, to: *mut c_void, count: usize, element: u32, reduction: u32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclBroadcast(
            from: *const c_void, to: *mut c_void, count: usize, element: u32, root: i32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclAllGather(
            from: *const c_void, to: *mut c_void, count: usize, element: u32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclSend(
            from: *const c_void, count: usize, element: u32, peer: i32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclRecv(
            to: *mut c_void, count: usize, element: u32, peer: i32,
            communicator: ncclComm_t, stream: cudaStream_t,
        ) -> u32;
        fn ncclGroupStart() -> u32;
        fn ncclGroupEnd() -> u32;
    }
}
