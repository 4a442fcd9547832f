//! What the tracer asks of the driver that the program has loaded.

use std::sync::OnceLock;

use super::cuda_sys::{CUDA_SUCCESS, CUcontext, CUuuid, Table};
use crate::linux::{Library, buffer_text};
use crate::record::{DeviceIdentity, uuid_text};

pub struct Cuda {
    table: Table,
    identities: OnceLock<Vec<Vec<u8>>>,
}

impl Cuda {
    pub fn find() -> Result<Self, String> {
        let library = Library::loaded(&["libcuda.so.1"]).ok_or("libcuda.so.1 is not loaded")?;
        // SAFETY: it is the driver.
        let table = unsafe { Table::of(|name| library.symbol(name)) };
        let table = table.map_err(|cause| format!("the driver is too old: {cause}"))?;
        Ok(Self { table, identities: OnceLock::new() })
    }

    pub fn major_version(&self) -> i32 {
        let mut version = 0;
        // SAFETY: it writes one number.
        unsafe { (self.table.cuDriverGetVersion)(&mut version) };
        version / 1000
    }

    fn devices(&self) -> std::ops::Range<i32> {
        let mut count = 0;
        // SAFETY: it writes one number.
        unsafe { (self.table.cuDeviceGetCount)(&mut count) };
        0..count
    }

    /// Call it only once the driver has started. What the driver does not tell stays empty.
    pub fn identity(&self, ordinal: u32) -> &[u8] {
        let describe = |device: i32| {
            let (mut name, mut pci, mut uuid) = ([0; 256], [0; 32], CUuuid { bytes: [0; 16] });
            // SAFETY: each call is told the length of its buffer.
            unsafe {
                (self.table.cuDeviceGetName)(name.as_mut_ptr(), name.len() as i32, device);
                (self.table.cuDeviceGetPCIBusId)(pci.as_mut_ptr(), pci.len() as i32, device);
                (self.table.cuDeviceGetUuid_v2)(&mut uuid, device);
            }
            let uuid = uuid_text(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
            let (pci, name) = (buffer_text(&pci), buffer_text(&name));
            DeviceIdentity { uuid, pci, name, index: String::new() }.text()
        };
        let all = self.identities.get_or_init(|| self.devices().map(describe).collect());
        all.get(ordinal as usize).map_or(&[], Vec::as_slice)
    }

    /// Waits for every primary context that is in use, and starts no other. A failure leaves
    /// launches without their records, which the profile reports.
    pub fn synchronize(&self) {
        let Self { table, .. } = self;
        for device in self.devices() {
            let (mut flags, mut is_active, mut context) = (0, 0, CUcontext::default());
            // SAFETY: each call writes one value, and the thread gets its own context back.
            unsafe {
                (table.cuDevicePrimaryCtxGetState)(device, &mut flags, &mut is_active);
                if is_active != 0
                    && (table.cuDevicePrimaryCtxRetain)(&mut context, device) == CUDA_SUCCESS
                {
                    if (table.cuCtxPushCurrent_v2)(context) == CUDA_SUCCESS {
                        (table.cuCtxSynchronize)();
                        (table.cuCtxPopCurrent_v2)(&mut context);
                    }
                    (table.cuDevicePrimaryCtxRelease_v2)(device);
                }
            }
        }
    }
}
