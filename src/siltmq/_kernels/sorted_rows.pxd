cimport cython
from libc.stdint cimport uint8_t, uint64_t

from .memory cimport Vector


cdef struct Leaf:
    uint64_t lowest_key  # that may lie here
    size_t count
    uint8_t* rows


cdef struct Spot:
    size_t leaf
    size_t row


@cython.final
cdef class SortedRows:
    cdef Vector leaves
    cdef size_t width, count, last_leaf

    cdef Leaf* leaf(self, size_t index) noexcept
    cdef uint64_t* row(self, Leaf* leaf, size_t index) noexcept
    cdef Spot seek(self, uint64_t key) noexcept
    cdef void* find(self, uint64_t key) noexcept
    cdef void* insert(self, uint64_t key) except NULL
    cdef void remove(self, uint64_t key) noexcept
    cdef int add_leaf(self, size_t index) except -1
    cdef int make_room(self, size_t index) except -1
    cdef void shift_left(self, size_t index, size_t count) noexcept
    cdef bint merge_left(self, size_t index) noexcept
    cdef Walk walk(self, uint64_t first_key, uint64_t end_key, size_t step_rows)


@cython.final
cdef class Walk:
    cdef SortedRows rows
    cdef uint64_t next_key, end_key
    cdef size_t step_rows, rows_left
    cdef Spot spot
    cdef readonly bint done

    cdef void* first(self) noexcept
    cdef void* peek(self) noexcept
    cdef void* next(self) noexcept
    cdef void skip_to(self, uint64_t key) noexcept
