//! The layers and the runtime below ours, and what they say of devices and kernels.

use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, OnceLock};

use super::sys::*;
use crate::linux::{PerProcess, lock};
use crate::record::{DeviceIdentity, uuid_text};
use crate::rocprofiler;

pub static BELOW: OnceLock<Table> = OnceLock::new();

pub fn below() -> &'static Table {
    BELOW.get().expect("the loader has our functions only after it has given us its own")
}

type Query<Object> = unsafe extern "C" fn(Object, u32, usize, *mut c_void, *mut usize) -> i32;

/// # Safety
/// The object is alive, and any bytes are a `T`.
pub unsafe fn value<Object, T: Default>(query: Query<Object>, of: Object, what: u32) -> Option<T> {
    let mut value = T::default();
    // SAFETY: the runtime is told the size.
    let status =
        unsafe { query(of, what, size_of::<T>(), (&raw mut value).cast(), ptr::null_mut()) };
    (status == CL_SUCCESS).then_some(value)
}

/// Empty if the runtime does not tell.
///
/// # Safety
/// The object is alive.
pub unsafe fn bytes<Object: Copy>(query: Query<Object>, of: Object, what: u32) -> Vec<u8> {
    let mut length = 0;
    // SAFETY: the runtime is told the size.
    unsafe {
        query(of, what, 0, ptr::null_mut(), &mut length);
        let mut answer = vec![0; length];
        let status = query(of, what, length, answer.as_mut_ptr().cast(), ptr::null_mut());
        if status == CL_SUCCESS { answer } else { Vec::new() }
    }
}

/// # Safety
/// The object is alive.
pub unsafe fn text<Object: Copy>(query: Query<Object>, of: Object, what: u32) -> Vec<u8> {
    // SAFETY: the caller vouches for it.
    let mut text = unsafe { bytes(query, of, what) };
    text.truncate(text.iter().take_while(|&&byte| byte != 0).count());
    text
}

pub struct Device {
    pub identity: Vec<u8>,
    /// What turns its clock's readings into ours.
    pub clock_offset: OnceLock<u64>,
    pub held_bytes: AtomicU64,
}

static DEVICES: PerProcess<Mutex<HashMap<cl_device_id, Option<&'static Device>>>> =
    PerProcess::new();

impl Device {
    /// `None` if another tracer sees its work already.
    ///
    /// # Safety
    /// The device is alive.
    pub unsafe fn of(id: cl_device_id) -> Option<&'static Self> {
        let known = lock(DEVICES.get()).get(&id).copied();
        known.unwrap_or_else(|| {
            // SAFETY: the caller vouches for it.
            let described = unsafe { Self::describe(id) }.map(|it| &*Box::leak(Box::new(it)));
            *lock(DEVICES.get()).entry(id).or_insert(described)
        })
    }

    unsafe fn describe(id: cl_device_id) -> Option<Self> {
        const AMD: u32 = 0x1002;
        let query = below().clGetDeviceInfo;
        // SAFETY: the device is alive, and each answer has its type.
        let identity = unsafe {
            // AMD's OpenCL runs on HSA.
            if rocprofiler::is_tracing() && value(query, id, CL_DEVICE_VENDOR_ID) == Some(AMD) {
                return None;
            }
            let name = text(query, id, CL_DEVICE_NAME);
            let (mut all, mut count) = ([cl_device_id::default(); 256], 0);
            if let Some(platform) = value(query, id, CL_DEVICE_PLATFORM) {
                let list = below().clGetDeviceIDs;
                list(platform, CL_DEVICE_TYPE_ALL, all.len() as u32, all.as_mut_ptr(), &mut count);
            }
            let earlier = all.iter().take(count as usize).take_while(|other| **other != id);
            let twins =
                earlier.filter(|other| text(query, **other, CL_DEVICE_NAME) == name).count();
            let pci = value::<_, [u32; 4]>(query, id, CL_DEVICE_PCI_BUS_INFO_KHR);
            DeviceIdentity {
                uuid: uuid_text(value(query, id, CL_DEVICE_UUID_KHR).unwrap_or_default()),
                pci: pci.map_or_else(String::new, |[domain, bus, slot, function]| {
                    format!("{domain:04x}:{bus:02x}:{slot:02x}.{function}")
                }),
                index: twins.to_string(),
                name: String::from_utf8_lossy(&name).into_owned(),
            }
        };
        Some(Self {
            identity: identity.text(),
            clock_offset: OnceLock::new(),
            held_bytes: 0.into(),
        })
    }
}
