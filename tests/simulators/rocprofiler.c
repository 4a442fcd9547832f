// librocprofiler-sdk.so.1, over the simulated HIP. As the real one does, it takes services only while
// a tool initialises, and names kernels only through the callbacks of their code objects.
// amd/sdk_version is what it tells tools.
#define UNSUPPORTED ROCPROFILER_STATUS_ERROR
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

#include "rocprofiler_headers.h"

#include "machine.h"
#include "traced.h"

enum { HOST = 7, FIRST_GPU = 100, MOST_RECORDS = 64 };
static const place driver = {"amd"};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static rocprofiler_tool_configure_result_t *tool;
static rocprofiler_buffer_tracing_cb_t deliver;
static rocprofiler_callback_tracing_cb_t callbacks[ROCPROFILER_CALLBACK_TRACING_LAST];
static char is_buffered[ROCPROFILER_BUFFER_TRACING_LAST];
static int is_initializing, count;
static rocprofiler_record_header_t headers[MOST_RECORDS];
static union {
    rocprofiler_buffer_tracing_kernel_dispatch_record_t kernel;
    rocprofiler_buffer_tracing_memory_copy_record_t copy;
} records[MOST_RECORDS];

#define UNLOCKED(work) (is_initializing ? (work), 0 : ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED)

static void flush(void) {
    rocprofiler_record_header_t *listed[MOST_RECORDS];
    for (int i = 0; i < count; i++) listed[i] = &headers[i];
    if (count) deliver((rocprofiler_context_id_t){1}, (rocprofiler_buffer_id_t){1}, listed, count, NULL, 0);
    count = 0;
}

static void call_back(rocprofiler_callback_tracing_kind_t kind, int operation, uint64_t correlation, void *payload) {
    rocprofiler_callback_tracing_record_t record = {{1}, gettid(), {correlation}, kind, operation, ROCPROFILER_CALLBACK_PHASE_ENTER, payload};
    rocprofiler_user_data_t data;
    if (!callbacks[kind]) return;
    callbacks[kind](record, &data, NULL);
    record.phase = ROCPROFILER_CALLBACK_PHASE_EXIT;
    if (kind != ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT) callbacks[kind](record, &data, NULL);
}

static rocprofiler_memory_copy_operation_t direction(const struct traced *it) {
    return (rocprofiler_memory_copy_operation_t[]){ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE, ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST,
                                                   ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE}[it->kind];
}

// HIP fills memory with a kernel.
static const char *kernel_of(const struct traced *it) { return it->kind == TRACED_FILL ? "__amd_rocclr_fillBufferAligned" : it->name; }

static void on_queued(const struct traced *it) {
    if (it->kind < TRACED_FILL) return call_back(ROCPROFILER_CALLBACK_TRACING_MEMORY_COPY, direction(it), it->correlation, NULL);
    char symbol[VALUE_BYTES];
    snprintf(symbol, sizeof symbol, "%s.kd", kernel_of(it));
    rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t loaded = {sizeof loaded, (uintptr_t)kernel_of(it), .kernel_name = symbol};
    call_back(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, 0, &loaded);
    call_back(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, it->correlation, NULL);
}

