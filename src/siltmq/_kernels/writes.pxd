cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint32_t

from .key_hash cimport Sightings
from .memory cimport Vector, View
from .parcels cimport Parcels
from .policies cimport Policies
from .route cimport Place


cdef struct Write:
    size_t start  # of the batch, in the source
    size_t size
    uint32_t topic
    int32_t partition
    Place place
    bint stamps_append_time
    uint32_t min_in_sync
    bint is_overtaking  # an earlier batch of its producer was refused, and is yet to come again
    uint32_t cleared_queue  # its transaction may write to this queue, unless that is zero
    int32_t serial  # of that transaction
    bint starts_at_zero  # an unknown producer's sequence must
    bint is_forced  # a marker that is written even if its serial is not new
    int16_t error
    const char* reason
    int64_t timestamp  # the batch's newest
    int64_t base_offset
    int64_t log_start
    bint admitted  # it is in the log, and no retry of an earlier batch
    int32_t record_count
    uint32_t tags  # their summary
    bint keys_sighted  # all of its keys, if it has any, are among the sightings
    uint32_t first_sighting
    uint32_t sighting_count
    size_t max_size
    uint32_t first_fault
    uint32_t fault_count
    uint32_t first_parcel
    uint32_t parcel_count
    size_t parcel_bytes


# A record for which its batch is refused.
cdef struct Fault:
    int32_t index
    const char* reason


@cython.final
cdef class Writes:
    cdef View source
    cdef Vector rows
    cdef list topics
    cdef size_t validated
    cdef bint allows_zstd
    cdef readonly uint32_t min_in_sync
    cdef readonly bint has_transactional
    cdef Sightings sightings
    cdef Policies policies
    cdef Vector faults
    cdef Vector recompressed  # bytes, which join the source when all batches are validated
    cdef readonly int64_t growth
    cdef public int64_t arrival_ms
    cdef public bint may_hold, is_internal, is_moved
    cdef public int64_t max_delay_ms, first_check_ms
    cdef readonly Parcels parcels

    cdef Write* row(self, size_t index) except NULL


cdef inline int refuse(Write* write, int16_t error, const char* reason) noexcept:
    write.error = error
    write.reason = reason
    return 0


cdef inline bint is_emptied(const Write* write) noexcept:
    """Such a batch has no time, or a search by time would look for a record in it."""
    return write.parcel_count != 0 and write.parcel_count == write.record_count
