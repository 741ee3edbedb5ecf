from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t


# An entry of the key index. It names a record and not its place, so no rewrite of the log moves it.
cdef packed struct KeyEntry:
    uint64_t hash
    int64_t age  # the timestamp's complement, so that a key's newest entry sorts first
    int64_t offset
    uint32_t queue
    uint32_t generation


# A key that validation has met, before its record has an offset.
cdef struct Sighting:
    uint64_t digest
    int64_t timestamp
    int64_t offset_delta


# Not a Vector, since it grows without the GIL.
cdef struct Sightings:
    Sighting* rows
    size_t count, capacity, limit
    bint overflowed


cdef uint64_t digest_of(const uint8_t* key, size_t size) noexcept nogil
cdef uint64_t hash_in(uint32_t topic, uint64_t digest) noexcept nogil
cdef void sight(Sightings* sightings, Sighting seen) noexcept nogil
