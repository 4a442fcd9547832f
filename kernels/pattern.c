// Writes a pattern to memory, or checks that it is there. crates/compute/src/pattern.rs defines the
// pattern, and the report: a count, then the index and the wrong bits of the first wrong words.
//
// Each work-group of ITEMS items has one granule.

#define GRANULE_WORDS 8192
#define MOST_LOCATED 4096
// An item loads this many words before it looks at any, which keeps the memory busy.
#define BATCH 8

// An even spread stands for the next odd one, in a pattern whose words are not mixed.
FUNCTION u64 pattern_word(u64 index, u64 spread, u64 mask) {
    u64 x = index * (spread | 1);
    if (!(spread & 1)) return x ^ mask;
    x = (x ^ (x >> 32)) * spread;
    return x ^ (x >> 32) ^ mask;
}

// `offset` counts words, and `first` is the pattern's index there.
KERNEL(ITEMS, 1)
pattern(GLOBAL u64 *data, u64 offset, u64 first, u64 spread, u64 mask, u64 checking, GLOBAL u64 *report) {
    const u64 start = (u64)GROUP_X * GRANULE_WORDS + ITEM_X;
    GLOBAL u64 *words = data + offset + start;
    first += start;

    if (!checking) {
        for (u32 at = 0; at < GRANULE_WORDS; at += ITEMS) words[at] = pattern_word(first + at, spread, mask);
        return;
    }
    ROLLED for (u32 at = 0; at < GRANULE_WORDS; at += BATCH * ITEMS) {
        u64 wrong[BATCH], any = 0;
        if (spread & 1) {
            UNROLL for (u32 i = 0; i < BATCH; i++) {
                wrong[i] = words[at + i * ITEMS] ^ pattern_word(first + at + i * ITEMS, spread, mask);
                any |= wrong[i];
            }
        } else {
            const u64 step = spread | 1, position = (first + at) * step;
            UNROLL for (u32 i = 0; i < BATCH; i++) {
                wrong[i] = words[(u64)at + i * ITEMS] ^ (position + i * ITEMS * step) ^ mask;
                any |= wrong[i];
            }
        }
        if (!any) continue;
        // Memory is not read again, because a passing fault would be gone.
        UNROLL for (u32 i = 0; i < BATCH; i++) {
            const u32 slot = wrong[i] ? INCREMENT((GLOBAL u32 *)report) : MOST_LOCATED;
            if (slot >= MOST_LOCATED) continue;
            report[1 + 2 * slot] = first + at + i * ITEMS;
            report[2 + 2 * slot] = wrong[i];
        }
    }
}