static void on_done(const struct traced *it) {
    static uint64_t last;
    const rocprofiler_buffer_tracing_kind_t kind = it->kind < TRACED_FILL ? ROCPROFILER_BUFFER_TRACING_MEMORY_COPY : ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH;
    if (it->kind > TRACED_KERNEL || !is_buffered[kind]) return;
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    pthread_mutex_lock(&lock);
    const uint64_t now = time.tv_sec * 1000000000ull + time.tv_nsec, start = now > last ? now : last, end = last = start + it->nanos;
    const rocprofiler_agent_id_t gpu = {FIRST_GPU + atoi(it->folder + strlen("amd/"))}, host = {HOST}, peer = {gpu.handle ^ 1};
    if (it->kind < TRACED_FILL)
        records[count].copy = (rocprofiler_buffer_tracing_memory_copy_record_t){
            sizeof records->copy, kind, direction(it), {it->correlation}, 0, start, end,
            it->kind == TRACED_UPLOAD ? gpu : it->kind == TRACED_DOWNLOAD ? host : peer, it->kind == TRACED_UPLOAD ? host : gpu, it->bytes};
    else
        records[count].kernel = (rocprofiler_buffer_tracing_kernel_dispatch_record_t){
            sizeof records->kernel, kind, ROCPROFILER_KERNEL_DISPATCH_COMPLETE, {it->correlation}, 0, start, end,
            {sizeof records->kernel.dispatch_info, gpu, {it->stream}, (uintptr_t)kernel_of(it)}};
    headers[count] = (rocprofiler_record_header_t){.category = ROCPROFILER_BUFFER_CATEGORY_TRACING, .kind = kind, .payload = &records[count]};
    if (++count == MOST_RECORDS) flush();
    pthread_mutex_unlock(&lock);
}

static void finalize(void) { tool->finalize(tool->tool_data); }

void sim_start_tools(void) {
    unsigned version = ROCPROFILER_VERSION;
    (void)NUMBER(&driver, "sdk_version", &version);
    rocprofiler_client_id_t client = {sizeof client};
    const rocprofiler_configure_func_t configure = dlsym(dlopen(getenv("ROCP_TOOL_LIBRARIES"), RTLD_LAZY), "rocprofiler_configure");
    if (!(tool = configure(version, ROCPROFILER_VERSION_STRING, 0, &client))) return;
    if (tool->size != sizeof *tool) abort();
    atexit(finalize);
    is_initializing = 1, tool->initialize(NULL, tool->tool_data), is_initializing = 0;
}

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version, rocprofiler_query_available_agents_cb_t callback,
                                                        size_t size, void *data) {
    static rocprofiler_agent_v0_t agents[129] = {{sizeof *agents, {HOST}, ROCPROFILER_AGENT_TYPE_CPU}};
    const void *listed[129] = {agents};
    const unsigned gpus = count_places("amd/");
    for (unsigned i = 0; i < gpus; i++) {
        place at;
        unsigned long location = 0;
        (void)NUMBER(name_place(&at, "amd/%u", i), "location", &location);
        agents[i + 1] = (rocprofiler_agent_v0_t){sizeof *agents, {FIRST_GPU + i}, ROCPROFILER_AGENT_TYPE_GPU, .location_id = location, .domain = location >> 32};
        listed[i + 1] = &agents[i + 1];
    }
    if (version != ROCPROFILER_AGENT_INFO_VERSION_0 || size > sizeof *agents) return ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI;
    return callback(version, listed, gpus + 1, data);
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *out) { return UNLOCKED(out->handle = 1); }
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t context) {
    return context.handle == 1 ? HEAR_FROM("libamdhip64.so.7", on_queued, on_done), 0 : ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND;
}

rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t context, size_t size, size_t watermark, rocprofiler_buffer_policy_t policy,
                                               rocprofiler_buffer_tracing_cb_t callback, void *data, rocprofiler_buffer_id_t *out) {
    return watermark > size ? ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT : UNLOCKED((deliver = callback, out->handle = 1));
}

rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer) {
    return pthread_mutex_lock(&lock), flush(), pthread_mutex_unlock(&lock);
}

rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t context, rocprofiler_buffer_tracing_kind_t kind,
                                                                  const rocprofiler_tracing_operation_t *operations, size_t count,
                                                                  rocprofiler_buffer_id_t buffer) {
    return buffer.handle == 1 ? UNLOCKED(is_buffered[kind] = 1) : ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND;
}

rocprofiler_status_t rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t context, rocprofiler_callback_tracing_kind_t kind,
                                                                    const rocprofiler_tracing_operation_t *operations, size_t count,
                                                                    rocprofiler_callback_tracing_cb_t callback, void *data) {
    return UNLOCKED(callbacks[kind] = callback);
}
