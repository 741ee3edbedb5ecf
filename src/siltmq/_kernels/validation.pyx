"""Checks producers' batches, and rewrites those that change codec or have records to hold back."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from . cimport batch as b
from . cimport codes
from .hold_headers cimport Wish, read_wish
from .key_hash cimport Sightings
from .key_walk cimport KeyWalk, begin_keys, next_key
from .memory cimport Vector, View, load16, load32, load64, row_at, store16, store32
from .parcels cimport Parcels
from .policies cimport Rule
from .record cimport Cursor, Field, Record, read_record
from .writes cimport Fault, Write, Writes, is_emptied, refuse

from siltmq._errors import RefusedError

cdef enum:
    NO_TIMESTAMP = -1
    SHORTEST_OLD_MESSAGE_BYTES = 14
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


cdef inline bint is_timely(int64_t timestamp, int64_t arrival_ms, const Rule* rule) noexcept:
    cdef int64_t limit_ms = rule.max_past_ms if timestamp < arrival_ms else rule.max_future_ms
    cdef uint64_t off_ms = <uint64_t>max(timestamp, arrival_ms) - min(timestamp, arrival_ms)
    return timestamp == NO_TIMESTAMP or limit_ms == INT64_MAX or off_ms <= <uint64_t>limit_ms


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


def validate(Writes writes not None, inflate, deflate=None):
    cdef Write* write
    while writes.validated < writes.rows.count:
        write = <Write*>row_at(writes.rows, writes.validated)
        if not write.error:
            validate_batch(writes, write, inflate, deflate)
        writes.validated += 1
    if writes.recompressed is not None:
        sent = writes.source.data[:writes.source.size]
        writes.source = View(sent + writes.recompressed.to_bytes())
        writes.recompressed = None


cdef int validate_batch(Writes writes, Write* write, object inflate, object deflate) except -1:
    cdef const uint8_t* batch = writes.source.data + write.start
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
    writes.has_transactional |= attributes & b.TRANSACTIONAL != 0
    if load64(batch + b.PRODUCER_ID) >= 0 and load32(batch + b.BASE_SEQUENCE) < 0:
        return refuse(write, codes.INVALID_RECORD, "the batch has a producer but no sequence")
    if codec > b.ZSTD or (codec == b.ZSTD and not writes.allows_zstd):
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
    if writes.policies is not None:
        rule = writes.policies.rule_of(write.place.queue)[0]  # a copy, as the loop may add rules
        keys = &writes.sightings if rule.indexes_keys else NULL
    cdef int stored_codec = codec if rule.codec < 0 else rule.codec
    write.record_count = count
    write.first_sighting = writes.sightings.count
    size -= b.BATCH_HEADER_BYTES
    if codec == 0 and stored_codec == 0:
        valid = b.check_records(batch, records, size, &found, keys)
    else:
        # A view that owns its bytes, since a traceback can keep it after the source is gone.
        start = write.start + b.BATCH_HEADER_BYTES
        plain = memoryview(<object>writes.source.buffer.obj)[start:start + size]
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
        write.sighting_count = writes.sightings.count - write.first_sighting
    else:
        writes.sightings.count, writes.sightings.overflowed = write.first_sighting, False
    if not valid:
        return refuse(write, codes.INVALID_RECORD, "the records don't match the batch header")
    if (
        (rule.compacts and found.has_keyless)
        or min(rule.max_past_ms, rule.max_future_ms) < INT64_MAX
    ):
        judge_records(writes, write, records, size, &rule)
    # A dead letter keeps its message's headers, which meant nothing where that was sent.
    cdef bint may_hold = writes.may_hold or (rule.takes_delays and not writes.is_moved)
    if found.has_headers and may_hold and not write.error:
        kept = hold_back(writes, write, records, size)
    if write.error or (kept is None and stored_codec == codec):
        return 0
    if kept is not None:
        plain = memoryview(kept.to_bytes())
        stored_codec = stored_codec if kept.count else 0
    try:
        if (codec or stored_codec) and len(plain):  # `deflate` also bounds what swells
            plain = deflate(stored_codec, plain)
        replace_records(writes, write, View(plain), stored_codec)
    except RefusedError as refusal:
        refuse(write, refusal.code, "the batch exceeds decompressed.max.bytes")
    except BaseException:  # it is put off, and will be validated afresh
        writes.sightings.count = write.first_sighting
        if kept is not None:
            writes.parcels.keep_first(write.first_parcel)
        raise
    return 0


cdef Vector hold_back(Writes writes, Write* write, const uint8_t* records, size_t size):
    """Make parcels of the delayed and half records. Returns the others, or None if that's all."""
    cdef const uint8_t* batch = writes.source.data + write.start
    cdef const uint8_t* start = records
    cdef Cursor cursor = Cursor(records, records + size)
    cdef Record record
    cdef Wish wish
    cdef Vector kept = Vector.__new__(Vector, 1)
    cdef Parcels parcels = Parcels() if writes.parcels is None else writes.parcels
    cdef int64_t newest_ms = NO_TIMESTAMP
    cdef size_t room = 4 * writes.source.size + MAX_PARCEL_GROWTH_BYTES
    write.first_parcel, write.parcel_bytes = parcels.rows.count, 0
    while not write.error and read_record(&cursor, batch, &record):
        size = cursor.at - start
        write.reason = read_wish(&record, writes.arrival_ms, writes.max_delay_ms, &wish)
        if write.reason:
            write.error = codes.INVALID_RECORD
        elif not wish.is_half and wish.due_ms <= writes.arrival_ms:
            memcpy(kept.extend(size), start, size)
            newest_ms = max(newest_ms, record.timestamp)
        elif wish.is_half and load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL:
            refuse(write, codes.INVALID_RECORD, "a transaction can't have a half message")
        elif size > write.max_size:
            refuse(write, codes.MESSAGE_TOO_LARGE, "inflated, it exceeds max.message.bytes")
        elif parcels.records.count + PARCEL_COST_BYTES * parcels.rows.count > room:
            refuse(write, codes.MESSAGE_TOO_LARGE, "the request has too many delayed messages")
        else:
            wish.check_ms = writes.first_check_ms if wish.check_ms < 0 else wish.check_ms
            parcels.add_wished(start, size, &record, wish, writes.arrival_ms + wish.check_ms)
            write.parcel_bytes += parcel_cost(&record, size)
            # All of a batch goes into one frame, which could not be read if it were too large.
            if write.parcel_bytes > <size_t>write.max_size + MAX_PARCEL_GROWTH_BYTES:
                refuse(write, codes.MESSAGE_TOO_LARGE, "too many delayed messages or keys")
        start = cursor.at
    if write.error:
        parcels.keep_first(write.first_parcel)
    if write.error == codes.INVALID_RECORD:
        if writes.faults is None:
            writes.faults = Vector(sizeof(Fault))
        write.first_fault, write.fault_count = writes.faults.count, 1
        (<Fault*>writes.faults.add())[0] = Fault(record.offset_delta, write.reason)
    write.parcel_count = parcels.rows.count - write.first_parcel
    if write.parcel_count == 0:
        return None
    writes.parcels, write.timestamp = parcels, newest_ms
    write.stamps_append_time &= not is_emptied(write)
    return kept


