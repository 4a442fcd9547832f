// A Level Zero driver for the real loader, which can also stand in for libze_loader.so.1 itself.
// Cards are the folders intel/N and tiles intel/N/tileM. Each has a sensor for every file it holds.
#define UNSUPPORTED ZE_RESULT_ERROR_UNSUPPORTED_FEATURE
#define _GNU_SOURCE
#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>

#include "machine.h"

enum { MOST_CARDS = 64, MOST_TILES = 4 };
static const place driver = {"intel"};

// A card or a tile. One serves as the handle of all its sensors, and `variant` tells apart the
// two kinds of clock and of error count.
static struct unit {
    place at;
    int tile, variant;
    uint32_t events;
    size_t offset;
} units[MOST_CARDS][1 + MOST_TILES][2];
static unsigned cards;

#define UNIT(handle) ((struct unit *)(handle))
#define AT(handle) (&UNIT(handle)->at)
#define TILE(card, tile) (UNIT(card) + 2 * (1 + (tile)))
#define TAGGED(out, tag) if ((out)->stype != ZES_STRUCTURE_TYPE_##tag) return ZE_RESULT_ERROR_INVALID_ARGUMENT
#define PLACE(out, handle) ((out)->onSubdevice = UNIT(handle)->tile >= 0, (out)->subdeviceId = (out)->onSubdevice ? UNIT(handle)->tile : 0)

ze_result_t zeInit(ze_init_flags_t flags) { return count_places("intel/") ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED; }

ze_result_t zesInit(zes_init_flags_t flags) {
    const char *legacy = getenv("ZES_ENABLE_SYSMAN");
    if (legacy && *legacy == '1') return ZE_RESULT_ERROR_UNINITIALIZED;
    cards = count_places("intel/");
    for (unsigned card = 0; card < cards; card++)
        for (int tile = -1; tile < MOST_TILES; tile++)
            for (int variant = 0; variant < 2; variant++) {
                struct unit *unit = &units[card][1 + tile][variant];
                name_place(&unit->at, tile < 0 ? "intel/%u" : "intel/%u/tile%d", card, tile);
                unit->tile = tile, unit->variant = variant;
            }
    return cards ? gate(&driver, "init") : ZE_RESULT_ERROR_UNINITIALIZED;
}

static ze_result_t give(void **all, uint32_t found, uint32_t *count, void *out) {
    if (!*count || *count > found) *count = found;
    if (out) memcpy(out, all, *count * sizeof *all);
    return 0;
}

ze_result_t zesDriverGet(uint32_t *count, zes_driver_handle_t *out) { return give((void *[]){(void *)&driver}, 1, count, out); }

ze_result_t zesDeviceGet(zes_driver_handle_t handle, uint32_t *count, zes_device_handle_t *out) {
    void *all[MOST_CARDS];
    for (unsigned card = 0; card < cards; card++) all[card] = units[card];
    return give(all, cards, count, out);
}

static uint32_t tiles(zes_device_handle_t card) {
    uint32_t count = 0;
    while (count < MOST_TILES && exists(AT(TILE(card, count)), ".")) count++;
    return count;
}

ze_result_t zesDeviceGetProperties(zes_device_handle_t card, zes_device_properties_t *out) {
    TAGGED(out, DEVICE_PROPERTIES);
    char uuid[VALUE_BYTES];
    const int status = text(AT(card), "uuid", uuid, sizeof uuid) ?: NUMBER(AT(card), "device_id", &out->core.deviceId);
    if (status) return status;
    parse_uuid(uuid, out->core.uuid.id);
    out->numSubdevices = tiles(card);
    text(AT(card), "name", out->modelName, sizeof out->modelName);
    if (text(AT(card), "serial", out->serialNumber, sizeof out->serialNumber)) strcpy(out->serialNumber, "unknown");
    strcpy(out->driverVersion, "1.6.33276");
    zes_device_ext_properties_t *extra = out->pNext;
    if (extra && extra->stype == ZES_STRUCTURE_TYPE_DEVICE_EXT_PROPERTIES) {
        parse_uuid(uuid, extra->uuid.id);
        extra->flags = exists(AT(card), "integrated") ? ZES_DEVICE_PROPERTY_FLAG_INTEGRATED : 0;
    }
    return 0;
}

