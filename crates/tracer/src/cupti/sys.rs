//! The part of CUPTI that we call. These records begin alike in every release of CUDA 12 and 13.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

bindings! {
    handles { CUcontext, CUpti_SubscriberHandle }
    constants {
        CUPTI_SUCCESS: u32 = 0;
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED: u32 = 39;
        CUPTI_CB_DOMAIN_DRIVER_API: u32 = 1;
        CUPTI_API_EXIT: u32 = 1;
        CUPTI_ACTIVITY_FLAG_FLUSH_FORCED: u32 = 1;

        CUPTI_ACTIVITY_KIND_MEMCPY: u32 = 1;
        CUPTI_ACTIVITY_KIND_MEMSET: u32 = 2;
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: u32 = 10;
        CUPTI_ACTIVITY_KIND_MEMCPY2: u32 = 22;
        CUPTI_ACTIVITY_KIND_MEMORY2: u32 = 49;

        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD: u8 = 1;
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH: u8 = 2;
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOA: u8 = 3;
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOH: u8 = 4;
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOA: u8 = 5;
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOD: u8 = 8;
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP: u8 = 10;
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE: u32 = 3;
        CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION: u32 = 1;
    }
    structures {
        CUpti_Activity { kind: u32 }
        CUpti_ActivityKernel9 {
            kind: u32, unused: [u32; 3], start: u64, end: u64, completed: u64, deviceId: u32,
            contextId: u32, streamId: u32, unused_sizes: [u32; 10], correlationId: u32, gridId: i64,
            name: *const c_char,
        }
        CUpti_ActivityMemcpy5 {
            kind: u32, copyKind: u8, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32,
            streamId: u32, correlationId: u32,
        }
        CUpti_ActivityMemcpyPtoP4 {
            kind: u32, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32, streamId: u32,
            unused: [u32; 4], correlationId: u32,
        }
        CUpti_ActivityMemset4 {
            kind: u32, bytes: u64, start: u64, end: u64, deviceId: u32, contextId: u32, streamId: u32,
            correlationId: u32,
        }
        CUpti_ActivityMemory3 {
            kind: u32, memoryOperationType: u32, memoryKind: u32, address: u64, bytes: u64,
            timestamp: u64, PC: u64, processId: u32, deviceId: u32,
        }
        CUpti_CallbackData {
            callbackSite: u32, functionName: *const c_char, functionParams: *const c_void,
            functionReturnValue: *mut c_void, symbolName: *const c_char, context: CUcontext,
            contextUid: u32, correlationData: *mut u64, correlationId: u32,
        }
    }
    callbacks {
        fn CUpti_CallbackFunc(*mut c_void, u32, u32, *const c_void) -> ();
        fn CUpti_TimestampCallbackFunc() -> u64;
        fn CUpti_BuffersCallbackRequestFunc(*mut *mut u8, *mut usize, *mut usize) -> ();
        fn CUpti_BuffersCallbackCompleteFunc(CUcontext, u32, *mut u8, usize, usize) -> ();
    }
    functions {
        fn cuptiGetResultString(u32, *mut *const c_char) -> u32;
        fn cuptiSubscribe(*mut CUpti_SubscriberHandle, CUpti_CallbackFunc, *mut c_void) -> u32;
        fn cuptiUnsubscribe(CUpti_SubscriberHandle) -> u32;
        fn cuptiGetCallbackName(u32, u32, *mut *const c_char) -> u32;
        fn cuptiEnableCallback(u32, CUpti_SubscriberHandle, u32, u32) -> u32;
        fn cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc) -> u32;
        fn cuptiActivityRegisterCallbacks(
            CUpti_BuffersCallbackRequestFunc, CUpti_BuffersCallbackCompleteFunc,
        ) -> u32;
        fn cuptiActivityEnable(u32) -> u32;
        fn cuptiActivityDisable(u32) -> u32;
        fn cuptiActivityFlushAll(u32) -> u32;
        fn cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut CUpti_Activity) -> u32;
        fn cuptiActivityGetNumDroppedRecords(CUcontext, u32, *mut usize) -> u32;
    }
}
