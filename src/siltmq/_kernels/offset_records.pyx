"""Builds a batch of the groups' journal, with one keyed record for each offset."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from . cimport batch as b
from .crc cimport extend_crc
from .memory cimport store32, store64
from .record cimport write_varlong


cdef inline uint64_t zigzag(int64_t value) noexcept:
    return (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)


cdef inline size_t varint_size(int64_t value) noexcept:
    cdef uint64_t raw = zigzag(value)
    cdef size_t size = 1
    while raw >= 0x80:
        raw >>= 7
        size += 1
    return size


cdef inline uint8_t* write_varint(uint8_t* at, int64_t value) noexcept:
    return at + write_varlong(at, value)


@cython.final
cdef class OffsetRecords:
    def __cinit__(self):
        self.out = Vector.__new__(Vector, 1)
        memset(self.out.extend(b.BATCH_HEADER_BYTES), 0, b.BATCH_HEADER_BYTES)

    def __len__(self):
        return self.count

    cdef uint8_t* begin_record(self, size_t key_size, int64_t value_size) except NULL:
        """Return the place of the key, which the value's size and the value must follow."""
        # The attributes, the timestamp's delta and the count of headers are a zero byte each.
        cdef size_t size = 3 + varint_size(self.count) + varint_size(key_size) + key_size
        size += varint_size(value_size) + max(value_size, 0)
        cdef uint8_t* at = write_varint(<uint8_t*>self.out.extend(varint_size(size) + size), size)
        at[0] = at[1] = at[size - 1] = 0
        self.count += 1
        return write_varint(write_varint(at + 2, self.count - 1), key_size)

    cdef int add(self, bytes group, uint32_t queue, const Value* value) except -1:
        """A null value removes the offset."""
        cdef size_t group_size = len(group)
        cdef int64_t size = <int64_t>(VALUE_METADATA + value.metadata_size) if value else -1
        cdef uint8_t* at = self.begin_record(KEY_GROUP + group_size, size)
        at[0] = OFFSET_KIND
        store64(at + KEY_QUEUE, queue)
        memcpy(at + KEY_GROUP, <const char*>group, group_size)
        at = write_varint(at + KEY_GROUP + group_size, size)
        if value:
            store64(at + VALUE_OFFSET, value.offset)
            store32(at + VALUE_EPOCH, value.epoch)
            store64(at + VALUE_TIME, value.time_ms)
            store64(at + VALUE_RETENTION, value.retention_ms)
            if value.metadata_size:
                memcpy(at + VALUE_METADATA, value.metadata, value.metadata_size)
        return 0

    def remove_offsets(self, str group_id not None, queues):
        cdef bytes group = group_id.encode()
        for queue in queues:
            self.add(group, queue, NULL)

    def put(self, bytes key not None, bytes value):
        cdef int64_t size = -1 if value is None else len(value)
        cdef uint8_t* at = self.begin_record(len(key), size)
        memcpy(at, <const char*>key, len(key))
        at = write_varint(at + len(key), size)
        if size > 0:
            memcpy(at, <const char*>value, size)

    cpdef bytes to_batch(self, int64_t time_ms):
        cdef uint8_t* batch = self.out.data
        cdef size_t size = self.out.count
        store32(batch + b.LENGTH, size - b.LEADER_EPOCH)
        store32(batch + b.LEADER_EPOCH, -1)
        batch[b.MAGIC] = 2
        store32(batch + b.LAST_OFFSET_DELTA, self.count - 1)
        store64(batch + b.BASE_TIMESTAMP, time_ms)
        store64(batch + b.MAX_TIMESTAMP, time_ms)
        memset(batch + b.PRODUCER_ID, 0xFF, b.RECORD_COUNT - b.PRODUCER_ID)
        store32(batch + b.RECORD_COUNT, self.count)
        store32(batch + b.CRC, extend_crc(0, batch + b.ATTRIBUTES, size - b.ATTRIBUTES))
        return self.out.to_bytes()
