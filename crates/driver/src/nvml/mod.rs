//! NVIDIA's management library. Its calls are safe to make from several threads.

mod health;
mod processes;
pub mod sys;

use std::ffi::c_char;

pub use health::{Fabric, Field};
use sys::*;

use crate::abi::{Returned, output, text};
use crate::library::Library;
use crate::{Error, ErrorKind};

fn check(returned: Result<Returned<u32>, Error>) -> Result<(), Error> {
    let Returned { function, value } = returned?;
    let (kind, meaning) = match value {
        NVML_SUCCESS => return Ok(()),
        NVML_ERROR_NOT_SUPPORTED | NVML_ERROR_FUNCTION_NOT_FOUND => {
            (ErrorKind::Unsupported, "not supported")
        }
        NVML_ERROR_ARGUMENT_VERSION_MISMATCH => {
            (ErrorKind::Unsupported, "unknown structure version")
        }
        NVML_ERROR_NO_PERMISSION => (ErrorKind::Permission, "no permission"),
        NVML_ERROR_OPERATING_SYSTEM => (ErrorKind::Permission, "blocked by the operating system"),
        NVML_ERROR_GPU_IS_LOST => (ErrorKind::Lost, "the GPU has fallen off the bus"),
        NVML_ERROR_RESET_REQUIRED => (ErrorKind::Lost, "the GPU needs a reset"),
        NVML_ERROR_TIMEOUT => (ErrorKind::Timeout, "timed out"),
        NVML_ERROR_INSUFFICIENT_POWER => (ErrorKind::Other, "a power cable is not attached"),
        NVML_ERROR_DRIVER_NOT_LOADED => (ErrorKind::Other, "the driver is not loaded"),
        NVML_ERROR_LIB_RM_VERSION_MISMATCH => {
            (ErrorKind::Other, "driver and library differ in version")
        }
        _ => (ErrorKind::Other, "NVML error"),
    };
    Err(Error::call(function, value, meaning, kind))
}

/// Tries an older call where the library is too old for the newer one.
fn or_older<T>(
    newer: Result<T, Error>,
    older: impl FnOnce() -> Result<T, Error>,
) -> Result<T, Error> {
    newer.or_else(|error| if error.kind() == ErrorKind::Unsupported { older() } else { Err(error) })
}

/// For calls that fill a buffer with text. It is longer than any that the header asks for.
fn read_text(
    call: impl FnOnce(*mut c_char, u32) -> Result<Returned<u32>, Error>,
) -> Result<String, Error> {
    output(|out: *mut [c_char; 256]| check(call(out.cast(), 96))).map(|it| text(&it))
}

