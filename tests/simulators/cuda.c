// libcuda.so.1. nvidia/order lists the cards as CUDA numbers them, if that is not as NVML does.
// With nvidia/ignores_mask, every process gets the first card whatever it was pinned to.
#define UNSUPPORTED CUDA_ERROR_NOT_SUPPORTED
#define _GNU_SOURCE
#include <ctype.h>
#include <cuda.h>

#include "runtime.h"

static const place driver = {"nvidia"};
// The card that each device is, or is part of.
static place cards[MOST];
static int count = -1;

CUresult cuInit(unsigned flags) {
    LOCKED;
    if (count > 0) return flags ? INVALID_VALUE : gate(&driver, "cuda_init");
    close(open_in(&driver, "cuda_was_started", O_WRONLY | O_CREAT));
    const char *injection = getenv("CUDA_INJECTION64_PATH");
    void *tool = injection ? dlopen(injection, RTLD_NOW) : NULL;
    if (tool) ((int (*)(void))dlsym(tool, "InitializeInjection"))();
    const char *mask = exists(&driver, "ignores_mask") ? NULL : getenv("CUDA_VISIBLE_DEVICES");
    long long order[16];
    const int ordered = numbers(&driver, "order", order, 16) == 0;
    count = 0;
    char *entries = mask ? strdup(mask) : NULL;
    do {
        const char *entry = strsep(&entries, ",");
        const int before = count;
        for (unsigned i = 0; i < count_places("nvidia/"); i++)
            for (int slot = -1; slot < (mask ? 7 : 0); slot++) {
                char uuid[VALUE_BYTES] = "";
                name_place(&cards[count], "nvidia/%d", ordered ? (int)order[i] : (int)i);
                name_place(&devices[count], slot < 0 ? "%s" : "%s/mig%d", cards[count].path, slot);
                const int is_there = file_text(&devices[count], "uuid", uuid, sizeof uuid, 1) == 0;
                // A number stands for a card's first instance, if it has any.
                if (mask && isdigit(*entry)) count += atoi(entry) == i && slot == exists(&cards[count], "mig0") - 1;
                else count += !mask || (is_there && *entry && strncmp(uuid, entry, strlen(entry)) == 0);
            }
        if (mask && count != before + 1) count = before, entries = NULL;
        for (int earlier = 0; count > before && earlier < before; earlier++)
            if (strcmp(devices[earlier].path, devices[before].path) == 0) return count = 0, CUDA_ERROR_INVALID_DEVICE;
    } while (entries);
    return flags ? INVALID_VALUE : gate(&driver, "cuda_init") ?: count ? 0 : NO_DEVICE;
}

#define VALID(device) (count < 0 ? CUDA_ERROR_NOT_INITIALIZED : (device) < 0 || (device) >= count ? CUDA_ERROR_INVALID_DEVICE : 0)

CUresult cuDriverGetVersion(int *out) { return *out = 13000, (void)NUMBER(&driver, "cuda_version", out), 0; }
CUresult cuDeviceGetCount(int *out) { return *out = count, VALID(0); }
CUresult cuDeviceGet(CUdevice *out, int ordinal) { return *out = ordinal, VALID(ordinal); }
CUresult cuDeviceGetName(char *out, int capacity, CUdevice device) { return VALID(device) ?: text(&devices[device], "name", out, capacity); }
CUresult cuDeviceGetPCIBusId(char *out, int capacity, CUdevice device) { return VALID(device) ?: text(&cards[device], "pci", out, capacity); }

CUresult cuDeviceGetUuid_v2(CUuuid *out, CUdevice device) {
    char uuid[VALUE_BYTES];
    return VALID(device) ?: text(&devices[device], "uuid", uuid, sizeof uuid) ?: (parse_uuid(uuid + 4, (uint8_t *)out->bytes), 0);
}

CUresult cuDeviceGetAttribute(int *out, CUdevice_attribute name, CUdevice device) {
    long long capability[2];
    const int status = VALID(device) ?: numbers(&cards[device], "capability", capability, 2);
    if (status) return status;
    switch (name) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return *out = 132, (void)NUMBER(&card, "compute_units", out), 0;
    case CU_DEVICE_ATTRIBUTE_TCC_DRIVER: return *out = 0, (void)NUMBER(&cards[device], "tcc", out), 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return *out = capability[0], 0;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return *out = capability[1], 0;
    default: return INVALID_VALUE;
    }
}

