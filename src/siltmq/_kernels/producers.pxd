cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from .memory cimport Table, Vector
from .transactions cimport Transactions
from .writes cimport Write


@cython.final
cdef class Producers:
    cdef Table table
    cdef public size_t limit

    cdef bint admits(self, Write* write, const uint8_t* batch) noexcept
    cdef int apply_batch(
        self, uint32_t queue, const uint8_t* batch, int64_t time_ms, Transactions transactions
    ) except -1
    cdef int abort_all(self, uint64_t queue, int64_t offset, Transactions transactions) except -1
    cdef int drop(self, Vector bounds) except -1
