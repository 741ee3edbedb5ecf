cimport cython
from libc.stdint cimport int64_t, uint64_t

from .memory cimport Vector


# A record, or the most that any record in a stretch of a queue can be.
cdef struct Rank:
    int64_t timestamp
    uint64_t queue
    int64_t offset


cdef struct Candidate:
    Rank rank
    int64_t first_offset  # of the stretch


@cython.final
cdef class Shortlist:
    cdef Vector storage
    cdef Candidate* heap
    cdef size_t count, limit
    cdef int64_t oldest_ms
    cdef Rank before
    cdef uint64_t only_queue
    cdef bint is_sorted

    cdef bint takes(self, const Rank* rank) noexcept nogil
    cdef bint offer(self, Rank rank, int64_t first_offset) noexcept nogil
