// Computes a library's product as a matrix unit would. These files of a card change how:
//   rounding      `truncate` as tensor cores do, or `rdna`, which misses last bits
//   unrepeatable  the rank of an algorithm whose rounding differs from run to run, from product N if that follows
#include <math.h>

static size_t input_bytes(enum type type) { return type == F64 ? 8 : type <= TF32 ? 4 : type <= BF16 ? 2 : 1; }

static double load(enum type type, const void *matrix, size_t at) {
    const uint8_t byte = ((const uint8_t *)matrix)[at], exponent = byte >> 3 & 15;
    switch (type) {
    case F64: return ((const double *)matrix)[at];
    case F32: return ((const float *)matrix)[at];
    case TF32: return FLOAT_FROM_BITS(((const u32 *)matrix)[at] & ~0x1FFFu);
    case F16: return LOAD_F16((const u16 *)matrix, at);
    case BF16: return FLOAT_FROM_BITS((u32)((const u16 *)matrix)[at] << 16);
    case INT8: return (int8_t)byte;
    default:
        if (type == E4M3 ? (byte & 0x7F) == 0x7F : byte == 0x80) return NAN;
        return ldexp((exponent ? 8 : 0) + (byte & 7), (exponent ?: 1) - (type == E4M3 ? 10 : 11)) * (byte & 0x80 ? -1 : 1);
    }
}

// Adds up to 16 terms at once, each cut to `bits` below the largest.
static double add_truncating(double sum, const double *a, const double *b, int count, int bits) {
    double largest = fabs(sum);
    for (int k = 0; k < count; k++) largest = fmax(largest, fabs(a[k] * b[k]));
    if (largest == 0 || !isfinite(largest)) return sum + largest;
    const double unit = ldexp(1, ilogb(largest) + 1 - bits);
    double units = trunc(sum / unit);
    for (int k = 0; k < count; k++) units += trunc(a[k] * b[k] / unit);
    const float nearest = units * unit;
    return fabs(nearest) > fabs(units * unit) ? nextafterf(nearest, 0) : nearest;
}

static void compute(const struct product *it, const place *at, unsigned long number) {
    const size_t m = it->m, n = it->n, depth = it->k, bytes = depth * input_bytes(it->type);
    const void *a_bits = resolve(it->a, m * bytes), *b_bits = resolve(it->b, n * bytes);
    void *d = resolve(it->d, m * n * (it->type == F64 ? 8 : 4));
    if (!a_bits || !b_bits || !d || (it->workspace && !resolve(it->workspace, 1))) return;
    char rounding[VALUE_BYTES] = "";
    long long unrepeatable[2];
    if (it->type >= TF32 && it->type != INT8) text(at, "rounding", rounding, sizeof rounding);
    const int varies = numbers(at, "unrepeatable", unrepeatable, 2) == 0 && it->algorithm == unrepeatable[0] && number >= unrepeatable[1];
    const int truncates = strcmp(rounding, "truncate") == 0, misses = strcmp(rounding, "rdna") == 0;
    // Each algorithm starts its sums at another term, so each rounds in its own way.
    const size_t first = 16 * (it->algorithm + (varies ? number : 0));

    double *a = malloc((m + n) * depth * sizeof *a), *b = a + m * depth;
    for (size_t term = 0, k = first % depth; term < depth; term++, k = (k + 1) % depth) {
        for (size_t row = 0; row < m; row++) a[row * depth + term] = load(it->type, a_bits, it->transpose_a ? row * depth + k : k * m + row);
        for (size_t column = 0; column < n; column++) b[column * depth + term] = load(it->type, b_bits, column * depth + k);
    }
    for (size_t at = 0; at < m * n; at++) {
        const double *row = a + at % m * depth, *column = b + at / m * depth;
        double sum = 0;
        for (size_t k = 0; k < depth; k += 16) {
            const int count = depth - k < 16 ? depth - k : 16;
            if (truncates) sum = add_truncating(sum, row + k, column + k, count, it->type >= E4M3 ? 14 : 25);
            for (int j = 0; !truncates && j < count; j++) sum += row[k + j] * column[k + j];
            if (it->type != F64 && it->type != INT8) sum = (float)sum;
            if (misses && sum != 0 && row[k] * column[k] < 0) sum = nextafterf(sum, -INFINITY);
        }
        if (it->type == F64) ((double *)d)[at] = it->alpha * sum;
        else if (it->type == INT8) ((int32_t *)d)[at] = it->alpha * sum;
        else ((float *)d)[at] = it->alpha * sum;
    }
    free(a);
}
