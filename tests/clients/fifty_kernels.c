// An OpenCL program to profile: fifty_kernels CALLS LOOPS [slow=K] [waits] [plain] [abort].
//
// It calls fifty equal kernels in turn, of which number K loops a tenth longer. With `waits` it waits
// for each. With `plain` its queue has no profiling and it asks for no event. Otherwise it reports its
// own events' total.
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { KERNELS = 50 };
#define MUST(call) ((call) ? (fprintf(stderr, "%s failed\n", #call), exit(9)) : (void)0)

static const char *option(char **words, const char *name) {
    for (; *words; words++)
        if (!strncmp(*words, name, strlen(name))) return *words + strlen(name);
    return NULL;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int count, char **words) {
    const int calls = atoi(words[1]) * KERNELS, slow = atoi(option(words, "slow=") ?: "-1"), is_plain = !!option(words + 1, "plain");
    const int waits = !!option(words + 1, "waits");
    static char source[KERNELS * 200];
    for (int i = 0; i < KERNELS; i++)
        sprintf(source + strlen(source), "kernel void k%d(global uint *x, int n) { uint v = *x; while (n--) v = v * v + 1; *x = v; }\n", i);
    cl_platform_id platform;
    cl_device_id device;
    MUST(clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    const cl_queue_properties profiling[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, is_plain ? NULL : profiling, NULL);
    cl_program program = clCreateProgramWithSource(context, 1, (const char *[]){source}, NULL, NULL);
    MUST(clBuildProgram(program, 0, NULL, "", NULL, NULL));
    // The two large buffers are never held together.
    for (int i = 0; i < 2; i++) MUST(clReleaseMemObject(clCreateBuffer(context, 0, 8 << 20, NULL, NULL)));
    cl_mem buffer = clCreateBuffer(context, 0, 4096, NULL, NULL);
    MUST(clEnqueueWriteBuffer(queue, buffer, CL_TRUE, 0, 4096, source, 0, NULL, NULL));
    cl_kernel kernels[KERNELS];
    for (int i = 0; i < KERNELS; i++) {
        char name[16];
        const int loops = atoi(words[2]) * (i == slow ? 1.1 : 1);
        sprintf(name, "k%d", i), kernels[i] = clCreateKernel(program, name, NULL);
        MUST(clSetKernelArg(kernels[i], 0, sizeof buffer, &buffer) || clSetKernelArg(kernels[i], 1, sizeof loops, &loops));
    }

    // The first round compiles, and is not timed by the clock.
    cl_event *events = calloc(calls, sizeof *events);
    double start = 0, total = 0;
    for (int i = 0; i < calls; i++) {
        if (i == KERNELS) MUST(clFinish(queue)), start = seconds();
        MUST(clEnqueueNDRangeKernel(queue, kernels[i % KERNELS], 1, NULL, (size_t[]){1}, (size_t[]){1}, 0, NULL, is_plain ? NULL : &events[i]));
        if (waits) MUST(clFinish(queue));
    }
    MUST(clFinish(queue));
    const double elapsed = seconds() - start;
    if (option(words + 1, "abort")) abort();
    for (int i = 0; i < calls && !is_plain; i++) {
        cl_ulong times[2];
        for (int end = 0; end < 2; end++) MUST(clGetEventProfilingInfo(events[i], CL_PROFILING_COMMAND_START + end, 8, &times[end], NULL));
        total += (times[1] - times[0]) / 1e9;
        MUST(clReleaseEvent(events[i]));
    }
    printf("figures {\"seconds\": %.9f, \"events\": %.9f}\n", elapsed, total);
}
