"""Reads one GPU with NVIDIA's own Python bindings."""

import json
import sys

import pynvml as nv

nv.nvmlInit()
gpu = nv.nvmlDeviceGetHandleByIndex(int(sys.argv[1]))
memory = nv.nvmlDeviceGetMemoryInfo(gpu, version=nv.nvmlMemory_v2)
corrected, uncorrected, pending, failed = nv.nvmlDeviceGetRemappedRows(gpu)
errors = nv.nvmlDeviceGetTotalEccErrors(
    gpu, nv.NVML_MEMORY_ERROR_TYPE_CORRECTED, nv.NVML_VOLATILE_ECC
)
read = {
    "name": nv.nvmlDeviceGetName(gpu),
    "uuid": nv.nvmlDeviceGetUUID(gpu),
    "pci": nv.nvmlDeviceGetPciInfo(gpu).busId[4:].lower(),
    "serial": nv.nvmlDeviceGetSerial(gpu),
    "driver": nv.nvmlSystemGetDriverVersion(),
    "architecture": "sm_{}{}".format(*nv.nvmlDeviceGetCudaComputeCapability(gpu)),
    "memory_total_bytes": memory.total,
    "memory_used_bytes": memory.used,
    "temperature_celsius": nv.nvmlDeviceGetTemperatureV(gpu, nv.NVML_TEMPERATURE_GPU),
    "power_watts": nv.nvmlDeviceGetPowerUsage(gpu) / 1000,
    "clock_mhz": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_SM),
    "memory_clock_mhz": nv.nvmlDeviceGetClockInfo(gpu, nv.NVML_CLOCK_MEM),
    "ecc_corrected_errors": errors,
    "remapped_rows": corrected + uncorrected,
    "remap_pending": bool(pending),
    "remap_failed": bool(failed),
    "processes": [
        {"pid": process.pid, "memory_bytes": process.usedGpuMemory, "name": None, "unavailable": {}}
        for process in nv.nvmlDeviceGetComputeRunningProcesses(gpu)
    ],
}
print(json.dumps(read))
