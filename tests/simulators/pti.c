// libpti_view.so.1. No package carries PTI's header, so this has its own reading of the records:
// as offsets, and not as the tracer's structures. A program tells it of its work, on the first
// simulated Intel card. Like the real one, it starts Level Zero again.
#define UNSUPPORTED 2
#include "machine.h"

#include <dlfcn.h>
#include <pthread.h>

#include "traced.h"

enum { KERNEL = 1, COPY = 8, FILL = 9, PEER_COPY = 10, RECORD_BYTES = 256, NO_CALLBACKS = 4, END_OF_BUFFER = 1, HOST = 1, DEVICE = 2 };
static const struct layout {
    int kind, name, pci, uuid, correlation, append, bytes;
} layouts[] = {
    [TRACED_UPLOAD] = {COPY, 32, 40, 56, 80, 88, 120},         [TRACED_DOWNLOAD] = {COPY, 32, 40, 56, 80, 88, 120},
    [TRACED_PEER_COPY] = {PEER_COPY, 32, 40, 72, 112, 120, 152}, [TRACED_FILL] = {FILL, 24, 32, 48, 72, 80, 112},
    [TRACED_KERNEL] = {KERNEL, 24, 64, 80, 56, 96, 248},
};

static const place card = {"intel/0"};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*request)(uint8_t **, size_t *), (*complete)(uint8_t *, size_t, size_t);
static uint64_t (*clock_of_client)(void);
static char is_enabled[16];
static uint8_t *buffer;
static size_t capacity, used;

static void deliver(void) {
    if (buffer) complete(buffer, capacity, used);
    buffer = NULL, used = 0;
}

void sim_pti_work(const struct traced *it) {
    static uint64_t last;
    const struct layout *at = &layouts[it->kind];
    char uuid[VALUE_BYTES];
    if (!is_enabled[at->kind]) return;
    pthread_mutex_lock(&lock);
    if (buffer && used + RECORD_BYTES > capacity) deliver();
    if (!buffer) request(&buffer, &capacity);
    uint8_t *record = memset(buffer + used, 0, RECORD_BYTES);
    const uint64_t now = clock_of_client(), start = now > last ? now : last, times[] = {now, start, last = start + it->nanos};
    const uint32_t head[] = {at->kind, 0, it->kind == TRACED_UPLOAD ? HOST : DEVICE, it->kind == TRACED_DOWNLOAD ? HOST : DEVICE};
    memcpy(record, head, it->kind < TRACED_FILL ? sizeof head : sizeof *head);
    memcpy(record + at->name, &it->name, sizeof it->name);
    memcpy(record + at->correlation, (uint32_t[]){it->correlation, gettid()}, 8);
    memcpy(record + at->append, times, sizeof times);
    memcpy(record + at->bytes, &it->bytes, sizeof it->bytes);
    text(&card, "pci", (char *)record + at->pci, 16), text(&card, "uuid", uuid, sizeof uuid), parse_uuid(uuid, record + at->uuid);
    used += RECORD_BYTES;
    pthread_mutex_unlock(&lock);
}

int ptiViewSetCallbacks(__typeof__(request) asks, __typeof__(complete) gives) {
    int (*start)(unsigned) = dlsym(RTLD_DEFAULT, "zeInit");
    if (start) start(0);
    return request = asks, complete = gives, 0;
}
int ptiViewSetTimestampCallback(uint64_t (*callback)(void)) { return clock_of_client = callback, 0; }
int ptiViewEnable(int kind) { return !request ? NO_CALLBACKS : gate(&card, "pti_enable") ?: (is_enabled[kind] = 1, 0); }
int ptiViewDisable(int kind) { return is_enabled[kind] = 0, 0; }
int ptiFlushAllViews(void) { return pthread_mutex_lock(&lock), deliver(), pthread_mutex_unlock(&lock); }

int ptiViewGetNextRecord(uint8_t *start, size_t valid, uint8_t **record) {
    uint8_t *next = *record ? *record + RECORD_BYTES : start;
    return next < start + valid ? (*record = next, 0) : END_OF_BUFFER;
}
