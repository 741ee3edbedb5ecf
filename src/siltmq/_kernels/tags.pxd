# A summary of tags has two of its 32 bits set for each. It can rule a tag out, but never in.

from libc.stdint cimport uint8_t, uint32_t

from .record cimport Cursor, Field, Record, is_named, read_field


cdef inline uint32_t bits_of_tag(const uint8_t* tag, size_t size) noexcept nogil:
    cdef uint32_t mixed = 2166136261U  # FNV-1a, and a last step that spreads its low bits
    cdef size_t index
    for index in range(size):
        mixed = (mixed ^ tag[index]) * 16777619U
    mixed = (mixed ^ (mixed >> 15)) * 0x2C1B3C6DU
    return (<uint32_t>1 << (mixed >> 27)) | (<uint32_t>1 << ((mixed >> 22) & 31))


cdef inline uint32_t summary_of(const Record* record) noexcept nogil:
    cdef Cursor headers = record.headers
    cdef Field name, value
    cdef uint32_t summary = 0
    while read_field(&headers, &name) and read_field(&headers, &value):
        if is_named(name, "silt-tag") and value.size >= 0:
            summary |= bits_of_tag(value.data, value.size)
    return summary