ze_result_t zesDeviceGetSubDevicePropertiesExp(zes_device_handle_t card, uint32_t *count, zes_subdevice_exp_properties_t *out) {
    if (!*count || *count > tiles(card)) *count = tiles(card);
    char uuid[VALUE_BYTES];
    for (uint32_t tile = 0; out && tile < *count; tile++) {
        TAGGED(&out[tile], SUBDEVICE_EXP_PROPERTIES);
        out[tile].subdeviceId = tile;
        if (!text(AT(TILE(card, tile)), "uuid", uuid, sizeof uuid)) parse_uuid(uuid, out[tile].uuid.id);
    }
    return 0;
}

ze_result_t zesDevicePciGetProperties(zes_device_handle_t card, zes_pci_properties_t *out) {
    TAGGED(out, PCI_PROPERTIES);
    char address[VALUE_BYTES];
    const int status = file_text(AT(card), "pci", address, sizeof address, UNSUPPORTED);
    sscanf(address, "%x:%x:%x.%x", &out->address.domain, &out->address.bus, &out->address.device, &out->address.function);
    out->maxSpeed = (zes_pci_speed_t){5, 16, -1};
    return status;
}

ze_result_t zesDevicePciGetState(zes_device_handle_t card, zes_pci_state_t *out) {
    TAGGED(out, PCI_STATE);
    out->speed = (zes_pci_speed_t){-1, -1, -1};
    (void)NUMBER(AT(card), "width", &out->speed.width);
    return gate(AT(card), "every");
}

ze_result_t zesDeviceProcessesGetState(zes_device_handle_t card, uint32_t *count, zes_process_state_t *out) {
    long long both[2];
    const int status = numbers(AT(card), "process", both, 2);
    if (!status && out && *count) {
        TAGGED(out, PROCESS_STATE);
        out->processId = both[0], out->memSize = both[1];
    }
    return *count = 1, status;
}

ze_result_t zesDeviceEventRegister(zes_device_handle_t card, zes_event_type_flags_t kinds) { return UNIT(card)->events = kinds, 0; }

ze_result_t zesDriverEventListenEx(ze_driver_handle_t handle, uint64_t timeout, uint32_t count, zes_device_handle_t *devices,
                                   uint32_t *with_events, zes_event_type_flags_t *kinds) {
    char line[VALUE_BYTES];
    *with_events = 0;
    for (uint32_t i = 0; i < count; i++) {
        struct unit *card = UNIT(devices[i]);
        kinds[i] = next_line(&card->at, "events", &card->offset, line) ? strtoul(line, NULL, 0) & card->events : 0;
        *with_events += kinds[i] != 0;
    }
    return 0;
}

#define SENSORS(function, type, key, variants)                                       \
    ze_result_t function(zes_device_handle_t card, uint32_t *count, type *out) {     \
        void *all[2 * (1 + MOST_TILES)];                                             \
        uint32_t found = 0;                                                          \
        for (struct unit *unit = UNIT(card); unit < TILE(card, MOST_TILES); unit++)  \
            if (unit->variant < variants && exists(&unit->at, key)) all[found++] = unit; \
        return gate(AT(card), "every") ?: give(all, found, count, out);              \
    }
SENSORS(zesDeviceEnumMemoryModules, zes_mem_handle_t, "memory", 1)
SENSORS(zesDeviceEnumEngineGroups, zes_engine_handle_t, "load", 1)
SENSORS(zesDeviceEnumTemperatureSensors, zes_temp_handle_t, "temperature", 1)
SENSORS(zesDeviceEnumPowerDomains, zes_pwr_handle_t, "energy", 1)
SENSORS(zesDeviceEnumFrequencyDomains, zes_freq_handle_t, "clocks", 2)
SENSORS(zesDeviceEnumRasErrorSets, zes_ras_handle_t, "errors", 2)
SENSORS(zesDeviceEnumFirmwares, zes_firmware_handle_t, "firmware", 1)

