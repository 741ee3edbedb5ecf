from libc.stdint cimport uint8_t, uint64_t


cdef extern from "siphash.h" nogil:
    ctypedef struct Digest:
        uint64_t low
        uint64_t high

    Digest siphash(uint64_t key0, uint64_t key1, const uint8_t* data, size_t size)
