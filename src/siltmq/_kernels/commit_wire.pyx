"""Kafka's OffsetCommit request and response, versions 2 to 9."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t

from . cimport codes
from .commits cimport Commit, Commits
from .memory cimport Vector, row_at
from .scoped_routes cimport ScopedRoutes
from .wire cimport Reader, Writer


@cython.final
cdef class Request:
    cdef int version
    cdef Vector partition_counts
    cdef list names  # of the topics, as the client spells them
    cdef list qualified  # with None for those that are denied
    cdef readonly str group_id, member_id, instance_id
    cdef readonly int32_t generation
    cdef readonly int64_t retention_ms
    cdef readonly Commits commits

    def __cinit__(self, body, int version, int64_t max_elements):
        cdef Reader reader = Reader.__new__(Reader, body, version >= 8)
        cdef int64_t _topic, _partition, count
        reader.elements_left = max_elements
        self.version = version
        self.partition_counts = Vector.__new__(Vector, sizeof(uint32_t))
        self.commits = Commits.__new__(Commits)
        self.names = self.qualified = self.commits.topics
        self.group_id = reader.string(False)
        self.generation = reader.int32()
        self.member_id = reader.string(False)
        self.instance_id = reader.string(True) if version >= 7 else None
        self.retention_ms = reader.int64() if version <= 4 else -1
        for _topic in range(reader.count()):
            self.commits.topics.append(reader.string(False))
            count = reader.count()
            (<uint32_t*>self.partition_counts.add())[0] = count
            for _partition in range(count):
                self.read_partition(reader)
            reader.skip_tags()
        reader.skip_tags()

    cdef int read_partition(self, Reader reader) except -1:
        cdef int32_t partition = reader.int32()
        cdef int64_t offset = reader.int64()
        cdef int32_t epoch = reader.int32() if self.version >= 6 else -1
        text = reader.string(True)
        cdef bytes metadata = text.encode() if text else b""
        cdef Commit* row = self.commits.add_row(<const char*>metadata, len(metadata))
        row.partition, row.offset, row.epoch = partition, offset, epoch
        return reader.skip_tags()

    def qualify(self, ScopedRoutes routes not None):
        self.qualified = routes.resolve_all(self.names)
        self.commits.topics = [name or "" for name in self.qualified]  # no topic has that name

    def write_response(self):
        cdef Writer writer = Writer.__new__(Writer, self.version >= 8)
        cdef Commit* row = <Commit*>self.commits.rows.data
        cdef bytes name
        cdef size_t topic
        cdef bint is_denied
        cdef uint32_t count, _partition
        if self.version >= 3:
            writer.int32(0)  # the throttle time
        writer.length(self.partition_counts.count, False)
        for topic in range(self.partition_counts.count):
            name = (<str>self.names[topic]).encode()
            is_denied = self.qualified[topic] is None
            writer.string(name, len(name))
            count = (<uint32_t*>row_at(self.partition_counts, topic))[0]
            writer.length(count, False)
            for _partition in range(count):
                writer.int32(row.partition)
                writer.int16(codes.TOPIC_AUTHORIZATION_FAILED if is_denied else row.error)
                writer.end_tags()
                row += 1
            writer.end_tags()
        writer.end_tags()
        return writer.take()
