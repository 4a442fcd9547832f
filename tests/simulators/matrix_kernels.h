// Takes the real cubins and code objects of kernels/matrix. It cannot run them, so it checks each
// launch against the image and the manifest, and computes the product as it does a library's. Their
// rank as algorithms is their place among those of their precision, from 1.
//
// What a driver would refuse is refused. What would go wrong on the GPU ends the process.
// These files of a card apply to each kernel whose entry contains TEXT, which may be empty:
//   wrong_kernel TEXT      the last element of every product is wrong, in the same way
//   faulting_kernel TEXT   its launch ends in an illegal address
//   refuses_kernels TEXT   it does not load
// `shared_bytes` lowers the most that a block may have. A kernel that is launched adds its entry to
// `launched`.
#include "kernel_images.h"

enum { INVALID_IMAGE = 200, NO_BINARY_FOR_GPU = 209, DEFAULT_SHARED_BYTES = 48 << 10 };

struct matrix_kernel {
    // It has no `run`, by which it is told from the others.
    struct kernel kernel;
    struct image image;
    enum type type;
    unsigned rank, tile_m, tile_n, n_multiple, k_multiple, max_side, shared_bytes, allowed_shared_bytes;
    // For A, B and C: the type, the box's rows and columns, and the swizzle.
    unsigned boxes[3][4];
    int uses_tma, was_launched;
};

// What the simulated cuTensorMapEncodeTiled puts in a map's 128 bytes.
struct tensor_map {
    uint64_t address, flags, columns, rows, row_bytes;
    unsigned box[4];
};
// Drivers up to CUDA 13.1 set this flag in every map, and the GPU faults if the tensor is small.
enum { LARGE_TENSOR = 1 << 21, LARGE_TENSOR_BYTES = 128 << 10 };

// Each runtime answers these for the current card.
static void architecture_of_card(char out[16]);
static int loads_cuda_version(int version);

#define REQUIRE(condition) ((condition) ? (void)0 : (fprintf(stderr, "%s: not so: %s\n", it->image.entry, #condition), abort()))

static int is_named_in(const char *key, const struct matrix_kernel *it) {
    char part[VALUE_BYTES];
    return !file_text(&card, key, part, sizeof part, 1) && strstr(it->image.entry, part);
}

// From the CUDA programming guide's table of compute capabilities, and AMD's ISA guides.
static unsigned most_shared_bytes(void) {
    static const struct { const char *name; unsigned kibibytes; } limits[] = {
        {"sm_80", 163}, {"sm_86", 99}, {"sm_89", 99}, {"sm_90", 227}, {"sm_100", 227}, {"sm_103", 227}, {"sm_120", 99}, {"gfx950", 160},
    };
    char name[16];
    unsigned most = 64 << 10;
    architecture_of_card(name);
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (!strcmp(limits[i].name, name)) most = limits[i].kibibytes << 10;
    return (void)NUMBER(&card, "shared_bytes", &most), most;
}

static enum type type_named(const char *precision, const char *architecture) {
    static const char *const names[] = {[TF32] = "tf32", [F16] = "fp16", [BF16] = "bf16", [E4M3] = "fp8", [INT8] = "int8"};
    for (enum type type = TF32; type <= INT8; type++)
        if (names[type] && !strcmp(names[type], precision)) return type == E4M3 && !strcmp(architecture, "gfx942") ? E4M3_FNUZ : type;
    abort();
}

// Fills in what only the manifest knows, and holds the rest of its row against the image.
static void read_manifest(struct matrix_kernel *it) {
    char path[4096], line[512], architecture[16], precision[8], entry[96] = "", own[128] = "", previous[8] = "";
    snprintf(path, sizeof path, "%.*s../../kernels/matrix/compiled/manifest.csv", (int)(strrchr(__FILE__, '/') + 1 - __FILE__), __FILE__);
    FILE *manifest = fopen(path, "r");
    REQUIRE(manifest);
    unsigned threads = 0;
    int read = 0;
    while (strcmp(entry, it->image.entry) || strcmp(architecture, it->image.architecture)) {
        REQUIRE(fgets(line, sizeof line, manifest));
        sscanf(line, "%15[^,],%7[^,],%*[^,],%95[^,],%u,%u,%u,%u,%u,%u,%u,%n", architecture, precision, entry, &it->tile_m, &it->tile_n,
               &it->n_multiple, &it->k_multiple, &it->max_side, &threads, &it->shared_bytes, &read);
        it->rank = strcmp(previous, precision) ? 1 : it->rank + 1;
        strcpy(previous, precision);
    }
    fclose(manifest);
    it->type = type_named(precision, architecture);
    for (int i = 0; i < it->image.parameters; i++)
        sprintf(own + strlen(own), i + 1 < it->image.parameters ? "%d " : "%d,", it->image.parameter_bytes[i]);
    REQUIRE(threads == it->image.threads && !strncmp(line + read, own, strlen(own)));
    it->uses_tma = it->image.parameter_bytes[0] == 128;
    char *rest = line + read + strlen(own) - 1;
    for (int i = 0; it->uses_tma && i < 12; i++) it->boxes[i / 4][i % 4] = strtoul(rest + 1, &rest, 10);
}

