# The C forms of the functions in prefetching.py.

from cpython.bytearray cimport PyByteArray_AS_STRING
from cpython.list cimport PyList_GET_ITEM
from cpython.memoryview cimport PyMemoryView_GET_BUFFER
from cpython.object cimport Py_TYPE, PyObject

from spraylab.values.native cimport grow, load_little, store_little
from spraylab.wire.buffer cimport Frame, FrameQueue

cdef extern from "Python.h":
    void __builtin_prefetch(const void *address)
    PyObject **PySequence_Fast_ITEMS(object sequence)

cdef inline int note_lines(bytearray addresses, const void *start, size_t size) except -1:
    cdef size_t line = <size_t>start & ~<size_t>63
    while line < <size_t>start + min(size, <size_t>256):
        store_little(addresses, grow(addresses, 8), 8, line)
        line += 64

cdef inline int note_address(bytearray addresses, object item) except -1:
    note_lines(addresses, <PyObject *>item, Py_TYPE(item).tp_basicsize)
    if type(item) is list:
        note_lines(addresses, PySequence_Fast_ITEMS(item), 8 * len(item))
    elif type(item) is bytearray:
        note_lines(addresses, PyByteArray_AS_STRING(item), len(item))
    elif isinstance(item, memoryview):
        note_lines(addresses, PyMemoryView_GET_BUFFER(item).buf, PyMemoryView_GET_BUFFER(item).len)

cdef inline int prefetch_addresses(bytearray addresses) except -1:
    cdef const void **lines = <const void **>PyByteArray_AS_STRING(addresses)
    cdef long index
    for index in range(len(addresses) >> 3):
        __builtin_prefetch(lines[index])

cdef inline void prefetch_lines(const void *start, int count) noexcept:
    cdef int line
    for line in range(count):
        __builtin_prefetch(<const char *>start + 64 * line)

cdef inline int prefetch_frames(list queues, long depth) except -1:
    # Breadth first, so that the misses of different queues overlap.
    cdef PyObject *frames[1024]
    cdef PyObject *item
    cdef long index, count = 0, level_end, done = 0
    for index in range(min(len(queues), 1024)):
        item = <PyObject *>(<FrameQueue>PyList_GET_ITEM(queues, index)).first
        if item != <PyObject *>None:
            prefetch_lines(item, 3)
            frames[count] = item
            count += 1
    while done < count:
        level_end, depth = count, depth - 1
        for index in range(done, level_end):
            prefetch_lines(<PyObject *>(<Frame>frames[index]).data, 1)
            item = <PyObject *>(<Frame>frames[index]).behind
            if item != <PyObject *>None and depth > 0 and count < 1024:
                prefetch_lines(item, 3)
                frames[count] = item
                count += 1
        done = level_end
    for index in range(count):
        prefetch_lines(PyByteArray_AS_STRING((<Frame>frames[index]).data), 4)
