// libamdhip64.so and libhiprtc.so. What this hiprtc calls a code object is the source itself.
// A card is a gfx942, unless it has a `gfx_target_version` as in KFD.
// With amd/ignores_mask, every process gets the first GPU whatever it was pinned to.
#define UNSUPPORTED hipErrorNotSupported
#define _GNU_SOURCE
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "runtime.h"

static const place driver = {"amd"};
static int found;

// Keeps the devices that a mask names, up to its first entry that names none. ROCr also stops at
// a repeat, and at the start of several UUIDs.
static void filter(const char *mask, int is_rocr) {
    if (!mask) return;
    place kept[MOST];
    int count = 0, taken[MOST] = {0};
    for (char *entries = strdup(mask), *entry; (entry = strsep(&entries, ","));) {
        int named = *entry >= '0' && *entry <= '9' ? atoi(entry) : found;
        for (int i = 0; i < found && strncmp(entry, "GPU-", 4) == 0; i++) {
            char id[VALUE_BYTES] = "";
            text(&devices[i], "unique_id", id, sizeof id);
            if (strncmp(entry + 4, id, strlen(entry + 4)) != 0) continue;
            named = named == found ? i : is_rocr ? MOST : named;
        }
        if (named >= found || (taken[named] && is_rocr)) break;
        if (!taken[named]++) kept[count++] = devices[named];
    }
    memcpy(devices, kept, (found = count) * sizeof(place));
}

hipError_t hipInit(unsigned flags) {
    LOCKED;
    if (found) return 0;
    // As rocprofiler-register does, it ends a program that asks for a tool and lacks the SDK.
    if (getenv("ROCP_TOOL_LIBRARIES")) {
        void *sdk = dlopen(getenv("ROCPROFILER_REGISTER_LIBRARY") ?: "librocprofiler-sdk.so", RTLD_LAZY | RTLD_GLOBAL);
        sdk ? ((void (*)(void))dlsym(sdk, "sim_start_tools"))() : abort();
    }
    for (; found < count_places("amd/"); found++) name_place(&devices[found], "amd/%d", found);
    filter(exists(&driver, "ignores_mask") ? "0" : getenv("ROCR_VISIBLE_DEVICES"), 1);
    filter(getenv("HIP_VISIBLE_DEVICES") ?: getenv("CUDA_VISIBLE_DEVICES"), 0);
    return flags ? INVALID_VALUE : found ? 0 : NO_DEVICE;
}

#define VALID(device) ((device) >= 0 && (device) < found ? 0 : hipErrorInvalidDevice)

hipError_t hipSetDevice(int ordinal) { return VALID(ordinal) ?: (has_context = 1, gate(&devices[current = ordinal], "context")); }
hipError_t hipGetDevice(int *out) { return *out = current, 0; }
hipError_t hipGetDeviceCount(int *out) { return *out = found, has_context = 1, 0; }
hipError_t hipGetLastError(void) { return 0; }
hipError_t hipDeviceSynchronize(void) { return finish_all(); }

hipError_t hipDeviceGetUuid(hipUUID *out, hipDevice_t device) {
    char id[VALUE_BYTES];
    return CHECKED(VALID(device) ?: text(&devices[device], "unique_id", id, sizeof id) ?: (memcpy(out->bytes, id, 16), 0));
}

hipError_t hipDeviceGetPCIBusId(char *out, int capacity, int device) {
    unsigned long long at;
    return CHECKED(VALID(device) ?: NUMBER(&devices[device], "location", &at)
                   ?: (snprintf(out, capacity, "%04llx:%02llx:%02llx.%llx", at >> 32, at >> 8 & 255, at >> 3 & 31, at & 7), 0));
}

hipError_t hipDeviceCanAccessPeer(int *out, int device, int peer) { return *out = can_reach(device, peer), VALID(peer); }
hipError_t hipDeviceEnablePeerAccess(int peer, unsigned flags) { return enable_peer(peer, flags); }
hipError_t hipMemcpyPeerAsync(void *to, int to_device, const void *from, int from_device, size_t bytes, hipStream_t stream) {
    return copy_between((uintptr_t)to, to_device, (uintptr_t)from, from_device, bytes, stream);
}

hipError_t hipDeviceGetAttribute(int *out, hipDeviceAttribute_t name, int device) {
    return name == hipDeviceAttributeMultiprocessorCount ? (*out = 304, 0) : INVALID_VALUE;
}