static int retained[MOST];
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *is_active) { return VALID(device) ?: (*is_active = retained[device] > 0, 0); }
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) { return VALID(device) ?: retained[device]-- ? 0 : INVALID_CONTEXT; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *out, CUdevice device) {
    return VALID(device) ?: (*out = (CUcontext)&devices[device], retained[device]++, gate(&devices[device], "context"));
}
#define DEVICE_OF(context) ((place *)(context) - devices)
CUresult cuCtxSetCurrent(CUcontext context) {
    has_context = (uintptr_t)context - (uintptr_t)devices < sizeof devices;
    return current = has_context ? DEVICE_OF(context) : 0, has_context || !context ? 0 : INVALID_CONTEXT;
}
CUresult cuCtxGetCurrent(CUcontext *out) { return *out = has_context ? (CUcontext)&devices[current] : NULL, 0; }
static __thread CUcontext below;
CUresult cuCtxPushCurrent_v2(CUcontext context) { return cuCtxGetCurrent(&below) ?: cuCtxSetCurrent(context); }
CUresult cuCtxPopCurrent_v2(CUcontext *out) { return cuCtxGetCurrent(out) ?: cuCtxSetCurrent(below); }
CUresult cuCtxSynchronize(void) { return finish_all(); }

CUresult cuDeviceCanAccessPeer(int *out, CUdevice device, CUdevice peer) { return *out = can_reach(device, peer), VALID(peer); }
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) { return enable_peer(DEVICE_OF(peer), flags); }
CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes, CUstream stream) {
    return copy_between(to, DEVICE_OF(to_context), from, DEVICE_OF(from_context), bytes, stream);
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) { return free_bytes(available, total); }
CUresult cuMemAlloc_v2(CUdeviceptr *out, size_t bytes) { return allocate((uintptr_t *)out, bytes); }
CUresult cuMemFree_v2(CUdeviceptr address) { return release(address, 0); }
CUresult cuMemHostAlloc(void **out, size_t bytes, unsigned flags) { return *out = calloc(bytes, 1), CHECKED(0); }
CUresult cuMemFreeHost(void *address) { return free(address), 0; }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t bytes, CUstream stream) { return SET_BYTES(to, byte, bytes, stream); }
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { return COPY_UP(to, from, bytes, stream); }
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) { return COPY_DOWN(to, from, bytes, stream); }

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) { return *least = 0, *greatest = -5, CHECKED(0); }
CUresult cuStreamCreateWithPriority(CUstream *out, unsigned flags, int priority) { return create_stream(out, flags, priority, 0, -5); }
CUresult cuStreamGetPriority(CUstream stream, int *out) { return *out = ((struct stream *)stream)->priority, 0; }
CUresult cuStreamSynchronize(CUstream stream) { return finish(stream); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) { return flags ? INVALID_VALUE : FOLLOW_EVENT(stream, event); }
CUresult cuStreamDestroy_v2(CUstream stream) { return finish(stream); }

CUresult cuEventCreate(CUevent *out, unsigned flags) { return create_event(out, flags); }
CUresult cuEventRecord(CUevent event, CUstream stream) { return record(event, stream); }
CUresult cuEventSynchronize(CUevent event) { return wait_for_event(event); }
CUresult cuEventDestroy_v2(CUevent event) { return destroy_event(event); }
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *out, CUevent from, CUevent to) { return elapsed(out, from, to); }

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address) { return find_range((uintptr_t *)base, bytes, address); }
CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr base) { return export_memory(out, base); }
CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *out, CUipcMemHandle handle, unsigned flags) {
    return flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS ? import_memory((uintptr_t *)out, &handle) : INVALID_VALUE;
}
CUresult cuIpcCloseMemHandle(CUdeviceptr base) { return release(base, 1); }
CUresult cuIpcGetEventHandle(CUipcEventHandle *out, CUevent event) { return export_event(out, event); }
CUresult cuIpcOpenEventHandle(CUevent *out, CUipcEventHandle handle) { return import_event(out, &handle); }

static int capability(void) {
    long long parts[2];
    numbers(&cards[current], "capability", parts, 2);
    return 10 * parts[0] + parts[1];
}
static void architecture_of_card(char out[16]) { snprintf(out, 16, "sm_%d", capability()); }
static int loads_cuda_version(int version) {
    int own;
    return cuDriverGetVersion(&own), version && version <= own;
}

