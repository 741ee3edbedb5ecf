"""Delayed and half messages in memory, on their way into a bucket or out of one."""

cimport cython
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy, memset

from . cimport batch as b
from .key_hash cimport digest_of, hash_in
from .key_walk cimport KeyWalk, begin_keys, next_key
from .hold_headers cimport is_about_holding
from .memory cimport View, load32, load64, row_at, store32, store64
from .record cimport MAX_VARLONG_BYTES, Cursor, Field, read_field, read_record, write_varlong
from .tags cimport summary_of

cdef enum:
    DELAYED = 0
    HALF = 1
    RECEIPT = 3
    ID_BYTES = 12
    WORD_BYTES = 16

cdef uint8_t NO_BATCH[b.BATCH_HEADER_BYTES]
memset(NO_BATCH, 0, sizeof(NO_BATCH))


@cython.final
cdef class Parcels:
    def __cinit__(self):
        self.rows = Vector.__new__(Vector, sizeof(Parcel))
        self.records = Vector.__new__(Vector, 1)

    def __len__(self):
        return self.rows.count

    cdef Parcel* add(self, const uint8_t* record, size_t size) except NULL:
        cdef Parcel* parcel = <Parcel*>self.rows.add()
        parcel.start, parcel.size = self.records.count, size
        memcpy(self.records.extend(size), record, size)
        return parcel

    cdef int add_wished(
        self, const uint8_t* start, size_t size, const Record* record, Wish wish, int64_t check_at_ms
    ) except -1:
        cdef Parcel* parcel = self.add(start, size)
        parcel.slip = Slip(0, record.timestamp, wish.due_ms, 0, HALF if wish.is_half else DELAYED)
        parcel.origin = record.offset_delta
        parcel.at_ms = check_at_ms if wish.is_half else wish.due_ms
        return 0

    cdef void keep_first(self, size_t count) noexcept:
        if count < self.rows.count:
            self.records.count, self.rows.count = (<Parcel*>row_at(self.rows, count)).start, count

    cdef Parcel* row(self, size_t index) except NULL:
        if index >= self.rows.count:
            raise IndexError(index)
        return <Parcel*>row_at(self.rows, index)

    cdef Record record_of(self, const Parcel* parcel) noexcept:
        """One without a key, a value or headers, if there is none."""
        cdef const uint8_t* start = self.records.data + parcel.start
        cdef Cursor cursor = Cursor(start, start + parcel.size)
        cdef Record record
        if not read_record(&cursor, NO_BATCH, &record):
            memset(&record, 0, sizeof(Record))
            record.key.size = record.value.size = -1
        return record

    cpdef size_t size_of(self, size_t first, size_t end) except? 0:
        cdef size_t size = 0
        for first in range(first, end):
            size += self.row(first).size
        return size

    def address(self, size_t first, size_t end, uint32_t topic, uint32_t queue, int64_t offset):
        cdef Parcel* parcel
        for first in range(first, end):
            parcel = self.row(first)
            parcel.slip.topic, parcel.queue = topic, queue
            parcel.origin += offset

    def load(self, batches, int64_t first, int64_t end, marks, int64_t marks_start):
        cdef View view = View(batches), done = View(marks)
        cdef const uint8_t* batch = view.data
        cdef size_t size
        cdef uint64_t bit
        cdef int64_t offset, reached = first
        cdef Cursor cursor
        cdef Record record
        cdef Parcel* parcel
        while (size := b.batch_size(batch, view.data + view.size - batch)):
            cursor = Cursor(batch + b.BATCH_HEADER_BYTES, batch + size)
            while read_record(&cursor, batch, &record):
                offset = load64(batch + b.BASE_OFFSET) + record.offset_delta
                if not reached <= offset < end:
                    continue
                reached, bit = offset + 1, offset - marks_start
                if bit // 8 < done.size and done.data[bit // 8] >> bit % 8 & 1:
                    continue
                if record.key.size != ID_BYTES or record.value.size < <int64_t>sizeof(Slip):
                    raise ValueError("not a bucket's record")
                parcel = self.add(record.value.data + sizeof(Slip), record.value.size - sizeof(Slip))
                memcpy(&parcel.slip, record.value.data, sizeof(Slip))
                parcel.queue, parcel.origin = load32(record.key.data), load64(record.key.data + 4)
                parcel.at_ms, parcel.offset = record.timestamp, offset
            batch += size
        return reached

    def runs(self, size_t first, size_t end):
        cdef Parcel* head
        cdef Parcel* other
        cdef size_t stop
        cdef list runs = []
        while first < end:
            head, stop = self.row(first), first + 1
            while stop < end:
                other = self.row(stop)
                if not (
                    other.at_ms == head.at_ms
                    and other.queue == head.queue
                    and other.slip.kind == head.slip.kind
                ):
                    break
                stop += 1
            runs.append((first, stop, head.at_ms, head.slip.topic, head.queue, head.slip.kind))
            first = stop
        return runs

    def facts(self, size_t index):
        cdef Parcel* parcel = self.row(index)
        cdef Slip slip = parcel.slip
        return (
            parcel.at_ms, parcel.queue, parcel.origin, slip.topic, slip.kind, slip.checks,
            slip.sent_ms, slip.due_ms, parcel.offset,
        )

    def content(self, size_t index):
        cdef Record record = self.record_of(self.row(index))
        cdef Field name, value
        cdef list headers = []
        while read_field(&record.headers, &name) and read_field(&record.headers, &value):
            headers.append((bytes_of(name), bytes_of(value)))
        return bytes_of(record.key), bytes_of(record.value), headers

    def copy(self, size_t index, int64_t at_ms, uint8_t kind, uint16_t checks):
        cdef Parcel changed = self.row(index)[0]
        changed.at_ms, changed.slip.kind, changed.slip.checks = at_ms, kind, checks
        changed.size = 0 if kind == RECEIPT else changed.size
        (<Parcel*>self.rows.add())[0] = changed
        return self.rows.count - 1

    def for_bucket(self, list ranges not None, size_t batch_bytes):
        cdef Builder builder = Builder.__new__(Builder, 0, batch_bytes)
        cdef Vector body = builder.body, words = Vector.__new__(Vector, 1)
        cdef Parcel* parcel
        cdef Record record
        cdef KeyWalk walk
        cdef Field key
        cdef uint8_t* id
        cdef size_t first, end
        for first, end in ranges:
            for first in range(first, end):
                parcel = self.row(first)
                put_number(body, ID_BYTES)
                id = <uint8_t*>body.extend(ID_BYTES)
                store32(id, parcel.queue)
                store64(id + 4, parcel.origin)
                put_number(body, sizeof(Slip) + parcel.size)
                put_bytes(body, &parcel.slip, sizeof(Slip))
                put_bytes(body, self.records.data + parcel.start, parcel.size)
                record, words.count = self.record_of(parcel), 0
                begin_keys(&walk, &record)
                while next_key(&walk, &key):
                    put_word(words, parcel.slip.topic, key)
                put_number(body, words.count != 0)
                if words.count:
                    put_field(body, Field(b"silt-keys", 9))
                    put_field(body, Field(words.data, words.count - 1))
                builder.end_record(parcel.at_ms, 0)
        return builder.finish()

    def for_queue(self, list ranges not None, size_t batch_bytes, int64_t now_ms):
        cdef Builder builder = Builder.__new__(Builder, now_ms, batch_bytes)
        cdef Vector body = builder.body, headers = Vector.__new__(Vector, 1)
        cdef Parcel* parcel
        cdef Record record
        cdef Cursor cursor
        cdef Field name, value
        cdef size_t first, end, count
        for first, end in ranges:
            for first in range(first, end):
                parcel = self.row(first)
                record = self.record_of(parcel)
                cursor, headers.count, count = record.headers, 0, 3
                while read_field(&cursor, &name) and read_field(&cursor, &value):
                    if not is_about_holding(name):
                        put_field(headers, name)
                        put_field(headers, value)
                        count += 1
                put_header(headers, b"silt-deliver-at", parcel.slip.due_ms or now_ms)
                put_header(headers, b"silt-origin-offset", parcel.origin)
                put_header(headers, b"silt-sent-at", parcel.slip.sent_ms)
                put_field(body, record.key)
                put_field(body, record.value)
                put_number(body, count)
                put_bytes(body, headers.data, headers.count)
                builder.end_record(now_ms, summary_of(&record))
        return builder.finish()


