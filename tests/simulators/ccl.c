// libnccl.so.2, against NVIDIA's header; or, with ROCM, librccl.so.1 against AMD's. Ranks really
// exchange and reduce their data, as files in $SIM_MACHINE/ccl, when their streams get that far.
// It refuses what the manual forbids: two ranks on one GPU, ranks that make different calls, buffers
// that overlap, and a send to oneself outside a group.
//
// A rank's node is SLURMD_NODENAME. Times are not measured, but follow from the slowest path.
// These files of a card cause faults. N counts a communicator's operations, from 1.
//   ccl_join         as a gate, before the card joins
//   ccl_speed GB/S   what it sends and receives within its node, 400 without the file
//   ccl_corrupts N   from that operation on, one bit of all that it sends to others is wrong
//   ccl_stale N      that operation leaves its output as it was
//   ccl_hangs N      that operation never ends, nor do those of the ranks that wait for it
//   ccl_blocks N     the call that queues that operation never returns
// With ccl/wrong_sums, every rank adds wrongly. In network/NODE, or in network/NODE/ADAPTER for one
// network card, these apply to what goes between nodes. NCCL_IB_HCA==ADAPTER leaves out the others.
//   speed GB/S, corrupts N, hangs N   as above. The speed is 50 without the file
// A card gets the count of operations in `ccl_operations`, and their stream's urgency in `ccl_priority`.
#define UNSUPPORTED 1
#include "machine.h"

#include <dirent.h>
#include <dlfcn.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "library_kernel.h"

#ifdef ROCM
#define __HIP_PLATFORM_AMD__
// These two are C++, and the header needs nothing of them.
#define HIP_INCLUDE_HIP_HIP_RUNTIME_H
#define HIP_INCLUDE_HIP_HIP_FP16_H
#include <hip/hip_runtime_api.h>
#include <rccl/rccl.h>
#define RUNTIME "libamdhip64.so.7"
typedef hipStream_t stream_t;
#else
#include <nccl.h>
#define RUNTIME "libcuda.so.1"
typedef cudaStream_t stream_t;
#endif

#define FROM_RUNTIME(function) ((__typeof__(&function))dlsym(dlopen(RUNTIME, RTLD_NOW | RTLD_NOLOAD), #function))

enum { MOST_RANKS = 64, MOST_CALLS = 2 * MOST_RANKS, ALIVE = 0x600D };

struct member {
    char node[32];
    place card;
    int ranks;
    long long speed, network_speed;
};

struct ncclComm {
    int alive, rank, ranks;
    volatile int is_aborted;
    volatile ncclResult_t error;
    place folder;
    struct member members[MOST_RANKS];
    unsigned long queued, operations, sent[MOST_RANKS], received[MOST_RANKS];
};

enum kind { JOIN, ALL_REDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALL_GATHER, MESSAGE };

// What both ends of a message must agree on.
struct header {
    long kind, type, reduction, root, count;
};

struct call {
    struct header header;
    uintptr_t from, to;
    // Of a send or a receive.
    int peer, is_send;
};

struct batch {
    ncclComm_t comm;
    stream_t stream;
    int count;
    struct call calls[MOST_CALLS];
};

static __thread int depth;
static __thread struct batch pending;
static char last_error[256];

static ncclResult_t refuse(ncclResult_t status, const char *why) { return snprintf(last_error, sizeof last_error, "%s", why), status; }
const char *ncclGetLastError(ncclComm_t comm) { return last_error; }
ncclResult_t ncclGetVersion(int *out) { return *out = NCCL_VERSION_CODE, (void)NUMBER(&(place){"ccl"}, "version", out), ncclSuccess; }

static const char *path_of(char out[4096], const place *at, const char *key) {
    return snprintf(out, 4096, "%s/%s/%s", getenv("SIM_MACHINE"), at->path, key), out;
}

