/* The C forms of the functions in native.py. Each returns -1, or NULL, after raising. */
#ifndef SPRAYLAB_NATIVE_H
#define SPRAYLAB_NATIVE_H

#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define AS_BIG(x) __builtin_bswap64(x)
#define AS_LITTLE(x) (x)
#else
#define AS_BIG(x) (x)
#define AS_LITTLE(x) __builtin_bswap64(x)
#endif

static __attribute__((cold, noinline, unused)) void native_outside(void) {
    PyErr_SetString(PyExc_IndexError, "outside the buffer");
}

INLINE char *native_span(PyObject *buffer, long at, long size) {
    if (buffer == Py_None || (at | size) < 0 || at > Py_SIZE(buffer) - size) {
        native_outside();
        return NULL;
    }
    return PyByteArray_AS_STRING(buffer) + at;
}

#define SPAN(name, buffer, at, size)            \
    char *name = native_span(buffer, at, size); \
    if (!name) return -1

INLINE long native_load(PyObject *buffer, long at, int size) {
    SPAN(start, buffer, at, size);
    uint64_t value = 0;
    memcpy(&value, start, size);
    return AS_BIG(value) >> (64 - 8 * size);
}

INLINE unsigned long native_load64(PyObject *buffer, long at) {
    return native_span(buffer, at, 8) ? (unsigned long)native_load(buffer, at, 8) : 1;
}

INLINE int native_store(PyObject *buffer, long at, int size, uint64_t value) {
    SPAN(start, buffer, at, size);
    value = AS_BIG(value << (64 - 8 * size));
    memcpy(start, &value, size);
    return 0;
}

INLINE long native_load_little(PyObject *buffer, long at, int size) {
    SPAN(start, buffer, at, size);
    uint64_t value = 0;
    memcpy(&value, start, size);
    return AS_LITTLE(value);
}

INLINE long native_store_little(PyObject *buffer, long at, int size, uint64_t value) {
    SPAN(start, buffer, at, size);
    value = AS_LITTLE(value);
    memcpy(start, &value, size);
    return at + size;
}

typedef union {
    double value;
    uint64_t bits;
} native_double;

INLINE double native_load_double(PyObject *buffer, long at) {
    if (!native_span(buffer, at, 8)) return -1;
    return (native_double){.bits = native_load_little(buffer, at, 8)}.value;
}

INLINE long native_store_double(PyObject *buffer, long at, double value) {
    return native_store_little(buffer, at, 8, (native_double){.value = value}.bits);
}

INLINE int native_clear(PyObject *buffer, long at, long size) {
    SPAN(start, buffer, at, size);
    memset(start, 0, size);
    return 0;
}

INLINE int native_copy(PyObject *target, long at, PyObject *source, long start, long size) {
    SPAN(to, target, at, size);
    SPAN(from, source, start, size);
    memmove(to, from, size);
    return 0;
}

INLINE int native_same(PyObject *one, long at, PyObject *other, long start, long size) {
    SPAN(left, one, at, size);
    SPAN(right, other, start, size);
    return memcmp(left, right, size) == 0;
}

INLINE long native_grow(PyObject *buffer, long size) {
    if (!native_span(buffer, 0, 0)) return -1;
    long at = Py_SIZE(buffer);
    return PyByteArray_Resize(buffer, at + size) ? -1 : at;
}

#define MASK_BYTES 56

/* Headers are so short that calling zlib-ng through Python would cost more than their CRC. */
static inline uint32_t short_crc32(const char *at, long size, uint32_t crc, const char *mask) {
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
    for (int words = 0; size >= 8; at += 8, size -= 8, words++) {
        uint64_t next, ones = 0;
        memcpy(&next, at, 8);
        if (words < MASK_BYTES / 8) memcpy(&ones, mask + 8 * words, 8);
        next = AS_LITTLE(next | ones) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int byte = 0; byte < 8; byte++) crc ^= table[7 - byte][next >> 8 * byte & 0xFF];
    }
    if (size >= 4) {
        uint32_t rest = crc;
        crc = 0;
#pragma GCC unroll 4
        for (int byte = 0; byte < 4; byte++) crc ^= table[3 - byte][(rest >> 8 * byte ^ at[byte]) & 0xFF];
        at += 4, size -= 4;
    }
    for (; size > 0; at++, size--) crc = crc >> 8 ^ table[0][(crc ^ *at) & 0xFF];
    return ~crc;
}

INLINE long native_masked_crc32(PyObject *buffer, long at, long size, long crc, PyObject *mask) {
    SPAN(start, buffer, at, size < MASK_BYTES ? -1 : size);
    SPAN(ones, mask, 0, MASK_BYTES);
    return short_crc32(start, size, crc, ones);
}

INLINE long *native_cell(PyObject *words, size_t index) {
    if (!PyMemoryView_Check(words) || index >= (size_t)PyMemoryView_GET_BUFFER(words)->len / 8) {
        native_outside();
        return NULL;
    }
    return (long *)PyMemoryView_GET_BUFFER(words)->buf + index;
}

INLINE long native_word(PyObject *words, long index) {
    long *cell = native_cell(words, index);
    return cell ? *cell : -1;
}

INLINE int native_set_word(PyObject *words, long index, long value) {
    long *cell = native_cell(words, index);
    if (!cell) return -1;
    *cell = value;
    return 0;
}

INLINE long native_bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

#endif
