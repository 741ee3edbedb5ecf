"""Batches from producers, on their way from the socket to the shards."""

cimport cython
from libc.stdint cimport SIZE_MAX, uint8_t
from libc.stdlib cimport free

from . cimport batch as b
from . cimport codes
from .key_hash cimport sight
from .memory cimport load16, load64, row_at
from .route cimport Route, place_of

cdef View NOTHING = View(b"")


@cython.final
cdef class Writes:
    def __cinit__(self, source):
        self.source = View.__new__(View, source)
        self.rows = Vector.__new__(Vector, sizeof(Write))
        self.topics = []
        self.allows_zstd = True

    def __dealloc__(self):
        free(self.sightings.rows)

    def add(self, str topic, int32_t partition, size_t start, size_t size):
        if start > self.source.size or size > self.source.size - start:
            raise ValueError("the batch lies outside the source")
        self.topics.append(topic)
        cdef Write* write = <Write*>self.rows.add()
        write.topic = len(self.topics) - 1
        write.partition = partition
        write.start = start
        write.size = size

    @staticmethod
    def of_marker(marker, uint32_t shard, queues, bint is_forced):
        cdef Writes writes = Writes(marker)
        cdef Write* write
        if writes.source.size != b.MARKER_BYTES:
            raise ValueError("not a marker")
        writes.topics.append("")
        for queue in queues:
            write = <Write*>writes.rows.add()
            write.size, write.place = b.MARKER_BYTES, Place(shard, queue)
            write.is_forced = is_forced
            write.timestamp = load64(writes.source.data + b.MAX_TIMESTAMP)
            write.record_count, write.keys_sighted = 1, True
        writes.validated = writes.rows.count
        return writes

    def detach(self):
        self.source = View(self.source.data[:self.source.size])

    def release(self):
        self.source, self.parcels = NOTHING, None
        self.validated = SIZE_MAX  # so that no later step looks for the batches
        free(self.sightings.rows)
        self.sightings = Sightings(NULL, 0, 0, 0, False)

    def can_split(self, size_t part_bytes):
        is_plain = self.parcels is None and not self.has_transactional
        is_ready = self.validated == self.rows.count
        return is_plain and is_ready and self.rows.count > 1 and self.source.size > part_bytes

    def split(self, size_t part_bytes):
        if not self.can_split(part_bytes):
            raise ValueError("these batches stay together")
        cdef list parts = []
        cdef Writes part = None
        cdef Write* write
        cdef size_t index, first, seen, size = 0
        for index in range(self.rows.count):
            size += self.row(index).size
            if part is None or size > part_bytes:
                part, size = Writes.__new__(Writes, b""), self.row(index).size
                part.source, part.topics, part.policies = self.source, self.topics, self.policies
                part.arrival_ms, part.sightings.limit = self.arrival_ms, self.sightings.limit
                part.is_internal, part.is_moved = self.is_internal, self.is_moved
                parts.append(part)
            write = <Write*>part.rows.add()
            write[0], part.validated = self.row(index)[0], part.rows.count
            if write.keys_sighted:
                first, write.first_sighting = write.first_sighting, part.sightings.count
                for seen in range(first, first + write.sighting_count):
                    sight(&part.sightings, self.sightings.rows[seen])
                write.keys_sighted = not part.sightings.overflowed
        return parts

    def take_outcomes(self, list parts not None):
        cdef Writes part
        cdef size_t index, taken = 0
        for part in parts:
            for index in range(part.rows.count):
                self.row(taken)[0] = part.row(index)[0]
                taken += 1

    def collect_keys(self, Policies policies not None, uint32_t limit):
        self.policies = policies
        self.sightings.limit = limit

    def route(self, routes not None, bint all_replicas):
        cdef Write* write
        cdef Place* place
        cdef Route route = None
        cdef int64_t topic = -1
        cdef size_t index
        cdef int64_t shard = -1
        cdef dict shards = {}
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            if write.error:
                continue
            if write.topic != topic:
                topic = write.topic
                route = routes.get(self.topics[topic])
            place = place_of(route, write.partition)
            if place == NULL:
                refuse(write, codes.UNKNOWN_TOPIC_OR_PARTITION, NULL)
            elif route.is_closed and not self.is_internal:
                refuse(write, codes.INVALID_TOPIC_EXCEPTION, "this topic can only be read")
            elif write.size > route.max_batch_bytes:
                refuse(write, codes.MESSAGE_TOO_LARGE, "the batch exceeds max.message.bytes")
            else:
                write.place = place[0]
                write.max_size = route.max_batch_bytes
                write.stamps_append_time = route.stamps_append_time and not is_emptied(write)
                write.min_in_sync = route.min_in_sync if all_replicas else 0
                self.min_in_sync = max(self.min_in_sync, write.min_in_sync)
                if place.shard != shard:
                    shard = place.shard
                    shards[shard] = None
        return list(shards)

    def transactional(self):
        cdef Write* write
        cdef const uint8_t* batch
        cdef size_t index
        cdef list found = []
        if self.validated != self.rows.count:
            raise ValueError("the batches are not validated")
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            batch = self.source.data + write.start
            if not write.error and load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL:
                found.append((
                    index,
                    write.place.shard,
                    write.place.queue,
                    load64(batch + b.PRODUCER_ID),
                    load16(batch + b.PRODUCER_EPOCH),
                ))
        return found

    def held(self, uint32_t shard, size_t first, end):
        cdef Write* write
        cdef const uint8_t* batch
        cdef list found = []
        if self.validated != self.rows.count:
            raise ValueError("the batches are not validated")
        for first in range(first, self.rows.count if end is None else <size_t>end):
            write = self.row(first)
            if write.parcel_count and write.admitted and write.place.shard == shard:
                batch = self.source.data + write.start
                is_transactional = load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL
                found.append((
                    write.first_parcel,
                    write.first_parcel + write.parcel_count,
                    write.place.queue,
                    write.base_offset,
                    load64(batch + b.PRODUCER_ID) if is_transactional else None,
                ))
        return found

    def clear(self, size_t index, int32_t serial, bint starts_at_zero):
        cdef Write* write = self.row(index)
        write.cleared_queue, write.serial = write.place.queue, serial
        write.starts_at_zero = starts_at_zero

    def refuse_batch(self, size_t index, int16_t error):
        refuse(self.row(index), error, NULL)

    def refuse(self, int16_t error, shard=None):
        cdef Write* write
        cdef size_t index
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            if not write.error and (shard is None or write.place.shard == shard):
                refuse(write, error, NULL)

    def require_in_sync(self, uint32_t shard, uint32_t count, int16_t error):
        cdef Write* write
        cdef size_t index
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            if not write.error and write.place.shard == shard and write.min_in_sync > count:
                refuse(write, error, "min.insync.replicas cannot be met")

    @property
    def is_validated(self):
        return self.validated == self.rows.count

    @property
    def key_count(self):
        return self.sightings.count

    @property
    def refused(self):
        cdef size_t index, count = 0
        for index in range(self.rows.count):
            count += (<Write*>row_at(self.rows, index)).error != 0
        return count

    def outcome(self, size_t index):
        cdef Write* write = self.row(index)
        return write.error, -1 if write.error else write.base_offset

    def reason(self, size_t index):
        cdef Write* write = self.row(index)
        return write.reason.decode() if write.reason else ""

    cdef Write* row(self, size_t index) except NULL:
        if index >= self.rows.count:
            raise IndexError(index)
        return <Write*>row_at(self.rows, index)
