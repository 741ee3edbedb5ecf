"""Compaction: notes where each key last occurs, then drops the records that this supersedes.

Only a compressed batch takes the GIL, for its codec.
"""

cimport cython
from libc.stdint cimport INT64_MIN, UINT32_MAX
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from . cimport batch as b
from .ledger cimport Ledger, Queue
from .memory cimport load16, load32, load64, store16, store32, store64
from .record cimport MAX_VARLONG_BYTES, read_record, write_varlong
from .siphash cimport siphash
from .spans cimport Walk, later, time_of
from .transactions cimport Extent, QueueTransactions, Transactions


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void* address)


SLOT_BYTES = sizeof(Slot)


cdef inline bint is_tombstone(const Record* record) noexcept nogil:
    return record.key.size >= 0 and record.value.size < 0


cdef int by_producer(const void* left, const void* right) noexcept nogil:
    cdef const Extent* one = <const Extent*>left
    cdef const Extent* other = <const Extent*>right
    if one.queue != other.queue:
        return -1 if one.queue < other.queue else 1
    if one.producer_id != other.producer_id:
        return -1 if one.producer_id < other.producer_id else 1
    return (one.marker_offset > other.marker_offset) - (one.marker_offset < other.marker_offset)


@cython.final
cdef class Cleaner:
    def __cinit__(self, jobs, table, uint64_t secret, int64_t now_ms, inflate, deflate):
        self.job_rows, self.table = View(jobs), View(table)
        self.jobs, self.job_count = <Job*>self.job_rows.data, self.job_rows.size // sizeof(Job)
        self.slots = <Slot*>self.table.data
        self.capacity = min(self.table.size // sizeof(Slot), <size_t>UINT32_MAX)
        if self.job_rows.buffer.readonly or self.table.buffer.readonly or self.capacity < 2:
            raise ValueError("expected writable jobs, and a writable table of two slots or more")
        self.secret = secret
        self.now_ms = self.deadline_ms = now_ms
        self.inflate = inflate
        self.deflate = deflate
        self.is_kept = Growing()
        self.rebuilt = Growing()
        self.aborted = Growing()

    cdef Job* job_of(self, uint64_t queue) noexcept nogil:
        cdef size_t low = 0, high = self.job_count, middle
        if self.last_found < high and self.jobs[self.last_found].queue == queue:
            return self.jobs + self.last_found
        while low < high:
            middle = (low + high) // 2
            if self.jobs[middle].queue < queue:
                low = middle + 1
            else:
                high = middle
        self.last_found = low
        return self.jobs + low if low < self.job_count and self.jobs[low].queue == queue else NULL

    def dirty_lane(self, uint64_t queue, int64_t last_offset):
        cdef Job* job = self.job_of(queue)
        return 0 if job and job.start_offset <= last_offset < job.end_offset else None

    def output_lane(self, uint64_t queue, int64_t last_offset):
        return <int>(self.job_of(queue) != NULL)

    # Transactions

    def note_aborted(self, Transactions transactions not None):
        cdef QueueTransactions known
        for queue, known in transactions.by_queue.items():
            if known.aborted.count and self.job_of(queue):
                self.aborted.append(known.aborted.data, known.aborted.count * sizeof(Extent))
        if count := self.aborted.size // sizeof(Extent):
            qsort(self.aborted.data, count, sizeof(Extent), by_producer)

    cdef bint is_aborted(self, uint64_t queue, const uint8_t* batch) noexcept nogil:
        """Whether it is a batch or the marker of an aborted transaction."""
        if not load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL:
            return False
        cdef int64_t offset = load64(batch + b.BASE_OFFSET)
        cdef Extent wanted = Extent(queue, load64(batch + b.PRODUCER_ID), 0, offset, 0)
        cdef const Extent* rows = <const Extent*>self.aborted.data
        cdef size_t count = self.aborted.size // sizeof(Extent), low = 0, high = count, middle
        while low < high:
            middle = (low + high) // 2
            if by_producer(rows + middle, &wanted) < 0:
                low = middle + 1
            else:
                high = middle
        return (
            low < count
            and rows[low].queue == queue
            and rows[low].producer_id == wanted.producer_id
            and rows[low].first_offset <= offset
        )

    # Records and their keys

    cdef int open_records(self, const Stored* batch) except -1 nogil:
        cdef int codec = load16(batch.data + b.ATTRIBUTES) & b.CODEC_MASK
        self.records = Cursor(batch.data + b.BATCH_HEADER_BYTES, batch.data + batch.size)
        return self.inflate_records(codec) if codec else 0

    cdef int inflate_records(self, int codec) except -1 with gil:
        # A copy, since a traceback may keep it after the batch is gone.
        packed = self.records.at[:self.records.end - self.records.at]
        self.inflated = View.__new__(View, self.inflate(codec, packed))
        self.records = Cursor(self.inflated.data, self.inflated.data + self.inflated.size)
        return 0

    cdef size_t read_window(self, Job* job, const uint8_t* batch, Cursor* cursor) noexcept nogil:
        """Put the next records in the window, and return how many there are."""
        cdef Hashed* hashed
        cdef size_t count = 0
        while count < WINDOW and read_record(cursor, batch, &self.window[count].record):
            hashed = self.window + count
            count += 1
            hashed.offset = load64(batch + b.BASE_OFFSET) + hashed.record.offset_delta
            if hashed.record.key.size >= 0:
                hashed.key = siphash(
                    self.secret, job.queue, hashed.record.key.data, hashed.record.key.size
                )
                prefetch(self.home_of(hashed.key))
                prefetch(self.home_of(hashed.key) + 1)  # it may lie in the next cache line
        return count

    cdef Slot* home_of(self, Digest key) noexcept nogil:
        return self.slots + ((key.low >> 32) * self.capacity >> 32)

    cdef Slot* slot_of(self, Digest key) noexcept nogil:
        """The key's slot, or else the free one where it belongs."""
        cdef Slot* slot = self.home_of(key)
        while slot.end_offset and (slot.key.low != key.low or slot.key.high != key.high):
            slot = self.slots if slot + 1 == self.slots + self.capacity else slot + 1
        return slot

    # The first pass

    def note(self, Pieces pieces not None):
        cdef size_t index = 0
        with nogil:
            while index < pieces.rows.count and not self.is_full:
                self.note_piece(pieces, <Piece*>pieces.rows.data + index)
                index += 1

    cdef int note_piece(self, Pieces pieces, const Piece* piece) except -1 nogil:
        cdef Job* job = self.job_of(piece.span.queue)
        cdef Stored batch
        cdef Walk walk
        if job == NULL or piece.span.last_offset >= job.end_offset:
            return 0
        if (
            piece.span.base_offset > max(job.noted_offset, piece.first_offset)
            or time_of(piece.span.newest_ms) > job.old_ms
        ):
            job.end_offset = job.noted_offset  # so that the rest is not even read
            return 0
        pieces.begin(piece, &walk)
        while walk.left and not self.is_full:
            pieces.advance(piece, &walk)
            if walk.offset <= job.noted_offset:
                continue
            if b.is_marker(walk.batch) or self.is_aborted(job.queue, walk.batch):
                job.noted_offset = walk.offset
            else:
                batch = Stored(walk.batch, walk.size)
                self.open_records(&batch)
                self.note_batch(job, walk.batch)
        return 0

    cdef void note_batch(self, Job* job, const uint8_t* batch) noexcept nogil:
        cdef Cursor cursor = self.records
        cdef Hashed* hashed
        cdef Slot* slot
        cdef size_t index, count = WINDOW
        while count == WINDOW:
            count = self.read_window(job, batch, &cursor)
            for index in range(count):
                hashed = self.window + index
                if hashed.offset < job.noted_offset or hashed.record.key.size < 0:
                    continue
                slot = self.slot_of(hashed.key)
                if slot.end_offset == 0:
                    if 4 * (self.keys + 1) > 3 * self.capacity:
                        self.is_full = True
                        job.noted_offset = hashed.offset
                        return
                    self.keys += 1
                slot.key, slot.end_offset = hashed.key, hashed.offset + 1
        job.noted_offset = load64(batch + b.BASE_OFFSET) + b.offset_count(batch)

    def drop_idle_jobs(self):
        cdef Job* jobs = self.jobs
        cdef size_t index, count = 0
        with nogil:
            for index in range(self.job_count):
                if jobs[index].purges or jobs[index].noted_offset > jobs[index].start_offset:
                    jobs[count] = jobs[index]
                    count += 1
        self.job_count = count
        return (jobs[count - 1].queue, jobs[count - 1].noted_offset) if count else None

    # The second pass

    def finish_by(self, int64_t deadline_ms):
        self.deadline_ms = deadline_ms

    cdef int clean(self, Job* job, Stored* batch) except -1 nogil:
        """Take the dead records out. What is left, which may be nothing, lasts until the next call.

        As in Kafka, a batch with tombstones has the time when they may go as its base timestamp.
        """
        cdef const uint8_t* old = batch.data
        cdef int attributes = load16(old + b.ATTRIBUTES)
        cdef bint had_horizon = attributes & b.DELETE_HORIZON != 0
        cdef int64_t base_ms = load64(old + b.BASE_TIMESTAMP)
        cdef Verdict verdict
        cdef bint is_aborted = self.is_aborted(job.queue, old)
        if attributes & b.CONTROL or is_aborted:
            # A reader that is told of an abort skips the producer's batches up to the marker.
            if not (attributes & b.CONTROL and is_aborted):
                batch.size = 0
            return 0
        self.open_records(batch)
        self.judge(job, old, &verdict)
        if verdict.kept == 0:
            batch.size = 0
            return 0
        if verdict.has_new_tombstones or (verdict.has_tombstones and not had_horizon):
            attributes |= b.DELETE_HORIZON
            job.counts_on_deadline = job.tombstone_ms > 0
            base_ms = later(self.deadline_ms, job.tombstone_ms) if job.tombstone_ms else self.now_ms
        elif had_horizon and not verdict.has_tombstones:
            attributes &= ~b.DELETE_HORIZON
            base_ms = verdict.newest_ms
        elif verdict.kept == load32(old + b.RECORD_COUNT):
            return 0

        self.rebuilt.size = 0
        self.rebuilt.append(old, b.BATCH_HEADER_BYTES)
        self.encode_kept(old, base_ms)
        if attributes & b.CODEC_MASK:
            self.deflate_rebuilt(attributes & b.CODEC_MASK)
        cdef uint8_t* new = self.rebuilt.data
        store16(new + b.ATTRIBUTES, attributes)
        store64(new + b.BASE_TIMESTAMP, base_ms)
        if not attributes & b.LOG_APPEND_TIME:
            store64(new + b.MAX_TIMESTAMP, verdict.newest_ms)
        store32(new + b.RECORD_COUNT, verdict.kept)
        b.seal(new, self.rebuilt.size)
        batch[0] = Stored(new, self.rebuilt.size)
        return 0

    cdef int judge(self, Job* job, const uint8_t* batch, Verdict* verdict) except -1 nogil:
        """It also fills `is_kept`, with a byte for each record."""
        cdef Cursor cursor = self.records
        cdef Hashed* hashed
        cdef uint8_t* is_kept
        cdef size_t index, count = WINDOW
        verdict[0] = Verdict(0, INT64_MIN, False, False)
        self.is_kept.size = 0
        while count == WINDOW:
            count = self.read_window(job, batch, &cursor)
            is_kept = self.is_kept.reserve(count)
            self.is_kept.size += count
            for index in range(count):
                hashed = self.window + index
                is_kept[index] = self.keeps(job, batch, hashed)
                if not is_kept[index]:
                    continue
                verdict.kept += 1
                verdict.newest_ms = max(verdict.newest_ms, hashed.record.timestamp)
                if is_tombstone(&hashed.record) and hashed.offset < job.noted_offset:
                    verdict.has_tombstones = True
                    verdict.has_new_tombstones |= hashed.offset >= job.start_offset
        return 0

    cdef bint keeps(self, Job* job, const uint8_t* batch, const Hashed* hashed) noexcept nogil:
        if hashed.offset >= job.noted_offset or hashed.record.key.size < 0:
            return True
        if self.slot_of(hashed.key).end_offset > hashed.offset + 1:
            return False
        # Only a finished round has surely removed the values that a tombstone deletes.
        return not (
            is_tombstone(&hashed.record)
            and hashed.offset < job.start_offset
            and load16(batch + b.ATTRIBUTES) & b.DELETE_HORIZON
            and load64(batch + b.BASE_TIMESTAMP) <= self.now_ms
        )

    cdef int encode_kept(self, const uint8_t* batch, int64_t base_ms) except -1 nogil:
        """Add the records to `rebuilt`, with their timestamps counted from a new base."""
        cdef Cursor cursor = self.records
        cdef Record record
        cdef uint8_t head[1 + MAX_VARLONG_BYTES]
        cdef uint8_t* out
        cdef size_t index, length_size, head_size, rest_size
        head[0] = 0  # the unused attributes
        for index in range(self.is_kept.size):
            if read_record(&cursor, batch, &record) and self.is_kept.data[index]:
                head_size = 1 + write_varlong(
                    head + 1, <int64_t>(<uint64_t>record.timestamp - <uint64_t>base_ms)
                )
                rest_size = record.rest.end - record.rest.at
                out = self.rebuilt.reserve(MAX_VARLONG_BYTES + head_size + rest_size)
                length_size = write_varlong(out, head_size + rest_size)
                memcpy(out + length_size, head, head_size)
                memcpy(out + length_size + head_size, record.rest.at, rest_size)
                self.rebuilt.size += length_size + head_size + rest_size
        return 0

    cdef int deflate_rebuilt(self, int codec) except -1 with gil:
        cdef View packed = View.__new__(
            View, self.deflate(codec, self.rebuilt.lend()[b.BATCH_HEADER_BYTES:])
        )
        self.rebuilt.size = b.BATCH_HEADER_BYTES
        return self.rebuilt.append(packed.data, packed.size)

    def record_progress(
        self, Ledger ledger not None, int64_t finished_ms, size_t limit, bint forgets
    ):
        cdef Job* job
        cdef Queue* queue
        while self.job_count and limit:
            self.job_count -= 1
            limit -= 1
            job = self.jobs + self.job_count
            queue = <Queue*>ledger.queues.find(job.queue, 0)
            if queue and not (job.counts_on_deadline and finished_ms > self.deadline_ms):
                queue.clean_offset = max(queue.clean_offset, job.noted_offset)
                if forgets:
                    ledger.transactions.forget_aborted(job.queue, queue.clean_offset)
        return self.job_count == 0
