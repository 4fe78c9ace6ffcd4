/* Byte order and a short CRC for native.pxd, which has checked the bounds. */
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define AS_BIG(x) __builtin_bswap64(x)
#define AS_LITTLE(x) (x)
#else
#define AS_BIG(x) (x)
#define AS_LITTLE(x) __builtin_bswap64(x)
#endif

static inline uint64_t get_big(const char *at, int size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return AS_BIG(value) >> (64 - 8 * size);
}

static inline void put_big(char *at, int size, uint64_t value) {
    value = AS_BIG(value << (64 - 8 * size));
    memcpy(at, &value, size);
}

static inline uint64_t get_little(const char *at, int size) {
    uint64_t value = 0;
    memcpy(&value, at, size);
    return AS_LITTLE(value);
}

static inline void put_little(char *at, int size, uint64_t value) {
    value = AS_LITTLE(value);
    memcpy(at, &value, size);
}

/* Headers are so short that calling zlib-ng through Python would cost more than their CRC. */
static inline uint32_t short_crc32(const char *at, int64_t size, uint32_t crc) {
    static uint32_t table[8][256];
    if (!table[7][255]) {
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t rest = byte;
            for (int bit = 0; bit < 64; bit++) {
                rest = rest >> 1 ^ (rest & 1 ? 0xEDB88320u : 0);
                table[bit / 8][byte] = rest;
            }
        }
    }
    crc = ~crc;
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t next;
        memcpy(&next, at, 8);
        next = AS_LITTLE(next) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int byte = 0; byte < 8; byte++) crc ^= table[7 - byte][next >> 8 * byte & 0xFF];
    }
    for (; size > 0; at++, size--) crc = crc >> 8 ^ table[0][(crc ^ *at) & 0xFF];
    return ~crc;
}
