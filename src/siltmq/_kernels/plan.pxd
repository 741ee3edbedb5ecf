cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t, uint64_t

from .ledger cimport Ledger
from .loans cimport Loans
from .memory cimport Vector, View
from .reads cimport Read, Reads
from .route cimport Place
from .spans cimport Span


# What the reply says of one partition.
cdef struct Answer:
    uint64_t topic
    int32_t partition
    Place place
    int16_t error
    int32_t nearer_node
    int64_t log_start
    int64_t high_watermark
    int64_t stable_offset
    int64_t end_offset  # one of those two, by the reader's isolation
    int64_t prunings  # of its shard, if it has aborted transactions to tell of; else -1
    int64_t offset  # as asked
    int64_t next_offset  # after the parts planned so far
    int64_t max_bytes
    int64_t size
    size_t first_part
    size_t part_count
    # Only for a view with a filter.
    bint is_filtered
    int32_t epoch  # of the last span that was planned
    uint32_t skips


# Stored batches that go into the reply.
cdef struct Part:
    Span span
    uint64_t shard
    Py_ssize_t slice  # its place in `slices`, or -1 if it is read into memory
    Py_ssize_t memory  # its place in `memories`, or -1 until it has one
    size_t start  # in that memory
    bint is_borrowed  # other plans may use the same memory


@cython.final
cdef class Source:
    cdef Ledger ledger
    cdef list tables
    cdef Loans loans
    cdef object open_slice
    cdef int16_t refusal
    cdef int32_t nearer_node


@cython.final
cdef class Plan:
    cdef Reads reads
    cdef list routes, sources, slices, memories, damage
    cdef Vector answers, parts
    cdef dict lenses  # by topic, those with a filter; None if there are none
    cdef object route_table
    cdef size_t turn, first_turn, slice_bytes
    cdef size_t next_first  # the answer with which the next reply starts
    cdef size_t skips
    cdef int64_t max_bytes, copy_room, least_room
    cdef bint is_open, verified, rotated
    cdef readonly int64_t size, backlog_bytes, indexed_spans
    cdef readonly bint full, limited, has_errors
    cdef readonly uint64_t records

    cdef Answer* inspect(self, Read* read) except? NULL
    cdef bint take_from_tables(self, Answer* answer) except -1
    cdef bint take_from_loans(self, Answer* answer) except -1
    cdef bint take_span(self, Answer* answer, const Span* span) except -1
    cdef bint is_ruled_out(self, Answer* answer, const Span* span) except -1
    cdef bint skip_span(self, Answer* answer, const Span* span) noexcept
    cdef void rotate(self, Answer* answer) noexcept
    cdef int fail(self, Answer* answer, object position) except -1
    cdef Vector aborted_in(self, Answer* answer)
    cdef bytes batches_of(self, Answer* answer)
    cdef View memory_of(self, Part* part)
    cdef Py_ssize_t hold(self, View memory) except -1
