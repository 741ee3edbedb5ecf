cimport cython
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t

from .memory cimport Vector, View
from .spans cimport Span, Walk


# A live span with all that copying needs to know, so that a thread can do it.
cdef struct Piece:
    Span span
    int64_t first_offset
    int64_t clean_offset
    uint64_t start  # in the arena
    uint32_t interval_bytes


@cython.final
cdef class Pieces:
    cdef Vector rows
    cdef View arena
    cdef readonly size_t size

    cdef int begin(self, const Piece* piece, Walk* walk) except -1 nogil
    cdef int advance(self, const Piece* piece, Walk* walk) except -1 nogil
    cdef int fail(self, const Piece* piece, const uint8_t* batch) except -1 with gil