cdef int judge_records(
    Writes writes, Write* write, const uint8_t* records, size_t size, const Rule* rule
) except -1:
    """Refuse a batch if a record breaks its topic's rules, and list all such records or none."""
    cdef Cursor cursor = Cursor(records, records + size)
    cdef Record record
    cdef const char* reason
    cdef size_t count = 0
    if writes.faults is None:
        writes.faults = Vector(sizeof(Fault))
    write.first_fault = writes.faults.count
    while read_record(&cursor, writes.source.data + write.start, &record):
        if rule.compacts and record.key.size < 0:
            reason = "a compacted topic's records need keys"
            if not write.error:
                refuse(write, codes.INVALID_RECORD, reason)
        elif not is_timely(record.timestamp, writes.arrival_ms, rule):
            reason = "the timestamp is beyond message.timestamp.before.max.ms or .after.max.ms"
            refuse(write, codes.INVALID_TIMESTAMP, reason)
        else:
            continue
        count += 1
        if writes.faults.count < MAX_FAULTS:
            if writes.faults.count >= MAX_EXPLAINED_FAULTS:
                reason = NULL
            (<Fault*>writes.faults.add())[0] = Fault(record.offset_delta, reason)
    if write.first_fault + count == writes.faults.count:
        write.fault_count = count
    else:
        writes.faults.count = write.first_fault
    return 0


cdef int replace_records(Writes writes, Write* write, View packed, int codec) except -1:
    cdef size_t size = b.BATCH_HEADER_BYTES + packed.size
    if size > write.max_size:
        return refuse(
            write, codes.MESSAGE_TOO_LARGE, "in its topic's codec it exceeds max.message.bytes"
        )
    if writes.recompressed is None:
        writes.recompressed = Vector(1)
    cdef size_t start = writes.source.size + writes.recompressed.count
    cdef uint8_t* batch = <uint8_t*>writes.recompressed.extend(size)
    memcpy(batch, writes.source.data + write.start, b.BATCH_HEADER_BYTES)
    memcpy(batch + b.BATCH_HEADER_BYTES, packed.data, packed.size)
    store16(batch + b.ATTRIBUTES, load16(batch + b.ATTRIBUTES) & ~b.CODEC_MASK | codec)
    store32(batch + b.RECORD_COUNT, write.record_count - write.parcel_count)
    b.seal(batch, size)
    writes.growth += <int64_t>size - <int64_t>write.size
    write.start, write.size = start, size
    return 0
