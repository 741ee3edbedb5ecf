"""Cuts a few records at a time out of uncompressed batches, at a cost that ignores their size."""

cimport cython
from libc.stdint cimport int64_t, uint8_t

from . cimport batch as b
from .growing cimport Growing
from .memory cimport View, load16, load64, store32
from .record cimport Cursor, Record, read_record


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address) nogil


cdef enum:
    RECORDS_PER_MARK = 8
    CACHE_LINE_BYTES = 64


cdef struct Mark:
    int64_t offset
    const uint8_t* batch
    const uint8_t* record


cdef inline Cursor records_in(const uint8_t* batch, const uint8_t* end) noexcept nogil:
    """The window has checked that the batch is whole."""
    return Cursor(batch + b.BATCH_HEADER_BYTES, batch + b.batch_size(batch, end - batch))


@cython.final
cdef class Window:
    cdef View view
    cdef Growing marks
    cdef readonly size_t count

    def __cinit__(self, batches):
        self.view, self.marks = View(batches), Growing()
        with nogil:
            self.set_marks()

    cdef int set_marks(self) except -1 nogil:
        cdef const uint8_t* batch = self.view.data
        cdef const uint8_t* end = batch + self.view.size
        cdef Cursor cursor
        cdef Record record
        cdef Mark mark
        while batch < end:
            if not b.batch_size(batch, end - batch) or load16(batch + b.ATTRIBUTES) & b.CODEC_MASK:
                raise ValueError("not an uncompressed batch")
            cursor, mark.batch = records_in(batch, end), batch
            while cursor.at < cursor.end:
                mark.record = cursor.at
                if not read_record(&cursor, batch, &record):
                    raise ValueError("not a record")
                if self.count % RECORDS_PER_MARK == 0:
                    mark.offset = load64(batch + b.BASE_OFFSET) + record.offset_delta
                    self.marks.append(&mark, sizeof(Mark))
                self.count += 1
            batch = cursor.end
        return 0

    cdef const Mark* mark_for(self, int64_t offset) noexcept:
        cdef const Mark* marks = <Mark*>self.marks.data
        cdef size_t low = 1, high = self.marks.size // sizeof(Mark), middle
        while low < high:
            middle = (low + high) // 2
            if marks[middle].offset <= offset:
                low = middle + 1
            else:
                high = middle
        return marks + low - 1

    def cut(self, int64_t from_offset, size_t max_records, size_t max_bytes):
        if self.count == 0:
            return b"", 0, None
        cdef const Mark* mark = self.mark_for(from_offset)
        cdef const uint8_t* end = self.view.data + self.view.size
        cdef const uint8_t* batch = mark.batch
        cdef const uint8_t* at = mark.record
        cdef const uint8_t* first
        cdef Cursor cursor
        cdef Record record
        cdef Growing kept = Growing()
        cdef size_t total = 0, count
        cdef int64_t offset
        cdef size_t ahead, likely_bytes = self.view.size // self.count * min(max_records, self.count)
        likely_bytes = min(likely_bytes, max_bytes, <size_t>(end - at))
        kept.reserve(likely_bytes + likely_bytes // 8)
        # A window has left the processor's cache by its next cut, and the walk would miss often.
        for ahead in range(0, likely_bytes, CACHE_LINE_BYTES):
            prefetch(at + ahead)
        following = None
        while batch < end and following is None:
            cursor, first, count = Cursor(at, records_in(batch, end).end), at, 0
            while read_record(&cursor, batch, &record):
                offset = load64(batch + b.BASE_OFFSET) + record.offset_delta
                if offset < from_offset:
                    first = cursor.at
                elif total and (
                    total >= max_records
                    or kept.size + b.BATCH_HEADER_BYTES + (cursor.at - first) > max_bytes
                ):
                    following = offset
                    break
                else:
                    count, total = count + 1, total + 1
                at = cursor.at
            if count:
                keep(kept, batch, Cursor(first, at), count, cursor.end - batch)
            batch, at = cursor.end, cursor.end + b.BATCH_HEADER_BYTES
        return kept.data[:kept.size] if total else b"", total, following


cdef int keep(
    Growing kept, const uint8_t* batch, Cursor records, size_t count, size_t whole_size
) except -1:
    cdef size_t start = kept.size
    kept.append(batch, b.BATCH_HEADER_BYTES)
    kept.append(records.at, records.end - records.at)
    if kept.size - start < whole_size:
        store32(kept.data + start + b.RECORD_COUNT, count)
        b.seal(kept.data + start, kept.size - start)
    return 0