// The least value of a file of this node's network, among the cards in use. `none` if there is none.
static long long of_network(const char *node, const char *key, long long none) {
    const char *only = getenv("NCCL_IB_HCA");
    char path[4096];
    place at;
    long long least = none, value;
    DIR *folder = opendir(path_of(path, name_place(&at, "network/%s", node), ""));
    for (struct dirent *it; folder && (it = readdir(folder));) {
        const int is_node = !strcmp(it->d_name, "."), is_used = *it->d_name != '.' && (!only || *only != '=' || !strcmp(only + 1, it->d_name));
        if ((is_node || is_used) && !NUMBER(name_place(&at, "network/%s/%s", node, it->d_name), key, &value) && value < least) least = value;
    }
    if (folder) closedir(folder);
    return least;
}

static int is_remote(ncclComm_t comm, int peer) { return strcmp(comm->members[peer].node, comm->members[comm->rank].node) != 0; }

static unsigned long of_card(ncclComm_t comm, const char *key) {
    unsigned long value = -1;
    return (void)NUMBER(&comm->members[comm->rank].card, key, &value), value;
}

static void leave_note(ncclComm_t comm, const char *key, long value) {
    const int file = open_in(&comm->members[comm->rank].card, key, O_WRONLY | O_CREAT | O_TRUNC);
    dprintf(file, "%ld", value), close(file);
}

static void post(ncclComm_t comm, int to, struct header header, const char *data, size_t bytes) {
    const char *node = comm->members[comm->rank].node;
    const int crosses = header.kind != JOIN && is_remote(comm, to);
    if (crosses && comm->operations >= of_network(node, "hangs", INT64_MAX)) return;
    char name[64], draft[4096], path[4096];
    snprintf(name, sizeof name, "%d.draft", comm->rank);
    FILE *file = fopen(path_of(draft, &comm->folder, name), "w");
    fwrite(&header, sizeof header, 1, file), fwrite(data, 1, bytes, file);
    if (bytes >= 4 && header.kind != JOIN && to != comm->rank &&
        (comm->operations >= of_card(comm, "ccl_corrupts") || (crosses && comm->operations >= of_network(node, "corrupts", INT64_MAX))))
        fseek(file, -2, SEEK_CUR), fputc(data[bytes - 2] ^ 0x20, file);
    fclose(file);
    snprintf(name, sizeof name, "%d-%d-%lu", comm->rank, to, comm->sent[to]++);
    rename(draft, path_of(path, &comm->folder, name));
}

// Returns whether the message came, and is what this rank expects.
static int take(ncclComm_t comm, int from, struct header header, void *out, size_t bytes) {
    char name[64], path[4096];
    snprintf(name, sizeof name, "%d-%d-%lu", from, comm->rank, comm->received[from]++);
    FILE *file;
    for (int pause = 50; !(file = fopen(path_of(path, &comm->folder, name), "r")); pause += pause < 5000 ? pause / 4 : 0)
        if (usleep(pause), comm->is_aborted) return 0;
    struct header theirs;
    const int fits = fread(&theirs, sizeof theirs, 1, file) && !memcmp(&theirs, &header, sizeof header) && fread(out, 1, bytes, file) == bytes;
    fclose(file), unlink(path);
    if (!fits) comm->error = refuse(ncclInvalidUsage, "the ranks made different calls");
    return fits;
}

static size_t width(ncclDataType_t type) {
    static const char widths[] = {[ncclInt8] = 1,   [ncclUint8] = 1,   [ncclInt32] = 4,   [ncclUint32] = 4,  [ncclInt64] = 8,
                                  [ncclUint64] = 8, [ncclFloat16] = 2, [ncclFloat32] = 4, [ncclFloat64] = 8, [ncclBfloat16] = 2};
    return type < sizeof widths ? widths[type] : 0;
}

#define COMBINED(a, b, how) (how == ncclProd ? a * b : how == ncclMax ? (a > b ? a : b) : how == ncclMin ? (a < b ? a : b) : a + b)
#define COMBINE(type)                                                                                       \
    for (size_t i = 0; i < header.count; i++) {                                                             \
        const type a = ((type *)total)[i], b = ((type *)term)[i];                                           \
        ((type *)total)[i] = divisor > 1 ? (type)(a + b) / divisor : COMBINED(a, b, header.reduction);      \
    }                                                                                                       \
    break

