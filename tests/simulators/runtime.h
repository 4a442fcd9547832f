// What the simulated CUDA and HIP share, statuses included. It is strict: addresses are not the
// host's, freed memory is an error, and no work is done until something waits for it.
//
// These files of a card cause faults. N counts the products of the library and of the matrix
// kernels in one process. matrix_kernels.h has more.
//   flip_at N, flip_from N   one bit of that product, or of all from then on, is wrong, and then
//                            also the portable kernel's
//   hang_at N, vanish_at N   that product never ends, or the device is lost in it, after the gate `vanishing`
//   error_at N STATUS        the device is lost in that product, with this status
//   watchdog FLOPS           a product of more operations is ended by the driver's watchdog
//   wrong_library            one bit of each of the library's products is wrong
//   faulting_library         the library's kernels make an illegal access
//   blas_product             as a gate, before the library queues any product
//   grants BYTES             allocations fail beyond this total
//   instant                  events are a nanosecond apart
//   fastest RANK             this algorithm is the quickest
//   microseconds TIME        every product seems to take this long
//   ecc_at N                 that product raises the count of uncorrectable errors
//   bad_upload N, bad_download N, bad_peer_copy N   one bit of that large copy is wrong
//   idle KERNEL N            that launch of `triad`, `tick` or `digest` does nothing
//   no_peers                 the card cannot reach another's memory, nor another its own
// links.h has those of its links.
// A worker leaves its affinity in `affinity`, the most products it had queued in `deepest`, and the
// urgency of the stream of its last copy to the host in `copy_priority` if that file exists.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include "library_kernel.h"
#include "machine.h"
#include "product.h"
#include "traced.h"

enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_READY = 600 };
enum { ILLEGAL_ADDRESS = 700, LAUNCH_TIMEOUT = 702, LAUNCH_FAILED = 719 };

// The devices that the process sees, and the thread's current one.
enum { MOST = 128 };
static place devices[MOST];
static __thread int has_context, current;
#define card (devices[current])
// Once a device has faulted, every call says so.
static int fault;
#define CHECKED(work) (has_context ? fault ?: (work) : INVALID_CONTEXT)

static pthread_mutex_t everything = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static void unlock(int *unused) { pthread_mutex_unlock(&everything); }
#define LOCKED __attribute__((cleanup(unlock))) int locked_ = pthread_mutex_lock(&everything)

static tracing_hook *on_queued, *on_done;
void sim_trace(tracing_hook *queued, tracing_hook *done) { on_queued = queued, on_done = done; }

static struct allocation {
    uintptr_t address;
    size_t bytes;
    char *host;
    struct allocation *next;
    int device, file, is_imported;
    char ticket[64];
} *allocations;
static size_t allocated;
size_t sim_allocated(void) { return allocated; }

static void *resolve(uintptr_t address, size_t bytes) {
    for (struct allocation *it = allocations; it; it = it->next)
        if (address >= it->address && address + bytes <= it->address + it->bytes) return it->host + (address - it->address);
    fault = ILLEGAL_ADDRESS;
    return NULL;
}

#include "host_kernels.h"
#include "host_product.h"
#include "bad_memory.h"
#include "links.h"

static int free_bytes(size_t *available, size_t *total) {
    long long memory[2];
    if (numbers(&card, "memory", memory, 2)) memory[0] = 192ll << 30, memory[1] = 0;
    return CHECKED((*total = memory[0], *available = memory[0] - memory[1] - allocated, 0));
}

static int allocate(uintptr_t *out, size_t bytes) {
    LOCKED;
    static uintptr_t next = 1ull << 60;
    long long most;
    if (NUMBER(&card, "grants", &most) == 0 && allocated + bytes > (size_t)most) return OUT_OF_MEMORY;
    struct allocation *made = malloc(sizeof *made);
    *made = (struct allocation){*out = next, bytes, calloc(bytes, 1), allocations, current};
    allocations = made, allocated += bytes, next += bytes / 256 * 256 + 4096;
    if (on_done) on_done(&(struct traced){TRACED_ALLOCATION, current, .address = *out, .bytes = bytes});
    return CHECKED(bytes ? 0 : INVALID_VALUE);
}

