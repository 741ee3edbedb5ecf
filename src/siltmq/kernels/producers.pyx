"""The last batches of each idempotent producer in each queue, to recognise a retry."""

cimport cython
from libc.stdint cimport INT32_MAX, SIZE_MAX, int32_t
from libc.string cimport memmove

from . cimport batch as b
from . cimport codes
from .memory cimport load16, load32, load64, row_at
from .writes cimport refuse

# Kafka's clients keep at most this many batches in flight.
cdef enum:
    REMEMBERED = 5


cdef struct Sent:
    int32_t sequence
    int32_t count  # zero in an unused place
    int64_t base_offset


cdef struct Producer:
    uint64_t queue
    int64_t id
    int64_t last_write_ms
    int64_t epoch
    Sent sent[REMEMBERED]  # newest first


cdef bint is_dropped(Vector bounds, uint64_t queue) noexcept:
    """`bounds` is sorted, and holds a first queue and an end for each range."""
    cdef size_t low = 0, high = bounds.count, middle
    while low < high:
        middle = (low + high) // 2
        if (<uint64_t*>bounds.data)[middle] <= queue:
            low = middle + 1
        else:
            high = middle
    return low % 2


@cython.final
cdef class Producers:
    def __cinit__(self):
        self.table = Table(sizeof(Producer))
        self.limit = SIZE_MAX

    def __len__(self):
        return self.table.rows.count

    cdef bint admits(self, Write* write, const uint8_t* batch) noexcept:
        """Whether to append the batch. If not, `write` has an error or its first offset."""
        cdef int64_t id = load64(batch + b.PRODUCER_ID)
        if id < 0:
            return True
        cdef Producer* known = <Producer*>self.table.find(write.place.queue, id)
        if known == NULL:
            if self.table.rows.count >= self.limit:
                return refuse(write, codes.POLICY_VIOLATION, "max.producer.states is reached")
            if write.is_overtaking:
                return refuse(write, codes.OUT_OF_ORDER_SEQUENCE_NUMBER, NULL)
            return True  # at any sequence, as in Kafka: its state may have expired

        cdef int64_t epoch = load16(batch + b.PRODUCER_EPOCH), expected = 0
        cdef int32_t sequence = load32(batch + b.BASE_SEQUENCE)
        cdef int index
        if epoch < known.epoch:
            return refuse(write, codes.INVALID_PRODUCER_EPOCH, NULL)
        if epoch == known.epoch:
            for index in range(REMEMBERED):
                if known.sent[index].sequence == sequence:
                    if known.sent[index].count == b.offset_count(batch):
                        write.base_offset = known.sent[index].base_offset
                        return False
            expected = (<int64_t>known.sent[0].sequence + known.sent[0].count) & INT32_MAX
        if sequence != expected:
            return refuse(write, codes.OUT_OF_ORDER_SEQUENCE_NUMBER, NULL)
        return True

    cdef int apply_batch(self, uint32_t queue, const uint8_t* batch, int64_t time_ms) except -1:
        cdef int64_t id = load64(batch + b.PRODUCER_ID)
        if id < 0:
            return 0
        cdef Producer* producer = <Producer*>self.table.insert(queue, id)
        cdef int index
        if producer.epoch != load16(batch + b.PRODUCER_EPOCH):
            producer.epoch = load16(batch + b.PRODUCER_EPOCH)
            for index in range(REMEMBERED):
                producer.sent[index].count = 0
        memmove(&producer.sent[1], &producer.sent[0], (REMEMBERED - 1) * sizeof(Sent))
        producer.sent[0].sequence = load32(batch + b.BASE_SEQUENCE)
        producer.sent[0].count = b.offset_count(batch)
        producer.sent[0].base_offset = load64(batch + b.BASE_OFFSET)
        producer.last_write_ms = time_ms
        return 0

    def any_idle(self, int64_t before_ms):
        cdef size_t index
        for index in range(self.table.rows.count):
            if (<Producer*>row_at(self.table.rows, index)).last_write_ms < before_ms:
                return True
        return False

    def expire(self, int64_t before_ms, size_t limit):
        cdef size_t index
        for index in reversed(range(self.table.rows.count)):
            if limit and (<Producer*>row_at(self.table.rows, index)).last_write_ms < before_ms:
                self.table.remove(row_at(self.table.rows, index))
                limit -= 1

    cdef int drop(self, Vector bounds) except -1:
        cdef size_t index
        for index in reversed(range(self.table.rows.count)):
            if is_dropped(bounds, (<Producer*>row_at(self.table.rows, index)).queue):
                self.table.remove(row_at(self.table.rows, index))
        return 0

    def capture(self):
        return self.table.start_capture()

    def dump(self):
        return self.table.rows.to_bytes()

    def load(self, rows):
        self.table.load(rows)