#[derive(Clone, Copy, Debug)]
pub struct Nvml(&'static Table);

impl Nvml {
    pub fn start() -> Result<Self, Error> {
        let table = Table::load(Library::open(&["libnvidia-ml.so.1"], Vec::new)?);
        // SAFETY: it takes no arguments.
        check(unsafe { table.nvmlInit_v2() }).map(|()| Self(table))
    }

    pub fn driver_version(self) -> Result<String, Error> {
        // SAFETY: the buffer has the stated capacity.
        read_text(|out, capacity| unsafe { self.0.nvmlSystemGetDriverVersion(out, capacity) })
    }

    /// Includes the devices that this process may not open.
    pub fn count(self) -> Result<u32, Error> {
        // SAFETY: the pointer is to a live value.
        output(|out| check(unsafe { self.0.nvmlDeviceGetCount_v2(out) }))
    }

    pub fn open(self, index: u32) -> Result<Device, Error> {
        // SAFETY: the pointer is to a live value.
        let handle =
            output(|out| check(unsafe { self.0.nvmlDeviceGetHandleByIndex_v2(index, out) }))?;
        Ok(Device { table: self.0, handle })
    }
}

/// A GPU or a MIG instance.
#[derive(Clone, Copy, Debug)]
pub struct Device {
    table: &'static Table,
    handle: nvmlDevice_t,
}

#[derive(Clone, Copy, Debug)]
pub struct RemappedRows {
    pub rows: u32,
    /// Those of them that an uncorrectable error caused.
    pub uncorrectable: u32,
    pub pending: bool,
    pub failed: bool,
}

/// Defines methods for calls that take a device and some numbers, and fill in one value.
macro_rules! getters {
    ($($visibility:vis $name:ident = $function:ident($($argument:ident),*) -> $type:ty;)*) => {$(
        $visibility fn $name(self, $($argument: u32),*) -> Result<$type, Error> {
            // SAFETY: the handle is the library's, and the pointer is to a live value.
            output(|out| check(unsafe { self.table.$function(self.handle, $($argument,)* out) }))
        }
    )*};
}

macro_rules! text_getters {
    ($($name:ident = $function:ident;)*) => {$(
        pub fn $name(self) -> Result<String, Error> {
            // SAFETY: the handle is the library's, and the buffer has the stated capacity.
            read_text(|out, capacity| unsafe { self.table.$function(self.handle, out, capacity) })
        }
    )*};
}

impl Device {
    text_getters! {
        name = nvmlDeviceGetName;
        uuid = nvmlDeviceGetUUID;
        serial = nvmlDeviceGetSerial;
        firmware = nvmlDeviceGetVbiosVersion;
    }

    getters! {
        pub pci = nvmlDeviceGetPciInfo_v3() -> nvmlPciInfo_t;
        pub gpu_instance = nvmlDeviceGetGpuInstanceId() -> u32;
        pub compute_instance = nvmlDeviceGetComputeInstanceId() -> u32;
        pub utilization = nvmlDeviceGetUtilizationRates() -> nvmlUtilization_t;
        pub milliwatts = nvmlDeviceGetPowerUsage() -> u32;
        pub limit_milliwatts = nvmlDeviceGetEnforcedPowerLimit() -> u32;
        pub megahertz = nvmlDeviceGetClockInfo(clock) -> u32;
        pub ecc_errors = nvmlDeviceGetTotalEccErrors(kind, counter) -> u64;
        pub pcie_generation = nvmlDeviceGetCurrPcieLinkGeneration() -> u32;
        pub pcie_width = nvmlDeviceGetCurrPcieLinkWidth() -> u32;
        pub pcie_max_generation = nvmlDeviceGetMaxPcieLinkGeneration() -> u32;
        pub pcie_max_width = nvmlDeviceGetMaxPcieLinkWidth() -> u32;
        pub pcie_replays = nvmlDeviceGetPcieReplayCounter() -> u32;
        pub nvlink_state = nvmlDeviceGetNvLinkState(link) -> u32;
        pub nvlink_remote_type = nvmlDeviceGetNvLinkRemoteDeviceType(link) -> u32;
        pub nvlink_remote_pci = nvmlDeviceGetNvLinkRemotePciInfo_v2(link) -> nvmlPciInfo_t;
        old_fabric = nvmlDeviceGetGpuFabricInfo() -> nvmlGpuFabricInfo_t;
        pub repairs = nvmlDeviceGetUnrepairableMemoryFlag_v1() -> nvmlUnrepairableMemoryStatus_v1_t;
        most_instances = nvmlDeviceGetMaxMigDeviceCount() -> u32;
        instance = nvmlDeviceGetMigDeviceHandleByIndex(index) -> nvmlDevice_t;
        old_memory = nvmlDeviceGetMemoryInfo() -> nvmlMemory_t;
        old_temperature = nvmlDeviceGetTemperature(sensor) -> u32;
        event_reasons = nvmlDeviceGetCurrentClocksEventReasons() -> u64;
        old_event_reasons = nvmlDeviceGetCurrentClocksThrottleReasons() -> u64;
    }

    pub fn compute_capability(self) -> Result<(i32, i32), Error> {
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the handle is the library's, and the pointers are to live values.
        check(unsafe {
            self.table.nvmlDeviceGetCudaComputeCapability(self.handle, &mut major, &mut minor)
        })?;
        Ok((major, minor))
    }

    pub fn is_ecc_enabled(self) -> Result<bool, Error> {
        let (mut current, mut pending) = (0, 0);
        // SAFETY: the handle is the library's, and the pointers are to live values.
        check(unsafe { self.table.nvmlDeviceGetEccMode(self.handle, &mut current, &mut pending) })?;
        Ok(current == NVML_FEATURE_ENABLED)
    }

    /// The MIG instances that this process may use, or `None` if the card is whole.
    pub fn instances(self) -> Option<Vec<Self>> {
        let (mut current, mut pending) = (0, 0);
        // SAFETY: the handle is the library's, and the pointers are to live values.
        check(unsafe { self.table.nvmlDeviceGetMigMode(self.handle, &mut current, &mut pending) })
            .ok()?;
        (current == NVML_DEVICE_MIG_ENABLE).then(|| {
            let slots = 0..self.most_instances().unwrap_or(0).min(64);
            let handles = slots.filter_map(|slot| self.instance(slot).ok());
            handles.map(|handle| Self { handle, ..self }).collect()
        })
    }

    /// `used` leaves out what the driver reserves, except in drivers too old to tell.
    pub fn memory(self) -> Result<nvmlMemory_t, Error> {
        let mut memory = nvmlMemory_v2_t { version: nvmlMemory_v2, ..Default::default() };
        // SAFETY: the handle is the library's, and the structure has the version that it states.
        let asked =
            check(unsafe { self.table.nvmlDeviceGetMemoryInfo_v2(self.handle, &mut memory) });
        let nvmlMemory_v2_t { total, free, used, .. } = memory;
        or_older(asked.map(|()| nvmlMemory_t { total, free, used }), || self.old_memory())
    }

    pub fn celsius(self) -> Result<i32, Error> {
        let mut asked = nvmlTemperature_t {
            version: nvmlTemperature_v1,
            sensorType: NVML_TEMPERATURE_GPU,
            temperature: 0,
        };
        // SAFETY: the handle is the library's, and the structure has the version that it states.
        let answer =
            check(unsafe { self.table.nvmlDeviceGetTemperatureV(self.handle, &mut asked) });
        or_older(answer.map(|()| asked.temperature), || {
            self.old_temperature(NVML_TEMPERATURE_GPU).map(|celsius| celsius as i32)
        })
    }

    pub fn clock_reasons(self) -> Result<u64, Error> {
        or_older(self.event_reasons(), || self.old_event_reasons())
    }

    pub fn remapped_rows(self) -> Result<RemappedRows, Error> {
        let [mut corrected, mut uncorrected, mut pending, mut failed] = [0; 4];
        let (a, b, c, d) = (&mut corrected, &mut uncorrected, &mut pending, &mut failed);
        // SAFETY: the handle is the library's, and the pointers are to live values.
        check(unsafe { self.table.nvmlDeviceGetRemappedRows(self.handle, a, b, c, d) })?;
        let rows = corrected.saturating_add(uncorrected);
        Ok(RemappedRows {
            rows,
            uncorrectable: uncorrected,
            pending: pending != 0,
            failed: failed != 0,
        })
    }

    /// Starts to collect Xids and, where the device has ECC, uncorrectable errors.
    pub fn watch(self) -> Result<Events, Error> {
        // SAFETY: the pointer is to a live value.
        let set = output(|out| check(unsafe { self.table.nvmlEventSetCreate(out) }))?;
        // SAFETY: both handles are the library's.
        let register =
            |kinds| check(unsafe { self.table.nvmlDeviceRegisterEvents(self.handle, kinds, set) });
        let both = register(nvmlEventTypeXidCriticalError | nvmlEventTypeDoubleBitEccError);
        or_older(both, || register(nvmlEventTypeXidCriticalError))?;
        Ok(Events { table: self.table, set })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Events {
    table: &'static Table,
    set: nvmlEventSet_t,
}

impl Events {
    /// The oldest event not yet taken. It does not wait.
    pub fn take(self) -> Result<Option<nvmlEventData_t>, Error> {
        // SAFETY: the set is the library's, and the pointer is to a live value.
        match output(|out| check(unsafe { self.table.nvmlEventSetWait_v2(self.set, out, 0) })) {
            Err(error) if error.kind() == ErrorKind::Timeout => Ok(None),
            other => other.map(Some),
        }
    }
}
