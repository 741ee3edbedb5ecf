from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t

from .key_hash cimport Sightings
from .memory cimport load16, load32, load64

# Where the fields of a v2 record batch start.
cdef enum:
    BASE_OFFSET = 0
    LENGTH = 8
    LEADER_EPOCH = 12
    MAGIC = 16
    CRC = 17
    ATTRIBUTES = 21
    LAST_OFFSET_DELTA = 23
    BASE_TIMESTAMP = 27
    MAX_TIMESTAMP = 35
    PRODUCER_ID = 43
    PRODUCER_EPOCH = 51
    BASE_SEQUENCE = 53
    RECORD_COUNT = 57
    BATCH_HEADER_BYTES = 61

# The bits of its attributes.
cdef enum:
    CODEC_MASK = 0x07
    ZSTD = 4
    LOG_APPEND_TIME = 0x08
    TRANSACTIONAL = 0x10
    CONTROL = 0x20
    DELETE_HORIZON = 0x40

# Of a marker, the control batch that ends a transaction. Only the broker writes one.
cdef enum:
    MARKER_TYPE = 68  # 0 aborts and 1 commits
    MARKER_SERIAL = 73  # Kafka has the coordinator's epoch here
    MARKER_BYTES = 78


cdef struct Findings:
    int64_t newest_ms
    bint has_keyless
    bint has_headers
    uint32_t tags  # their summary


cdef inline size_t batch_size(const uint8_t* batch, size_t available) noexcept nogil:
    """The size of the batch that starts here, or 0 if it doesn't fit in `available` bytes."""
    if available < BATCH_HEADER_BYTES:
        return 0
    cdef size_t size = <size_t><uint32_t>load32(batch + LENGTH) + LEADER_EPOCH
    return size if BATCH_HEADER_BYTES <= size <= available else 0


cdef inline int64_t offset_count(const uint8_t* batch) noexcept nogil:
    return <int64_t>load32(batch + LAST_OFFSET_DELTA) + 1


cdef inline bint is_marker(const uint8_t* batch) noexcept nogil:
    return load16(batch + ATTRIBUTES) & CONTROL != 0


cdef inline int64_t time_of(const uint8_t* batch, int64_t written) noexcept nogil:
    """The timestamp that a consumer sees, of a record in which this one is written."""
    if load16(batch + ATTRIBUTES) & LOG_APPEND_TIME:
        return load64(batch + MAX_TIMESTAMP)
    return written


cdef bint crc_matches(const uint8_t* batch, size_t size) noexcept nogil
cdef void seal(uint8_t* batch, size_t size) noexcept nogil
cdef void set_timestamp(
    uint8_t* header, const uint8_t* records, size_t size, int64_t newest, bint appended
) noexcept nogil
cdef bint check_records(
    const uint8_t* batch, const uint8_t* records, size_t size, Findings* found, Sightings* keys
) noexcept nogil
