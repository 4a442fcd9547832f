// What HIP on Windows adds to the simulated one. Only ROCm 6 and later declare it.
#define UNSUPPORTED hipErrorNotSupported
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "../simulators/machine.h"

// No mask is set when it is asked.
hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600 *out, int device) {
    place card;
    name_place(&card, "amd/%d", device);
    *out = (hipDeviceProp_tR0600){.integrated = exists(&card, "integrated")};
    return text(&card, "name", out->name, sizeof out->name) ?: text(&card, "target", out->gcnArchName, sizeof out->gcnArchName)
        ?: NUMBER(&card, "memory", &out->totalGlobalMem);
}
