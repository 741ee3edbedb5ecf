cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t

from .memory cimport Vector


cdef struct Commit:
    int64_t offset
    size_t metadata_start
    uint32_t metadata_size
    uint32_t topic  # its place in `topics`
    int32_t partition
    int32_t epoch
    uint32_t queue
    int16_t error


@cython.final
cdef class Commits:
    cdef Vector rows, metadata
    cdef list topics

    cdef Commit* add_row(self, const void* metadata, size_t size) except NULL
