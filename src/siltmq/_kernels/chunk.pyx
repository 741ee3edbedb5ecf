"""Memory that a disk can fill directly, and that knows whether anybody still looks at it."""

cimport cython
from cpython.buffer cimport PyBuffer_FillInfo
from posix.mman cimport munmap


cdef extern from "huge_pages.h":
    void* map_memory(size_t size, bint huge)


@cython.final
cdef class Chunk:
    cdef void* data
    cdef readonly size_t size, views

    def __cinit__(self, size_t size, *, bint in_huge_pages=True):
        self.data, self.size = map_memory(size, in_huge_pages), size
        if self.data == NULL:
            raise MemoryError

    def __dealloc__(self):
        if self.data != NULL:
            munmap(self.data, self.size)

    def __len__(self):
        return self.size

    def __getbuffer__(self, Py_buffer* buffer, int flags):
        PyBuffer_FillInfo(buffer, self, self.data, self.size, False, flags)
        self.views += 1

    def __releasebuffer__(self, Py_buffer* buffer):
        self.views -= 1

    def view(self):
        return memoryview(self)
