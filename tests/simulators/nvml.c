// libnvidia-ml.so.1. Cards are the folders nvidia/N, and MIG instances nvidia/N/migM.
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#define UNSUPPORTED NVML_ERROR_NOT_SUPPORTED
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define _GNU_SOURCE
#include <nvml.h>

#include "machine.h"

enum { MOST_CARDS = 128, MOST_INSTANCES = 7 };
static const place driver = {"nvidia"};
static place devices[MOST_CARDS][1 + MOST_INSTANCES];
static int started;

#define AT(device) ((const place *)(device))

nvmlReturn_t nvmlInit_v2(void) {
    if (exists(&driver, "banner")) puts("NVML says hello {"), fflush(stdout);
    const int status = exists(&driver, ".") ? gate(&driver, "init") : NVML_ERROR_DRIVER_NOT_LOADED;
    started |= status == 0;
    return status;
}
nvmlReturn_t nvmlInit(void) { return nvmlInit_v2(); }
nvmlReturn_t nvmlInitWithFlags(unsigned flags) { return nvmlInit_v2(); }
nvmlReturn_t nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(nvmlReturn_t status) { return "simulated error"; }

nvmlReturn_t nvmlSystemGetDriverVersion(char *out, unsigned capacity) { return text(&driver, "version", out, capacity); }

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *out) {
    *out = count_places("nvidia/");
    return started ? 0 : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *out) {
    if (index >= MOST_CARDS) return NVML_ERROR_INVALID_ARGUMENT;
    *out = (nvmlDevice_t)name_place(devices[index], "nvidia/%u", index);
    return exists(AT(*out), ".") ? gate(AT(*out), "open") : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *out) {
    *out = (AT(device) - devices[0]) / (1 + MOST_INSTANCES);
    return 0;
}

#define TEXT(function, key) \
    nvmlReturn_t function(nvmlDevice_t device, char *out, unsigned capacity) { return text(AT(device), key, out, capacity); }
TEXT(nvmlDeviceGetName, "name")
TEXT(nvmlDeviceGetUUID, "uuid")
TEXT(nvmlDeviceGetSerial, "serial")
TEXT(nvmlDeviceGetVbiosVersion, "vbios")

#define GETTER(function, type, key) \
    nvmlReturn_t function(nvmlDevice_t device, type *out) { return NUMBER(AT(device), key, out); }
GETTER(nvmlDeviceGetPowerUsage, unsigned, "power")
GETTER(nvmlDeviceGetEnforcedPowerLimit, unsigned, "power_limit")
GETTER(nvmlDeviceGetFanSpeed, unsigned, "fan")
GETTER(nvmlDeviceGetCurrPcieLinkGeneration, unsigned, "generation")
GETTER(nvmlDeviceGetMaxPcieLinkGeneration, unsigned, "max_generation")
GETTER(nvmlDeviceGetCurrPcieLinkWidth, unsigned, "width")
GETTER(nvmlDeviceGetMaxPcieLinkWidth, unsigned, "max_width")
GETTER(nvmlDeviceGetPcieReplayCounter, unsigned, "replays")
GETTER(nvmlDeviceGetGpuInstanceId, unsigned, "gpu_instance")
GETTER(nvmlDeviceGetComputeInstanceId, unsigned, "compute_instance")
GETTER(nvmlDeviceGetCurrentClocksThrottleReasons, unsigned long long, "reasons")

nvmlReturn_t nvmlDeviceGetEncoderUtilization(nvmlDevice_t device, unsigned *load, unsigned *period) { return UNSUPPORTED; }
nvmlReturn_t nvmlDeviceGetDecoderUtilization(nvmlDevice_t device, unsigned *load, unsigned *period) { return UNSUPPORTED; }

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor, unsigned *out) {
    return sensor == NVML_TEMPERATURE_GPU ? NUMBER(AT(device), "temperature", out) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *out) {
    long long bytes[2];
    const int status = numbers(AT(device), "memory", bytes, 2);
    *out = (nvmlMemory_t){.total = bytes[0], .used = bytes[1], .free = bytes[0] - bytes[1]};
    return status;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *out) {
    out->memory = 1;
    return NUMBER(AT(device), "utilization", &out->gpu);
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *out) {
    return NUMBER(AT(device), clock == NVML_CLOCK_MEM ? "clock2" : "clock1", out);
}

nvmlReturn_t nvmlDeviceGetTotalEccErrors(nvmlDevice_t device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t counter,
                                         unsigned long long *out) {
    if (counter != NVML_VOLATILE_ECC) return *out = 9999, 0;
    return NUMBER(AT(device), kind == NVML_MEMORY_ERROR_TYPE_CORRECTED ? "ecc0" : "ecc1", out);
}

