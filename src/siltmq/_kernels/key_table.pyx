"""The key index's memory table. It keeps arrival order, and is sorted once, when it is full."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free, qsort
from libc.string cimport memset

from . cimport batch as b
from .frame cimport BatchWalk
from .key_coverage cimport Arrears
from .key_hash cimport KeyEntry, Sighting, digest_of, hash_in
from .key_walk cimport KeyWalk, begin_keys, next_key
from .memory cimport Vector, View, load16, load64, row_at
from .policies cimport Policies
from .record cimport Cursor, Field, Record, read_record
from .writes cimport Write, Writes

KEY_ENTRY_BYTES = sizeof(KeyEntry)

cdef enum:
    MAX_INSERTION_SORT = 24
    MAX_PLAIN_BYTES = 64 << 10
    MIN_CHAINED_ENTRIES = 4096
    CHAINS = 16384


@cython.final
cdef class KeyTable:
    cdef Vector entries
    cdef bint frozen
    # Chains of the entries by hash, newest first and counted from 1. Only look-ups extend them.
    cdef Vector newest, older

    def __cinit__(self):
        self.entries = Vector(sizeof(KeyEntry))

    def __len__(self):
        return self.entries.count

    def add(
        self,
        Writes writes not None,
        uint32_t shard,
        Policies policies not None,
        uint32_t generation,
        size_t limit,
        Arrears arrears not None,
    ):
        cdef Write* write
        cdef const Sighting* seen
        cdef KeyEntry* entry
        cdef size_t index, step
        cdef uint32_t topic
        if self.frozen:
            raise ValueError("the table is frozen")
        for index in range(writes.rows.count):
            write = <Write*>row_at(writes.rows, index)
            if not write.admitted or write.place.shard != shard:
                continue
            if not write.keys_sighted or self.entries.count + write.sighting_count > limit:
                arrears.extend(
                    write.place.queue, write.base_offset, write.base_offset + write.record_count
                )
            elif write.sighting_count:
                if writes.sightings.rows == NULL:
                    raise ValueError("the batches are released")
                topic = policies.range_of(write.place.queue).topic
                seen = writes.sightings.rows + write.first_sighting
                entry = <KeyEntry*>self.entries.extend(write.sighting_count)
                for step in range(write.sighting_count):
                    entry[step] = KeyEntry(
                        hash_in(topic, seen[step].digest),
                        ~(write.timestamp if write.stamps_append_time else seen[step].timestamp),
                        write.base_offset + seen[step].offset_delta,
                        write.place.queue,
                        generation,
                    )
        return self.entries.count

    def matching(self, uint64_t hash):
        cdef Vector found = Vector(sizeof(KeyEntry))
        cdef const KeyEntry* entries = <KeyEntry*>self.entries.data
        cdef size_t index
        if self.entries.count < MIN_CHAINED_ENTRIES:
            for index in reversed(range(self.entries.count)):
                if entries[index].hash == hash:
                    (<KeyEntry*>found.extend(1))[0] = entries[index]
            return found.to_bytes()
        self.extend_chains()
        index = (<uint32_t*>self.newest.data)[hash % CHAINS]
        while index:
            if entries[index - 1].hash == hash:
                (<KeyEntry*>found.extend(1))[0] = entries[index - 1]
            index = (<uint32_t*>self.older.data)[index - 1]
        return found.to_bytes()

    cdef int extend_chains(self) except -1:
        cdef Vector heads
        if self.newest is None:
            heads = Vector(sizeof(uint32_t))
            memset(heads.extend(CHAINS), 0, CHAINS * sizeof(uint32_t))
            self.older, self.newest = Vector(sizeof(uint32_t)), heads
        cdef size_t index, chained = self.older.count
        self.older.extend(self.entries.count - chained)
        cdef const KeyEntry* entries = <KeyEntry*>self.entries.data
        cdef uint32_t* newest = <uint32_t*>self.newest.data
        for index in range(chained, self.entries.count):
            (<uint32_t*>self.older.data)[index] = newest[entries[index].hash % CHAINS]
            newest[entries[index].hash % CHAINS] = index + 1
        return 0

    def freeze(self):
        self.frozen = True

    def sorted(self):
        if not self.frozen:
            raise ValueError("the table may still grow")
        cdef size_t count = self.entries.count
        cdef bytes result = PyBytes_FromStringAndSize(NULL, count * sizeof(KeyEntry))
        cdef KeyEntry* output = <KeyEntry*>PyBytes_AS_STRING(result)
        cdef bint done
        with nogil:
            done = sort_into(output, <KeyEntry*>self.entries.data, count)
        if not done:
            raise MemoryError
        return result


cdef inline bint precedes(const KeyEntry* one, const KeyEntry* other) noexcept nogil:
    return one.hash < other.hash or (one.hash == other.hash and one.age < other.age)


cdef int compare(const void* one, const void* other) noexcept nogil:
    return precedes(<KeyEntry*>other, <KeyEntry*>one) - precedes(<KeyEntry*>one, <KeyEntry*>other)


cdef bint sort_into(KeyEntry* output, const KeyEntry* entries, size_t count) noexcept nogil:
    """Hashes are uniform, so dealing them out by their top bits leaves little to compare."""
    cdef int bits = 1
    cdef size_t index, bucket, start = 0, size
    while <size_t>2 << bits < count:
        bits += 1
    cdef uint32_t* places = <uint32_t*>calloc(<size_t>1 << bits, sizeof(uint32_t))
    if places == NULL:
        return False
    for index in range(count):
        places[entries[index].hash >> (64 - bits)] += 1
    for bucket in range(<size_t>1 << bits):
        size, places[bucket] = places[bucket], start
        start += size
    # Backwards, which leaves a busy key's entries in order if their times rose.
    for index in reversed(range(count)):
        bucket = entries[index].hash >> (64 - bits)
        output[places[bucket]] = entries[index]
        places[bucket] += 1
    start = 0
    for bucket in range(<size_t>1 << bits):
        sort_bucket(output + start, places[bucket] - start)
        start = places[bucket]
    free(places)
    return True


cdef inline void sort_bucket(KeyEntry* entries, size_t count) noexcept nogil:
    cdef KeyEntry moving
    cdef size_t index, place
    for index in range(1, count):
        if precedes(entries + index, entries + index - 1):
            if count > MAX_INSERTION_SORT:
                qsort(entries, count, sizeof(KeyEntry), compare)
                return
            moving, place = entries[index], index
            while place and precedes(&moving, entries + place - 1):
                entries[place] = entries[place - 1]
                place -= 1
            entries[place] = moving


cdef inline int add_key(
    KeyTable table, uint32_t topic, uint32_t queue, const uint8_t* batch, const Record* record,
    Field key, uint32_t generation,
) except -1:
    (<KeyEntry*>table.entries.extend(1))[0] = KeyEntry(
        hash_in(topic, digest_of(key.data, key.size)),
        ~b.time_of(batch, record.timestamp),
        load64(batch + b.BASE_OFFSET) + record.offset_delta,
        queue,
        generation,
    )
    return 0


@cython.final
cdef class StoredKeys:
    cdef View batch, body
    cdef Cursor cursor
    cdef Record record
    cdef KeyWalk walk
    cdef bint in_record
    cdef uint32_t topic, queue

    def __cinit__(self, header, records, uint32_t topic, uint32_t queue):
        self.batch, self.body = View(header), View(records)
        if self.batch.size < b.BATCH_HEADER_BYTES:
            raise ValueError("short batch header")
        self.cursor = Cursor(self.body.data, self.body.data + self.body.size)
        self.topic, self.queue = topic, queue

    def move(self, KeyTable table not None, uint32_t generation, size_t steps):
        cdef const uint8_t* batch = self.batch.data
        cdef Field key
        cdef size_t _step
        if table.frozen:
            raise ValueError("the table is frozen")
        if b.is_marker(batch):
            return True
        for _step in range(steps):
            if self.in_record and next_key(&self.walk, &key):
                add_key(table, self.topic, self.queue, batch, &self.record, key, generation)
                continue
            self.in_record = read_record(&self.cursor, batch, &self.record)
            if not self.in_record:
                return True
            begin_keys(&self.walk, &self.record)
        return False


def add_plain_batches(
    KeyTable table not None,
    payload,
    size_t count,
    uint32_t generation,
    Policies policies not None,
    Arrears arrears not None,
):
    cdef BatchWalk walk = BatchWalk(payload, count)
    cdef int64_t offset
    cdef list others = []
    if table.frozen:
        raise ValueError("the table is frozen")
    while walk.advance():
        offset = load64(walk.batch + b.BASE_OFFSET)
        if not (policies.rule_of(walk.queue).indexes_keys and b.crc_matches(walk.batch, walk.size)):
            arrears.extend(walk.queue, offset, offset + b.offset_count(walk.batch))
            continue
        if walk.size > MAX_PLAIN_BYTES or not is_plain(walk.batch):
            others.append((walk.queue, walk.start, walk.size))
        else:
            add_batch(table, walk, policies, generation)
    return others


def add_copied_batches(
    KeyTable table not None,
    payload,
    size_t count,
    uint32_t generation,
    Policies policies not None,
    size_t limit,
    Arrears arrears not None,
):
    cdef BatchWalk walk = BatchWalk(payload, count)
    cdef int64_t offset
    if table.frozen:
        raise ValueError("the table is frozen")
    while walk.advance():
        offset = load64(walk.batch + b.BASE_OFFSET)
        if b.is_marker(walk.batch):
            continue
        if (
            policies.rule_of(walk.queue).indexes_keys
            and is_plain(walk.batch)
            and table.entries.count < limit
        ):
            add_batch(table, walk, policies, generation)
        else:
            arrears.extend(walk.queue, offset, offset + b.offset_count(walk.batch))
    return table.entries.count


cdef inline bint is_plain(const uint8_t* batch) noexcept:
    return not load16(batch + b.ATTRIBUTES) & (b.CODEC_MASK | b.CONTROL)


cdef int add_batch(KeyTable table, BatchWalk walk, Policies policies, uint32_t generation) except -1:
    cdef Cursor cursor = Cursor(walk.batch + b.BATCH_HEADER_BYTES, walk.batch + walk.size)
    cdef uint32_t topic = policies.range_of(walk.queue).topic
    cdef Record record
    cdef KeyWalk keys
    cdef Field key
    while read_record(&cursor, walk.batch, &record):
        begin_keys(&keys, &record)
        while next_key(&keys, &key):
            add_key(table, topic, walk.queue, walk.batch, &record, key, generation)
    return 0
