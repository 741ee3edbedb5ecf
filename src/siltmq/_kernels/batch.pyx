"""Walks over the records of a v2 batch."""

from libc.stdint cimport INT64_MIN

from .crc cimport extend_crc
from .key_hash cimport Sighting, digest_of, sight
from .key_walk cimport KeyWalk, begin_keys, next_key
from .memory cimport View, load16, load64, store16, store32, store64
from .record cimport Cursor, Field, Record, read_record
from .tags cimport summary_of


cdef bint check_records(
    const uint8_t* batch, const uint8_t* records, size_t size, Findings* found, Sightings* keys
) noexcept nogil:
    """Whether the inflated `records` are what the header promises.

    Their keys are noted, unless `keys` is NULL.
    """
    cdef Cursor cursor
    cdef Record record
    cdef int32_t index
    cursor.at = records
    cursor.end = records + size
    found[0] = Findings(INT64_MIN, False, False, 0)
    for index in range(load32(batch + RECORD_COUNT)):
        if not read_record(&cursor, batch, &record) or record.offset_delta != index:
            return False
        found.newest_ms = max(found.newest_ms, record.timestamp)
        found.has_keyless |= record.key.size < 0
        if record.header_count:
            found.has_headers = True
            found.tags |= summary_of(&record)
        if keys != NULL and (record.key.size >= 0 or record.header_count):
            sight_keys(keys, &record)
    return cursor.at == cursor.end


cdef inline void sight_keys(Sightings* keys, const Record* record) noexcept nogil:
    cdef KeyWalk walk
    cdef Field key
    begin_keys(&walk, record)
    while not keys.overflowed and next_key(&walk, &key):
        sight(keys, Sighting(digest_of(key.data, key.size), record.timestamp, record.offset_delta))


cdef bint crc_matches(const uint8_t* batch, size_t size) noexcept nogil:
    return extend_crc(0, batch + ATTRIBUTES, size - ATTRIBUTES) == <uint32_t>load32(batch + CRC)


cdef void seal(uint8_t* batch, size_t size) noexcept nogil:
    """Give a changed batch its length and its CRC."""
    store32(batch + LENGTH, size - LEADER_EPOCH)
    store32(batch + CRC, extend_crc(0, batch + ATTRIBUTES, size - ATTRIBUTES))


cdef void set_timestamp(
    uint8_t* header, const uint8_t* records, size_t size, int64_t newest, bint appended
) noexcept nogil:
    """Set the newest time and the kind of timestamp. Costs nothing if they are already right."""
    cdef int attributes = load16(header + ATTRIBUTES)
    cdef int wanted = attributes | LOG_APPEND_TIME if appended else attributes & ~LOG_APPEND_TIME
    cdef uint32_t crc
    if wanted != attributes or newest != load64(header + MAX_TIMESTAMP):
        store16(header + ATTRIBUTES, wanted)
        store64(header + MAX_TIMESTAMP, newest)
        crc = extend_crc(0, header + ATTRIBUTES, BATCH_HEADER_BYTES - ATTRIBUTES)
        store32(header + CRC, extend_crc(crc, records, size))


def find_record(header, records, int64_t from_offset, int64_t from_timestamp, bint newest):
    cdef View batch = View(header), body = View(records)
    cdef Cursor cursor
    cdef Record record
    cdef int64_t timestamp, offset
    if batch.size < BATCH_HEADER_BYTES:
        raise ValueError("short batch header")
    cursor.at = body.data
    cursor.end = body.data + body.size
    found = None
    while read_record(&cursor, batch.data, &record):
        offset = load64(batch.data + BASE_OFFSET) + record.offset_delta
        timestamp = time_of(batch.data, record.timestamp)
        if offset >= from_offset and timestamp >= from_timestamp:
            if found is None or timestamp > from_timestamp:
                found = (offset, timestamp)
                from_timestamp = timestamp
            if not newest:
                break
    return found
