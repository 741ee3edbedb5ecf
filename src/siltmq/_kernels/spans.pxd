from libc.stdint cimport INT64_MAX, UINT32_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t


# An entry of the queue index: batches of one queue that lie side by side.
cdef packed struct Span:
    uint64_t queue
    int64_t last_offset
    int64_t newest_ms  # for batches without timestamps, minus the time of their arrival
    uint64_t position
    int64_t base_offset  # with any offsets before its first batch that compaction removed
    uint32_t size
    int32_t epoch
    uint32_t layout  # see `padding_of` and `offsets_crc_of`; no span needs both
    uint32_t tags  # the summary of those in its batches


# An entry of the share index: consecutive spans of a settled file. It starts as a span does.
cdef packed struct Share:
    uint64_t queue
    int64_t last_offset
    int64_t newest_ms
    uint64_t position
    int64_t base_offset
    uint32_t size
    uint32_t duration_s  # from its oldest span's time to its newest, rounded up
    int64_t purge_ms  # when the first of its tombstones may go


# Steps through the stored batches of a span.
cdef struct Walk:
    const uint8_t* batch
    size_t size
    size_t left  # after this batch
    size_t padding
    int64_t offset  # after this batch
    int32_t epoch
    bint has_gaps


cdef inline bint is_share(const Span* entry) noexcept nogil:
    """Of an entry of the queue index or the share index: only shares point at settled files."""
    return entry.position >> 63


cdef inline uint32_t padding_of(const Span* span) noexcept nogil:
    """How much of its size is the headers of frames. Only a span of the log has any."""
    return 0 if span.layout >> 31 else span.layout


cdef inline uint32_t offsets_crc_of(const Span* span) noexcept nogil:
    """Of its batches' base offsets if compaction has left gaps between those, else zero."""
    return span.layout if span.layout >> 31 else 0


cdef inline uint32_t batch_bytes(const Span* entry) noexcept nogil:
    return entry.size if is_share(entry) else entry.size - padding_of(entry)


cdef inline int64_t time_of(int64_t stamp) noexcept nogil:
    return stamp if stamp >= 0 else -stamp


cdef inline int64_t oldest_time_of(const Span* entry) noexcept nogil:
    """No span of this entry has an earlier time. The largest duration stands for any longer one."""
    if not is_share(entry):
        return time_of(entry.newest_ms)
    cdef int64_t duration_s = (<const Share*>entry).duration_s
    return 0 if duration_s == UINT32_MAX else max(0, entry.newest_ms - 1000 * duration_s)


cdef inline int64_t later(int64_t time_ms, int64_t delay_ms) noexcept nogil:
    return INT64_MAX if time_ms > INT64_MAX - delay_ms else time_ms + delay_ms


cdef int64_t stamp_of(const uint8_t* batch, int64_t arrival_ms) noexcept nogil
cdef bint are_close(int64_t stamp, int64_t other) noexcept nogil
cdef uint32_t extend_offsets_crc(uint32_t crc, const uint8_t* batch) noexcept nogil
cdef bint begin_walk(Walk* walk, const Span* span, const uint8_t* data) noexcept nogil
cdef bint next_batch(Walk* walk) noexcept nogil
cdef bint is_sound(Walk* walk) noexcept nogil
