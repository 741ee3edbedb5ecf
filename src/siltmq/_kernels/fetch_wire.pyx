"""Kafka's Fetch request and response, versions 4 to 17."""

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t

from .memory cimport Vector, View, row_at
from .plan cimport Answer, Part, Plan
from .reads cimport Read, Reads
from .transactions cimport Extent
from .wire cimport Reader, Writer

from siltmq._errors import MalformedError

# A larger part is handed to the socket where it lies, not copied into the reply.
cdef enum:
    INLINE_BYTES = 8192

cdef enum:
    FIRST_VERSION_WITH_IDS = 13
    # Some older ones hand a marker to the application as a message.
    FIRST_VERSION_OF_NEWER_CLIENTS = 11
    ID_BYTES = 16


@cython.final
cdef class Request:
    cdef Reader reader
    cdef int version
    cdef uint8_t isolation
    cdef readonly int32_t max_wait_ms, min_bytes, max_bytes, session_id, session_epoch

    def __cinit__(self, body, int version):
        cdef Reader reader = Reader.__new__(Reader, body, version >= 12)
        self.reader = reader
        self.version = version
        reader.take(4 * (version < 15))  # the replica id
        self.max_wait_ms = reader.int32()
        self.min_bytes = reader.int32()
        self.max_bytes = reader.int32()
        self.isolation = reader.take(1)[0]
        if self.isolation > 1:
            raise MalformedError(f"there is no isolation level {self.isolation}")
        self.session_id = reader.int32() if version >= 7 else 0
        self.session_epoch = reader.int32() if version >= 7 else -1

    @property
    def has_topic_ids(self):
        return self.version >= FIRST_VERSION_WITH_IDS

    cdef object read_topic(self):
        if self.version >= FIRST_VERSION_WITH_IDS:
            return <bytes>self.reader.take(ID_BYTES)[:ID_BYTES]
        return self.reader.string(False)

    def apply_to(self, Reads reads not None):
        cdef Reader reader = self.reader
        cdef int64_t topic, offset, _topic, _partition
        cdef int32_t partition, epoch
        reads.only_committed = self.isolation
        reads.hides_markers = self.version >= FIRST_VERSION_OF_NEWER_CLIENTS
        for _topic in range(reader.count()):
            topic = reads.number_of(self.read_topic())
            for _partition in range(reader.count()):
                partition = reader.int32()
                epoch = reader.int32() if self.version >= 9 else -1
                offset = reader.int64()
                # Only followers send the last fetched epoch and their log's start.
                reader.take(4 * (self.version >= 12) + 8 * (self.version >= 5))
                reads.put(topic, partition, offset, reader.int32(), epoch)
                reader.skip_tags()
            reader.skip_tags()
        for _topic in range(reader.count() if self.version >= 7 else 0):
            name = self.read_topic()
            for _partition in range(reader.count()):
                reads.forget(name, reader.int32())
            reader.skip_tags()
        if self.version >= 11:
            reads.rack = reader.string(False)
        reader.skip_tags()


def write_refusal(int version, int16_t error):
    cdef Writer writer = start_response(version, error, 0, 0)
    writer.length(0, False)
    writer.end_tags()
    return writer.take()


def write_response(Plan plan not None, int version, int32_t session_id, int32_t throttle_ms=0):
    if not plan.verified:
        raise ValueError("the plan is not verified")
    cdef Writer writer = start_response(version, 0, session_id, throttle_ms)
    cdef Answer* answers = <Answer*>plan.answers.data
    cdef size_t count = plan.answers.count, topics = 0, start = 0, end, index
    cdef list pieces = []
    cdef bytes name
    for index in range(count):
        topics += index == 0 or answers[index].topic != answers[index - 1].topic
    writer.length(topics, False)
    while start < count:
        end = start
        while end < count and answers[end].topic == answers[start].topic:
            end += 1
        if version >= FIRST_VERSION_WITH_IDS:
            name = plan.reads.topics[answers[start].topic]
            writer.raw(<const char*>name, len(name))
        else:
            name = (<str?>plan.reads.topics[answers[start].topic]).encode()
            writer.string(name, len(name))
        writer.length(end - start, False)
        for index in range(start, end):
            write_partition(writer, plan, answers + index, version)
            write_records(writer, pieces, plan, answers + index)
            writer.end_tags()
            note_reported(plan.reads, answers + index)
        writer.end_tags()
        start = end
    writer.end_tags()
    if writer.out.count:
        pieces.append(writer.take())
    return pieces


cdef Writer start_response(int version, int16_t error, int32_t session_id, int32_t throttle_ms):
    cdef Writer writer = Writer.__new__(Writer, version >= 12)
    writer.int32(throttle_ms)
    if version >= 7:
        writer.int16(error)
        writer.int32(session_id)
    return writer


cdef int write_partition(Writer writer, Plan plan, Answer* answer, int version) except -1:
    writer.int32(answer.partition)
    writer.int16(answer.error)
    writer.int64(answer.high_watermark)
    writer.int64(answer.stable_offset)
    if version >= 5:
        writer.int64(answer.log_start)
    write_aborted(writer, plan.aborted_in(answer))
    if version >= 11:
        writer.int32(answer.nearer_node)
    return writer.length(answer.size, False)


cdef int write_aborted(Writer writer, Vector aborted) except -1:
    cdef size_t index, count = 0 if aborted is None else aborted.count
    writer.length(count, False)
    for index in range(count):
        writer.int64((<Extent*>row_at(aborted, index)).producer_id)
        writer.int64((<Extent*>row_at(aborted, index)).first_offset)
        writer.end_tags()
    return 0


cdef int write_records(Writer writer, list pieces, Plan plan, Answer* answer) except -1:
    cdef Part* parts = <Part*>row_at(plan.parts, answer.first_part)
    cdef Part* part
    cdef View memory
    cdef size_t index = 0, end = 0
    while index < answer.part_count:
        part, index = parts + index, index + 1
        if part.slice < 0:
            memory, end = plan.memory_of(part), part.start + part.span.size
            while (
                index < answer.part_count
                and parts[index].slice < 0
                and parts[index].memory == part.memory
                and parts[index].start == end
            ):
                end += parts[index].span.size
                index += 1
            if end - part.start <= INLINE_BYTES:
                writer.raw(memory.data + part.start, end - part.start)
                continue
        if writer.out.count:
            pieces.append(writer.take())
        if part.slice < 0:
            pieces.append(memoryview(<object>memory.buffer.obj)[part.start:end])
        else:
            pieces.append(plan.slices[part.slice])
    return 0


cdef void note_reported(Reads reads, Answer* answer) noexcept:
    cdef Read* read = <Read*>reads.table.find(answer.topic, answer.partition)
    if read != NULL:
        read.reported_start = answer.log_start
        # A partition that recovers from an error is reported again.
        read.reported_end = -1 if answer.error else answer.high_watermark