nvmlReturn_t nvmlDeviceGetEccMode(nvmlDevice_t device, nvmlEnableState_t *current, nvmlEnableState_t *pending) {
    return NUMBER(AT(device), "ecc_mode", current) ?: (*pending = *current, 0);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *out) {
    unsigned id = 0x2330;
    (void)NUMBER(AT(device), "device_id", &id);
    *out = (nvmlPciInfo_t){.pciDeviceId = id << 16 | 0x10DE};
    const int status = text(AT(device), "pci", out->busId, sizeof out->busId);
    sscanf(out->busId, "%x:%x:%x", &out->domain, &out->bus, &out->device);
    return status;
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int *major, int *minor) {
    long long both[2];
    return numbers(AT(device), "capability", both, 2) ?: (*major = both[0], *minor = both[1], 0);
}

nvmlReturn_t nvmlDeviceGetRemappedRows(nvmlDevice_t device, unsigned *corrected, unsigned *uncorrected, unsigned *pending,
                                       unsigned *failed) {
    long long all[4];
    return numbers(AT(device), "rows", all, 4) ?: (*corrected = all[0], *uncorrected = all[1], *pending = all[2], *failed = all[3], 0);
}

// One digit for each link: its NVML_NVLINK_STATE.
nvmlReturn_t nvmlDeviceGetNvLinkState(nvmlDevice_t device, unsigned link, nvmlEnableState_t *out) {
    char links[VALUE_BYTES];
    return text(AT(device), "nvlinks", links, sizeof links)
               ?: link >= strlen(links) ? NVML_ERROR_INVALID_ARGUMENT : (*out = links[link] == '1', 0);
}

// One character for each link: `s` for an NVSwitch, or the number of the card that it leads to.
static nvmlReturn_t far_end(nvmlDevice_t device, unsigned link, char *out) {
    char ends[VALUE_BYTES];
    return text(AT(device), "nvlink_ends", ends, sizeof ends) ?: link >= strlen(ends) ? NVML_ERROR_INVALID_ARGUMENT : (*out = ends[link], 0);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemoteDeviceType(nvmlDevice_t device, unsigned link, nvmlIntNvLinkDeviceType_t *out) {
    char end;
    return far_end(device, link, &end) ?: (*out = end == 's' ? NVML_NVLINK_DEVICE_TYPE_SWITCH : NVML_NVLINK_DEVICE_TYPE_GPU, 0);
}

nvmlReturn_t nvmlDeviceGetNvLinkRemotePciInfo_v2(nvmlDevice_t device, unsigned link, nvmlPciInfo_t *out) {
    char end = 0;
    const int status = far_end(device, link, &end);
    if (status || end == 's') return *out = (nvmlPciInfo_t){.busId = "FFFFFFFF:FF:FF.0"}, status;
    place other;
    return nvmlDeviceGetPciInfo_v3((nvmlDevice_t)name_place(&other, "nvidia/%c", end), out);
}

nvmlReturn_t nvmlDeviceGetGpuFabricInfo(nvmlDevice_t device, nvmlGpuFabricInfo_t *out) {
    long long both[2];
    return numbers(AT(device), "fabric", both, 2) ?: (out->state = both[0], out->status = both[1], 0);
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned *current, unsigned *pending) {
    return NUMBER(AT(device), "mig", current) ?: (*pending = *current, 0);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned *out) { return *out = MOST_INSTANCES, 0; }

nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned index, nvmlDevice_t *out) {
    if (index >= MOST_INSTANCES) return NVML_ERROR_INVALID_ARGUMENT;
    *out = (nvmlDevice_t)name_place((place *)device + 1 + index, "%s/mig%u", AT(device)->path, index);
    return exists(AT(*out), ".") ? 0 : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceValidateInforom(nvmlDevice_t device) { return NUMBER(AT(device), "inforom", &(int){0}); }

// A field is the file `fieldN`. The counters of NVLink 5 are given only as the sum of all links.
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int count, nvmlFieldValue_t *all) {
    for (nvmlFieldValue_t *it = all; it < all + count; it++) {
        char key[32], links[VALUE_BYTES];
        snprintf(key, sizeof key, "field%u", it->fieldId);
        it->valueType = NVML_VALUE_TYPE_UNSIGNED_INT, it->value.ullVal = -1;
        if (it->fieldId == NVML_FI_DEV_NVLINK_GET_STATE)
            it->nvmlReturn = text(AT(device), "nvlinks", links, sizeof links) ?: (it->value.uiVal = links[it->scopeId] - '0', 0);
        else if (it->fieldId >= NVML_FI_DEV_NVLINK_COUNT_XMIT_PACKETS && it->fieldId <= NVML_FI_DEV_NVLINK_COUNT_SYMBOL_BER)
            it->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG_LONG,
            it->nvmlReturn = it->scopeId == -1u ? NUMBER(AT(device), key, &it->value.ullVal) : NVML_ERROR_INVALID_ARGUMENT;
        else if (it->fieldId == NVML_FI_DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL)
            it->valueType = NVML_VALUE_TYPE_UNSIGNED_LONG, it->nvmlReturn = NUMBER(AT(device), key, &it->value.ulVal);
        else it->nvmlReturn = NUMBER(AT(device), key, &it->value.uiVal);
    }
    return 0;
}

