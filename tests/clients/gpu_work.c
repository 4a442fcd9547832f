// A program to profile, on a simulated CUDA (-DCUDA), HIP (-DHIP) or Level Zero. Its arguments are
// its steps: tick N, copy, wait, nap, fork, _exit, abort. Each kernel seems to take 10 µs.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BYTES = 1 << 20 };
#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(9)) : (void)0)

#if defined(CUDA)
#include <cuda.h>
static CUstream stream;
static CUfunction kernel;
static CUdeviceptr memory;
static void start(void) {
    CUcontext context;
    CUmodule module;
    MUST(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) || cuStreamCreateWithPriority(&stream, 1, 0));
    MUST(cuModuleLoadData(&module, ".target sm_52 .entry tick") || cuModuleGetFunction(&kernel, module, "tick") || cuMemAlloc(&memory, BYTES));
}
static void tick(void **arguments) { MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL)); }
static void copy(char *host) {
    MUST(cuMemcpyHtoDAsync(memory, host, BYTES, stream) || cuMemcpyDtoHAsync(host, memory, BYTES / 2, stream) || cuMemsetD8Async(memory, 0, 64, stream));
}
static void finish(void) { MUST(cuStreamSynchronize(stream)); }

#elif defined(HIP)
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
static hipStream_t stream;
static hipFunction_t kernel;
static void *memory;
static void start(void) {
    hipModule_t module;
    MUST(hipInit(0) || hipSetDevice(0) || hipStreamCreateWithPriority(&stream, 1, 0));
    MUST(hipModuleLoadData(&module, "\ntick(") || hipModuleGetFunction(&kernel, module, "tick") || hipMalloc(&memory, BYTES));
}
static void tick(void **arguments) { MUST(hipModuleLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, NULL)); }
static void copy(char *host) {
    MUST(hipMemcpyHtoDAsync(memory, host, BYTES, stream) || hipMemcpyDtoHAsync(host, memory, BYTES / 2, stream) || hipMemsetD8Async(memory, 0, 64, stream));
}
static void finish(void) { MUST(hipStreamSynchronize(stream)); }

#else
#include <level_zero/ze_api.h>

#include "../simulators/traced.h"
void sim_pti_work(const struct traced *);
static uintptr_t memory;
static void start(void) { MUST(zeInit(0)); }
static void work(int kind, const char *name, size_t bytes) {
    static uint32_t count;
    sim_pti_work(&(struct traced){kind, .name = name, .bytes = bytes, .correlation = ++count, .nanos = 10000});
}
static void tick(void **arguments) { work(TRACED_KERNEL, "tick", 0); }
static void copy(char *host) { work(TRACED_UPLOAD, "M2D", BYTES), work(TRACED_DOWNLOAD, "D2M", BYTES / 2), work(TRACED_FILL, "D", 64); }
static void finish(void) {}
#endif

int main(int count, char **steps) {
    static char host[BYTES];
    start();
    for (char **step = steps + 1; *step; step++) {
        if (!strcmp(*step, "tick"))
            for (int left = atoi(*++step); left; left--) tick((void *[]){&memory});
        if (!strcmp(*step, "copy")) copy(host);
        if (!strcmp(*step, "wait")) finish();
        if (!strcmp(*step, "nap")) sleep(1);
        if (!strcmp(*step, "fork")) fork() ? (void)wait(NULL) : exit(0);
        if (!strcmp(*step, "_exit")) _exit(0);
        if (!strcmp(*step, "abort")) abort();
    }
}
