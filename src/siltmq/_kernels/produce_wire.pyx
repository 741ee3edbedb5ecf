"""Kafka's Produce request and response, versions 3 to 12.

librdkafka sends a request for each partition, so those that arrive together are taken together.
"""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint32_t
from libc.string cimport strlen

from . cimport codes
from .memory cimport Vector, load16, load32, row_at, store32
from .scoped_routes cimport ScopedRoutes
from .wire cimport Reader, Writer
from .writes cimport Fault, Write, Writes, refuse

from siltmq._errors import MalformedError

cdef enum:
    SIZE_BYTES = 4
    FIXED_HEADER_BYTES = 8  # the API key, the version and the correlation id


cdef struct Request:
    int32_t correlation_id
    uint32_t topics_end  # in the topics of all the requests


@cython.final
cdef class Requests:
    cdef Vector requests
    cdef list names  # of the topics, as the client spells them
    cdef readonly int version
    cdef readonly str transactional_id
    cdef readonly Writes writes
    cdef readonly size_t size
    cdef readonly int16_t acks

    def __cinit__(self, data, int64_t max_request_bytes):
        cdef Reader reader = Reader.__new__(Reader, data, False)
        cdef size_t rows, topics
        self.requests = Vector.__new__(Vector, sizeof(Request))
        self.writes = Writes.__new__(Writes, data)
        self.names = self.writes.topics
        self.version = load16(reader.take(SIZE_BYTES + FIXED_HEADER_BYTES) + SIZE_BYTES + 2)
        self.writes.allows_zstd = self.version >= 7
        if not self.is_next(reader, max_request_bytes):
            raise MalformedError("not a whole Produce request")
        self.read_one(reader)
        while self.is_next(reader, max_request_bytes):
            rows, topics = self.writes.rows.count, len(self.writes.topics)
            try:
                if not self.read_one(reader):
                    break
            except MalformedError:
                # It raises again when it comes first, and those before it are not held to it.
                self.writes.rows.count = rows
                del self.writes.topics[topics:]
                break

    def __len__(self):
        return self.requests.count

    def qualify(self, ScopedRoutes routes not None):
        cdef list topics = routes.resolve_all(self.names)
        cdef Write* write
        cdef size_t index
        self.writes.topics = topics
        if any(name is None for name in topics):
            for index in range(self.writes.rows.count):
                write = <Write*>row_at(self.writes.rows, index)
                if topics[write.topic] is None and not write.error:
                    refuse(write, codes.TOPIC_AUTHORIZATION_FAILED, NULL)
            self.writes.topics = [name or "" for name in topics]

    cdef bint is_next(self, Reader reader, int64_t max_request_bytes) noexcept:
        """Whether a whole Produce request of the same version follows."""
        cdef const uint8_t* start = reader.view.data + self.size
        cdef int64_t left = <int64_t>(reader.view.size - self.size) - SIZE_BYTES
        return (
            left >= FIXED_HEADER_BYTES
            and FIXED_HEADER_BYTES <= load32(start) <= min(left, max_request_bytes)
            and load16(start + SIZE_BYTES) == 0
            and load16(start + SIZE_BYTES + 2) == self.version
        )

    cdef bint read_one(self, Reader reader) except -1:
        """Add the next request, unless it has other acks or another transactional id."""
        cdef Writes writes = self.writes
        cdef Write* write
        cdef int64_t _topic, _partition
        reader.at = self.size + SIZE_BYTES
        reader.end = reader.at + load32(reader.view.data + self.size)
        cdef int32_t correlation_id = load32(reader.take(FIXED_HEADER_BYTES) + 4)
        reader.flexible = False
        reader.take(max(<int64_t>0, reader.length(True)))  # the client id
        reader.flexible = self.version >= 9
        reader.skip_tags()

        cdef str transactional_id = reader.string(True)
        cdef int16_t acks = reader.int16()
        if self.requests.count and (acks != self.acks or transactional_id != self.transactional_id):
            return False
        self.acks, self.transactional_id = acks, transactional_id
        reader.int32()  # the timeout
        for _topic in range(reader.count()):
            writes.topics.append(reader.string(False))
            for _partition in range(reader.count()):
                write = <Write*>writes.rows.add()
                write.topic = len(writes.topics) - 1
                write.partition = reader.int32()
                write.size = max(<int64_t>0, reader.length(False))
                write.start = reader.at
                reader.take(write.size)
                reader.skip_tags()
            reader.skip_tags()
        reader.skip_tags()
        (<Request*>self.requests.add())[0] = Request(correlation_id, len(writes.topics))
        self.size = reader.end
        return True

    def write_responses(self, int32_t throttle_ms=0):
        cdef Writer writer = Writer.__new__(Writer, self.version >= 9)
        cdef Request* request
        cdef size_t index, start, row = 0
        cdef uint32_t topic = 0
        for index in range(self.requests.count):
            request = <Request*>row_at(self.requests, index)
            start = writer.out.count
            writer.int32(0)  # the size, once it is known
            writer.int32(request.correlation_id)
            writer.end_tags()
            writer.length(request.topics_end - topic, False)
            while topic < request.topics_end:
                row = write_topic(writer, self.writes, self.names, topic, row, self.version)
                topic += 1
            writer.int32(throttle_ms)
            writer.end_tags()
            store32(writer.out.data + start, writer.out.count - start - SIZE_BYTES)
        return writer.take()


cdef int64_t write_topic(
    Writer writer, Writes writes, list names, uint32_t topic, size_t start, int version
) except -1:
    """Write the topic whose rows begin at `start`, and return where they end."""
    cdef Write* rows = <Write*>writes.rows.data
    cdef size_t end = start, index
    cdef bytes name = (<str>names[topic]).encode()
    while end < writes.rows.count and rows[end].topic == topic:
        end += 1
    writer.string(name, len(name))
    writer.length(end - start, False)
    for index in range(start, end):
        write_partition(writer, writes, rows + index, version)
    writer.end_tags()
    return end


cdef int write_partition(Writer writer, Writes writes, Write* write, int version) except -1:
    cdef Fault* fault
    cdef size_t index
    writer.int32(write.partition)
    writer.int16(write.error)
    writer.int64(-1 if write.error else write.base_offset)
    writer.int64(write.timestamp if write.stamps_append_time and not write.error else -1)
    if version >= 5:
        writer.int64(-1 if write.error else write.log_start)
    if version >= 8:
        writer.length(write.fault_count, False)
        for index in range(write.first_fault, write.first_fault + write.fault_count):
            fault = <Fault*>row_at(writes.faults, index)
            writer.int32(fault.index)
            write_reason(writer, fault.reason)
            writer.end_tags()
        write_reason(writer, write.reason)
    return writer.end_tags()


cdef int write_reason(Writer writer, const char* reason) except -1:
    if reason == NULL:
        writer.length(-1, True)
    else:
        writer.string(reason, strlen(reason))
    return 0
