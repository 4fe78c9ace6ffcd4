/* Numbers of one and of two words, and their bits in a frame.
 *
 * All arithmetic is unsigned, so it wraps and is never undefined. A negative number is its two's
 * complement, and has functions of its own where the sign matters.
 */
#include <stddef.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "tables and registers are laid out for a little-endian machine"
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define OUTLINE static __attribute__((noinline, unused))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef unsigned __int128 u128;

#define DEFINE_OPERATIONS(T, BITS)                                                                 \
    INLINE T shl_##T(T a, u64 n) { return n < BITS ? a << n : 0; }                                 \
    INLINE T shr_##T(T a, u64 n) { return n < BITS ? a >> n : 0; }                                 \
    INLINE T signed_shr_##T(T a, u64 n) {                                                          \
        return a >> (BITS - 1) ? ~shr_##T(~a, n) : shr_##T(a, n);                                  \
    }                                                                                              \
    INLINE T div_##T(T a, T b) { return b ? a / b : 0; }                                           \
    INLINE T mod_##T(T a, T b) { return b ? a % b : 0; }                                           \
    INLINE u64 equal_##T(T a, T b) { return a == b; }                                              \
    INLINE u64 less_##T(T a, T b) { return a < b; }                                                \
    INLINE u64 signed_less_##T(T a, T b) {                                                         \
        return (a ^ (T)1 << (BITS - 1)) < (b ^ (T)1 << (BITS - 1));                                \
    }                                                                                              \
    DEFINE_EXTREMES(T)

#define DEFINE_EXTREMES(T)                                                                         \
    INLINE T min_##T(T a, T b) { return less_##T(a, b) ? a : b; }                                  \
    INLINE T max_##T(T a, T b) { return less_##T(a, b) ? b : a; }                                  \
    INLINE T signed_min_##T(T a, T b) { return signed_less_##T(a, b) ? a : b; }                    \
    INLINE T signed_max_##T(T a, T b) { return signed_less_##T(a, b) ? b : a; }

DEFINE_OPERATIONS(u64, 64)
DEFINE_OPERATIONS(u128, 128)

INLINE u128 join(u64 high, u64 low) { return (u128)high << 64 | low; }
INLINE u128 signed_u128_of_u64(u64 a) { return join(0 - (a >> 63), a); }
INLINE u64 ones(u64 width) { return shl_u64(1, width) - 1; }

/* Up to 8 bytes, highest first. With a constant count, each of these becomes a few instructions. */
INLINE u64 load_bytes(const u8 *p, u64 count) {
    u64 value = 0, eight;
    u32 four;
    u16 two;
    if (count == 8) return memcpy(&eight, p, 8), __builtin_bswap64(eight);
    if (count & 4) memcpy(&four, p, 4), value = __builtin_bswap32(four), p += 4;
    if (count & 2) memcpy(&two, p, 2), value = value << 16 | __builtin_bswap16(two), p += 2;
    return count & 1 ? value << 8 | *p : value;
}

INLINE void store_bytes(u8 *p, u64 count, u64 value) {
    u64 eight = __builtin_bswap64(value);
    if (count == 8) memcpy(p, &eight, 8);
    if (count & 1) p[count - 1] = (u8)value, value >>= 8;
    u16 two = __builtin_bswap16((u16)value);
    if (count & 2) memcpy(p + (count & 4), &two, 2), value >>= 16;
    u32 four = __builtin_bswap32((u32)value);
    if (count & 4) memcpy(p, &four, 4);
}

/* The `width` bits that begin `at` bits after `p`. No byte outside them is touched. */
INLINE u64 load_u64(const u8 *p, u64 at, u64 width) {
    if (!width) return 0;
    u64 count = (at % 8 + width + 7) / 8, spare = 8 * count - at % 8 - width;
    p += at / 8;
    if (count == 9) return (load_bytes(p, 8) << (8 - spare) | p[8] >> spare) & ones(width);
    return load_bytes(p, count) >> spare & ones(width);
}

INLINE void store_u64(u8 *p, u64 at, u64 width, u64 value) {
    if (!width) return;
    u64 count = (at % 8 + width + 7) / 8, spare = 8 * count - at % 8 - width;
    p += at / 8;
    if (count == 9) {
        p[8] = (u8)((p[8] & ones(spare)) | value << spare);
        value >>= 8 - spare, width -= 8 - spare, count = 8, spare = 0;
    }
    u64 kept = width == 8 * count ? 0 : load_bytes(p, count) & ~(ones(width) << spare);
    store_bytes(p, count, kept | value << spare);
}

/* For widths from 65 to 128. */
INLINE u128 load_u128(const u8 *p, u64 at, u64 width) {
    return join(load_u64(p, at, width - 64), load_u64(p, at + width - 64, 64));
}

INLINE void store_u128(u8 *p, u64 at, u64 width, u128 value) {
    store_u64(p, at, width - 64, (u64)(value >> 64));
    store_u64(p, at + width - 64, 64, (u64)value);
}

/* Words that tables and registers hold, lowest first. */
INLINE u128 u128_of_words(const u64 *words, u64 count) {
    return join(count > 1 ? words[1] : 0, words[0]);
}

INLINE void words_of_u64(u64 *words, u64 count, u64 a) { (void)count, words[0] = a; }

INLINE void words_of_u128(u64 *words, u64 count, u128 a) {
    (void)count, words[0] = (u64)a, words[1] = (u64)(a >> 64);
}

/* As splitmix.py. */
INLINE u64 random_word(u64 *state) {
    u64 z = *state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

INLINE u64 draw_u64(u64 *state, u64 most) {
    u64 fraction = random_word(state);
    return (u64)(((u128)fraction * most + fraction) >> 64);
}
