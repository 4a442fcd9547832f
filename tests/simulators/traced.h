// What a simulated tracing library hears from a simulated runtime.
#pragma once
#include <stddef.h>
#include <stdint.h>

struct traced {
    enum { TRACED_UPLOAD, TRACED_DOWNLOAD, TRACED_PEER_COPY, TRACED_FILL, TRACED_KERNEL, TRACED_ALLOCATION, TRACED_RELEASE } kind;
    // The device's number in the runtime, and its folder.
    int device;
    const char *folder, *name;
    uintptr_t stream, address;
    size_t bytes;
    uint32_t correlation;
    uint64_t nanos;
};

typedef void tracing_hook(const struct traced *);
// The first is called as work is queued, and the second once it has been done. Null ends the tracing.
void sim_trace(tracing_hook *queued, tracing_hook *done);

#define HEAR_FROM(runtime, queued, done) ((__typeof__(&sim_trace))dlsym(dlopen(runtime, RTLD_LAZY | RTLD_NOLOAD), "sim_trace"))(queued, done)
