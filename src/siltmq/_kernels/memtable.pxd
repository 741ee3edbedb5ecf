cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .memory cimport Table, Vector


# How every index entry starts. Entries sort by (major, minor); a run knows each block's top stamp.
# Packed, since entries are read where they lie in a file's bytes, at any alignment.
cdef packed struct Entry:
    uint64_t major
    int64_t minor
    int64_t stamp


@cython.final
cdef class MemTable:
    cdef Vector entries, links
    cdef Table chains

    cdef int insert(self, const Entry* entry) except -1
    cdef int32_t seek(self, uint64_t major, int64_t minor) noexcept
    cdef int32_t following(self, int32_t index) noexcept


@cython.final
cdef class Sorter:
    cdef MemTable table
    cdef Vector chains
    cdef size_t count, next_chain
    cdef int32_t index
