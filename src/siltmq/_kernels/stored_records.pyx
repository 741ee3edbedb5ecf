"""Searches the records of a stored batch. Walks leave the GIL, since a batch may be huge."""

cimport cython
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcmp

from . cimport batch as b
from .key_walk cimport KeyWalk, begin_keys, next_key
from .memory cimport Vector, View, load16, load32, load64
from .record cimport Cursor, Field, Record, read_field, read_record
from .shortlist cimport Rank, Shortlist

cdef enum:
    RECORDS_PER_MARK = 64


cdef struct Mark:
    int64_t offset_delta
    const uint8_t* at


cdef object cut(const Field* field, size_t max_bytes):
    return None if field.size < 0 else field.data[:min(<size_t>field.size, max_bytes)]


@cython.final
cdef class StoredRecords:
    cdef View batch, body
    cdef Vector marks
    cdef Cursor all
    cdef int64_t base_offset

    def __cinit__(self, header, records):
        self.batch, self.body = View(header), View(records)
        if self.batch.size < b.BATCH_HEADER_BYTES:
            raise ValueError("short batch header")
        cdef const uint8_t* batch = self.batch.data
        cdef size_t count = min(<size_t>load32(batch + b.RECORD_COUNT), self.body.size), index = 0
        if load16(batch + b.ATTRIBUTES) & b.CONTROL:
            count = 0
        self.base_offset = load64(batch + b.BASE_OFFSET)
        self.all = Cursor(self.body.data, self.body.data)
        self.marks = Vector(sizeof(Mark))
        cdef Mark* marks = <Mark*>self.marks.extend(count // RECORDS_PER_MARK + 1)
        cdef Cursor cursor = Cursor(self.body.data, self.body.data + self.body.size)
        cdef Record record
        with nogil:
            while index < count and read_record(&cursor, batch, &record):
                if index % RECORDS_PER_MARK == 0:
                    marks[index // RECORDS_PER_MARK] = Mark(record.offset_delta, self.all.end)
                self.all.end = cursor.at
                index += 1
        self.marks.count = (index + RECORDS_PER_MARK - 1) // RECORDS_PER_MARK

    @property
    def size(self):
        return self.body.size

    def offer(self, Shortlist shortlist not None, uint64_t queue, int64_t start, int64_t end):
        cdef Cursor cursor = self.all
        cdef Record record
        cdef int64_t offset, timestamp
        cdef bint taken = False
        with nogil:
            while read_record(&cursor, self.batch.data, &record):
                offset = self.base_offset + record.offset_delta
                if start <= offset < end:
                    timestamp = b.time_of(self.batch.data, record.timestamp)
                    taken |= shortlist.offer(Rank(timestamp, queue, offset), offset)
        return taken

    cdef bint find(self, int64_t offset, Record* record) noexcept nogil:
        cdef const Mark* marks = <Mark*>self.marks.data
        cdef int64_t delta = offset - self.base_offset
        cdef size_t low = 0, high = self.marks.count, middle
        while low < high:
            middle = (low + high) // 2
            if marks[middle].offset_delta <= delta:
                low = middle + 1
            else:
                high = middle
        if low == 0:
            return False
        cdef Cursor cursor = Cursor(marks[low - 1].at, self.all.end)
        while read_record(&cursor, self.batch.data, record):
            if record.offset_delta >= delta:
                return record.offset_delta == delta
        return False

    def record(self, int64_t offset, bytes key, size_t max_bytes, size_t max_headers):
        cdef Record record
        cdef Field wanted = Field(NULL, -1), name, value
        cdef bint found
        if key is not None:
            wanted = Field(key, len(key))
        with nogil:
            found = self.find(offset, &record) and (wanted.size < 0 or has_key(&record, &wanted))
        if not found:
            return None
        cdef bint whole = max(record.key.size, record.value.size) <= <int64_t>max_bytes
        cdef int64_t room = max_bytes
        headers = []
        while read_field(&record.headers, &name) and read_field(&record.headers, &value):
            room -= name.size + max(value.size, 0)
            if room < 0 or <size_t>len(headers) == max_headers:
                whole = False
                break
            headers.append((cut(&name, max_bytes), cut(&value, max_bytes)))
        return (
            b.time_of(self.batch.data, record.timestamp),
            cut(&record.key, max_bytes),
            cut(&record.value, max_bytes),
            headers,
            max(record.value.size, 0),
            whole,
        )


cdef bint has_key(const Record* record, const Field* wanted) noexcept nogil:
    cdef KeyWalk walk
    cdef Field key
    begin_keys(&walk, record)
    while next_key(&walk, &key):
        if key.size == wanted.size and memcmp(key.data, wanted.data, key.size) == 0:
            return True
    return False
