/* One switch's memory, and lookups in the table images that images.py lays out.
 *
 * Python owns all of it, and decides what an entry means and which entry outranks which. Here a
 * key is only compared with values under masks, in the order given.
 */

typedef struct {
    u64 stale; /* a table was written, so `refresh` must make its image again */
    u64 random;
    void (*refresh)(void);
    const u64 *images[];
    /* Registers and counters follow. */
} p4_switch;

/* An image's first words. The default's decision, any masks, and the rows come after them. */
enum { IMAGE_COUNT, IMAGE_BITS, IMAGE_DEFAULT };

/* A decision's first word has the action's position above a tag, which is 0 for a miss. */
INLINE u64 action_of(const u64 *decision) { return decision[0] >> 32; }
INLINE u64 tag_of(const u64 *decision) { return (u32)decision[0]; }

INLINE int is_ready(p4_switch *sw) {
    if (UNLIKELY(sw->stale)) sw->refresh();
    return !sw->stale;
}

INLINE void count(u64 *cell, u64 size) { cell[0] += 1, cell[1] += size; }

INLINE u64 first_slot(const u64 *key, const u64 *mask, u64 words, u64 tag, u64 bits) {
    u64 hash = tag;
    for (u64 i = 0; i < words; i++)
        hash = (hash ^ hash >> 32 ^ (key[i] & mask[i])) * 0x9E3779B97F4A7C15u;
    return hash >> (64 - bits);
}

INLINE int matches(const u64 *key, const u64 *mask, const u64 *value, u64 words) {
    u64 differences = 0;
    for (u64 i = 0; i < words; i++) differences |= (key[i] & mask[i]) ^ value[i];
    return !differences;
}

/* Exact and LPM: one hash table of rows [value, decision], probed once for each mask. An entry's
 * tag numbers its mask. At least half of the slots are empty, so every probe ends. */
INLINE const u64 *find_hashed(const u64 *image, const u64 *key, u64 words, u64 decision_words) {
    const u64 *mask = image + IMAGE_DEFAULT + decision_words;
    const u64 *slots = mask + image[IMAGE_COUNT] * words;
    for (u64 tag = 1, bits = image[IMAGE_BITS]; tag <= image[IMAGE_COUNT]; tag++, mask += words) {
        for (u64 slot = first_slot(key, mask, words, tag, bits);; slot++) {
            const u64 *row = slots + (slot & (((u64)1 << bits) - 1)) * (words + decision_words);
            if (tag_of(row + words) == tag && matches(key, mask, row, words)) return row + words;
            if (!tag_of(row + words)) break;
        }
    }
    return image + IMAGE_DEFAULT;
}

/* Puts rows into the empty slots of an image whose other parts are written. */
void p4_fill_slots(u64 *image, const u8 *rows, u64 row_count, u64 words, u64 decision_words) {
    u64 *masks = image + IMAGE_DEFAULT + decision_words;
    u64 *slots = masks + image[IMAGE_COUNT] * words;
    u64 stride = words + decision_words, bits = image[IMAGE_BITS], row[stride];
    for (u64 n = 0; n < row_count; n++) {
        memcpy(row, rows + 8 * stride * n, 8 * stride);
        u64 tag = tag_of(row + words);
        u64 slot = first_slot(row, masks + (tag - 1) * words, words, tag, bits);
        while (tag_of(slots + slot * stride + words)) slot = (slot + 1) & ones(bits);
        memcpy(slots + slot * stride, row, 8 * stride);
    }
}

INLINE int is_within(const u64 *key, const u64 *span, u64 words) {
    const u64 *low = span + words, *high = low + words;
    int above_low = 1, below_high = 1;
    for (u64 i = 0; i < words; i++) {
        u64 part = key[i] & span[i];
        above_low = part == low[i] ? above_low : part > low[i];
        below_high = part == high[i] ? below_high : part < high[i];
    }
    return above_low && below_high;
}

/* Ternary, optional and range: rows [value, mask, spans, decision], the highest priority first.
 * Each span is [mask, low, high]. */
INLINE const u64 *find_ranked(const u64 *image, const u64 *key, u64 words, u64 decision_words,
                              u64 spans) {
    const u64 *row = image + IMAGE_DEFAULT + decision_words;
    u64 pattern_words = (2 + 3 * spans) * words;
    for (u64 left = image[IMAGE_COUNT]; left; left--, row += pattern_words + decision_words) {
        int accepts = matches(key, row + words, row, words);
        for (u64 n = 0; accepts && n < spans; n++)
            accepts = is_within(key, row + (2 + 3 * n) * words, words);
        if (accepts) return row + pattern_words;
    }
    return image + IMAGE_DEFAULT;
}

/* In a table with an action profile, a decision's arguments are a count and a list of decisions. */
INLINE const u64 *select_member(const u64 *arguments, u64 hash, u64 decision_words) {
    return (const u64 *)(uintptr_t)arguments[1] + hash % arguments[0] * decision_words;
}
