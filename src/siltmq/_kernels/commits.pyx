"""The offsets that one request commits, and what became of each."""

cimport cython
from libc.string cimport memcpy

from . cimport codes
from .memory cimport row_at
from .offset_records cimport OffsetRecords, Value
from .route cimport Place, Route, place_of


@cython.final
cdef class Commits:
    def __cinit__(self):
        self.rows = Vector.__new__(Vector, sizeof(Commit))
        self.metadata = Vector.__new__(Vector, 1)
        self.topics = []

    cdef Commit* add_row(self, const void* metadata, size_t size) except NULL:
        """Add a row to the last topic."""
        cdef Commit* row = <Commit*>self.rows.add()
        row.topic = len(self.topics) - 1
        row.metadata_start = self.metadata.count
        row.metadata_size = size
        memcpy(self.metadata.extend(size), metadata, size)
        return row

    def add(self, str topic not None, int32_t partition, int64_t offset, int32_t epoch, metadata):
        cdef bytes encoded = metadata.encode()
        if not self.topics or self.topics[-1] != topic:
            self.topics.append(topic)
        cdef Commit* row = self.add_row(<const char*>encoded, len(encoded))
        row.partition, row.offset, row.epoch = partition, offset, epoch

    def route(self, route_of, size_t max_metadata_bytes):
        cdef Route route = None
        cdef Commit* row
        cdef Place* place
        cdef size_t index, accepted = 0
        for index in range(self.rows.count):
            row = <Commit*>row_at(self.rows, index)
            if index == 0 or row.topic != row[-1].topic:
                route = route_of(self.topics[row.topic])
            place = place_of(route, row.partition)
            if place == NULL:
                row.error = codes.UNKNOWN_TOPIC_OR_PARTITION
            elif row.metadata_size > max_metadata_bytes:
                row.error = codes.OFFSET_METADATA_TOO_LARGE
            else:
                row.queue = place.queue
                accepted += 1
        return accepted

    def refuse(self, int16_t code):
        cdef Commit* row
        cdef size_t index
        for index in range(self.rows.count):
            row = <Commit*>row_at(self.rows, index)
            if row.error != codes.UNKNOWN_TOPIC_OR_PARTITION:
                row.error = code

    def refusals(self):
        cdef Commit* rows = <Commit*>self.rows.data
        cdef size_t index
        return {
            (self.topics[rows[index].topic], rows[index].partition): rows[index].error
            for index in range(self.rows.count)
            if rows[index].error
        }

    def queues(self):
        cdef Commit* rows = <Commit*>self.rows.data
        cdef size_t index
        return [rows[index].queue for index in range(self.rows.count) if not rows[index].error]

    def records(
        self, str group_id not None, int64_t now_ms, int64_t retention_ms, OffsetRecords into=None
    ):
        cdef OffsetRecords records = OffsetRecords.__new__(OffsetRecords) if into is None else into
        cdef bytes group = group_id.encode()
        cdef Commit* row
        cdef Value value
        cdef size_t index
        for index in range(self.rows.count):
            row = <Commit*>row_at(self.rows, index)
            if not row.error:
                value = Value(
                    row.offset,
                    row.epoch,
                    now_ms,
                    retention_ms,
                    self.metadata.data + row.metadata_start,
                    row.metadata_size,
                )
                records.add(group, row.queue, &value)
        return records
