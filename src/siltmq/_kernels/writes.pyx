"""Batches from producers, on their way from the socket to the shards."""

cimport cython
from libc.stdint cimport INT64_MAX, SIZE_MAX, uint64_t
from libc.stdlib cimport free
from libc.string cimport memcpy

from . cimport batch as b
from . cimport codes
from .hold_headers cimport Wish, read_wish
from .key_hash cimport sight
from .key_walk cimport KeyWalk, begin_keys, next_key
from .memory cimport load16, load32, load64, row_at, store16, store32
from .record cimport Cursor, Field, Record, read_record
from .route cimport Route, place_of

from siltmq._errors import RefusedError

cdef View NOTHING = View(b"")

cdef enum:
    NO_TIMESTAMP = -1
    # A small compressed batch can hold millions of records, and each listed one takes reply space.
    MAX_FAULTS = 16384
    MAX_EXPLAINED_FAULTS = 100
    # Held records are kept inflated, and each takes about this much more.
    PARCEL_COST_BYTES = 128
    KEY_COST_BYTES = 17
    MAX_PARCEL_GROWTH_BYTES = 64 << 20


cdef size_t parcel_cost(const Record* record, size_t size) noexcept:
    cdef KeyWalk walk
    cdef Field key
    begin_keys(&walk, record)
    while next_key(&walk, &key):
        size += KEY_COST_BYTES
    return size + PARCEL_COST_BYTES


cdef inline bint is_emptied(const Write* write) noexcept:
    """Such a batch has no time, or a search by time would look for a record in it."""
    return write.parcel_count != 0 and write.parcel_count == write.record_count


cdef inline bint is_timely(int64_t timestamp, int64_t arrival_ms, const Rule* rule) noexcept:
    cdef int64_t limit_ms = rule.max_past_ms if timestamp < arrival_ms else rule.max_future_ms
    cdef uint64_t off_ms = <uint64_t>max(timestamp, arrival_ms) - min(timestamp, arrival_ms)
    return timestamp == NO_TIMESTAMP or limit_ms == INT64_MAX or off_ms <= <uint64_t>limit_ms


cdef enum:
    SHORTEST_OLD_MESSAGE_BYTES = 14


