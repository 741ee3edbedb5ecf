# Steps through the inflated records of a v2 batch, never past their end.

from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, strlen

from .batch cimport BASE_TIMESTAMP
from .memory cimport load64

cdef enum:
    MAX_VARINT_BYTES = 5
    MAX_VARLONG_BYTES = 10


cdef struct Cursor:
    const uint8_t* at
    const uint8_t* end


cdef struct Field:
    const uint8_t* data
    int64_t size  # -1 for null


cdef struct Record:
    int64_t timestamp  # as written, whatever the batch's kind of timestamp
    int64_t offset_delta
    Cursor rest  # all that follows the timestamp
    Field key
    Field value
    int64_t header_count
    Cursor headers  # pairs of fields


cdef inline bint read_varlong(Cursor* cursor, int64_t* value, int max_bytes) noexcept nogil:
    cdef uint64_t raw = 0
    cdef uint8_t byte
    cdef int index
    for index in range(max_bytes):
        if cursor.at == cursor.end:
            return False
        byte = cursor.at[0]
        cursor.at += 1
        raw |= <uint64_t>(byte & 0x7F) << (7 * index)
        if byte < 0x80:
            value[0] = <int64_t>(raw >> 1) ^ -<int64_t>(raw & 1)
            return True
    return False


cdef inline size_t write_varlong(uint8_t* out, int64_t value) noexcept nogil:
    cdef uint64_t raw = (<uint64_t>value << 1) ^ <uint64_t>(value >> 63)
    cdef size_t size = 0
    while raw >= 0x80:
        out[size] = (raw & 0x7F) | 0x80
        raw >>= 7
        size += 1
    out[size] = raw
    return size + 1


cdef inline bint read_varint(Cursor* cursor, int64_t* value) noexcept nogil:
    return read_varlong(cursor, value, MAX_VARINT_BYTES) and INT32_MIN <= value[0] <= INT32_MAX


cdef inline bint read_field(Cursor* cursor, Field* field) noexcept nogil:
    if not read_varint(cursor, &field.size) or not -1 <= field.size <= cursor.end - cursor.at:
        return False
    field.data = cursor.at
    if field.size > 0:
        cursor.at += field.size
    return True


cdef inline bint is_named(Field name, const char* text) noexcept nogil:
    return name.size == <int64_t>strlen(text) and memcmp(name.data, text, name.size) == 0


cdef inline bint read_record(Cursor* records, const uint8_t* batch, Record* record) noexcept nogil:
    """Step over one record. False unless its fields fill its length exactly."""
    cdef int64_t size = 0, delta = 0, _header
    cdef Cursor cursor
    cdef Field field
    if not read_varint(records, &size) or size < 1 or size > records.end - records.at:
        return False
    cursor.at = records.at + 1  # past the unused attributes
    cursor.end = records.at + size
    records.at = cursor.end
    if not read_varlong(&cursor, &delta, MAX_VARLONG_BYTES):
        return False
    record.rest = cursor
    if not (
        read_varint(&cursor, &record.offset_delta)
        and read_field(&cursor, &record.key)
        and read_field(&cursor, &record.value)
        and read_varint(&cursor, &record.header_count)
        and record.header_count >= 0
    ):
        return False
    record.headers = cursor
    for _header in range(record.header_count):
        if not (read_field(&cursor, &field) and field.size >= 0 and read_field(&cursor, &field)):
            return False
    record.timestamp = <int64_t>(<uint64_t>load64(batch + BASE_TIMESTAMP) + <uint64_t>delta)
    return cursor.at == cursor.end
