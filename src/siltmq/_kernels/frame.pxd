cimport cython
from libc.stdint cimport uint8_t, uint32_t

from .memory cimport Vector, View


cdef enum:
    FRAME_HEADER_BYTES = 48


# What a frame says of a batch, after all of them.
cdef struct Label:
    uint32_t queue
    uint32_t tags  # their summary


@cython.final
cdef class FrameBuffer:
    cdef bytearray buffer
    cdef Vector labels
    cdef size_t borrow_bytes
    cdef readonly list loans
    cdef readonly size_t size

    cdef uint8_t* reserve(self, size_t size) except NULL
    cdef uint8_t* add(self, Label label, View source, size_t start, size_t size) except NULL


@cython.final
cdef class BatchWalk:
    cdef View payload
    cdef size_t count, index, end
    # The batch at hand.
    cdef const uint8_t* batch
    cdef size_t start, size
    cdef uint32_t queue, tags

    cdef bint advance(self) noexcept