// Pairs of pid and bytes. With nvidia/long_records, each record has 8 more bytes, as under R535.
static nvmlReturn_t list(nvmlDevice_t device, const char *key, unsigned *count, nvmlProcessInfo_t *out) {
    char *pairs = malloc(LIST_BYTES), *rest = pairs;
    const size_t stride = sizeof *out + (exists(&driver, "long_records") ? 8 : 0);
    const int status = gate(AT(device), "every") ?: file_text(AT(device), key, pairs, LIST_BYTES, (*pairs = 0));
    unsigned found = 0;
    for (unsigned pid; !status && (pid = strtoul(rest, &rest, 10)); found++) {
        const nvmlProcessInfo_t record = {pid, strtoull(rest, &rest, 10), -1, -1};
        if (found < *count) memcpy(memset((char *)out + found * stride, 0, stride), &record, sizeof record);
    }
    free(pairs);
    const int fits = found <= *count;
    *count = found;
    return status ?: fits ? 0 : NVML_ERROR_INSUFFICIENT_SIZE;
}

#define LIST(function, key) \
    nvmlReturn_t function(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_t *out) { return list(device, key, count, out); }
LIST(nvmlDeviceGetComputeRunningProcesses_v2, "processes")

// What the oldest drivers that we support lack.
#ifndef OLD_DRIVER
// `fabric` is the state, the status and the health mask.
nvmlReturn_t nvmlDeviceGetGpuFabricInfoV(nvmlDevice_t device, nvmlGpuFabricInfoV_t *out) {
    long long all[3];
    if (out->version != nvmlGpuFabricInfo_v2 && out->version != nvmlGpuFabricInfo_v3) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return numbers(AT(device), "fabric", all, 3) ?: (out->state = all[0], out->status = all[1], out->healthMask = all[2], 0);
}

nvmlReturn_t nvmlDeviceGetSramEccErrorStatus(nvmlDevice_t device, nvmlEccSramErrorStatus_t *out) {
    if (out->version != nvmlEccSramErrorStatus_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return NUMBER(AT(device), "sram_exceeded", &out->bThresholdExceeded);
}

nvmlReturn_t nvmlDeviceGetUnrepairableMemoryFlag_v1(nvmlDevice_t device, nvmlUnrepairableMemoryStatus_v1_t *out) {
    return NUMBER(AT(device), "unrepairable", &out->bUnrepairableMemory);
}

LIST(nvmlDeviceGetComputeRunningProcesses_v3, "processes")
LIST(nvmlDeviceGetGraphicsRunningProcesses_v3, "graphics")
GETTER(nvmlDeviceGetCurrentClocksEventReasons, unsigned long long, "reasons")

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *out) {
    if (out->version != nvmlTemperature_v1) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return nvmlDeviceGetTemperature(device, out->sensorType, (unsigned *)&out->temperature);
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *out) {
    nvmlMemory_t old;
    if (out->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    return nvmlDeviceGetMemoryInfo(device, &old) ?: (*out = (nvmlMemory_v2_t){out->version, old.total, 0, old.free, old.used}, 0);
}
#endif

// Each line of a card's `xids` is one event.
struct nvmlEventSet_st {
    nvmlDevice_t device;
    size_t offset;
};

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *out) { return *out = calloc(1, sizeof **out), 0; }

nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long kinds, nvmlEventSet_t set) {
    if (kinds & nvmlEventTypeXidCriticalError) set->device = device;
    for (char line[VALUE_BYTES]; next_line(AT(device), "xids", &set->offset, line);) {}
    return gate(AT(device), "every");
}

nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *out, unsigned milliseconds) {
    char line[VALUE_BYTES];
    if (!set->device || !next_line(AT(set->device), "xids", &set->offset, line)) return NVML_ERROR_TIMEOUT;
    *out = (nvmlEventData_t){set->device, nvmlEventTypeXidCriticalError, atoi(line), -1, -1};
    return 0;
}
