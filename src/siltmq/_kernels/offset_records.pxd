cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from .memory cimport Vector

# Where the fields of an offset's record start. They are big-endian.
cdef enum:
    OFFSET_KIND = 1  # the key's first byte
    KEY_QUEUE = 1
    KEY_GROUP = 9
    VALUE_OFFSET = 0
    VALUE_EPOCH = 8
    VALUE_TIME = 12
    VALUE_RETENTION = 20
    VALUE_METADATA = 28


cdef struct Value:
    int64_t offset
    int32_t epoch
    int64_t time_ms
    int64_t retention_ms  # -1 for the broker's
    const uint8_t* metadata
    size_t metadata_size


@cython.final
cdef class OffsetRecords:
    cdef Vector out
    cdef int32_t count

    cdef int add(self, bytes group, uint32_t queue, const Value* value) except -1
    cdef uint8_t* begin_record(self, size_t key_size, int64_t value_size) except NULL
    cpdef bytes to_batch(self, int64_t time_ms)
