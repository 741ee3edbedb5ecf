"""Bytes that are gathered without the GIL, and handed to Python without a copy."""

cimport cython
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.string cimport memcpy


@cython.final
cdef class Growing:
    def __cinit__(self):
        self.store = bytearray()

    cdef int resize(self, size_t capacity) except -1 with gil:
        try:
            PyByteArray_Resize(self.store, capacity)
        except BufferError:  # a view that it lent is still about
            self.store = self.store[:self.size]
            PyByteArray_Resize(self.store, capacity)
        self.data, self.capacity = <uint8_t*>PyByteArray_AS_STRING(self.store), capacity
        return 0

    cdef uint8_t* reserve(self, size_t size) except NULL nogil:
        """Room after the end, which the caller adds to `size`. It may move all the bytes."""
        if self.size + size >= self.capacity:
            self.resize(max(self.size + size + 1, 2 * self.capacity))
        return self.data + self.size

    cdef int append(self, const void* source, size_t size) except -1 nogil:
        memcpy(self.reserve(size), source, size)
        self.size += size
        return 0

    cdef object lend(self):
        """A view of the bytes, which then start again. It holds them until more are added."""
        cdef size_t size = self.size
        self.size = 0
        return memoryview(self.store)[:size]
