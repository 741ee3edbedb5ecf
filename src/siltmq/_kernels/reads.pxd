cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .memory cimport Table
from .route cimport Route


cdef struct Read:
    uint64_t topic
    int64_t partition
    int64_t offset
    int64_t max_bytes
    int32_t leader_epoch  # negative if the reader doesn't say
    uint32_t ledger_row  # where the queue was last found, to save a hash look-up
    int64_t reported_start
    int64_t reported_end


@cython.final
cdef class Reads:
    cdef Table table
    cdef list topics  # names, or the bytes of ids
    cdef public str rack
    cdef public bint only_committed, hides_markers
    cdef dict topic_numbers
    cdef size_t first_turn, topic_bytes

    cdef int64_t number_of(self, topic) except -1
    cdef int put(
        self, uint64_t topic, int32_t partition, int64_t offset, int64_t max_bytes, int32_t epoch
    ) except -1
    cpdef forget(self, topic, int32_t partition)


cdef inline Route route_of(routes, topic):
    return routes.with_id(topic) if type(topic) is bytes else routes.get(topic)
