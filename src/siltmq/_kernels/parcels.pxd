cimport cython
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t

from .hold_headers cimport Wish
from .memory cimport Vector
from .record cimport Record


# What a bucket's record has in its value, before the producer's record.
cdef packed struct Slip:
    uint32_t topic
    int64_t sent_ms
    int64_t due_ms
    uint16_t checks
    uint8_t kind


cdef struct Parcel:
    Slip slip
    uint32_t queue
    int64_t origin
    int64_t at_ms
    int64_t offset  # in its bucket
    size_t start, size  # of the producer's record


@cython.final
cdef class Parcels:
    cdef Vector rows, records

    cdef Parcel* add(self, const uint8_t* record, size_t size) except NULL
    cdef int add_wished(
        self, const uint8_t* start, size_t size, const Record* record, Wish wish, int64_t check_at_ms
    ) except -1
    cpdef size_t size_of(self, size_t first, size_t end) except? 0
    cdef void keep_first(self, size_t count) noexcept
    cdef Parcel* row(self, size_t index) except NULL
    cdef Record record_of(self, const Parcel* parcel) noexcept