cdef bint refuse_framing(Write* write, const uint8_t* batch) noexcept:
    """For what is not a whole batch of version 2. As in Kafka, a part of one counts as none."""
    if write.size < b.LEADER_EPOCH:
        return refuse(write, codes.INVALID_RECORD, "expected a whole record batch")
    cdef int64_t length = load32(batch + b.LENGTH)
    if length < SHORTEST_OLD_MESSAGE_BYTES:
        return refuse(write, codes.CORRUPT_MESSAGE, "the batch's length is wrong")
    if write.size > b.MAGIC and batch[b.MAGIC] > 2:
        return refuse(write, codes.CORRUPT_MESSAGE, "there is no such version of a record batch")
    if length + b.LEADER_EPOCH > <int64_t>write.size:
        return refuse(write, codes.INVALID_RECORD, "expected a whole record batch")
    if batch[b.MAGIC] < 2:
        return refuse(write, codes.INVALID_RECORD, "expected a record batch of version 2")
    return refuse(write, codes.CORRUPT_MESSAGE, "the batch's length is wrong")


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

    def validate(self, inflate, deflate=None):
        cdef Write* write
        while self.validated < self.rows.count:
            write = <Write*>row_at(self.rows, self.validated)
            if not write.error:
                self.validate_batch(write, inflate, deflate)
            self.validated += 1
        if self.recompressed is not None:
            self.source = View(self.source.data[:self.source.size] + self.recompressed.to_bytes())
            self.recompressed = None

    cdef int validate_batch(self, Write* write, object inflate, object deflate) except -1:
        cdef const uint8_t* batch = self.source.data + write.start
        cdef size_t size = b.batch_size(batch, write.size)
        if size == 0 or batch[b.MAGIC] != 2:
            return refuse_framing(write, batch)
        if size != write.size:
            return refuse(write, codes.INVALID_RECORD, "expected one batch for each partition")
        if load64(batch + b.BASE_OFFSET):
            return refuse(write, codes.INVALID_RECORD, "a producer's batch must start at offset 0")
        if not b.crc_matches(batch, size):
            return refuse(write, codes.CORRUPT_MESSAGE, "the batch's checksum is wrong")

        cdef int attributes = load16(batch + b.ATTRIBUTES)
        cdef int codec = attributes & b.CODEC_MASK
        cdef int32_t count = load32(batch + b.RECORD_COUNT)
        if count < 1 or count != b.offset_count(batch):
            return refuse(write, codes.INVALID_RECORD, "the record count and offsets disagree")
        if attributes & b.CONTROL:
            return refuse(write, codes.INVALID_RECORD, "clients may not write control batches")
        self.has_transactional |= attributes & b.TRANSACTIONAL != 0
        if load64(batch + b.PRODUCER_ID) >= 0 and load32(batch + b.BASE_SEQUENCE) < 0:
            return refuse(write, codes.INVALID_RECORD, "the batch has a producer but no sequence")
        if codec > b.ZSTD or (codec == b.ZSTD and not self.allows_zstd):
            return refuse(write, codes.UNSUPPORTED_COMPRESSION_TYPE, NULL)

        cdef const uint8_t* records = batch + b.BATCH_HEADER_BYTES
        cdef View inflated
        cdef Vector kept = None
        cdef bint valid
        cdef Sightings* keys = NULL
        cdef b.Findings found
        cdef Rule rule
        rule.compacts = rule.indexes_keys = rule.takes_delays = False
        rule.codec = codec
        rule.max_past_ms = rule.max_future_ms = INT64_MAX
        if self.policies is not None:
            rule = self.policies.rule_of(write.place.queue)[0]  # a copy, as the loop may add rules
            keys = &self.sightings if rule.indexes_keys else NULL
        cdef int stored_codec = codec if rule.codec < 0 else rule.codec
        write.record_count = count
        write.first_sighting = self.sightings.count
        size -= b.BATCH_HEADER_BYTES
        if codec == 0 and stored_codec == 0:
            valid = b.check_records(batch, records, size, &found, keys)
        else:
            # A view that owns its bytes, since a traceback can keep it after the source is gone.
            start = write.start + b.BATCH_HEADER_BYTES
            plain = memoryview(<object>self.source.buffer.obj)[start:start + size]
            try:
                if codec:
                    plain = inflate(codec, plain)
            except RefusedError as refusal:
                if refusal.code == codes.MESSAGE_TOO_LARGE:
                    return refuse(write, refusal.code, "the batch exceeds decompressed.max.bytes")
                return refuse(write, refusal.code, "the batch cannot be decompressed")
            inflated = View(plain)
            records, size = inflated.data, inflated.size
            with nogil:
                valid = b.check_records(batch, records, size, &found, keys)
        write.timestamp, write.tags = found.newest_ms, found.tags
        write.keys_sighted = valid and keys != NULL and not keys.overflowed
        if write.keys_sighted:
            write.sighting_count = self.sightings.count - write.first_sighting
        else:
            self.sightings.count, self.sightings.overflowed = write.first_sighting, False
        if not valid:
            return refuse(write, codes.INVALID_RECORD, "the records don't match the batch header")
        if (
            (rule.compacts and found.has_keyless)
            or min(rule.max_past_ms, rule.max_future_ms) < INT64_MAX
        ):
            self.judge_records(write, records, size, &rule)
        if found.has_headers and (rule.takes_delays or self.may_hold) and not write.error:
            kept = self.hold_back(write, records, size)
        if write.error or (kept is None and stored_codec == codec):
            return 0
        if kept is not None:
            plain = memoryview(kept.to_bytes())
            stored_codec = stored_codec if kept.count else 0
        try:
            if (codec or stored_codec) and len(plain):  # `deflate` also bounds what swells
                plain = deflate(stored_codec, plain)
            self.replace_records(write, View(plain), stored_codec)
        except RefusedError as refusal:
            refuse(write, refusal.code, "the batch exceeds decompressed.max.bytes")
        except BaseException:  # it is put off, and will be validated afresh
            self.sightings.count = write.first_sighting
            if kept is not None:
                self.parcels.keep_first(write.first_parcel)
            raise
        return 0

    cdef Vector hold_back(self, Write* write, const uint8_t* records, size_t size):
        """Make parcels of the delayed and half records. Returns the others, or None if that's all."""
        cdef const uint8_t* batch = self.source.data + write.start
        cdef const uint8_t* start = records
        cdef Cursor cursor = Cursor(records, records + size)
        cdef Record record
        cdef Wish wish
        cdef Vector kept = Vector.__new__(Vector, 1)
        cdef Parcels parcels = Parcels() if self.parcels is None else self.parcels
        cdef int64_t newest_ms = NO_TIMESTAMP
        cdef size_t room = 4 * self.source.size + MAX_PARCEL_GROWTH_BYTES
        write.first_parcel, write.parcel_bytes = parcels.rows.count, 0
        while not write.error and read_record(&cursor, batch, &record):
            size = cursor.at - start
            write.reason = read_wish(&record, self.arrival_ms, self.max_delay_ms, &wish)
            if write.reason:
                write.error = codes.INVALID_RECORD
            elif not wish.is_half and wish.due_ms <= self.arrival_ms:
                memcpy(kept.extend(size), start, size)
                newest_ms = max(newest_ms, record.timestamp)
            elif wish.is_half and load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL:
                refuse(write, codes.INVALID_RECORD, "a transaction can't have a half message")
            elif size > write.max_size:
                refuse(write, codes.MESSAGE_TOO_LARGE, "inflated, it exceeds max.message.bytes")
            elif parcels.records.count + PARCEL_COST_BYTES * parcels.rows.count > room:
                refuse(write, codes.MESSAGE_TOO_LARGE, "the request has too many delayed messages")
            else:
                wish.check_ms = self.first_check_ms if wish.check_ms < 0 else wish.check_ms
                parcels.add_wished(start, size, &record, wish, self.arrival_ms + wish.check_ms)
                write.parcel_bytes += parcel_cost(&record, size)
                # All of a batch goes into one frame, which could not be read if it were too large.
                if write.parcel_bytes > <size_t>write.max_size + MAX_PARCEL_GROWTH_BYTES:
                    refuse(write, codes.MESSAGE_TOO_LARGE, "too many delayed messages or keys")
            start = cursor.at
        if write.error:
            parcels.keep_first(write.first_parcel)
        if write.error == codes.INVALID_RECORD:
            if self.faults is None:
                self.faults = Vector(sizeof(Fault))
            write.first_fault, write.fault_count = self.faults.count, 1
            (<Fault*>self.faults.add())[0] = Fault(record.offset_delta, write.reason)
        write.parcel_count = parcels.rows.count - write.first_parcel
        if write.parcel_count == 0:
            return None
        self.parcels, write.timestamp = parcels, newest_ms
        write.stamps_append_time &= not is_emptied(write)
        return kept

    cdef int judge_records(
        self, Write* write, const uint8_t* records, size_t size, const Rule* rule
    ) except -1:
        """Refuse a batch if a record breaks its topic's rules, and list all such records or none."""
        cdef Cursor cursor = Cursor(records, records + size)
        cdef Record record
        cdef const char* reason
        cdef size_t count = 0
        if self.faults is None:
            self.faults = Vector(sizeof(Fault))
        write.first_fault = self.faults.count
        while read_record(&cursor, self.source.data + write.start, &record):
            if rule.compacts and record.key.size < 0:
                reason = "a compacted topic's records need keys"
                if not write.error:
                    refuse(write, codes.INVALID_RECORD, reason)
            elif not is_timely(record.timestamp, self.arrival_ms, rule):
                reason = "the timestamp is beyond message.timestamp.before.max.ms or .after.max.ms"
                refuse(write, codes.INVALID_TIMESTAMP, reason)
            else:
                continue
            count += 1
            if self.faults.count < MAX_FAULTS:
                if self.faults.count >= MAX_EXPLAINED_FAULTS:
                    reason = NULL
                (<Fault*>self.faults.add())[0] = Fault(record.offset_delta, reason)
        if write.first_fault + count == self.faults.count:
            write.fault_count = count
        else:
            self.faults.count = write.first_fault
        return 0

    cdef int replace_records(self, Write* write, View packed, int codec) except -1:
        cdef size_t size = b.BATCH_HEADER_BYTES + packed.size
        if size > write.max_size:
            return refuse(
                write, codes.MESSAGE_TOO_LARGE, "in its topic's codec it exceeds max.message.bytes"
            )
        if self.recompressed is None:
            self.recompressed = Vector(1)
        cdef size_t start = self.source.size + self.recompressed.count
        cdef uint8_t* batch = <uint8_t*>self.recompressed.extend(size)
        memcpy(batch, self.source.data + write.start, b.BATCH_HEADER_BYTES)
        memcpy(batch + b.BATCH_HEADER_BYTES, packed.data, packed.size)
        store16(batch + b.ATTRIBUTES, load16(batch + b.ATTRIBUTES) & ~b.CODEC_MASK | codec)
        store32(batch + b.RECORD_COUNT, write.record_count - write.parcel_count)
        b.seal(batch, size)
        self.growth += <int64_t>size - <int64_t>write.size
        write.start, write.size = start, size
        return 0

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

    def note_refusals(self, dict awaited not None, frozenset errors not None):
        cdef Write* write
        cdef const uint8_t* batch
        cdef bint has_any = False
        cdef size_t index
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            if not (write.error and (sender := self.sender_of(write))):
                continue
            batch = self.source.data + write.start
            sequence = load32(batch + b.BASE_SEQUENCE)
            lowest, following, error = awaited.get(sender, (sequence, None, 0))
            if write.error == codes.OUT_OF_ORDER_SEQUENCE_NUMBER and sequence == following:
                refuse(write, error, NULL)
            if write.error in errors:
                following = (sequence + b.offset_count(batch)) & 0x7FFFFFFF
                awaited[sender] = min(sequence, lowest), following, write.error
                has_any = True
        return has_any

    def mark_overtakers(self, dict awaited not None):
        cdef Write* write
        cdef size_t index
        for index in range(self.rows.count):
            write = <Write*>row_at(self.rows, index)
            if not write.error and (sender := self.sender_of(write)) in awaited:
                sequence = load32(self.source.data + write.start + b.BASE_SEQUENCE)
                write.is_overtaking = sequence > awaited[sender][0]

    cdef tuple sender_of(self, Write* write):
        cdef const uint8_t* batch = self.source.data + write.start
        if write.size < b.BATCH_HEADER_BYTES or load64(batch + b.PRODUCER_ID) < 0:
            return None
        producer = load64(batch + b.PRODUCER_ID), load16(batch + b.PRODUCER_EPOCH)
        return self.topics[write.topic], write.partition, producer

    @property
    def is_validated(self):
        return self.validated == self.rows.count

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
