"""A shard's queue table: the offsets of each queue that has ever held a message."""

cimport cython
from libc.string cimport memcpy, memmove

from . cimport batch as b
from .frame cimport BatchWalk, FrameBuffer, Label
from .memory cimport View, load64, row_at, store32, store64
from .writes cimport Write, Writes


cdef struct Uncommitted:
    uint32_t queue
    bint is_marker
    int64_t end_offset
    uint64_t position  # of its frame


@cython.final
cdef class Ledger:
    def __cinit__(self):
        self.queues = Table(sizeof(Queue))
        self.uncommitted = Vector(sizeof(Uncommitted))
        self.producers = Producers()
        self.transactions = Transactions()

    def __len__(self):
        return self.queues.rows.count

    cdef Queue* apply_batch(
        self, uint32_t queue_id, const uint8_t* batch, size_t size, int64_t time_ms
    ) except NULL:
        """The one way in which a batch changes the state, when it arrives and on replay."""
        cdef Queue* queue = <Queue*>self.queues.insert(queue_id, 0)
        queue.next_offset = load64(batch + b.BASE_OFFSET) + b.offset_count(batch)
        queue.size_bytes += size
        queue.newest_ms = max(queue.newest_ms, load64(batch + b.MAX_TIMESTAMP))
        self.switches += queue_id != self.last_queue
        self.last_queue = queue_id
        self.producers.apply_batch(queue_id, batch, time_ms, self.transactions)
        return queue

    cdef int note_uncommitted(
        self, const Queue* queue, const uint8_t* batch, uint64_t position
    ) except -1:
        (<Uncommitted*>self.uncommitted.add())[0] = Uncommitted(
            queue.id, b.is_marker(batch), queue.next_offset, position
        )
        return 0

    cdef int64_t stable_of(self, const Queue* queue) noexcept:
        cdef int64_t first_open = self.transactions.first_unstable(queue.id)
        return min(queue.committed_offset, max(first_open, queue.first_offset))

    def admit(
        self,
        Writes writes not None,
        size_t index,
        uint32_t shard,
        FrameBuffer frame not None,
        size_t frame_limit,
        uint64_t position,
        int64_t time_ms,
    ):
        cdef Write* write
        cdef Queue* queue
        cdef uint8_t* batch
        cdef size_t parcel_bytes = 0
        if writes.validated != writes.rows.count:
            raise ValueError("the batches are not validated")
        while index < writes.rows.count:
            write = <Write*>row_at(writes.rows, index)
            index += 1
            if write.error or write.place.shard != shard:
                continue
            queue = <Queue*>self.queues.find(write.place.queue, 0)
            write.log_start = queue.first_offset if queue else 0
            if write.stamps_append_time:
                write.timestamp = time_ms
            if not self.producers.admits(write, writes.source.data + write.start):
                continue
            write.admitted = True
            write.base_offset = queue.next_offset if queue else 0
            batch = frame.add(
                Label(write.place.queue, write.tags), writes.source, write.start, write.size
            )
            store64(batch + b.BASE_OFFSET, write.base_offset)
            store32(batch + b.LEADER_EPOCH, self.epoch)
            b.set_timestamp(
                batch,
                writes.source.data + write.start + b.BATCH_HEADER_BYTES,
                write.size - b.BATCH_HEADER_BYTES,
                write.timestamp,
                write.stamps_append_time,
            )
            queue = self.apply_batch(write.place.queue, batch, write.size, time_ms)
            self.note_uncommitted(queue, batch, position)
            self.records_admitted += b.offset_count(batch)
            self.bytes_admitted += write.size
            parcel_bytes += write.parcel_bytes
            if frame.size + parcel_bytes >= frame_limit:
                return index
        return None

    def append(
        self,
        uint32_t queue_id,
        bytes data not None,
        uint32_t tags,
        FrameBuffer frame not None,
        uint64_t position,
        int64_t time_ms,
    ):
        cdef View view = View.__new__(View, data)
        if b.batch_size(view.data, view.size) != view.size or view.size == 0:
            raise ValueError("not a batch")
        cdef Queue* queue = <Queue*>self.queues.find(queue_id, 0)
        cdef int64_t offset = queue.next_offset if queue else 0
        cdef uint8_t* batch = frame.add(Label(queue_id, tags), view, 0, view.size)
        store64(batch + b.BASE_OFFSET, offset)
        store32(batch + b.LEADER_EPOCH, self.epoch)
        self.note_uncommitted(self.apply_batch(queue_id, batch, view.size, time_ms), batch, position)
        return offset

    def replay(self, payload, size_t count, uint64_t position, int64_t time_ms):
        cdef BatchWalk walk = BatchWalk(payload, count)
        cdef Queue* queue
        while walk.advance():
            queue = <Queue*>self.queues.find(walk.queue, 0)
            if queue and queue.next_offset < load64(walk.batch + b.BASE_OFFSET):
                self.producers.abort_all(queue.id, queue.next_offset, self.transactions)
            queue = self.apply_batch(walk.queue, walk.batch, walk.size, time_ms)
            self.note_uncommitted(queue, walk.batch, position)

    def commit(self, uint64_t position, dict watched not None):
        cdef Uncommitted* rows = <Uncommitted*>self.uncommitted.data
        cdef Queue* queue
        cdef size_t done = 0
        cdef list advanced = []
        while done < self.uncommitted.count and rows[done].position < position:
            queue = <Queue*>self.queues.find(rows[done].queue, 0)
            if queue:
                queue.committed_offset = rows[done].end_offset
                if rows[done].is_marker:
                    self.transactions.commit(queue.id, queue.committed_offset)
                if watched and queue.id in watched:
                    advanced.append(queue.id)
            done += 1
        if done == 0:
            return None
        self.uncommitted.count -= done
        memmove(rows, rows + done, self.uncommitted.count * sizeof(Uncommitted))
        return advanced

    def bounds(self, uint64_t queue_id):
        cdef Queue* queue = <Queue*>self.queues.find(queue_id, 0)
        if queue == NULL:
            return 0, 0
        return queue.first_offset, queue.committed_offset

    def stable_offset(self, uint64_t queue_id):
        cdef Queue* queue = <Queue*>self.queues.find(queue_id, 0)
        return self.stable_of(queue) if queue else 0

    def size_bytes(self, uint64_t queue_id):
        cdef Queue* queue = <Queue*>self.queues.find(queue_id, 0)
        return queue.size_bytes if queue else 0

    def clean_offset(self, uint64_t queue_id):
        cdef Queue* queue = <Queue*>self.queues.find(queue_id, 0)
        return queue.clean_offset if queue else 0

    def count_offsets(self):
        cdef Queue* queues = <Queue*>self.queues.rows.data
        cdef uint64_t total = 0
        cdef size_t index
        for index in range(self.queues.rows.count):
            total += queues[index].next_offset - queues[index].first_offset
        return total

    def trim(self, rows):
        cdef View view = View(rows)
        cdef Trim trim
        cdef Queue* queue
        cdef size_t index
        self.cuts += 1
        for index in range(view.size // sizeof(Trim)):
            memcpy(&trim, view.data + index * sizeof(Trim), sizeof(Trim))
            queue = <Queue*>self.queues.find(trim.queue, 0)
            if queue == NULL or queue.first_offset >= min(trim.offset, queue.next_offset):
                continue
            self.queues.touch(queue)
            trim.offset = min(trim.offset, queue.next_offset)
            queue.size_bytes = <uint64_t>(
                <double>queue.size_bytes
                * (queue.next_offset - trim.offset)
                / (queue.next_offset - queue.first_offset)
            )
            queue.first_offset = trim.offset
            self.transactions.forget_aborted(trim.queue, trim.offset)

    def drop(self, ranges):
        cdef Vector bounds = Vector(sizeof(uint64_t))
        cdef uint64_t start, end = 0, queue_id
        cdef void* queue
        for first_queue, end_queue in sorted(ranges):
            start = max(first_queue, end)
            end = max(start, end_queue)
            (<uint64_t*>bounds.add())[0] = start
            (<uint64_t*>bounds.add())[0] = end
            for queue_id in range(start, end):
                queue = self.queues.find(queue_id, 0)
                if queue:
                    self.queues.remove(queue)
                    self.transactions.drop(queue_id)
        self.cuts += 1
        self.producers.drop(bounds)

    def capture(self):
        return self.queues.start_capture()

    def dump(self):
        return self.queues.rows.to_bytes()

    def load(self, rows):
        cdef Queue* queue
        cdef size_t index
        self.queues.load(rows)
        # A snapshot is stored only once all that it covers is committed.
        for index in range(self.queues.rows.count):
            queue = <Queue*>row_at(self.queues.rows, index)
            if queue.unused:
                raise ValueError("not a queue's row")
            queue.committed_offset = queue.next_offset
