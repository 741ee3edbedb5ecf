cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t


cdef extern from "byte_order.h" nogil:
    int16_t load16(const uint8_t* at)
    int32_t load32(const uint8_t* at)
    int64_t load64(const uint8_t* at)
    void store16(uint8_t* at, int16_t value)
    void store32(uint8_t* at, int32_t value)
    void store64(uint8_t* at, int64_t value)


@cython.final
cdef class View:
    cdef Py_buffer buffer
    cdef const uint8_t* data
    cdef size_t size


@cython.final
cdef class Vector:
    cdef uint8_t* data
    cdef size_t width, count, capacity

    cdef void* extend(self, size_t count) except NULL
    cdef void* add(self) except NULL
    cdef bytes to_bytes(self)


cdef inline void* row_at(Vector rows, size_t index) noexcept:
    return rows.data + index * rows.width


cdef struct Key:
    uint64_t major
    int64_t minor


@cython.final
cdef class Capture:
    cdef Vector rows, saved, is_saved
    cdef size_t count, cursor
    cdef readonly size_t size

    cdef int save(self, size_t index) except -1


@cython.final
cdef class Table:
    cdef Vector rows
    cdef uint32_t* slots
    cdef size_t mask
    cdef Capture capture

    cdef size_t slot_of(self, uint64_t major, int64_t minor) noexcept
    cdef int rehash(self) except -1
    cdef void* find(self, uint64_t major, int64_t minor) noexcept
    cdef void* insert(self, uint64_t major, int64_t minor) except NULL
    cdef int remove(self, void* row) except -1
    cdef int load(self, object rows) except -1
    cdef int touch(self, void* row) except -1
    cdef Capture start_capture(self)