static void combine(struct header header, void *total, const void *term, int divisor) {
    switch (header.type) {
    case ncclInt8: COMBINE(int8_t);
    case ncclUint8: COMBINE(uint8_t);
    case ncclInt32: COMBINE(int32_t);
    case ncclUint32: COMBINE(uint32_t);
    case ncclInt64: COMBINE(int64_t);
    case ncclUint64: COMBINE(uint64_t);
    case ncclFloat16: COMBINE(_Float16);
    case ncclFloat32: COMBINE(float);
    case ncclFloat64: COMBINE(double);
    case ncclBfloat16:
        for (size_t i = 0; i < header.count; i++) {
            union { uint32_t bits; float value; } a = {(uint32_t)((uint16_t *)total)[i] << 16}, b = {(uint32_t)((uint16_t *)term)[i] << 16};
            a.value = COMBINED(a.value, b.value, header.reduction) / divisor;
            ((uint16_t *)total)[i] = (a.bits + 0x7FFF + (a.bits >> 16 & 1)) >> 16;
        }
    }
}

static size_t part_bytes(const struct call *call) { return call->header.count * width(call->header.type); }

static size_t input_bytes(ncclComm_t comm, const struct call *call) {
    const enum kind kind = call->header.kind;
    if (kind == MESSAGE ? !call->is_send : kind == BROADCAST && comm->rank != call->header.root) return 0;
    return part_bytes(call) * (kind == REDUCE_SCATTER ? comm->ranks : 1);
}

static size_t output_bytes(ncclComm_t comm, const struct call *call) {
    const enum kind kind = call->header.kind;
    if (kind == MESSAGE ? call->is_send : kind == REDUCE && comm->rank != call->header.root) return 0;
    return part_bytes(call) * (kind == ALL_GATHER ? comm->ranks : 1);
}

static void send_input(ncclComm_t comm, const struct call *call, const char *input) {
    const enum kind kind = call->header.kind;
    for (int to = 0; to < comm->ranks; to++)
        if (kind == MESSAGE ? to == call->peer : kind != REDUCE || to == call->header.root)
            post(comm, to, call->header, input + (kind == REDUCE_SCATTER) * to * part_bytes(call), part_bytes(call));
}

static void make_output(ncclComm_t comm, const struct call *call, char *output) {
    const struct header header = call->header;
    const size_t bytes = part_bytes(call);
    if (header.kind == MESSAGE || header.kind == BROADCAST) return (void)take(comm, header.kind == MESSAGE ? call->peer : header.root, header, output, bytes);
    char *term = malloc(bytes);
    // From the last rank to the first, since the real one promises no order.
    for (int last = comm->ranks - 1, from = last; from >= 0; from--) {
        char *into = header.kind == ALL_GATHER ? output + from * bytes : from == last ? output : term;
        if (take(comm, from, header, into, bytes) && into == term) combine(header, output, term, header.reduction == ncclAvg && !from ? comm->ranks : 1);
    }
    if (header.kind != ALL_GATHER && exists(&(place){"ccl"}, "wrong_sums")) output[bytes - 1] ^= 1;
    free(term);
}

// What a ring of these ranks would take.
static double milliseconds(const struct batch *batch) {
    const ncclComm_t comm = batch->comm;
    long long speed = INT64_MAX;
    int spans = 0;
    for (int rank = 0; rank < comm->ranks; rank++) spans |= is_remote(comm, rank);
    for (const struct member *it = comm->members; it < comm->members + comm->ranks; it++) {
        if (it->speed < speed) speed = it->speed;
        if (spans && it->network_speed < speed) speed = it->network_speed;
    }
    double bytes = 0;
    for (const struct call *it = batch->calls; it < batch->calls + batch->count; it++) {
        const enum kind kind = it->header.kind;
        const double others = comm->ranks - 1;
        bytes += part_bytes(it) * (kind == ALL_REDUCE ? 2 * others / comm->ranks : kind == ALL_GATHER || kind == REDUCE_SCATTER ? others
                                   : kind != MESSAGE || (it->is_send && it->peer != comm->rank));
    }
    return bytes / speed / 1e6;
}