static int release(uintptr_t address, int is_imported) {
    LOCKED;
    for (struct allocation **link = &allocations, *it; (it = *link); link = &it->next) {
        if (it->address != address || it->device != current || it->is_imported != is_imported) continue;
        if (on_done && !is_imported) on_done(&(struct traced){TRACED_RELEASE, current, .address = address, .bytes = it->bytes});
        if (it->file) memset(it->host, 0xEE, it->bytes), close(it->file);
        it->file || is_imported ? (void)munmap(it->host, it->bytes) : free(it->host);
        return *link = it->next, allocated -= it->bytes, free(it), 0;
    }
    abort();
}

// A place in a stream's order. An event is one of these, with the time at which it was reached.
struct mark {
    struct stream *stream;
    unsigned long position;
    double milliseconds;
};

struct event {
    struct mark mark;
    int is_shared, file;
    volatile int *state;
};

struct work {
    enum { UPLOAD, DOWNLOAD, PEER_COPY, FILL, LAUNCH, PRODUCT, RECORD, FOLLOW, LIBRARY_KERNEL } kind;
    uintptr_t address;
    void *host;
    size_t bytes;
    struct link link;
    struct launch launch;
    struct product product;
    struct mark mark;
    uint32_t correlation;
    struct work *next;
};

static struct stream {
    int priority;
    struct work *first, *last;
    unsigned long queued, done;
    double milliseconds;
    int device, hangs;
    struct stream *next;
} *streams;

static unsigned long products, queued_products, deepest;

static void leave_note(const char *key, unsigned long value) {
    const int file = open_in(&card, key, O_WRONLY | O_CREAT | O_TRUNC);
    dprintf(file, "%lu", value);
    close(file);
}

static int is_due(const char *key, int from_then_on) {
    unsigned long number;
    return NUMBER(&card, key, &number) == 0 && (from_then_on ? products >= number : products == number);
}

static void run_product(struct stream *stream, const struct product *product) {
    products++;
    while (is_due("hang_at", 0)) pause();
    if (is_due("vanish_at", 0)) (void)gate(&card, "vanishing"), fault = LAUNCH_FAILED;
    long long error[2];
    if (numbers(&card, "error_at", error, 2) == 0 && products == error[0]) fault = error[1];
    long long longest;
    if (NUMBER(&card, "watchdog", &longest) == 0 && 2ll * product->m * product->n * product->k > longest) fault = LAUNCH_TIMEOUT;
    if (product->faults) fault = ILLEGAL_ADDRESS;
    compute(product, &card, products);
    char *last = product->is_wrong ? resolve(product->d + 4 * ((size_t)product->m * product->n - 1), 4) : NULL;
    if (last) last[3] ^= 0x40;
    char *element = resolve(product->d + 8 * (product->n > 2) * product->m, 4);
    if (element && (is_due("flip_at", 0) || is_due("flip_from", 1))) element[2] ^= 4;
    int fastest = 1;
    (void)NUMBER(&card, "fastest", &fastest);
    int taken = product->algorithm == fastest ? 10 : 20;
    (void)NUMBER(&card, "microseconds", &taken);
    stream->milliseconds += taken / 1e3;
    if (is_due("ecc_at", 0)) leave_note("ecc1", 1);
}

// The portable kernel's arguments are each matrix with an offset, and then m, n and k.
static void damage_portable_product(const struct launch *done) {
    if (strcmp(done->kernel->name, "gemm") || !is_due("flip_from", 1)) return;
    char *element = resolve(done->arguments[4] + done->arguments[5], 4);
    if (element) element[done->kernel == &kernel_f64 ? 6 : 2] ^= 4;
}

static void copy(const struct work *work, char *to, const void *from) {
    static unsigned long counts[3];
    static const char *const keys[] = {"bad_upload", "bad_download", "bad_peer_copy"};
    unsigned long bad;
    if (!from) return;
    carry(work->link, to, from, work->bytes);
    if (work->bytes >= LARGE_COPY && NUMBER(&card, keys[work->kind], &bad) == 0 && ++counts[work->kind] == bad) to[work->bytes - 1] ^= 1;
}