def word_of_key(uint32_t topic, bytes key not None):
    cdef Vector word = Vector(1)
    put_word(word, topic, Field(key, len(key)))
    return word.data[:WORD_BYTES]


@cython.final
cdef class Builder:
    """Uncompressed batches without a producer. `body` takes a record's fields from its key on."""

    cdef Vector batch, body
    cdef list batches
    cdef size_t limit
    cdef int64_t base_ms, newest_ms
    cdef int32_t count
    cdef uint32_t tags

    def __cinit__(self, int64_t base_ms, size_t limit):
        self.batch, self.body = Vector.__new__(Vector, 1), Vector.__new__(Vector, 1)
        self.batches, self.base_ms, self.limit = [], base_ms, limit

    cdef int end_record(self, int64_t timestamp, uint32_t tags) except -1:
        cdef uint8_t head[1 + 2 * MAX_VARLONG_BYTES]
        cdef size_t size = 1
        if self.batch.count + self.body.count > self.limit:
            self.finish()
        if self.count == 0:
            self.batch.extend(b.BATCH_HEADER_BYTES)
        head[0] = 0
        size += write_varlong(head + size, timestamp - self.base_ms)
        size += write_varlong(head + size, self.count)
        put_number(self.batch, size + self.body.count)
        put_bytes(self.batch, head, size)
        put_bytes(self.batch, self.body.data, self.body.count)
        self.newest_ms = max(self.newest_ms, timestamp)
        self.count, self.tags, self.body.count = self.count + 1, self.tags | tags, 0
        return 0

    cdef list finish(self):
        cdef uint8_t* header = self.batch.data
        if self.count:
            memset(header, 0, b.PRODUCER_ID)
            memset(header + b.PRODUCER_ID, 0xFF, b.RECORD_COUNT - b.PRODUCER_ID)
            header[b.MAGIC] = 2
            store32(header + b.LAST_OFFSET_DELTA, self.count - 1)
            store64(header + b.BASE_TIMESTAMP, self.base_ms)
            store64(header + b.MAX_TIMESTAMP, self.newest_ms)
            store32(header + b.RECORD_COUNT, self.count)
            b.seal(header, self.batch.count)
            self.batches.append((self.batch.to_bytes(), self.count, self.tags))
            self.batch.count = self.count = self.tags = self.newest_ms = 0
        return self.batches