static double run(void *argument, int priority) {
    struct batch *batch = argument;
    const ncclComm_t comm = batch->comm;
    void *(*resolve)(uintptr_t, size_t) = FROM_RUNTIME(sim_resolve);
    leave_note(comm, "ccl_operations", ++comm->operations), leave_note(comm, "ccl_priority", -priority);
    while (comm->operations == of_card(comm, "ccl_hangs") && !comm->is_aborted) usleep(5000);
    for (int is_output = 0; is_output < 2; is_output++)
        for (const struct call *it = batch->calls; it < batch->calls + batch->count && !comm->is_aborted; it++) {
            const size_t bytes = (is_output ? output_bytes : input_bytes)(comm, it);
            char *memory = bytes ? resolve(is_output ? it->to : it->from, bytes) : NULL;
            char *lost = is_output && comm->operations == of_card(comm, "ccl_stale") ? malloc(bytes) : NULL;
            if (memory) is_output ? make_output(comm, it, lost ?: memory) : send_input(comm, it, memory);
            free(lost);
        }
    const double time = milliseconds(batch);
    return free(batch), time;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId *out) {
    char path[4096];
    unsigned long token;
    if (getenv("NCCL_COMM_ID") || getrandom(&token, sizeof token, 0) < 0) return refuse(ncclSystemError, "the address is in use");
    // The token is last, so that an id that was cut short is no id.
    memset(out, 0xFF, sizeof *out), sprintf(out->internal + sizeof *out - 17, "%016lx", token);
    mkdir(path_of(path, &(place){"ccl"}, ""), 0700);
    return mkdir(path_of(path, &(place){"ccl"}, out->internal + sizeof *out - 17), 0700) ? ncclSystemError : ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t *out, int ranks, ncclUniqueId id, int rank) {
    const char *card = FROM_RUNTIME(sim_current_card)();
    if (!card) return refuse(ncclUnhandledCudaError, "no device is current");
    if (ranks > MOST_RANKS || rank < 0 || rank >= ranks) return refuse(ncclInvalidArgument, "Invalid rank requested");
    const ncclComm_t comm = calloc(1, sizeof *comm);
    *comm = (struct ncclComm){ALIVE, rank, ranks};
    if (!exists(name_place(&comm->folder, "ccl/%.16s", id.internal + sizeof id - 17), ".")) return refuse(ncclSystemError, "Connection refused");
    struct member own = {.ranks = ranks, .speed = 400};
    snprintf(own.node, sizeof own.node, "%s", getenv("SLURMD_NODENAME") ?: "");
    const int status = gate(name_place(&own.card, "%s", card), "ccl_join");
    if (status) return refuse(status, "the card would not join");
    (void)NUMBER(&own.card, "ccl_speed", &own.speed);
    own.network_speed = of_network(own.node, "speed", 50);
    comm->members[rank] = own;
    for (int to = 0; to < ranks; to++) post(comm, to, (struct header){JOIN}, (char *)&own, sizeof own);
    for (int from = 0; from < ranks; from++) {
        struct member *it = &comm->members[from];
        if (!take(comm, from, (struct header){JOIN}, it, sizeof *it) || it->ranks != ranks) return refuse(ncclInvalidUsage, "mismatch in rank count");
        for (const struct member *other = comm->members; other < it; other++)
            if (!strcmp(other->node, it->node) && !strcmp(other->card.path, it->card.path)) return refuse(ncclInvalidUsage, "Duplicate GPU detected");
    }
    return *out = comm, ncclSuccess;
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *out) {
    if (comm->alive != ALIVE) abort();
    return *out = comm->error, ncclSuccess;
}

// The memory is kept, so that any later use is found.
ncclResult_t ncclCommAbort(ncclComm_t comm) {
    if (comm->alive != ALIVE) abort();
    return comm->alive = 0, comm->is_aborted = 1, ncclSuccess;
}