hipError_t hipMemGetInfo(size_t *available, size_t *total) { return free_bytes(available, total); }
hipError_t hipMalloc(void **out, size_t bytes) { return allocate((uintptr_t *)out, bytes); }
hipError_t hipFree(void *address) { return release((uintptr_t)address, 0); }
hipError_t hipHostMalloc(void **out, size_t bytes, unsigned flags) { return *out = calloc(bytes, 1), CHECKED(0); }
hipError_t hipHostFree(void *address) { return free(address), 0; }
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char byte, size_t bytes, hipStream_t stream) { return SET_BYTES(to, byte, bytes, stream); }
hipError_t hipMemcpyHtoDAsync(hipDeviceptr_t to, void *from, size_t bytes, hipStream_t stream) { return COPY_UP(to, from, bytes, stream); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { return COPY_DOWN(to, from, bytes, stream); }

hipError_t hipDeviceGetStreamPriorityRange(int *least, int *greatest) { return *least = 1, *greatest = -1, CHECKED(0); }
hipError_t hipStreamCreateWithPriority(hipStream_t *out, unsigned flags, int priority) { return create_stream(out, flags, priority, 1, -1); }
hipError_t hipStreamGetPriority(hipStream_t stream, int *out) { return *out = ((struct stream *)stream)->priority, 0; }
hipError_t hipStreamSynchronize(hipStream_t stream) { return finish(stream); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned flags) { return flags ? INVALID_VALUE : FOLLOW_EVENT(stream, event); }
hipError_t hipStreamDestroy(hipStream_t stream) { return finish(stream); }

hipError_t hipEventCreateWithFlags(hipEvent_t *out, unsigned flags) { return create_event(out, flags); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return record(event, stream); }
hipError_t hipEventSynchronize(hipEvent_t event) { return wait_for_event(event); }
hipError_t hipEventElapsedTime(float *out, hipEvent_t from, hipEvent_t to) { return elapsed(out, from, to); }
hipError_t hipEventDestroy(hipEvent_t event) { return destroy_event(event); }

hipError_t hipMemGetAddressRange(hipDeviceptr_t *base, size_t *bytes, hipDeviceptr_t address) { return find_range((uintptr_t *)base, bytes, (uintptr_t)address); }
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t *out, void *base) { return export_memory(out, (uintptr_t)base); }
hipError_t hipIpcOpenMemHandle(void **out, hipIpcMemHandle_t handle, unsigned flags) {
    return flags == hipIpcMemLazyEnablePeerAccess ? import_memory((uintptr_t *)out, &handle) : INVALID_VALUE;
}
hipError_t hipIpcCloseMemHandle(void *base) { return release((uintptr_t)base, 1); }
hipError_t hipIpcGetEventHandle(hipIpcEventHandle_t *out, hipEvent_t event) { return export_event(out, event); }
hipError_t hipIpcOpenEventHandle(hipEvent_t *out, hipIpcEventHandle_t handle) { return import_event(out, &handle); }

static void architecture_of_card(char out[16]) {
    unsigned version = 90402;
    (void)NUMBER(&card, "gfx_target_version", &version);
    snprintf(out, 16, "gfx%u%x%x", version / 10000, version / 100 % 100, version % 100);
}
static int loads_cuda_version(int version) { return !version; }

hipError_t hipModuleLoadData(hipModule_t *out, const void *image) { return load_module(out, image); }
hipError_t hipModuleGetFunction(hipFunction_t *out, hipModule_t module, const char *name) { return find_function(out, module, name); }
hipError_t hipModuleUnload(hipModule_t module) { return 0; }
hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned x, unsigned y, unsigned z, unsigned w, unsigned h, unsigned d,
                                 unsigned shared, hipStream_t stream, void **arguments, void **extra) {
    return launch_kernel(function, (unsigned[]){x, y, z, w, h, d}, shared, 1, stream, arguments);
}

int hiprtcCreateProgram(char **out, const char *source, const char *name, int headers, const char **texts, const char **names) {
    return *out = strdup(source), 0;
}
int hiprtcCompileProgram(char *program, int count, const char **options) { return 0; }
int hiprtcGetCodeSize(char *program, size_t *out) { return *out = strlen(program) + 1, 0; }
int hiprtcGetCode(char *program, char *out) { return strcpy(out, program), 0; }
int hiprtcDestroyProgram(char **program) { return free(*program), 0; }