cdef inline bytes bytes_of(Field field):
    return None if field.size < 0 else field.data[:field.size]


cdef inline int put_bytes(Vector out, const void* data, size_t size) except -1:
    if size:
        memcpy(out.extend(size), data, size)
    return 0


cdef inline int put_number(Vector out, int64_t number) except -1:
    cdef uint8_t encoded[MAX_VARLONG_BYTES]
    return put_bytes(out, encoded, write_varlong(encoded, number))


cdef inline int put_field(Vector out, Field field) except -1:
    put_number(out, field.size)
    return put_bytes(out, field.data, max(field.size, 0))


cdef int put_header(Vector out, bytes name, int64_t number) except -1:
    cdef uint8_t digits[20]
    cdef size_t start = sizeof(digits)
    cdef uint64_t rest = -<uint64_t>number if number < 0 else number
    while rest or start == sizeof(digits):
        start -= 1
        digits[start], rest = c"0" + rest % 10, rest // 10
    if number < 0:
        start -= 1
        digits[start] = c"-"
    put_field(out, Field(name, len(name)))
    put_number(out, sizeof(digits) - start)
    return put_bytes(out, &digits[start], sizeof(digits) - start)


cdef int put_word(Vector out, uint32_t topic, Field key) except -1:
    """And a space. All topics share the buckets, so the key index gets a key with its topic."""
    cdef uint64_t hash = hash_in(topic, digest_of(key.data, key.size))
    cdef uint8_t* word = <uint8_t*>out.extend(WORD_BYTES + 1)
    cdef int index
    for index in range(WORD_BYTES):
        word[index] = c"a" + (hash >> 4 * index & 15)
    word[WORD_BYTES] = c" "
    return 0
