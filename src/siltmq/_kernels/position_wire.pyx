"""The topics of one group in Kafka's OffsetFetch response, versions 1 to 9."""

cimport cython
from libc.stdint cimport SIZE_MAX, int32_t, uint32_t, uint64_t

from . cimport codes
from .offset_records cimport Value
from .offsets cimport Group, Offset, OffsetTable, key_of, value_of
from .route cimport Place, Route, Stretch, first_stretch, next_stretch, place_of
from .sorted_rows cimport Walk
from .wire cimport Writer


@cython.final
cdef class PositionWriter:
    cdef OffsetTable offsets
    cdef str group_id
    cdef int version
    cdef object unstable
    cdef Writer partitions, topic

    def __cinit__(self, OffsetTable offsets not None, str group_id not None, int version, unstable):
        self.unstable = unstable or None
        self.offsets = offsets
        self.group_id = group_id
        self.version = version
        self.partitions = Writer.__new__(Writer, version >= 6)
        self.topic = Writer.__new__(Writer, version >= 6)

    cdef int add_partition(self, int32_t index, uint32_t queue, const Offset* row) except -1:
        cdef bint is_unstable = self.unstable is not None and queue in self.unstable
        cdef Value value = value_of(row) if row and not is_unstable else Value(-1, -1, 0, 0, b"", 0)
        self.partitions.int32(index)
        self.partitions.int64(value.offset)
        if self.version >= 5:
            self.partitions.int32(value.epoch)
        self.partitions.string(<const char*>value.metadata, value.metadata_size)
        self.partitions.int16(codes.UNSTABLE_OFFSET_COMMIT if is_unstable else 0)
        return self.partitions.end_tags()

    cdef bytes take_topic(self, str name, size_t count):
        cdef bytes encoded = name.encode()
        self.topic.string(encoded, len(encoded))
        self.topic.length(count, False)
        self.partitions.end_tags()
        return self.topic.take() + self.partitions.take()

    def asked(self, str name not None, Route route, indexes):
        cdef Group group = self.offsets.groups_by_id.get(self.group_id)
        cdef Place* place
        cdef Offset* row
        cdef int32_t index
        for index in indexes:
            place, row = place_of(route, index), NULL
            if place and group is not None:
                row = <Offset*>self.offsets.rows.find(key_of(group.number, place.queue))
            self.add_partition(index, place.queue if place else 0, row)
        return self.take_topic(name, len(indexes))

    def stored(self, str name not None, Route route not None):
        cdef Group group = self.offsets.groups_by_id.get(self.group_id)
        cdef const Stretch* stretch = first_stretch(route)
        cdef uint32_t before = 0, count = 0
        cdef uint64_t first_key
        cdef Walk walk
        cdef Offset* row
        while group is not None and before < route.count:
            first_key = key_of(group.number, route.first_queue + stretch.queue_delta)
            walk = self.offsets.rows.walk(first_key, first_key + stretch.count, SIZE_MAX)
            row = <Offset*>walk.first()
            while row:
                self.add_partition(before + row.key - first_key, <uint32_t>row.key, row)
                count += 1
                row = <Offset*>walk.next()
            before += stretch.count
            stretch = next_stretch(stretch)
        return self.take_topic(name, count) if count else None
