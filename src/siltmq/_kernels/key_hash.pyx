"""The hash under which the key index files a key of a topic."""

from libc.stdint cimport UINT64_MAX
from libc.stdlib cimport realloc

from .siphash cimport siphash

cdef uint64_t mask = UINT64_MAX


cdef uint64_t digest_of(const uint8_t* key, size_t size) noexcept nogil:
    # No secret is needed: meeting a given key's hash takes 2^63 tries, and wins one wasted read.
    return siphash(0, 0, key, size).low


cdef uint64_t hash_in(uint32_t topic, uint64_t digest) noexcept nogil:
    # Never all ones, so that there is always a major after it.
    return min((digest ^ (topic * 0x9E3779B97F4A7C15ULL)) & mask, UINT64_MAX - 1)


cdef void sight(Sightings* sightings, Sighting seen) noexcept nogil:
    if sightings.count < sightings.capacity or grow(sightings):
        sightings.rows[sightings.count] = seen
        sightings.count += 1
    else:
        sightings.overflowed = True


cdef bint grow(Sightings* sightings) noexcept nogil:
    cdef size_t capacity = min(4 * sightings.capacity + 32, sightings.limit)
    if capacity <= sightings.capacity:
        return False
    cdef void* grown = realloc(sightings.rows, capacity * sizeof(Sighting))
    if grown == NULL:
        return False
    sightings.rows = <Sighting*>grown
    sightings.capacity = capacity
    return True


def key_hash(uint32_t topic, bytes key not None):
    return hash_in(topic, digest_of(key, len(key)))


def mask_hashes(uint64_t kept_bits):
    global mask
    mask = kept_bits
