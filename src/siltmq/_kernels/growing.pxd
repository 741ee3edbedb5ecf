cimport cython
from libc.stdint cimport uint8_t


@cython.final
cdef class Growing:
    cdef bytearray store
    cdef uint8_t* data
    cdef size_t size, capacity

    cdef int resize(self, size_t capacity) except -1 with gil
    cdef uint8_t* reserve(self, size_t size) except NULL nogil
    cdef int append(self, const void* source, size_t size) except -1 nogil
    cdef object lend(self)
