# The C forms of the functions in native.py, which says what each does.

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE
from cpython.memoryview cimport PyMemoryView_Check, PyMemoryView_GET_BUFFER
from libc.string cimport memcmp, memcpy, memmove, memset

cdef extern from "Python.h":
    int PyByteArray_Resize(object buffer, Py_ssize_t size) except -1

cdef extern from "spraylab/values/native.h":
    unsigned long get_big(const char *at, int size)
    void put_big(char *at, int size, unsigned long value)
    unsigned long get_little(const char *at, int size)
    void put_little(char *at, int size, unsigned long value)
    unsigned int short_crc32(const char *at, long size, unsigned int crc)
    int __builtin_clzll(unsigned long value)

cdef inline char *span(bytearray buffer, long at, long size) except NULL:
    if buffer is None or at < 0 or size < 0 or at > PyByteArray_GET_SIZE(buffer) - size:
        raise IndexError("outside the buffer")
    return PyByteArray_AS_STRING(buffer) + at

cdef inline long load(bytearray buffer, long at, int size) except -1:
    return get_big(span(buffer, at, size), size)

cdef inline unsigned long load64(bytearray buffer, long at) except? 1:
    return get_big(span(buffer, at, 8), 8)

cdef inline int store(bytearray buffer, long at, int size, unsigned long value) except -1:
    put_big(span(buffer, at, size), size, value)

cdef inline long load_little(bytearray buffer, long at, int size) except -1:
    return get_little(span(buffer, at, size), size)

cdef inline double load_double(bytearray buffer, long at) except? -1:
    cdef unsigned long bits = get_little(span(buffer, at, 8), 8)
    cdef double value = 0
    memcpy(&value, &bits, 8)
    return value

cdef inline long store_little(
    bytearray buffer, long at, int size, unsigned long value
) except -1:
    put_little(span(buffer, at, size), size, value)
    return at + size

cdef inline long store_double(bytearray buffer, long at, double value) except -1:
    cdef unsigned long bits = 0
    memcpy(&bits, &value, 8)
    return store_little(buffer, at, 8, bits)

cdef inline int clear(bytearray buffer, long at, long size) except -1:
    memset(span(buffer, at, size), 0, size)

cdef inline int copy(
    bytearray target, long at, bytearray source, long start, long size
) except -1:
    memmove(span(target, at, size), span(source, start, size), size)

cdef inline bint same(
    bytearray one, long at, bytearray other, long start, long size
) except -1:
    return memcmp(span(one, at, size), span(other, start, size), size) == 0

cdef inline long crc32(bytearray buffer, long at, long size, long crc) except -1:
    return short_crc32(span(buffer, at, size), size, crc)

cdef inline long *cell(object words, long index) except NULL:
    if not PyMemoryView_Check(words) or (
        <unsigned long>index >= (<unsigned long>PyMemoryView_GET_BUFFER(words).len) >> 3
    ):
        raise IndexError("outside the buffer")
    return <long *>PyMemoryView_GET_BUFFER(words).buf + index

cdef inline long word(object words, long index) except? -1:
    return cell(words, index)[0]

cdef inline int set_word(object words, long index, long value) except -1:
    cell(words, index)[0] = value

cdef inline long bit_length(unsigned long value) noexcept:
    return 64 - __builtin_clzll(value) if value else 0

cdef inline long grow(bytearray buffer, long size) except -1:
    span(buffer, 0, 0)
    PyByteArray_Resize(buffer, PyByteArray_GET_SIZE(buffer) + size)
    return PyByteArray_GET_SIZE(buffer) - size
