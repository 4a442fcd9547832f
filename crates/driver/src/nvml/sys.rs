//! The part of NVML that we call.
#![allow(non_camel_case_types, non_snake_case, non_upper_case_globals)]

use std::ffi::c_char;
use std::mem::offset_of;

use accelkit_model::recording::{Call, Private};

use crate::trace::PrivatePart;

/// The bytes that a list of processes has for each of its records.
pub(super) const PROCESS_ROOM: usize = 64;

bindings! {
    handles { nvmlDevice_t, nvmlEventSet_t }
    constants {
        NVML_SUCCESS: u32 = 0;
        NVML_ERROR_INVALID_ARGUMENT: u32 = 2;
        NVML_ERROR_NOT_SUPPORTED: u32 = 3;
        NVML_ERROR_NO_PERMISSION: u32 = 4;
        NVML_ERROR_NOT_FOUND: u32 = 6;
        NVML_ERROR_INSUFFICIENT_SIZE: u32 = 7;
        NVML_ERROR_INSUFFICIENT_POWER: u32 = 8;
        NVML_ERROR_DRIVER_NOT_LOADED: u32 = 9;
        NVML_ERROR_TIMEOUT: u32 = 10;
        NVML_ERROR_FUNCTION_NOT_FOUND: u32 = 13;
        NVML_ERROR_CORRUPTED_INFOROM: u32 = 14;
        NVML_ERROR_GPU_IS_LOST: u32 = 15;
        NVML_ERROR_RESET_REQUIRED: u32 = 16;
        NVML_ERROR_OPERATING_SYSTEM: u32 = 17;
        NVML_ERROR_LIB_RM_VERSION_MISMATCH: u32 = 18;
        NVML_ERROR_ARGUMENT_VERSION_MISMATCH: u32 = 25;

        nvmlMemory_v2: u32 = 40 | 2 << 24;
        nvmlTemperature_v1: u32 = 12 | 1 << 24;
        NVML_DEVICE_MIG_ENABLE: u32 = 1;
        NVML_FEATURE_ENABLED: u32 = 1;
        NVML_TEMPERATURE_GPU: u32 = 0;
        NVML_CLOCK_SM: u32 = 1;
        NVML_CLOCK_MEM: u32 = 2;
        NVML_MEMORY_ERROR_TYPE_CORRECTED: u32 = 0;
        NVML_MEMORY_ERROR_TYPE_UNCORRECTED: u32 = 1;
        NVML_VOLATILE_ECC: u32 = 0;
        NVML_NVLINK_MAX_LINKS: u32 = 36;
        NVML_GPU_FABRIC_STATE_NOT_STARTED: u8 = 1;
        NVML_GPU_FABRIC_STATE_IN_PROGRESS: u8 = 2;
        NVML_GPU_FABRIC_STATE_COMPLETED: u8 = 3;

        nvmlEventTypeDoubleBitEccError: u64 = 0x2;
        nvmlEventTypeXidCriticalError: u64 = 0x8;

        nvmlClocksEventReasonGpuIdle: u64 = 0x1;
        nvmlClocksEventReasonApplicationsClocksSetting: u64 = 0x2;
        nvmlClocksEventReasonSwPowerCap: u64 = 0x4;
        nvmlClocksThrottleReasonHwSlowdown: u64 = 0x8;
        nvmlClocksEventReasonSyncBoost: u64 = 0x10;
        nvmlClocksEventReasonSwThermalSlowdown: u64 = 0x20;
        nvmlClocksThrottleReasonHwThermalSlowdown: u64 = 0x40;
        nvmlClocksThrottleReasonHwPowerBrakeSlowdown: u64 = 0x80;
        nvmlClocksEventReasonDisplayClockSetting: u64 = 0x100;

        nvmlGpuFabricInfo_v2: u32 = 36 | 2 << 24;
        nvmlEccSramErrorStatus_v1: u32 = 104 | 1 << 24;
        NVML_VALUE_TYPE_UNSIGNED_INT: u32 = 1;
        NVML_VALUE_TYPE_UNSIGNED_LONG: u32 = 2;
        NVML_VALUE_TYPE_UNSIGNED_LONG_LONG: u32 = 3;
        NVML_VALUE_TYPE_SIGNED_LONG_LONG: u32 = 4;
        NVML_VALUE_TYPE_SIGNED_INT: u32 = 5;
        NVML_VALUE_TYPE_UNSIGNED_SHORT: u32 = 6;
        NVML_FI_DEV_RETIRED_SBE: u32 = 29;
        NVML_FI_DEV_RETIRED_DBE: u32 = 30;
        NVML_FI_DEV_RETIRED_PENDING: u32 = 31;
        NVML_FI_DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL: u32 = 38;
        NVML_FI_DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL: u32 = 45;
        NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL: u32 = 52;
        NVML_FI_DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL: u32 = 59;
        NVML_FI_DEV_NVLINK_SPEED_MBPS_COMMON: u32 = 90;
        NVML_FI_DEV_NVLINK_GET_SPEED: u32 = 164;
        NVML_FI_DEV_NVLINK_GET_STATE: u32 = 165;
        NVML_FI_DEV_C2C_LINK_COUNT: u32 = 170;
        NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS: u32 = 206;
        NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS: u32 = 207;
        NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: u32 = 208;
        NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS: u32 = 209;
        NVML_FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS: u32 = 210;
        NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS: u32 = 211;
        NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: u32 = 215;
        NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS: u32 = 219;
        NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: u32 = 221;
        NVML_FI_DEV_GET_GPU_RECOVERY_ACTION: u32 = 230;
        NVML_FI_DEV_CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN: u32 = 271;
        NVML_NVLINK_DEVICE_TYPE_SWITCH: u32 = 2;
        NVML_NVLINK_STATE_ACTIVE: u32 = 1;
        NVML_NVLINK_STATE_SLEEP: u32 = 2;
        NVML_GPU_RECOVERY_ACTION_NONE: u32 = 0;
        NVML_GPU_RECOVERY_ACTION_NODE_REBOOT: u32 = 2;
        NVML_GPU_RECOVERY_ACTION_DRAIN_P2P: u32 = 3;
        NVML_GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: u32 = 5;
        NVML_GPU_RECOVERY_ACTION_SYSTEM_REBOOT: u32 = 7;
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW: u32 = 0;
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY: u32 = 2;
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY: u32 = 4;
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY: u32 = 6;
        NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION: u32 = 8;
        NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_DEGRADED_BW: u32 = 3;
        NVML_GPU_FABRIC_HEALTH_MASK_DEGRADED_BW_TRUE: u32 = 1;
        NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION: u32 = 15;
        NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE: u32 = 1;
    }
    structures {
        nvmlPciInfo_t {
            busIdLegacy: [c_char; 16], domain: u32, bus: u32, device: u32, pciDeviceId: u32,
            pciSubSystemId: u32, busId: [c_char; 32],
        }
        nvmlMemory_t { total: u64, free: u64, used: u64 }
        nvmlMemory_v2_t { version: u32, total: u64, reserved: u64, free: u64, used: u64 }
        nvmlUtilization_t { gpu: u32, memory: u32 }
        nvmlTemperature_t { version: u32, sensorType: u32, temperature: i32 }
        nvmlProcessInfo_t { pid: u32, usedGpuMemory: u64, gpuInstanceId: u32, computeInstanceId: u32 }
        nvmlEventData_t {
            device: nvmlDevice_t, eventType: u64, eventData: u64, gpuInstanceId: u32,
            computeInstanceId: u32,
        }
        nvmlGpuFabricInfo_t { clusterUuid: [u8; 16], status: u32, cliqueId: u32, state: u8 }
        nvmlGpuFabricInfo_v2_t {
            version: u32, clusterUuid: [u8; 16], status: u32, cliqueId: u32, state: u8,
            healthMask: u32,
        }
        // It begins as the one above, whose version we ask for.
        nvmlGpuFabricInfoV_t {
            version: u32, clusterUuid: [u8; 16], status: u32, cliqueId: u32, state: u8,
            healthMask: u32, healthSummary: u8,
        }
        // A union, of which this is the widest member.
        nvmlValue_t { ullVal: u64 }
        nvmlFieldValue_t {
            fieldId: u32, scopeId: u32, timestamp: i64, latencyUsec: i64, valueType: u32,
            nvmlReturn: u32, value: nvmlValue_t,
        }
        nvmlUnrepairableMemoryStatus_v1_t { bUnrepairableMemory: u32 }
        nvmlEccSramErrorStatus_t {
            version: u32, aggregateUncParity: u64, aggregateUncSecDed: u64, aggregateCor: u64,
            volatileUncParity: u64, volatileUncSecDed: u64, volatileCor: u64,
            aggregateUncBucketL2: u64, aggregateUncBucketSm: u64, aggregateUncBucketPcie: u64,
            aggregateUncBucketMcu: u64, aggregateUncBucketOther: u64, bThresholdExceeded: u32,
        }
    }
    functions {
        fn nvmlInit_v2() -> u32;
        fn nvmlSystemGetDriverVersion(out: *mut c_char [Items(capacity)], capacity: u32) -> u32;
        fn nvmlDeviceGetCount_v2(out: *mut u32) -> u32;
        fn nvmlDeviceGetHandleByIndex_v2(index: u32, out: *mut nvmlDevice_t) -> u32;

        fn nvmlDeviceGetName(device: nvmlDevice_t, out: *mut c_char [Items(capacity)], capacity: u32) -> u32;
        fn nvmlDeviceGetUUID(device: nvmlDevice_t, out: *mut c_char [Items(capacity)], capacity: u32) -> u32;
        fn nvmlDeviceGetSerial(device: nvmlDevice_t, out: *mut c_char [Items(capacity)], capacity: u32) -> u32;
        fn nvmlDeviceGetVbiosVersion(device: nvmlDevice_t, out: *mut c_char [Items(capacity)], capacity: u32) -> u32;
        fn nvmlDeviceGetPciInfo_v3(device: nvmlDevice_t, out: *mut nvmlPciInfo_t) -> u32;
        fn nvmlDeviceGetCudaComputeCapability(device: nvmlDevice_t, major: *mut i32, minor: *mut i32) -> u32;

        fn nvmlDeviceGetMigMode(device: nvmlDevice_t, current: *mut u32, pending: *mut u32) -> u32;
        fn nvmlDeviceGetMaxMigDeviceCount(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetMigDeviceHandleByIndex(device: nvmlDevice_t, index: u32, out: *mut nvmlDevice_t) -> u32;
        fn nvmlDeviceGetGpuInstanceId(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetComputeInstanceId(device: nvmlDevice_t, out: *mut u32) -> u32;

        fn nvmlDeviceGetMemoryInfo(device: nvmlDevice_t, out: *mut nvmlMemory_t) -> u32;
        fn nvmlDeviceGetMemoryInfo_v2(device: nvmlDevice_t, out: *mut nvmlMemory_v2_t) -> u32;
        fn nvmlDeviceGetUtilizationRates(device: nvmlDevice_t, out: *mut nvmlUtilization_t) -> u32;
        fn nvmlDeviceGetTemperature(device: nvmlDevice_t, sensor: u32, out: *mut u32) -> u32;
        fn nvmlDeviceGetTemperatureV(device: nvmlDevice_t, out: *mut nvmlTemperature_t) -> u32;
        fn nvmlDeviceGetPowerUsage(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetEnforcedPowerLimit(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetClockInfo(device: nvmlDevice_t, clock: u32, out: *mut u32) -> u32;
        fn nvmlDeviceGetCurrentClocksEventReasons(device: nvmlDevice_t, out: *mut u64) -> u32;
        fn nvmlDeviceGetCurrentClocksThrottleReasons(device: nvmlDevice_t, out: *mut u64) -> u32;
        fn nvmlDeviceGetEccMode(device: nvmlDevice_t, current: *mut u32, pending: *mut u32) -> u32;
        fn nvmlDeviceGetTotalEccErrors(device: nvmlDevice_t, kind: u32, counter: u32, out: *mut u64) -> u32;
        fn nvmlDeviceGetRemappedRows(
            device: nvmlDevice_t, corrected: *mut u32, uncorrected: *mut u32, pending: *mut u32,
            failed: *mut u32,
        ) -> u32;
        fn nvmlDeviceGetCurrPcieLinkGeneration(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetCurrPcieLinkWidth(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetMaxPcieLinkGeneration(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetMaxPcieLinkWidth(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetPcieReplayCounter(device: nvmlDevice_t, out: *mut u32) -> u32;
        fn nvmlDeviceGetNvLinkState(device: nvmlDevice_t, link: u32, out: *mut u32) -> u32;
        fn nvmlDeviceGetNvLinkRemoteDeviceType(device: nvmlDevice_t, link: u32, out: *mut u32) -> u32;
        fn nvmlDeviceGetNvLinkRemotePciInfo_v2(device: nvmlDevice_t, link: u32, out: *mut nvmlPciInfo_t) -> u32;
        fn nvmlDeviceGetGpuFabricInfo(device: nvmlDevice_t, out: *mut nvmlGpuFabricInfo_t) -> u32;

        fn nvmlDeviceGetGpuFabricInfoV(device: nvmlDevice_t, out: *mut nvmlGpuFabricInfoV_t) -> u32;
        fn nvmlDeviceGetFieldValues(device: nvmlDevice_t, count: i32, values: *mut nvmlFieldValue_t [Items(count)]) -> u32;
        fn nvmlDeviceValidateInforom(device: nvmlDevice_t) -> u32;
        fn nvmlDeviceGetSramEccErrorStatus(device: nvmlDevice_t, out: *mut nvmlEccSramErrorStatus_t) -> u32;
        fn nvmlDeviceGetUnrepairableMemoryFlag_v1(
            device: nvmlDevice_t, out: *mut nvmlUnrepairableMemoryStatus_v1_t,
        ) -> u32;
        fn nvmlDeviceGetComputeRunningProcesses_v2(
            device: nvmlDevice_t, count: *mut u32, out: *mut nvmlProcessInfo_t [Bytes(*count as usize * PROCESS_ROOM)],
        ) -> u32;
        fn nvmlDeviceGetComputeRunningProcesses_v3(
            device: nvmlDevice_t, count: *mut u32, out: *mut nvmlProcessInfo_t [Bytes(*count as usize * PROCESS_ROOM)],
        ) -> u32;
        fn nvmlDeviceGetGraphicsRunningProcesses_v3(
            device: nvmlDevice_t, count: *mut u32, out: *mut nvmlProcessInfo_t [Bytes(*count as usize * PROCESS_ROOM)],
        ) -> u32;
        fn nvmlDeviceGetMPSComputeRunningProcesses_v3(
            device: nvmlDevice_t, count: *mut u32, out: *mut nvmlProcessInfo_t [Bytes(*count as usize * PROCESS_ROOM)],
        ) -> u32;

        fn nvmlEventSetCreate(out: *mut nvmlEventSet_t) -> u32;
        fn nvmlDeviceRegisterEvents(device: nvmlDevice_t, kinds: u64, set: nvmlEventSet_t) -> u32;
        fn nvmlEventSetWait_v2(set: nvmlEventSet_t, out: *mut nvmlEventData_t, milliseconds: u32) -> u32;
    }
    private = private;
}

fn private(call: &Call) -> Vec<PrivatePart> {
    let cluster = |offset| PrivatePart::field(Private::Uuid, 1, offset, 16);
    vec![match call.function.as_str() {
        "nvmlDeviceGetUUID" => PrivatePart::whole(Private::UuidText, 1),
        "nvmlDeviceGetSerial" => PrivatePart::whole(Private::Serial, 1),
        "nvmlDeviceGetGpuFabricInfo" => cluster(offset_of!(nvmlGpuFabricInfo_t, clusterUuid)),
        "nvmlDeviceGetGpuFabricInfoV" => cluster(offset_of!(nvmlGpuFabricInfoV_t, clusterUuid)),
        name if name.contains("RunningProcesses") => PrivatePart::whole(Private::Pids, 2),
        _ => return Vec::new(),
    }]
}