#define DESCRIBE(function, handle_type, type, tag, details) \
    ze_result_t function(handle_type handle, type *out) {   \
        TAGGED(out, tag);                                   \
        return PLACE(out, handle), details, 0;              \
    }
DESCRIBE(zesMemoryGetProperties, zes_mem_handle_t, zes_mem_properties_t, MEM_PROPERTIES, out->location = ZES_MEM_LOC_DEVICE)
DESCRIBE(zesEngineGetProperties, zes_engine_handle_t, zes_engine_properties_t, ENGINE_PROPERTIES, out->type = ZES_ENGINE_GROUP_COMPUTE_ALL)
DESCRIBE(zesTemperatureGetProperties, zes_temp_handle_t, zes_temp_properties_t, TEMP_PROPERTIES, out->type = ZES_TEMP_SENSORS_GPU)
DESCRIBE(zesPowerGetProperties, zes_pwr_handle_t, zes_power_properties_t, POWER_PROPERTIES, out->defaultLimit = -1)
DESCRIBE(zesFrequencyGetProperties, zes_freq_handle_t, zes_freq_properties_t, FREQ_PROPERTIES,
         out->type = UNIT(handle)->variant ? ZES_FREQ_DOMAIN_MEMORY : ZES_FREQ_DOMAIN_GPU)
DESCRIBE(zesRasGetProperties, zes_ras_handle_t, zes_ras_properties_t, RAS_PROPERTIES,
         out->type = UNIT(handle)->variant ? ZES_RAS_ERROR_TYPE_UNCORRECTABLE : ZES_RAS_ERROR_TYPE_CORRECTABLE)
DESCRIBE(zesFirmwareGetProperties, zes_firmware_handle_t, zes_firmware_properties_t, FIRMWARE_PROPERTIES,
         text(AT(handle), "firmware", out->version, sizeof out->version))

// The total and the free bytes, and the health.
ze_result_t zesMemoryGetState(zes_mem_handle_t handle, zes_mem_state_t *out) {
    TAGGED(out, MEM_STATE);
    long long all[3];
    return numbers(AT(handle), "memory", all, 3) ?: (out->size = all[0], out->free = all[1], out->health = all[2], 0);
}

ze_result_t zesDeviceGetState(zes_device_handle_t card, zes_device_state_t *out) {
    TAGGED(out, DEVICE_STATE);
    return NUMBER(AT(card), "reset_reasons", &out->reset);
}

// A card or a tile has two ports, and `ports` is the status of each.
SENSORS(zesDeviceEnumFabricPorts, zes_fabric_port_handle_t, "ports", 2)
ze_result_t zesFabricPortGetState(zes_fabric_port_handle_t handle, zes_fabric_port_state_t *out) {
    TAGGED(out, FABRIC_PORT_STATE);
    long long both[2];
    return numbers(AT(handle), "ports", both, 2) ?: (out->status = both[UNIT(handle)->variant], 0);
}

ze_result_t zesEngineGetActivity(zes_engine_handle_t handle, zes_engine_stats_t *out) {
    long long percent;
    out->timestamp = microseconds() / 100 * 100;
    return numbers(AT(handle), "load", &percent, 1) ?: (out->activeTime = out->timestamp / 100 * percent, 0);
}

ze_result_t zesTemperatureGetState(zes_temp_handle_t handle, double *out) { return NUMBER(AT(handle), "temperature", out); }

// The watts drawn, and their limit.
ze_result_t zesPowerGetEnergyCounter(zes_pwr_handle_t handle, zes_power_energy_counter_t *out) {
    long long watts;
    out->timestamp = microseconds();
    return numbers(AT(handle), "energy", &watts, 1) ?: (out->energy = watts * out->timestamp, 0);
}

ze_result_t zesPowerGetLimits(zes_pwr_handle_t handle, zes_power_sustained_limit_t *out, zes_power_burst_limit_t *burst,
                              zes_power_peak_limit_t *peak) {
    long long both[2];
    return numbers(AT(handle), "energy", both, 2) ?: (*out = (zes_power_sustained_limit_t){1, 1000 * both[1], 28}, 0);
}

