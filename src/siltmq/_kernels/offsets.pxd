cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .offset_records cimport Value
from .sorted_rows cimport SortedRows


# What few offsets have.
cdef struct Extra:
    int64_t retention_ms
    size_t metadata_size  # of the bytes that follow


cdef struct Offset:
    uint64_t key  # the group's number, then the queue
    int64_t offset
    int64_t time_ms
    Extra* extra
    int32_t epoch


cdef inline uint64_t key_of(uint64_t group_number, uint32_t queue) noexcept:
    return group_number << 32 | queue


cdef Value value_of(const Offset* row) noexcept


@cython.final
@cython.no_gc
cdef class Group:
    cdef str id
    cdef bytes encoded_id
    cdef uint32_t number
    cdef size_t count


@cython.final
@cython.no_gc
cdef class OffsetTable:
    cdef SortedRows rows
    cdef dict groups_by_id, groups_by_number
    cdef Group last_group
    cdef uint32_t last_number

    cdef Group group_named(self, const uint8_t* name, size_t size, bint create)
    cdef Group group_of(self, uint64_t key)
    cdef int put(self, Group group, uint32_t queue, const uint8_t* value, size_t size) except -1
    cdef int remove(self, Group group, uint32_t queue) except -1