ncclResult_t ncclGroupStart(void) { return depth++, ncclSuccess; }

ncclResult_t ncclGroupEnd(void) {
    if (!depth) return refuse(ncclInvalidUsage, "not in a group call");
    if (--depth || !pending.count) return ncclSuccess;
    struct batch *batch = memcpy(malloc(sizeof pending), &pending, sizeof pending);
    const ncclComm_t comm = batch->comm;
    pending.count = 0;
    for (comm->queued++; comm->queued == of_card(comm, "ccl_blocks");) pause();
    const int status = FROM_RUNTIME(sim_library_kernel)(batch->stream, run, batch);
    return status ? refuse(ncclUnhandledCudaError, "the launch failed") : ncclSuccess;
}

static ncclResult_t add(struct call call, ncclComm_t comm, stream_t stream) {
    if (comm->alive != ALIVE) abort();
    const struct header header = call.header;
    if (!width(header.type) || header.reduction >= ncclNumOps || header.root < 0 || header.root >= comm->ranks || call.peer < 0 || call.peer >= comm->ranks)
        return refuse(ncclInvalidArgument, "invalid type, reduction or rank");
    const size_t in = input_bytes(comm, &call), out = output_bytes(comm, &call), own = comm->rank * part_bytes(&call);
    const int is_in_place = call.from + (header.kind == REDUCE_SCATTER) * own == call.to + (header.kind == ALL_GATHER) * own;
    if (in && out && call.from < call.to + out && call.to < call.from + in && !is_in_place) return refuse(ncclInvalidArgument, "the buffers overlap");
    if (header.kind == MESSAGE && call.peer == comm->rank && !depth) return refuse(ncclInvalidUsage, "a send to oneself needs a group");
    if (pending.count && (pending.comm != comm || pending.stream != stream || pending.count == MOST_CALLS)) abort();
    for (const struct call *it = pending.calls; it < pending.calls + pending.count && header.kind == MESSAGE; it++) {
        const struct call *send = call.is_send ? &call : it, *receive = call.is_send ? it : &call;
        if (call.is_send != it->is_send && send->from < receive->to + part_bytes(receive) && receive->to < send->from + part_bytes(send))
            return refuse(ncclInvalidArgument, "a receive overwrites what is being sent");
    }
    if (!header.count) return ncclSuccess;
    ncclGroupStart();
    pending.comm = comm, pending.stream = stream, pending.calls[pending.count++] = call;
    return ncclGroupEnd();
}

#define ADD(kind, reduction, root, from, to, ...) \
    add((struct call){{kind, type, reduction, root, count}, (uintptr_t)(from), (uintptr_t)(to), __VA_ARGS__}, comm, stream)

ncclResult_t ncclAllReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, ncclComm_t comm, stream_t stream) {
    return ADD(ALL_REDUCE, how, 0, from, to);
}
ncclResult_t ncclReduce(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, int root, ncclComm_t comm, stream_t stream) {
    return ADD(REDUCE, how, root, from, to);
}
ncclResult_t ncclReduceScatter(const void *from, void *to, size_t count, ncclDataType_t type, ncclRedOp_t how, ncclComm_t comm, stream_t stream) {
    return ADD(REDUCE_SCATTER, how, 0, from, to);
}
ncclResult_t ncclBroadcast(const void *from, void *to, size_t count, ncclDataType_t type, int root, ncclComm_t comm, stream_t stream) {
    return ADD(BROADCAST, 0, root, from, to);
}
ncclResult_t ncclAllGather(const void *from, void *to, size_t count, ncclDataType_t type, ncclComm_t comm, stream_t stream) {
    return ADD(ALL_GATHER, 0, 0, from, to);
}
ncclResult_t ncclSend(const void *from, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, stream_t stream) {
    return ADD(MESSAGE, 0, 0, from, 0, peer, 1);
}
ncclResult_t ncclRecv(void *to, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, stream_t stream) {
    return ADD(MESSAGE, 0, 0, 0, to, peer, 0);
}
