cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t

from .growing cimport Growing
from .memory cimport View
from .pieces cimport Piece, Pieces
from .record cimport Cursor, Record
from .siphash cimport Digest


cdef enum:
    # So many records' slots are fetched from memory at once.
    WINDOW = 32


# The compaction of one queue.
cdef struct Job:
    uint64_t queue
    int64_t start_offset  # it was compacted this far before
    int64_t noted_offset  # the keys from the start to here are noted
    int64_t end_offset
    int64_t old_ms  # a span with a later time is too young
    int64_t tombstone_ms
    bint purges  # older tombstones may go now
    bint counts_on_deadline  # it gave a tombstone a horizon


cdef struct Slot:
    Digest key
    int64_t end_offset  # after the key's last record; zero in a free slot


cdef struct Hashed:
    Record record
    int64_t offset
    Digest key


cdef struct Stored:
    const uint8_t* data
    size_t size


# What is to become of one batch.
cdef struct Verdict:
    int64_t kept
    int64_t newest_ms
    bint has_tombstones
    bint has_new_tombstones


@cython.final
cdef class Cleaner:
    cdef View job_rows, table, inflated
    cdef Job* jobs
    cdef Slot* slots
    cdef size_t job_count, last_found, capacity
    cdef uint64_t secret
    cdef int64_t now_ms, deadline_ms
    cdef object inflate, deflate
    cdef readonly size_t keys
    cdef readonly bint is_full
    cdef Growing aborted  # by queue, producer and marker
    # The batch at hand.
    cdef Cursor records
    cdef Hashed window[WINDOW]
    cdef Growing is_kept, rebuilt

    cdef Job* job_of(self, uint64_t queue) noexcept nogil
    cdef bint is_aborted(self, uint64_t queue, const uint8_t* batch) noexcept nogil
    cdef int open_records(self, const Stored* batch) except -1 nogil
    cdef int inflate_records(self, int codec) except -1 with gil
    cdef size_t read_window(self, Job* job, const uint8_t* batch, Cursor* cursor) noexcept nogil
    cdef Slot* home_of(self, Digest key) noexcept nogil
    cdef Slot* slot_of(self, Digest key) noexcept nogil
    cdef int note_piece(self, Pieces pieces, const Piece* piece) except -1 nogil
    cdef void note_batch(self, Job* job, const uint8_t* batch) noexcept nogil
    cdef int clean(self, Job* job, Stored* batch) except -1 nogil
    cdef int judge(self, Job* job, const uint8_t* batch, Verdict* verdict) except -1 nogil
    cdef bint keeps(self, Job* job, const uint8_t* batch, const Hashed* hashed) noexcept nogil
    cdef int encode_kept(self, const uint8_t* batch, int64_t base_ms) except -1 nogil
    cdef int deflate_rebuilt(self, int codec) except -1 with gil
