"""CRC-32C, the checksum of Kafka's batches and of every file that we write."""

from .memory cimport View


cdef extern from "castagnoli.h" nogil:
    int crc_prepare()
    uint32_t crc_fastest(uint32_t crc, const uint8_t* data, size_t size)
    uint32_t crc_by_table(uint32_t crc, const uint8_t* data, size_t size)


HARDWARE = bool(crc_prepare())


cdef uint32_t extend_crc(uint32_t crc, const uint8_t* data, size_t size) noexcept nogil:
    return ~crc_fastest(~crc, data, size)


def crc32c(data, uint32_t crc=0):
    cdef View view = View(data)
    return extend_crc(crc, view.data, view.size)


def crc32c_by_table(data, uint32_t crc=0):
    cdef View view = View(data)
    return <uint32_t>~crc_by_table(~crc, view.data, view.size)
