//! A device's properties, as ROCm 6.0 laid them out for all later releases.
#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::c_char;

bindings! {
    handles {}
    constants {}
    structures {
        hipDeviceProp_tR0600 {
            name: [c_char; 256],
            unread_ids: [u64; 4],
            totalGlobalMem: usize,
            unread_limits: [i32; 25],
            integrated: i32,
            unread_features: [i32; 190],
            gcnArchName: [c_char; 256],
            unread_rest: [u64; 7],
        }
    }
    functions {
        fn hipGetDevicePropertiesR0600(out: *mut hipDeviceProp_tR0600, device: i32) -> u32;
    }
}
