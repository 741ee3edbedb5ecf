"""Copies verified batches into a settled file, and makes that file's spans and shares."""

cimport cython
from libc.stdint cimport INT64_MAX, UINT32_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from . cimport batch as b
from .cleaning cimport Cleaner, Job, Stored
from .growing cimport Growing
from .memory cimport load16, load32, load64, store16, store32, store64
from .pieces cimport Piece, Pieces
from .spans cimport Share, Span, Walk, are_close, extend_offsets_crc, stamp_of, time_of

cdef enum:
    SMALL_FILE_RATIO = 64


@cython.final
cdef class Filler:
    cdef Growing data, spans, shares
    cdef uint64_t position
    cdef size_t unreserved_entries
    # The share at hand.
    cdef Share share
    cdef bint is_open
    cdef int64_t oldest_ms, clean_offset
    cdef uint32_t interval_bytes
    # Its last span, which is over once its size is zero.
    cdef Span span
    cdef bint has_gaps
    cdef int64_t first_stamp
    # What is written reaches to the first offset, and what compaction has dropped to the second.
    cdef int64_t offset, dropped_offset, dropped_ms
    cdef uint8_t dropped[b.BATCH_HEADER_BYTES]

    def __cinit__(self, uint64_t position, size_t expected_entries):
        self.position = position
        self.data = Growing()
        self.spans = Growing()
        self.shares = Growing()
        self.unreserved_entries = expected_entries

    @property
    def entries(self):
        return self.spans.size // sizeof(Span) + self.shares.size // sizeof(Share)

    def copy(self, Pieces pieces not None, Cleaner cleaner):
        # Moving megabytes later would stall the loop. Reserved for each small file, they would
        # spread the heap, which then grows as its free pages are touched one by one.
        if self.entries + pieces.rows.count > self.unreserved_entries // SMALL_FILE_RATIO:
            self.spans.reserve(self.unreserved_entries * sizeof(Span))
            self.shares.reserve(self.unreserved_entries // 2 * sizeof(Share))
            self.unreserved_entries = 0
        self.data.reserve(pieces.size)
        if cleaner is None:
            self.copy_all(pieces, None)
        else:
            with nogil:
                self.copy_all(pieces, cleaner)
        return self.data.lend()

    def finish(self):
        self.end_share()
        return self.data.lend(), self.shares.lend(), self.spans.lend()

    cdef int copy_all(self, Pieces pieces, Cleaner cleaner) except -1 nogil:
        cdef size_t index
        for index in range(pieces.rows.count):
            self.copy_piece(pieces, <Piece*>pieces.rows.data + index, cleaner)
        return 0

    cdef int copy_piece(self, Pieces pieces, const Piece* piece, Cleaner cleaner) except -1 nogil:
        cdef Job* job = NULL if cleaner is None else cleaner.job_of(piece.span.queue)
        cdef int64_t clean_offset = max(piece.clean_offset, job.noted_offset if job else 0)
        cdef int64_t start, span_ms = time_of(piece.span.newest_ms)
        cdef Stored batch
        cdef Walk walk
        pieces.begin(piece, &walk)
        while walk.left:
            start = walk.offset
            pieces.advance(piece, &walk)
            if walk.offset <= piece.first_offset:
                continue
            if not self.continues_share(piece, start, clean_offset):
                self.end_share()
                self.begin_share(piece, start)
            elif load32(self.dropped + b.LEADER_EPOCH) != walk.epoch:
                self.stand_in_for_dropped()  # or its offsets would count to the next epoch
            self.clean_offset = clean_offset

            batch = Stored(walk.batch, walk.size)
            if job and start < job.noted_offset:
                cleaner.clean(job, &batch)
            if batch.size:
                self.add(batch.data, batch.size, span_ms)
                self.span.tags |= piece.span.tags  # a batch's own would take inflating it
            else:
                memcpy(self.dropped, walk.batch, b.BATCH_HEADER_BYTES)
                self.dropped_offset, self.dropped_ms = walk.offset, span_ms
        return 0

    cdef bint continues_share(
        self, const Piece* piece, int64_t offset, int64_t clean_offset
    ) noexcept nogil:
        return (
            self.is_open
            and piece.span.queue == self.share.queue
            and offset == self.dropped_offset
            # So that a census can tell the age and size of what is not compacted yet.
            and not self.share.base_offset < clean_offset <= offset
        )

    cdef void begin_share(self, const Piece* piece, int64_t offset) noexcept nogil:
        self.share = Share(piece.span.queue, offset, 0, self.position, offset, 0, 0, INT64_MAX)
        self.offset = self.dropped_offset = offset
        self.interval_bytes = piece.interval_bytes
        self.oldest_ms = INT64_MAX
        self.is_open = True

    cdef int add(self, const uint8_t* batch, size_t size, int64_t arrival_ms) except -1 nogil:
        cdef int64_t base_offset = load64(batch + b.BASE_OFFSET)
        cdef int64_t stamp = stamp_of(batch, arrival_ms)
        cdef int epoch = load32(batch + b.LEADER_EPOCH)
        cdef Span* span = &self.span
        if span.size and (
            span.size + size > self.interval_bytes
            or span.epoch != epoch
            or not are_close(stamp, self.first_stamp)
        ):
            self.end_span()
        if span.size == 0:
            span[0] = Span(self.share.queue, 0, stamp, self.position, self.offset, 0, epoch, 0, 0)
            self.first_stamp, self.has_gaps = stamp, False
        self.has_gaps |= base_offset != self.offset
        self.offset = self.dropped_offset = base_offset + b.offset_count(batch)
        span.last_offset = self.offset - 1
        if time_of(stamp) > time_of(span.newest_ms):
            span.newest_ms = stamp
        span.size += size
        span.layout = extend_offsets_crc(span.layout, batch)
        if base_offset < self.clean_offset and load16(batch + b.ATTRIBUTES) & b.DELETE_HORIZON:
            self.share.purge_ms = min(self.share.purge_ms, load64(batch + b.BASE_TIMESTAMP))
        self.position += size
        return self.data.append(batch, size)

    cdef int stand_in_for_dropped(self) except -1 nogil:
        """Write the last dropped batch without records, so that a reader gets past its offsets."""
        cdef uint8_t* batch = self.dropped
        if self.dropped_offset == self.offset:
            return 0
        store16(batch + b.ATTRIBUTES, load16(batch + b.ATTRIBUTES) & b.LOG_APPEND_TIME)
        store64(batch + b.BASE_TIMESTAMP, -1)
        store64(batch + b.MAX_TIMESTAMP, -1)
        store32(batch + b.RECORD_COUNT, 0)
        b.seal(batch, b.BATCH_HEADER_BYTES)
        return self.add(batch, b.BATCH_HEADER_BYTES, self.dropped_ms)

    cdef int end_span(self) except -1 nogil:
        cdef int64_t time_ms = time_of(self.span.newest_ms)
        if not self.has_gaps:
            self.span.layout = 0
        self.spans.append(&self.span, sizeof(Span))
        self.share.last_offset = self.span.last_offset
        self.share.newest_ms = max(self.share.newest_ms, time_ms)
        self.share.size += self.span.size
        self.oldest_ms = min(self.oldest_ms, time_ms)
        self.span.size = 0
        return 0

    cdef int end_share(self) except -1 nogil:
        cdef uint64_t duration_s
        if self.is_open:
            self.stand_in_for_dropped()
            self.end_span()
            duration_s = (<uint64_t>(self.share.newest_ms - self.oldest_ms) + 999) // 1000
            self.share.duration_s = min(duration_s, <uint64_t>UINT32_MAX)
            self.shares.append(&self.share, sizeof(Share))
            self.is_open = False
        return 0
