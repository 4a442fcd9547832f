//! The part of Intel's PTI that we call. These records begin alike from release 0.10 to 1.0.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

bindings! {
    handles {}
    constants {
        PTI_SUCCESS: u32 = 0;
        PTI_VIEW_DEVICE_GPU_KERNEL: u32 = 1;
        PTI_VIEW_DEVICE_GPU_MEM_COPY: u32 = 8;
        PTI_VIEW_DEVICE_GPU_MEM_FILL: u32 = 9;
        PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P: u32 = 10;
        PTI_VIEW_MEMORY_TYPE_DEVICE: u32 = 2;
        PTI_VIEW_MEMORY_TYPE_SHARED: u32 = 3;
    }
    structures {
        pti_view_record_base { _view_kind: u32 }
        pti_view_record_kernel {
            _view_kind: pti_view_record_base, _queue_handle: *mut c_void, _context_handle: *mut c_void,
            _name: *const c_char, unused: [u64; 3], _correlation_id: u32, _thread_id: u32,
            _pci_address: [c_char; 16], _device_uuid: [u8; 16], _append_timestamp: u64,
            _start_timestamp: u64, _end_timestamp: u64,
        }
        pti_view_record_memory_copy {
            _view_kind: pti_view_record_base, _memcpy_type: u32, _mem_src: u32, _mem_dst: u32,
            _queue_handle: *mut c_void, unused: [u64; 2], _pci_address: [c_char; 16],
            _device_uuid: [u8; 16], _mem_op_id: u64, _correlation_id: u32, _thread_id: u32,
            _append_timestamp: u64, _start_timestamp: u64, _end_timestamp: u64,
            _submit_timestamp: u64, _bytes: u64,
        }
        pti_view_record_memory_copy_p2p {
            _view_kind: pti_view_record_base, _memcpy_type: u32, _mem_src: u32, _mem_dst: u32,
            _queue_handle: *mut c_void, unused: [u64; 2], _src_pci_address: [c_char; 16],
            _dst_pci_address: [c_char; 16], _src_uuid: [u8; 16], _dst_uuid: [u8; 16], _mem_op_id: u64,
            _correlation_id: u32, _thread_id: u32, _append_timestamp: u64, _start_timestamp: u64,
            _end_timestamp: u64, _submit_timestamp: u64, _bytes: u64,
        }
        pti_view_record_memory_fill {
            _view_kind: pti_view_record_base, _mem_type: u32, _queue_handle: *mut c_void,
            unused: [u64; 2], _pci_address: [c_char; 16], _device_uuid: [u8; 16], _mem_op_id: u64,
            _correlation_id: u32, _thread_id: u32, _append_timestamp: u64, _start_timestamp: u64,
            _end_timestamp: u64, _submit_timestamp: u64, _bytes: u64,
        }
    }
    callbacks {
        fn pti_fptr_buffer_requested(*mut *mut u8, *mut usize) -> ();
        fn pti_fptr_buffer_completed(*mut u8, usize, usize) -> ();
        fn pti_fptr_get_timestamp() -> u64;
    }
    functions {
        fn ptiViewSetCallbacks(pti_fptr_buffer_requested, pti_fptr_buffer_completed) -> u32;
        fn ptiViewSetTimestampCallback(pti_fptr_get_timestamp) -> u32;
        fn ptiViewEnable(u32) -> u32;
        fn ptiViewDisable(u32) -> u32;
        fn ptiFlushAllViews() -> u32;
        fn ptiViewGetNextRecord(*mut u8, usize, *mut *mut pti_view_record_base) -> u32;
    }
}
