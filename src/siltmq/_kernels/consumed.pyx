"""Finds how far every group of a topic has read each of its queues.

A group that reads a view counts for its source, once for each view.
"""

cimport cython
from libc.stdint cimport UINT64_MAX, int64_t, uint32_t, uint64_t

from .commits cimport Commit, Commits
from .memory cimport Vector, row_at
from .offsets cimport Group, Offset, OffsetTable, key_of
from .policies cimport Policies
from .sorted_rows cimport SortedRows, Walk


cdef struct Topic:
    uint64_t first_queue
    uint32_t groups  # with an offset in it
    bint is_wanted
    bint is_held


cdef struct Lowest:
    uint64_t queue
    int64_t offset
    uint32_t groups


cdef struct Consumed:
    uint64_t queue
    int64_t offset


@cython.final
cdef class ConsumedSurvey:
    cdef OffsetTable offsets
    cdef Policies policies
    cdef SortedRows topics, lowest
    cdef SortedRows readers  # keys only: a group's number, then a topic in which it has an offset
    cdef Walk counting, reporting

    def __cinit__(self, OffsetTable offsets not None, Policies policies not None, size_t step_rows):
        self.offsets = offsets
        self.policies = policies
        self.topics = SortedRows(sizeof(Topic))
        self.lowest = SortedRows(sizeof(Lowest))
        self.readers = SortedRows(sizeof(uint64_t))
        self.counting = offsets.rows.walk(0, UINT64_MAX, step_rows)
        self.reporting = self.lowest.walk(0, UINT64_MAX, step_rows)

    def want(self, uint32_t topic):
        (<Topic*>self.topics.insert(topic)).is_wanted = True

    cdef Lowest* lower(self, uint32_t queue, int64_t offset) except NULL:
        cdef size_t count = self.lowest.count
        cdef Lowest* lowest = <Lowest*>self.lowest.insert(queue)
        lowest.offset = offset if self.lowest.count > count else min(lowest.offset, offset)
        return lowest

    cdef uint32_t source_topic(self, uint32_t queue) noexcept:
        return self.policies.range_of(self.policies.source_of(queue)).topic

    def add_commits(self, group_id, Commits commits not None):
        cdef Group group = self.offsets.groups_by_id.get(group_id)
        cdef Commit* row
        cdef size_t index
        for index in range(commits.rows.count):
            row = <Commit*>row_at(commits.rows, index)
            if row.error:
                continue
            if group is not None and self.offsets.rows.find(key_of(group.number, row.queue)):
                self.lower(self.policies.source_of(row.queue), row.offset)
            else:
                (<Topic*>self.topics.insert(self.source_topic(row.queue))).is_held = True

    def count(self):
        cdef Topic* topic
        cdef uint64_t reader, last_reader = UINT64_MAX
        cdef uint32_t queue
        cdef Offset* row = <Offset*>self.counting.first()
        while row:
            queue = <uint32_t>row.key
            topic = <Topic*>self.topics.find(self.source_topic(queue))
            if topic and topic.is_wanted:
                reader = key_of(row.key >> 32, self.policies.range_of(queue).topic)
                if reader != last_reader and not self.readers.find(reader):
                    topic.groups += 1
                    self.readers.insert(reader)
                last_reader = reader
                self.lower(self.policies.source_of(queue), row.offset).groups += 1
            row = <Offset*>self.counting.next()
        return not self.counting.done

    def add_subscriber(self, group_id, uint32_t first_queue):
        cdef Group group = self.offsets.groups_by_id.get(group_id)
        cdef Topic* topic = <Topic*>self.topics.find(self.source_topic(first_queue))
        if topic and (group is None or not self.readers.find(key_of(group.number, first_queue))):
            topic.is_held = True

    def report(self):
        if self.reporting.done:
            return None
        cdef Vector found = Vector(sizeof(Consumed))
        cdef Topic* topic
        cdef Lowest* row = <Lowest*>self.reporting.first()
        while row:
            topic = <Topic*>self.topics.find(self.policies.range_of(row.queue).topic)
            if topic and not topic.is_held and 0 < row.groups == topic.groups and row.offset > 0:
                (<Consumed*>found.add())[0] = Consumed(row.queue, row.offset)
            row = <Lowest*>self.reporting.next()
        return found.to_bytes()
