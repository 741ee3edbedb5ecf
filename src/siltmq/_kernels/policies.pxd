cimport cython
from libc.stdint cimport int64_t, uint32_t, uint64_t

from .memory cimport Table, Vector


# siltmq._storage.policy.Policy says what the fields mean.
cdef struct Rule:
    int64_t retention_ms
    int64_t retention_bytes
    bint keeps_unread
    bint frees_read
    bint compacts
    int64_t tombstone_ms
    int64_t min_lag_ms
    int64_t max_lag_ms
    double min_dirty_ratio
    uint32_t interval_bytes
    bint indexes_keys
    int64_t cache_bytes
    int codec
    int64_t max_past_ms
    int64_t max_future_ms
    bint takes_delays
    uint32_t group


cdef struct Range:
    uint64_t first_queue
    uint64_t end_queue
    uint32_t topic
    uint32_t rule


# A range of a view's queues, which stand for as many of its source's.
cdef struct Alias:
    uint64_t first_queue
    int64_t unused  # the other half of a table's key
    uint64_t source_queue


@cython.final
cdef class Policies:
    cdef Vector ranges, rules
    cdef Table aliases
    cdef list policies
    cdef dict rule_numbers
    cdef size_t last_found, emptied
    cdef Range unknown
    cdef readonly uint64_t changes
    cdef readonly bint limits_sizes

    cdef uint32_t number_of(self, object policy) except? 0
    cdef size_t count_up_to(self, uint64_t queue) noexcept
    cdef const Range* range_of(self, uint64_t queue) noexcept
    cdef const Rule* rule_of(self, uint64_t queue) noexcept
    cdef uint32_t source_of(self, uint32_t queue) noexcept
