//! Turns CUPTI's activity records into ours.

use std::collections::HashMap;

use super::cuda::Cuda;
use super::sys::*;
use crate::linux::c_text;
use crate::record::{Activity, Api, Operation, Record};
use crate::spool;

#[derive(Default)]
pub struct Allocations {
    /// By address, with the device.
    live: HashMap<u64, (u32, u64)>,
    held: HashMap<u32, u64>,
}

impl Allocations {
    fn note(&mut self, record: &CUpti_ActivityMemory3, cuda: &Cuda) {
        let is_new = record.memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION;
        // What was allocated before the profile began is not known, and is not taken off.
        let freed = self.live.remove(&record.address);
        if let Some((device, bytes)) = freed {
            self.held.entry(device).and_modify(|held| *held = held.saturating_sub(bytes));
        }
        if is_new {
            self.live.insert(record.address, (record.deviceId, record.bytes));
            *self.held.entry(record.deviceId).or_default() += record.bytes;
        }
        let (device, time) = (cuda.identity(record.deviceId), record.timestamp);
        let bytes = self.held.get(&record.deviceId).copied().unwrap_or(0);
        spool::write(Record::Memory { api: Api::Cupti, device, time, bytes });
    }
}

fn direction(kind: u8) -> Operation {
    match kind {
        CUPTI_ACTIVITY_MEMCPY_KIND_HTOD | CUPTI_ACTIVITY_MEMCPY_KIND_HTOA => Operation::Upload,
        CUPTI_ACTIVITY_MEMCPY_KIND_DTOH | CUPTI_ACTIVITY_MEMCPY_KIND_ATOH => Operation::Download,
        CUPTI_ACTIVITY_MEMCPY_KIND_ATOA..=CUPTI_ACTIVITY_MEMCPY_KIND_DTOD => {
            Operation::WithinDevice
        }
        CUPTI_ACTIVITY_MEMCPY_KIND_PTOP => Operation::BetweenDevices,
        _ => Operation::OtherCopy,
    }
}

/// # Safety
/// CUPTI has just given this record.
pub unsafe fn write(record: *const CUpti_Activity, cuda: &Cuda, allocations: &mut Allocations) {
    macro_rules! activity {
        ($it:ident, $operation:expr, $name:expr, $bytes:expr) => {
            Activity {
                api: Api::Cupti,
                operation: $operation,
                device: cuda.identity($it.deviceId),
                stream: $it.streamId.into(),
                correlation: $it.correlationId.into(),
                start: $it.start,
                end: $it.end,
                name: $name,
                bytes: $bytes,
            }
        };
    }
    // SAFETY: a record's kind says which structure it begins with.
    let activity = unsafe {
        match (*record).kind {
            CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                let it = &*record.cast::<CUpti_ActivityKernel9>();
                activity!(it, Operation::Kernel, c_text(it.name), 0)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY => {
                let it = &*record.cast::<CUpti_ActivityMemcpy5>();
                activity!(it, direction(it.copyKind), &[][..], it.bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                let it = &*record.cast::<CUpti_ActivityMemcpyPtoP4>();
                activity!(it, Operation::BetweenDevices, &[][..], it.bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMSET => {
                let it = &*record.cast::<CUpti_ActivityMemset4>();
                activity!(it, Operation::Fill, &[][..], it.bytes)
            }
            CUPTI_ACTIVITY_KIND_MEMORY2 => {
                let it = &*record.cast::<CUpti_ActivityMemory3>();
                if it.memoryKind == CUPTI_ACTIVITY_MEMORY_KIND_DEVICE {
                    allocations.note(it, cuda);
                }
                return;
            }
            _ => return,
        }
    };
    spool::write(Record::Activity(activity));
}
