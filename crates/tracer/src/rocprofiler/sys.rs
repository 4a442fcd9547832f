//! The part of ROCprofiler-SDK 1 that we call.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_void};

bindings! {
    handles {}
    constants {
        ROCPROFILER_STATUS_SUCCESS: u32 = 0;
        ROCPROFILER_AGENT_INFO_VERSION_0: u32 = 1;
        ROCPROFILER_AGENT_TYPE_GPU: u32 = 2;
        ROCPROFILER_BUFFER_POLICY_LOSSLESS: u32 = 2;
        ROCPROFILER_BUFFER_CATEGORY_TRACING: u32 = 1;
        ROCPROFILER_BUFFER_TRACING_MEMORY_COPY: u32 = 10;
        ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH: u32 = 11;
        ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT: u32 = 10;
        ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH: u32 = 12;
        ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY: u32 = 13;
        ROCPROFILER_CALLBACK_PHASE_ENTER: u32 = 1;
        ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER: i32 = 2;
        ROCPROFILER_KERNEL_DISPATCH_ENQUEUE: i32 = 1;
        ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE: u32 = 2;
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST: u32 = 3;
        ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE: u32 = 4;
    }
    structures {
        rocprofiler_context_id_t { handle: u64 }
        rocprofiler_buffer_id_t { handle: u64 }
        rocprofiler_agent_id_t { handle: u64 }
        rocprofiler_queue_id_t { handle: u64 }
        rocprofiler_user_data_t { value: u64 }
        rocprofiler_correlation_id_t { internal: u64, external: rocprofiler_user_data_t, ancestor: u64 }
        rocprofiler_async_correlation_id_t { internal: u64, external: rocprofiler_user_data_t }
        rocprofiler_agent_v0_t {
            size: u64, id: rocprofiler_agent_id_t, r#type: u32, unused: [u32; 22], location_id: u32,
            domain: u32,
        }
        rocprofiler_record_header_t { category: u32, kind: u32, payload: *mut c_void }
        rocprofiler_kernel_dispatch_info_t {
            size: u64, agent_id: rocprofiler_agent_id_t, queue_id: rocprofiler_queue_id_t,
            kernel_id: u64,
        }
        rocprofiler_buffer_tracing_kernel_dispatch_record_t {
            size: u64, kind: u32, operation: u32, correlation_id: rocprofiler_async_correlation_id_t,
            thread_id: u64, start_timestamp: u64, end_timestamp: u64,
            dispatch_info: rocprofiler_kernel_dispatch_info_t,
        }
        rocprofiler_buffer_tracing_memory_copy_record_t {
            size: u64, kind: u32, operation: u32, correlation_id: rocprofiler_async_correlation_id_t,
            thread_id: u64, start_timestamp: u64, end_timestamp: u64,
            dst_agent_id: rocprofiler_agent_id_t, src_agent_id: rocprofiler_agent_id_t, bytes: u64,
        }
        rocprofiler_callback_tracing_record_t {
            context_id: rocprofiler_context_id_t, thread_id: u64,
            correlation_id: rocprofiler_correlation_id_t, kind: u32, operation: i32, phase: u32,
            payload: *mut c_void,
        }
        rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t {
            size: u64, kernel_id: u64, code_object_id: u64, kernel_name: *const c_char,
        }
        rocprofiler_tool_configure_result_t {
            size: usize, initialize: rocprofiler_tool_initialize_t,
            finalize: rocprofiler_tool_finalize_t, tool_data: *mut c_void,
        }
    }
    callbacks {
        fn rocprofiler_tool_initialize_t(Option<unsafe extern "C" fn()>, *mut c_void) -> i32;
        fn rocprofiler_tool_finalize_t(*mut c_void) -> ();
        fn rocprofiler_query_available_agents_cb_t(u32, *mut *const c_void, usize, *mut c_void) -> u32;
        fn rocprofiler_callback_tracing_cb_t(
            rocprofiler_callback_tracing_record_t, *mut rocprofiler_user_data_t, *mut c_void,
        ) -> ();
        fn rocprofiler_buffer_tracing_cb_t(
            rocprofiler_context_id_t, rocprofiler_buffer_id_t, *mut *mut rocprofiler_record_header_t,
            usize, *mut c_void, u64,
        ) -> ();
    }
    functions {
        fn rocprofiler_create_context(*mut rocprofiler_context_id_t) -> u32;
        fn rocprofiler_start_context(rocprofiler_context_id_t) -> u32;
        fn rocprofiler_query_available_agents(
            u32, rocprofiler_query_available_agents_cb_t, usize, *mut c_void,
        ) -> u32;
        fn rocprofiler_create_buffer(
            rocprofiler_context_id_t, usize, usize, u32, rocprofiler_buffer_tracing_cb_t, *mut c_void,
            *mut rocprofiler_buffer_id_t,
        ) -> u32;
        fn rocprofiler_flush_buffer(rocprofiler_buffer_id_t) -> u32;
        fn rocprofiler_configure_buffer_tracing_service(
            rocprofiler_context_id_t, u32, *const i32, usize, rocprofiler_buffer_id_t,
        ) -> u32;
        fn rocprofiler_configure_callback_tracing_service(
            rocprofiler_context_id_t, u32, *const i32, usize, rocprofiler_callback_tracing_cb_t,
            *mut c_void,
        ) -> u32;
    }
}
