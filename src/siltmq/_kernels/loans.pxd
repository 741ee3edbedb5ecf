cimport cython
from libc.stdint cimport int64_t, uint64_t

from .memory cimport Key, Table, Vector, View
from .spans cimport Span


cdef struct LentSpan:
    Key key  # its queue and base offset
    Span span
    uint64_t loan
    size_t start  # in the loan's memory


@cython.final
cdef class Loans:
    cdef Table spans  # None while there is no loan, since a shard may be one of thousands
    cdef dict by_number
    cdef uint64_t next_number


@cython.final
cdef class Loan:
    cdef Loans loans
    cdef uint64_t number
    cdef View memory
    cdef object lender
    cdef Vector keys
    cdef readonly int64_t size

    cdef int add(self, const Span* span, size_t start) except -1


cdef inline const LentSpan* find_lent(Loans loans, uint64_t queue, int64_t base_offset) noexcept:
    return NULL if loans.spans is None else <LentSpan*>loans.spans.find(queue, base_offset)
