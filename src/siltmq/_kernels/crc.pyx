"""CRC-32C, the checksum of Kafka's batches and of every file that we write."""

from .memory cimport View

ctypedef uint32_t (*Method)(uint32_t crc, const uint8_t* data, size_t size) noexcept nogil


cdef extern from "castagnoli.h" nogil:
    int crc_prepare()
    Method crc_methods[]


METHOD_COUNT = crc_prepare()
cdef Method fastest = crc_methods[<int>METHOD_COUNT - 1]


cdef uint32_t extend_crc(uint32_t crc, const uint8_t* data, size_t size) noexcept nogil:
    return ~fastest(~crc, data, size)


def crc32c(data, uint32_t crc=0):
    cdef View view = View(data)
    return extend_crc(crc, view.data, view.size)


def crc32c_by(size_t method, data, uint32_t crc=0):
    if method >= METHOD_COUNT:
        raise IndexError(method)
    cdef View view = View(data)
    return <uint32_t>~crc_methods[method](~crc, view.data, view.size)
