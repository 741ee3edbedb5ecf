"""The partitions that one reader wants, and where it stands in each."""

cimport cython

from .memory cimport row_at
from .route cimport Place, place_of, source_of

cdef enum:
    TOPIC_OVERHEAD_BYTES = 150


@cython.final
cdef class Reads:
    def __cinit__(self):
        self.table = Table(sizeof(Read))
        self.topics = []
        self.rack = ""
        self.topic_numbers = {}

    def __len__(self):
        return self.table.rows.count

    @property
    def memory_bytes(self):
        return self.table.rows.capacity * sizeof(Read) + self.topic_bytes

    cdef int64_t number_of(self, topic) except -1:
        number = self.topic_numbers.setdefault(topic, len(self.topics))
        if number == len(self.topics):
            self.topics.append(topic)
            self.topic_bytes += TOPIC_OVERHEAD_BYTES + len(topic)
        return number

    cdef int put(
        self, uint64_t topic, int32_t partition, int64_t offset, int64_t max_bytes, int32_t epoch
    ) except -1:
        cdef size_t known = self.table.rows.count
        cdef Read* read = <Read*>self.table.insert(topic, partition)
        if self.table.rows.count > known:
            read.reported_start = read.reported_end = -1
        read.offset = offset
        read.max_bytes = max_bytes
        read.leader_epoch = epoch
        return 0

    def want(self, topic, int32_t partition, int64_t offset, int64_t max_bytes):
        self.put(self.number_of(topic), partition, offset, max_bytes, -1)

    cpdef forget(self, topic, int32_t partition):
        number = self.topic_numbers.get(topic)
        cdef void* read = NULL if number is None else self.table.find(number, partition)
        if read != NULL:
            self.table.remove(read)

    def queues(self, routes not None):
        cdef Read* read
        cdef Place* place
        cdef size_t index
        found = {}  # a view may share one with its source
        for index in range(self.table.rows.count):
            read = <Read*>row_at(self.table.rows, index)
            place = place_of(source_of(route_of(routes, self.topics[read.topic])), read.partition)
            if place != NULL:
                found[place.queue] = None
        return list(found)
