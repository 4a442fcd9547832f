//! What NVML knows of a card's faults, and of its fabric's.

use super::sys::*;
use super::{Device, check, or_older};
use crate::Error;
use crate::abi::Returned;

/// One of the header's `NVML_FI_*`, and the link that it is asked of, or all ones for their sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub id: u32,
    pub scope: u32,
}

impl Field {
    pub const fn of_card(id: u32) -> Self {
        Self { id, scope: 0 }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Fabric {
    pub state: u8,
    pub status: u32,
    /// `None` under a driver that has only the older call.
    pub health_mask: Option<u32>,
}

impl Device {
    /// One answer for each field, from one call.
    pub fn fields<const N: usize>(self, fields: [Field; N]) -> [Result<u64, Error>; N] {
        const FUNCTION: &str = "nvmlDeviceGetFieldValues";
        let mut values = fields.map(|Field { id, scope }| nvmlFieldValue_t {
            fieldId: id,
            scopeId: scope,
            ..Default::default()
        });
        // SAFETY: the handle is the library's, and the array has the stated length.
        let asked = check(unsafe {
            self.table.nvmlDeviceGetFieldValues(self.handle, N as i32, values.as_mut_ptr())
        });
        values.map(|field| {
            asked.clone()?;
            check(Ok(Returned { function: FUNCTION, value: field.nvmlReturn }))?;
            // The rest of the union is undefined.
            let bits = field.value.ullVal;
            match field.valueType {
                NVML_VALUE_TYPE_UNSIGNED_SHORT => Ok(bits & 0xFFFF),
                NVML_VALUE_TYPE_UNSIGNED_INT | NVML_VALUE_TYPE_SIGNED_INT => Ok(bits & 0xFFFF_FFFF),
                // It has 32 bits on Windows.
                NVML_VALUE_TYPE_UNSIGNED_LONG => {
                    Ok(bits & u64::MAX >> (64 - std::ffi::c_ulong::BITS))
                }
                NVML_VALUE_TYPE_UNSIGNED_LONG_LONG | NVML_VALUE_TYPE_SIGNED_LONG_LONG => Ok(bits),
                _ => Err(Error::MissingFeature("whole number in this field")),
            }
        })
    }

    pub fn fabric(self) -> Result<Fabric, Error> {
        let mut info = nvmlGpuFabricInfoV_t { version: nvmlGpuFabricInfo_v2, ..Default::default() };
        // SAFETY: the handle is the library's, and the structure holds the version that it states.
        let asked =
            check(unsafe { self.table.nvmlDeviceGetGpuFabricInfoV(self.handle, &mut info) });
        let nvmlGpuFabricInfoV_t { state, status, healthMask, .. } = info;
        or_older(asked.map(|()| Fabric { state, status, health_mask: Some(healthMask) }), || {
            let nvmlGpuFabricInfo_t { state, status, .. } = self.old_fabric()?;
            Ok(Fabric { state, status, health_mask: None })
        })
    }

    /// It reads the flash, which is slow.
    pub fn is_inforom_corrupt(self) -> Result<bool, Error> {
        // SAFETY: the handle is the library's.
        match check(unsafe { self.table.nvmlDeviceValidateInforom(self.handle) }) {
            Err(error) if error.is(NVML_ERROR_CORRUPTED_INFOROM) => Ok(true),
            other => other.map(|()| false),
        }
    }

    pub fn is_sram_threshold_exceeded(self) -> Result<bool, Error> {
        let mut status =
            nvmlEccSramErrorStatus_t { version: nvmlEccSramErrorStatus_v1, ..Default::default() };
        // SAFETY: the handle is the library's, and the structure has the version that it states.
        check(unsafe { self.table.nvmlDeviceGetSramEccErrorStatus(self.handle, &mut status) })?;
        Ok(status.bThresholdExceeded != 0)
    }
}
