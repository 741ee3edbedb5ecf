cimport cython
from libc.stdint cimport int64_t, uint64_t

from .memory cimport Vector


# One transaction in one queue.
cdef struct Extent:
    uint64_t queue
    int64_t producer_id
    int64_t first_offset
    int64_t marker_offset  # INT64_MAX while it has none
    int64_t stable_offset  # of an aborted one: every later one starts here or after


@cython.final
cdef class QueueTransactions:
    cdef Vector unstable  # by first offset; each stays until its marker is committed
    cdef Vector aborted  # by marker offset

    cdef size_t first_aborted(self, int64_t offset) noexcept


@cython.final
cdef class Transactions:
    cdef dict by_queue
    cdef public list endings
    cdef readonly uint64_t prunings
    cdef public bint has_changed

    cdef QueueTransactions of(self, uint64_t queue)
    cdef int begin(self, uint64_t queue, int64_t producer_id, int64_t offset) except -1
    cdef int end(self, uint64_t queue, int64_t producer_id, int64_t offset, bint commits) except -1
    cdef int commit(self, uint64_t queue, int64_t end_offset) except -1
    cdef int64_t first_unstable(self, uint64_t queue) noexcept
    cdef list open_producers(self, uint64_t queue)
    cdef int forget_aborted(self, uint64_t queue, int64_t before_offset) except -1
    cdef int drop(self, uint64_t queue) except -1
    cdef Vector aborted_between(self, uint64_t queue, int64_t start, int64_t end)
