cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from .memory cimport Table, Vector
from .producers cimport Producers
from .transactions cimport Transactions


cdef struct Queue:
    uint64_t id
    int64_t unused  # the table's second key
    int64_t first_offset
    int64_t committed_offset
    int64_t next_offset
    uint64_t size_bytes  # an estimate, which each census corrects
    int64_t newest_ms  # the largest timestamp that it ever held
    int64_t clean_offset  # no key occurs twice below it, in this replica's files


# A row of a trim frame.
cdef struct Trim:
    uint64_t queue
    int64_t offset


@cython.final
cdef class Ledger:
    cdef Table queues
    cdef Vector uncommitted
    cdef readonly Producers producers
    cdef readonly Transactions transactions
    cdef public int32_t epoch
    cdef readonly uint64_t records_admitted, bytes_admitted, cuts
    cdef public uint64_t switches
    cdef uint32_t last_queue

    cdef Queue* apply_batch(
        self, uint32_t queue_id, const uint8_t* batch, size_t size, int64_t time_ms
    ) except NULL
    cdef int note_uncommitted(
        self, const Queue* queue, const uint8_t* batch, uint64_t position
    ) except -1
    cdef int64_t stable_of(self, const Queue* queue) noexcept