static int is_idle(const struct kernel *kernel) {
    static unsigned long count;
    char value[VALUE_BYTES];
    const size_t length = strlen(kernel->name);
    return !file_text(&card, "idle", value, sizeof value, 1) && !strncmp(value, kernel->name, length) && ++count == atol(value + length);
}

static void tell(tracing_hook *hook, const struct stream *stream, const struct work *work, double milliseconds) {
    if (!hook || work->kind == RECORD || work->kind == FOLLOW) return;
    const char *name = work->kind == LAUNCH ? work->launch.kernel->name : work->kind == PRODUCT ? "_Z4gemmIfEvPT_" : "ncclDevKernel";
    hook(&(struct traced){work->kind <= FILL ? (int)work->kind : TRACED_KERNEL, stream->device, devices[stream->device].path, name,
                          (uintptr_t)stream, work->address, work->bytes, work->correlation, milliseconds * 1e6 + 0.5});
}

static int reach(struct mark mark) {
    while (mark.stream && mark.stream->hangs) pause();
    LOCKED;
    for (struct stream *stream = mark.stream; stream && stream->done < mark.position && !fault; stream->done++) {
        struct work *work = stream->first;
        const double before = stream->milliseconds;
        void *device = work->kind <= FILL ? resolve(work->address, work->bytes) : NULL;
        if (device && work->kind == UPLOAD) copy(work, device, work->host);
        if (work->kind == DOWNLOAD && exists(&card, "copy_priority")) leave_note("copy_priority", -stream->priority);
        if (device && work->kind == DOWNLOAD) copy(work, work->host, device);
        if (device && work->kind == PEER_COPY) copy(work, device, resolve((uintptr_t)work->host, work->bytes));
        stream->milliseconds += work->link.milliseconds;
        if (device && work->kind == FILL) memset(device, (intptr_t)work->host, work->bytes);
        if (work->kind == LAUNCH && !is_idle(work->launch.kernel)) run_on_bad_memory(&work->launch);
        if (work->kind == LAUNCH) damage_portable_product(&work->launch), stream->milliseconds += 0.01;
        if (work->kind == PRODUCT) run_product(stream, &work->product);
        if (work->kind == RECORD) ((struct mark *)work->host)->milliseconds = stream->milliseconds;
        if (work->kind == FOLLOW) reach(work->mark);
        if (work->kind == LIBRARY_KERNEL) stream->milliseconds += ((library_kernel *)work->address)(work->host, stream->priority);
        tell(on_done, stream, work, stream->milliseconds - before);
        stream->first = work->next;
        free(work);
    }
    return CHECKED(0);
}