// The two clocks, and the reasons.
ze_result_t zesFrequencyGetState(zes_freq_handle_t handle, zes_freq_state_t *out) {
    TAGGED(out, FREQ_STATE);
    long long all[3];
    return numbers(AT(handle), "clocks", all, 3) ?: (out->actual = all[UNIT(handle)->variant], out->throttleReasons = all[2], 0);
}

ze_result_t zesRasGetState(zes_ras_handle_t handle, ze_bool_t clear, zes_ras_state_t *out) {
    TAGGED(out, RAS_STATE);
    long long both[2];
    if (clear) abort();
    out->category[ZES_RAS_ERROR_CAT_PROGRAMMING_ERRORS] = 1000;
    return numbers(AT(handle), "errors", both, 2) ?: (out->category[ZES_RAS_ERROR_CAT_CACHE_ERRORS] = both[UNIT(handle)->variant], 0);
}

// What the real loader asks a driver for. Its tables may be longer than this header's.
#define TABLE(name, type, ...)                                                             \
    ze_result_t zesGet##name##ProcAddrTable(ze_api_version_t version, zes_##type##_dditable_t *out) { \
        return *out = (zes_##type##_dditable_t){__VA_ARGS__}, 0;                           \
    }
TABLE(Global, global, .pfnInit = zesInit)
TABLE(Driver, driver, .pfnGet = zesDriverGet, .pfnEventListenEx = zesDriverEventListenEx)
TABLE(Device, device, .pfnGet = zesDeviceGet, .pfnGetProperties = zesDeviceGetProperties,
      .pfnPciGetProperties = zesDevicePciGetProperties, .pfnPciGetState = zesDevicePciGetState,
      .pfnProcessesGetState = zesDeviceProcessesGetState, .pfnEventRegister = zesDeviceEventRegister,
      .pfnEnumMemoryModules = zesDeviceEnumMemoryModules, .pfnEnumEngineGroups = zesDeviceEnumEngineGroups,
      .pfnEnumTemperatureSensors = zesDeviceEnumTemperatureSensors, .pfnEnumPowerDomains = zesDeviceEnumPowerDomains,
      .pfnEnumFrequencyDomains = zesDeviceEnumFrequencyDomains, .pfnEnumRasErrorSets = zesDeviceEnumRasErrorSets,
      .pfnEnumFirmwares = zesDeviceEnumFirmwares, .pfnGetState = zesDeviceGetState, .pfnEnumFabricPorts = zesDeviceEnumFabricPorts)
TABLE(DeviceExp, device_exp, .pfnGetSubDevicePropertiesExp = zesDeviceGetSubDevicePropertiesExp)
TABLE(Memory, memory, .pfnGetProperties = zesMemoryGetProperties, .pfnGetState = zesMemoryGetState)
TABLE(Engine, engine, .pfnGetProperties = zesEngineGetProperties, .pfnGetActivity = zesEngineGetActivity)
TABLE(Temperature, temperature, .pfnGetProperties = zesTemperatureGetProperties, .pfnGetState = zesTemperatureGetState)
TABLE(Power, power, .pfnGetProperties = zesPowerGetProperties, .pfnGetEnergyCounter = zesPowerGetEnergyCounter, .pfnGetLimits = zesPowerGetLimits)
TABLE(Frequency, frequency, .pfnGetProperties = zesFrequencyGetProperties, .pfnGetState = zesFrequencyGetState)
TABLE(Ras, ras, .pfnGetProperties = zesRasGetProperties, .pfnGetState = zesRasGetState)
TABLE(Firmware, firmware, .pfnGetProperties = zesFirmwareGetProperties)
TABLE(Diagnostics, diagnostics)
TABLE(FabricPort, fabric_port, .pfnGetState = zesFabricPortGetState)
TABLE(Fan, fan)
TABLE(Led, led)
TABLE(Overclock, overclock)
TABLE(PerformanceFactor, performance_factor)
TABLE(Psu, psu)
TABLE(Scheduler, scheduler)
TABLE(Standby, standby)