CUresult cuModuleLoadData(CUmodule *out, const void *image) {
    return is_elf(image) || strstr(image, ".target sm_52") ? load_module(out, image) : CUDA_ERROR_INVALID_PTX;
}
CUresult cuModuleGetFunction(CUfunction *out, CUmodule module, const char *name) { return find_function(out, module, name); }
CUresult cuModuleUnload(CUmodule module) { return 0; }
CUresult cuLaunchKernel(CUfunction function, unsigned x, unsigned y, unsigned z, unsigned w, unsigned h, unsigned d, unsigned shared,
                        CUstream stream, void **arguments, void **extra) {
    return launch_kernel(function, (unsigned[]){x, y, z, w, h, d}, shared, 1, stream, arguments);
}

// It leaves the cluster's three sides in `cluster`, as digits.
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments, void **extra) {
    const unsigned sizes[] = {config->gridDimX, config->gridDimY, config->gridDimZ, config->blockDimX, config->blockDimY, config->blockDimZ};
    if (config->numAttrs != 1 || config->attrs->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION || (uintptr_t)config->attrs % 8) return INVALID_VALUE;
    const unsigned x = config->attrs->value.clusterDim.x, y = config->attrs->value.clusterDim.y, z = config->attrs->value.clusterDim.z;
    if (capability() < 90 || !x || !y || !z || x * y * z > 8 || sizes[0] % x || sizes[1] % y || sizes[2] % z) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
    leave_note("cluster", 100 * x + 10 * y + z);
    return launch_kernel(function, sizes, config->sharedMemBytes, x * y * z, config->hStream, arguments);
}

CUresult cuFuncSetCacheConfig(CUfunction function, CUfunc_cache config) { return CHECKED(config > CU_FUNC_CACHE_PREFER_EQUAL ? INVALID_VALUE : 0); }
CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute name, int value) {
    struct matrix_kernel *it = (struct matrix_kernel *)function;
    if (it->kernel.run || name != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || (unsigned)value > most_shared_bytes()) return INVALID_VALUE;
    return CHECKED((it->allowed_shared_bytes = value, 0));
}

// The header's requirements, for matrices without interleaving. Our kernels need zeros past the edges.
CUresult cuTensorMapEncodeTiled(CUtensorMap *out, CUtensorMapDataType type, cuuint32_t rank, void *address, const cuuint64_t *sides,
                                const cuuint64_t *strides, const cuuint32_t *box, const cuuint32_t *steps, CUtensorMapInterleave interleave,
                                CUtensorMapSwizzle swizzle, CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
    static const unsigned widths[] = {
        [CU_TENSOR_MAP_DATA_TYPE_UINT8] = 1,  [CU_TENSOR_MAP_DATA_TYPE_UINT16] = 2, [CU_TENSOR_MAP_DATA_TYPE_FLOAT16] = 2, [CU_TENSOR_MAP_DATA_TYPE_BFLOAT16] = 2,
        [CU_TENSOR_MAP_DATA_TYPE_UINT32] = 4, [CU_TENSOR_MAP_DATA_TYPE_INT32] = 4,  [CU_TENSOR_MAP_DATA_TYPE_FLOAT32] = 4,
    };
    if (capability() < 90) return UNSUPPORTED;
    const unsigned width = type < sizeof widths / sizeof *widths ? widths[type] : 0;
    if (!width || rank != 2 || (uintptr_t)out % 64 || (uintptr_t)address % 16) return INVALID_VALUE;
    for (int i = 0; i < 2; i++)
        if (!sides[i] || sides[i] > 1ull << 31 || !box[i] || box[i] > 256 || steps[i] != 1) return INVALID_VALUE;
    if (strides[0] % 16 || strides[0] >= 1ull << 40 || strides[0] < sides[0] * width || box[0] * width % 16) return INVALID_VALUE;
    if (swizzle > CU_TENSOR_MAP_SWIZZLE_128B || (swizzle && box[0] * width > 16u << swizzle)) return INVALID_VALUE;
    if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE || promotion > CU_TENSOR_MAP_L2_PROMOTION_L2_256B || fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
        return INVALID_VALUE;
    const int is_large = !loads_cuda_version(13020) || (sides[1] - 1) * strides[0] + (sides[0] - 1) * width + 1 >= LARGE_TENSOR_BYTES;
    const struct tensor_map map = {(uintptr_t)address, is_large ? LARGE_TENSOR : 0, sides[0], sides[1], strides[0], {type, box[1], box[0], swizzle}};
    return CHECKED((memcpy(out, &map, sizeof map), 0));
}
