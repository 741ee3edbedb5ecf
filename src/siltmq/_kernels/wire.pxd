cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t

from .memory cimport Vector, View


@cython.final
cdef class Reader:
    cdef View view
    cdef size_t at, end
    cdef bint flexible
    cdef int64_t elements_left

    cdef const uint8_t* take(self, size_t size) except NULL
    cdef int16_t int16(self) except? -1
    cdef int32_t int32(self) except? -1
    cdef int64_t int64(self) except? -1
    cdef int64_t varint(self) except -1
    cdef int64_t length(self, bint short) except -2
    cdef int64_t count(self) except -1
    cdef str string(self, bint nullable)
    cdef int skip_tags(self) except -1


@cython.final
cdef class Writer:
    cdef Vector out
    cdef bint flexible

    cdef int raw(self, const void* data, size_t size) except -1
    cdef int int16(self, int16_t value) except -1
    cdef int int32(self, int32_t value) except -1
    cdef int int64(self, int64_t value) except -1
    cdef int length(self, int64_t value, bint short) except -1
    cdef int string(self, const char* text, size_t size) except -1
    cdef int end_tags(self) except -1
    cdef bytes take(self)
