// libcupti.so.13, over the simulated CUDA. It writes the header's newest records. As the real one
// does, it has room for one subscriber, and a flush that is not forced holds back a buffer that has
// unfinished work. With nvidia/cupti_drops N, it drops the first N kernels' records.
#define UNSUPPORTED CUPTI_ERROR_NOT_SUPPORTED
#define _GNU_SOURCE
#include <cupti.h>
#include <dlfcn.h>
#include <pthread.h>

#include "machine.h"
#include "traced.h"

static const place driver = {"nvidia"};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_CallbackFunc subscriber;
static CUpti_TimestampCallbackFunc clock_of_client;
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static char is_enabled[CUPTI_ACTIVITY_KIND_COUNT], is_heard[CUPTI_DRIVER_TRACE_CBID_SIZE];
static uint8_t *buffer;
static size_t capacity, used, dropped, unfinished;

#define CALL(name) {CUPTI_DRIVER_TRACE_CBID_##name, #name}
static const struct {
    CUpti_CallbackId id;
    const char *name;
} calls[] = {CALL(cuMemcpyHtoDAsync_v2), CALL(cuMemcpyDtoHAsync_v2), CALL(cuMemcpyPeerAsync), CALL(cuMemsetD8Async), CALL(cuLaunchKernel),
             CALL(cuMemAlloc_v2)};

static size_t size_of(CUpti_ActivityKind kind) {
    switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(CUpti_ActivityKernel13);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(CUpti_ActivityMemcpy7);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(CUpti_ActivityMemcpyPtoP5);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(CUpti_ActivityMemset5);
    default: return sizeof(CUpti_ActivityMemory4);
    }
}

static void deliver(void) {
    if (buffer) complete(NULL, 0, buffer, capacity, used);
    buffer = NULL, used = 0;
}

static void put(const void *record) {
    const CUpti_ActivityKind kind = ((const CUpti_Activity *)record)->kind;
    size_t most_records;
    if (!is_enabled[kind]) return;
    if (buffer && used + size_of(kind) > capacity) deliver();
    if (!buffer) request(&buffer, &capacity, &most_records);
    if ((uintptr_t)buffer % 8) abort();
    memcpy(buffer + used, record, size_of(kind)), used += size_of(kind);
}

static void on_queued(const struct traced *it) {
    CUresult status = CUDA_SUCCESS;
    CUpti_CallbackData data = {CUPTI_API_ENTER, calls[it->kind].name, .correlationId = it->correlation};
    __atomic_fetch_add(&unfinished, 1, __ATOMIC_RELAXED);
    if (!subscriber || !is_heard[calls[it->kind].id]) return;
    subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, calls[it->kind].id, &data);
    data.callbackSite = CUPTI_API_EXIT, data.functionReturnValue = &status;
    subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, calls[it->kind].id, &data);
}

static void on_done(const struct traced *it) {
    static uint64_t last;
    static long long kernels;
    long long to_drop = 0;
    pthread_mutex_lock(&lock);
    const uint64_t now = clock_of_client(), start = now > last ? now : last, end = last = start + it->nanos;
#define TIMED .start = start, .end = end, .deviceId = it->device, .streamId = it->stream >> 4, .correlationId = it->correlation
    if (it->kind <= TRACED_KERNEL) __atomic_fetch_sub(&unfinished, unfinished > 0, __ATOMIC_RELAXED);
    switch (it->kind) {
    case TRACED_KERNEL:
        (void)NUMBER(&driver, "cupti_drops", &to_drop);
        if (kernels++ < to_drop) dropped++;
        else put(&(CUpti_ActivityKernel13){CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, TIMED, .name = it->name});
        break;
    case TRACED_UPLOAD:
    case TRACED_DOWNLOAD:
        put(&(CUpti_ActivityMemcpy7){CUPTI_ACTIVITY_KIND_MEMCPY, TIMED, .bytes = it->bytes,
                                     .copyKind = it->kind == TRACED_UPLOAD ? CUPTI_ACTIVITY_MEMCPY_KIND_HTOD : CUPTI_ACTIVITY_MEMCPY_KIND_DTOH});
        break;
    case TRACED_PEER_COPY: put(&(CUpti_ActivityMemcpyPtoP5){CUPTI_ACTIVITY_KIND_MEMCPY2, TIMED, .bytes = it->bytes}); break;
    case TRACED_FILL: put(&(CUpti_ActivityMemset5){CUPTI_ACTIVITY_KIND_MEMSET, TIMED, .bytes = it->bytes}); break;
    default:
        put(&(CUpti_ActivityMemory4){CUPTI_ACTIVITY_KIND_MEMORY2, .memoryKind = CUPTI_ACTIVITY_MEMORY_KIND_DEVICE, .address = it->address,
                                     .bytes = it->bytes, .timestamp = start, .deviceId = it->device,
                                     .memoryOperationType = it->kind == TRACED_ALLOCATION ? CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_ALLOCATION
                                                                                          : CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE});
    }
    pthread_mutex_unlock(&lock);
}

CUptiResult cuptiGetResultString(CUptiResult status, const char **out) {
    return *out = status == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED" : "CUPTI_ERROR", 0;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *out, CUpti_CallbackFunc callback, void *data) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    return gate(&driver, "cupti_subscribe") ?: (subscriber = callback, *out = (CUpti_SubscriberHandle)&subscriber, 0);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    if (handle != (CUpti_SubscriberHandle)&subscriber) return CUPTI_ERROR_INVALID_PARAMETER;
    return subscriber = NULL, memset(is_heard, 0, sizeof is_heard), 0;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **out) {
    for (size_t i = 0; i < sizeof calls / sizeof *calls && domain == CUPTI_CB_DOMAIN_DRIVER_API; i++)
        if (calls[i].id == id) return *out = calls[i].name, 0;
    return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (handle != (CUpti_SubscriberHandle)&subscriber || id >= sizeof is_heard) return CUPTI_ERROR_INVALID_PARAMETER;
    return is_heard[id] = enable, 0;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) { return clock_of_client = callback, 0; }
CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc asks, CUpti_BuffersCallbackCompleteFunc gives) {
    return request = asks, complete = gives, 0;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    // That kind makes kernels run one at a time.
    if (!request || !clock_of_client || kind == CUPTI_ACTIVITY_KIND_KERNEL) return CUPTI_ERROR_NOT_COMPATIBLE;
    return HEAR_FROM("libcuda.so.1", on_queued, on_done), is_enabled[kind] = 1, 0;
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_enabled[kind] = 0, 0; }

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    pthread_mutex_lock(&lock);
    if (flags == CUPTI_ACTIVITY_FLAG_FLUSH_FORCED || !unfinished) deliver();
    return pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *start, size_t valid, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : start;
    return next < start + valid ? (*record = (CUpti_Activity *)next, 0) : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t stream, size_t *out) { return *out = dropped, dropped = 0, 0; }
