"""Each idempotent producer in each queue: its last batches, to recognise a retry, and its epoch."""

cimport cython
from libc.stdint cimport INT32_MAX, SIZE_MAX, int16_t, int32_t
from libc.string cimport memmove, memset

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
    int16_t epoch
    uint8_t is_open  # in a transaction
    uint8_t has_ended  # one
    int32_t ended_serial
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


cdef inline bint is_over(const Producer* known, int32_t serial) noexcept:
    """Whether the queue has had this transaction's marker. Serials wrap at 31 bits."""
    if known == NULL or not known.has_ended:
        return False
    return (known.ended_serial - serial) & INT32_MAX <= INT32_MAX // 2


cdef inline bint is_idle(const Producer* producer, int64_t before_ms) noexcept:
    return producer.last_write_ms < before_ms and not producer.is_open


cdef bint fits_transaction(const Producer* known, Write* write, const uint8_t* batch) noexcept:
    cdef bint is_open = known != NULL and known.is_open
    if not load16(batch + b.ATTRIBUTES) & b.TRANSACTIONAL:
        return not is_open or refuse(write, codes.INVALID_TXN_STATE, "a transaction is open")
    if is_open and known.epoch == load16(batch + b.PRODUCER_EPOCH):
        return True
    # The marker may have overtaken the coordinator's word, and no other would follow.
    if is_open or write.cleared_queue != write.place.queue or is_over(known, write.serial):
        return refuse(write, codes.INVALID_TXN_STATE, "the partition is in no open transaction")
    return True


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
        cdef int attributes = load16(batch + b.ATTRIBUTES)
        if id < 0:
            return not attributes & b.TRANSACTIONAL or refuse(write, codes.INVALID_TXN_STATE, NULL)
        cdef Producer* known = <Producer*>self.table.find(write.place.queue, id)
        cdef int32_t sequence = load32(batch + b.BASE_SEQUENCE)
        if attributes & b.CONTROL:
            return write.is_forced or not is_over(known, load32(batch + b.MARKER_SERIAL))
        if known == NULL:
            if self.table.rows.count >= self.limit:
                return refuse(write, codes.POLICY_VIOLATION, "max.producer.states is reached")
            if write.is_overtaking or (write.starts_at_zero and sequence):
                return refuse(write, codes.OUT_OF_ORDER_SEQUENCE_NUMBER, NULL)
            # At any sequence, as in Kafka: its state may have expired.
            return fits_transaction(NULL, write, batch)

        cdef int64_t epoch = load16(batch + b.PRODUCER_EPOCH), expected = 0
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
        return fits_transaction(known, write, batch)

    cdef int apply_batch(
        self, uint32_t queue, const uint8_t* batch, int64_t time_ms, Transactions transactions
    ) except -1:
        cdef int64_t id = load64(batch + b.PRODUCER_ID), offset = load64(batch + b.BASE_OFFSET)
        if id < 0:
            return 0
        cdef Producer* producer = <Producer*>self.table.insert(queue, id)
        cdef int attributes = load16(batch + b.ATTRIBUTES)
        cdef int16_t epoch = load16(batch + b.PRODUCER_EPOCH)
        cdef bint is_whole
        producer.last_write_ms = time_ms
        transactions.has_changed |= attributes & b.TRANSACTIONAL != 0
        if epoch > producer.epoch or (epoch < producer.epoch and not attributes & b.CONTROL):
            producer.epoch = epoch
            memset(producer.sent, 0, sizeof(producer.sent))
        if attributes & b.CONTROL:
            # A damaged marker is reported, and what it leaves in doubt is not served as committed.
            is_whole = load32(batch + b.LENGTH) == b.MARKER_BYTES - b.LEADER_EPOCH
            producer.is_open = False
            producer.has_ended = is_whole and b.crc_matches(batch, b.MARKER_BYTES)
            producer.ended_serial = load32(batch + b.MARKER_SERIAL) if is_whole else 0
            commits = producer.has_ended and load16(batch + b.MARKER_TYPE)
            return transactions.end(queue, id, offset, commits)
        if attributes & b.TRANSACTIONAL and not producer.is_open:
            producer.is_open = True
            transactions.begin(queue, id, offset)
        memmove(&producer.sent[1], &producer.sent[0], (REMEMBERED - 1) * sizeof(Sent))
        producer.sent[0] = Sent(load32(batch + b.BASE_SEQUENCE), b.offset_count(batch), offset)
        return 0

    cdef int abort_all(self, uint64_t queue, int64_t offset, Transactions transactions) except -1:
        """Batches are lost from here. If one was an abort, the next commit must not undo it."""
        for id in transactions.open_producers(queue):
            (<Producer*>self.table.insert(queue, id)).is_open = False
            transactions.end(queue, id, offset, False)
        return transactions.commit(queue, offset + 1)

    def is_open(self, uint64_t queue, int64_t id, int16_t epoch):
        cdef Producer* known = <Producer*>self.table.find(queue, id)
        return known != NULL and known.is_open != 0 and known.epoch == epoch

    def describe(self, set queues not None):
        cdef Producer* row
        cdef size_t index
        cdef list found = []
        for index in range(self.table.rows.count):
            row = <Producer*>row_at(self.table.rows, index)
            if row.queue in queues:
                sequence = (<int64_t>row.sent[0].sequence + row.sent[0].count - 1) & INT32_MAX
                found.append((
                    row.queue,
                    row.id,
                    row.epoch,
                    sequence if row.sent[0].count else -1,
                    row.last_write_ms,
                    row.ended_serial if row.has_ended else -1,
                ))
        return found

    def any_idle(self, int64_t before_ms):
        cdef size_t index
        for index in range(self.table.rows.count):
            if is_idle(<Producer*>row_at(self.table.rows, index), before_ms):
                return True
        return False

    def expire(self, int64_t before_ms, size_t limit):
        cdef size_t index
        for index in reversed(range(self.table.rows.count)):
            if limit and is_idle(<Producer*>row_at(self.table.rows, index), before_ms):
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
