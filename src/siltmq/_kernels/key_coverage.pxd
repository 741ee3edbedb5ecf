cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from .key_hash cimport KeyEntry
from .ledger cimport Ledger, Queue
from .memory cimport Table


cdef struct Debt:
    uint64_t queue
    int64_t unused  # the table's second key
    int64_t start_offset
    int64_t end_offset


cdef struct Floor:
    uint64_t queue
    int64_t unused  # the table's second key
    int64_t offset
    uint64_t generation


@cython.final
cdef class Arrears:
    cdef Table debts
    cdef Ledger ledger

    cpdef int extend(self, uint64_t queue, int64_t start_offset, int64_t end_offset) except -1
    cdef bint is_payable(self, const Debt* debt) noexcept


@cython.final
cdef class Sieve:
    cdef Table floors
    cdef Ledger ledger

    cdef bint is_outdated(self, const Queue* queue) noexcept
    cdef const Queue* live_queue(self, const KeyEntry* entry) noexcept