static int load_matrix_kernel(void *out, const void *image) {
    struct matrix_kernel *it = *(void **)out = calloc(1, sizeof *it);
    char architecture[16];
    architecture_of_card(architecture);
    if (!read_image(image, &it->image) || !loads_cuda_version(it->image.cuda_version) || is_named_in("refuses_kernels", it)) return INVALID_IMAGE;
    if (strcmp(architecture, it->image.architecture)) return NO_BINARY_FOR_GPU;
    read_manifest(it);
    it->kernel.name = it->image.entry;
    it->allowed_shared_bytes = it->image.cuda_version ? DEFAULT_SHARED_BYTES : most_shared_bytes();
    return 0;
}

// A launch's arguments, read as wide as the image says.
struct arguments {
    const struct matrix_kernel *kernel;
    void **pointers;
    int taken;
};

static const void *take(struct arguments *from, int bytes) {
    const struct matrix_kernel *it = from->kernel;
    const void *value = from->pointers[from->taken];
    REQUIRE(from->taken < it->image.parameters && it->image.parameter_bytes[from->taken] == bytes);
    REQUIRE(value && (uintptr_t)value % bytes == 0);
    return from->taken++, value;
}
#define TAKE(from, type) (*(const type *)take(from, sizeof(type)))

struct operand {
    uint64_t address;
    const struct tensor_map *map;
};

// Triton passes a descriptor as its map, its shape, and its strides in elements.
static struct operand take_operand(struct arguments *from) {
    const struct matrix_kernel *it = from->kernel;
    if (!it->uses_tma) return (struct operand){TAKE(from, uint64_t)};
    const struct tensor_map *map = take(from, 128);
    REQUIRE(TAKE(from, uint32_t) == map->rows && TAKE(from, uint32_t) == map->columns);
    REQUIRE(TAKE(from, uint64_t) == map->columns && TAKE(from, uint64_t) == 1);
    return (struct operand){map->address, map};
}

// Returns whether the GPU would fault.
static int check_operand(const struct matrix_kernel *it, int index, struct operand operand, uint64_t rows, uint64_t columns) {
    const size_t bytes = index == 2 ? 4 : input_bytes(it->type);
    const struct tensor_map *map = operand.map;
    REQUIRE(operand.address % (it->n_multiple > 1 ? 16 : bytes) == 0);
    if (!map) return 0;
    REQUIRE(map->rows == rows && map->columns == columns && map->row_bytes == columns * bytes);
    REQUIRE(!memcmp(map->box, it->boxes[index], sizeof map->box));
    return !!(map->flags & LARGE_TENSOR) != ((rows * columns - 1) * bytes + 1 >= LARGE_TENSOR_BYTES);
}

static int launch_matrix_kernel(struct matrix_kernel *it, const unsigned sizes[6], unsigned shared_bytes, unsigned cluster, void *stream,
                                void **pointers) {
    if (!sizes[0] || sizes[3] != it->image.threads || sizes[4] * sizes[5] != 1 || shared_bytes > it->allowed_shared_bytes) return INVALID_VALUE;
    REQUIRE(shared_bytes >= it->shared_bytes && cluster == it->image.cluster);

    struct arguments from = {it, pointers};
    const struct operand a = take_operand(&from), b = take_operand(&from), c = take_operand(&from);
    const uint32_t m = TAKE(&from, uint32_t), n = TAKE(&from, uint32_t), k = TAKE(&from, uint32_t);
    // The two that Triton appends, for scratch memory.
    REQUIRE(TAKE(&from, uint64_t) == 0 && TAKE(&from, uint64_t) == 0);
    REQUIRE(from.taken == it->image.parameters && !pointers[from.taken]);
    REQUIRE(m && n && k && m <= it->max_side && n <= it->max_side && k <= it->max_side);
    REQUIRE(n % it->n_multiple == 0 && k % it->k_multiple == 0);

    // A persistent kernel shares the tiles among its blocks. Any other has one block for each.
    const uint64_t tiles = (uint64_t)((m - 1) / it->tile_m + 1) * ((n - 1) / it->tile_n + 1);
    REQUIRE(sizes[1] == 1 && sizes[2] == 1 && (it->uses_tma ? sizes[0] <= tiles : sizes[0] == tiles));
    const int transposed = input_bytes(it->type) == 1;
    const int faults = check_operand(it, 0, a, m, k) | check_operand(it, 1, b, transposed ? n : k, transposed ? k : n) | check_operand(it, 2, c, m, n);

    if (!it->was_launched++) {
        const int file = open_in(&card, "launched", O_WRONLY | O_CREAT | O_APPEND);
        dprintf(file, "%s\n", it->image.entry);
        close(file);
    }
    // By columns, C = A·B reads Cᵀ = Bᵀ·Aᵀ. The kernels for gfx942's fp8 multiply by 4 themselves.
    return sim_product(stream, &(struct product){it->type, n, m, k, transposed, it->rank, it->type == E4M3_FNUZ ? 4 : 1, b.address, a.address,
                                                 c.address, .is_wrong = is_named_in("wrong_kernel", it),
                                                 .faults = faults || is_named_in("faulting_kernel", it)});
}