// We never use the default stream, which would wait for all others.
static int enqueue(void *handle, struct work work) {
    LOCKED;
    struct stream *stream = handle;
    if (!stream || !has_context || current != stream->device || fault) return CHECKED(INVALID_VALUE);
    if (work.kind <= DOWNLOAD) work.link = host_link(work.kind == UPLOAD, work.bytes);
    if (work.link.fault == REFUSES) return INVALID_VALUE;
    stream->hangs |= work.link.fault == HANGS;
    static uint32_t correlations;
    work.correlation = ++correlations;
    tell(on_queued, stream, &work, 0);
    struct work *kept = memcpy(malloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = kept;
    stream->last = kept, stream->queued++;
    return 0;
}

static int finish(void *handle) {
    struct stream *stream = handle;
    return stream ? reach((struct mark){stream, stream->queued}) : INVALID_VALUE;
}

static int create_stream(void *out, unsigned flags, int priority, int least, int greatest) {
    LOCKED;
    struct stream *made = *(void **)out = calloc(1, sizeof *made);
    made->priority = priority > least ? least : priority < greatest ? greatest : priority;
    made->device = current, made->next = streams, streams = made;
    return CHECKED(flags == 1 ? 0 : INVALID_VALUE);
}

static int create_event(void *out, unsigned flags) {
    struct event *made = *(void **)out = calloc(1, sizeof *made);
    made->is_shared = flags == 6;
    return CHECKED(flags <= 1 || made->is_shared ? 0 : INVALID_VALUE);
}

static int record(void *event, void *stream) {
    const int status = enqueue(stream, (struct work){RECORD, .host = event});
    return status ?: (*(struct mark *)event = (struct mark){stream, ((struct stream *)stream)->queued}, 0);
}

static int elapsed(float *out, void *from, void *to) {
    const struct mark *marks[] = {from, to};
    for (int i = 0; i < 2; i++)
        if (!marks[i]->stream || marks[i]->stream->done < marks[i]->position) return CHECKED(NOT_READY);
    *out = exists(&card, "instant") ? 1e-6 : marks[1]->milliseconds - marks[0]->milliseconds;
    return CHECKED(0);
}

#include "matrix_kernels.h"

static int is_elf(const char *image) { return !strncmp(image, ELFMAG, SELFMAG); }

static int load_module(void *out, const char *image) {
    return CHECKED(is_elf(image) ? load_matrix_kernel(out, image) : (*(const void **)out = recognise(image)) ? 0 : INVALID_IMAGE);
}

static int find_function(void *out, void *module, const char *name) {
    return CHECKED(strcmp(((const struct kernel *)module)->name, name) ? NOT_FOUND : (*(void **)out = module, 0));
}

static int launch_kernel(void *function, const unsigned sizes[6], unsigned shared_bytes, unsigned cluster, void *stream, void **arguments) {
    struct work work = {LAUNCH, .launch = {function, sizes[0], sizes[1]}};
    const struct kernel *kernel = function;
    if (!kernel->run) return launch_matrix_kernel(function, sizes, shared_bytes, cluster, stream, arguments);
    if (!sizes[0] || !sizes[1] || sizes[2] != 1 || sizes[3] != kernel->items_x || sizes[4] != kernel->items_y || sizes[5] != 1)
        return INVALID_VALUE;
    for (int i = 0; i < kernel->parameters; i++) work.launch.arguments[i] = *(u64 *)arguments[i];
    return enqueue(stream, work);
}

static int enable_peer(int peer, unsigned flags) {
    return CHECKED(flags || !can_reach(current, peer) || connected[current][peer]++ ? INVALID_VALUE : 0);
}

static int copy_between(uintptr_t to, int to_peer, uintptr_t from, int from_peer, size_t bytes, void *stream) {
    LOCKED;
    for (struct allocation *it = allocations; it; it = it->next)
        if ((to - it->address < it->bytes && it->device != to_peer) || (from - it->address < it->bytes && it->device != from_peer)) return INVALID_VALUE;
    return enqueue(stream, (struct work){PEER_COPY, to, (void *)from, bytes, peer_link(from_peer, to_peer, bytes)});
}

int sim_product(void *stream, const struct product *product) {
    if (++queued_products - products > deepest) leave_note("deepest", deepest = queued_products - products);
    struct work work = {PRODUCT, .product = *product};
    if (!product->is_of_library) return enqueue(stream, work);
    work.product.is_wrong = exists(&card, "wrong_library"), work.product.faults = exists(&card, "faulting_library");
    return gate(&card, "blas_product") ?: enqueue(stream, work);
}

int sim_library_kernel(void *stream, library_kernel *run, void *argument) {
    return enqueue(stream, (struct work){LIBRARY_KERNEL, (uintptr_t)run, argument});
}
void *sim_resolve(uintptr_t address, size_t bytes) { return resolve(address, bytes); }
const char *sim_current_card(void) { return has_context ? card.path : NULL; }

int sim_blas_start(void) {
    cpu_set_t allowed;
    sched_getaffinity(0, sizeof allowed, &allowed);
    leave_note("affinity", CPU_COUNT(&allowed));
    return CHECKED(gate(&card, "blas_init") ?: getenv("NVIDIA_TF32_OVERRIDE") != NULL);
}

#include "ipc.h"

#define COPY_UP(to, from, count, stream) enqueue(stream, (struct work){UPLOAD, (uintptr_t)(to), (void *)(from), count})
#define COPY_DOWN(to, from, count, stream) enqueue(stream, (struct work){DOWNLOAD, (uintptr_t)(from), to, count})
#define SET_BYTES(to, byte, count, stream) enqueue(stream, (struct work){FILL, (uintptr_t)(to), (void *)(intptr_t)(byte), count})
#define FOLLOW_EVENT(stream, event) enqueue(stream, (struct work){FOLLOW, .mark = *(struct mark *)(event)})
