"""Which of a shard's records the key index lacks, and which of its entries are dead."""

cimport cython
from libc.string cimport memcpy

from .memory cimport Vector, View, row_at
from .policies cimport Policies
from .route cimport Place, Route, place_of


@cython.final
cdef class Arrears:
    def __cinit__(self, Ledger ledger not None):
        self.debts = Table(sizeof(Debt))
        self.ledger = ledger

    def __len__(self):
        return self.debts.rows.count

    cpdef int extend(self, uint64_t queue, int64_t start_offset, int64_t end_offset) except -1:
        cdef Debt* debt = <Debt*>self.debts.insert(queue, 0)
        if debt.end_offset == 0 or start_offset < debt.start_offset:
            debt.start_offset = start_offset
        debt.end_offset = max(debt.end_offset, end_offset)
        return 0

    def owe_everything(self, size_t end_row, size_t count):
        cdef Vector rows = self.ledger.queues.rows
        cdef Queue* queue
        end_row = min(end_row, rows.count)
        cdef size_t first_row = end_row - min(end_row, count), index
        for index in range(first_row, end_row):
            queue = <Queue*>row_at(rows, index)
            if queue.first_offset < queue.next_offset:
                self.extend(queue.id, queue.first_offset, queue.next_offset)
        return first_row

    def owed(self, uint64_t queue):
        cdef Debt* debt = <Debt*>self.debts.find(queue, 0)
        if debt == NULL:
            return 0, 0
        return debt.start_offset, debt.end_offset

    def pay(self, uint64_t queue, int64_t start_offset, int64_t end_offset):
        cdef Debt* debt = <Debt*>self.debts.find(queue, 0)
        if debt != NULL and start_offset <= debt.start_offset < end_offset:
            self.debts.touch(debt)
            debt.start_offset = end_offset
            if debt.start_offset >= debt.end_offset:
                self.debts.remove(debt)

    cdef bint is_payable(self, const Debt* debt) noexcept:
        cdef Queue* queue = <Queue*>self.ledger.queues.find(debt.queue, 0)
        return queue != NULL and (
            max(debt.start_offset, queue.first_offset)
            < min(debt.end_offset, queue.committed_offset)
        )

    def review(self, Policies policies not None, size_t end_row, size_t count):
        cdef Debt* debt
        cdef Queue* queue
        cdef list payable = []
        end_row = min(end_row, self.debts.rows.count)
        cdef size_t first_row = end_row - min(end_row, count), index
        for index in reversed(range(first_row, end_row)):
            debt = <Debt*>row_at(self.debts.rows, index)
            queue = <Queue*>self.ledger.queues.find(debt.queue, 0)
            if queue == NULL or queue.first_offset >= debt.end_offset:
                self.debts.remove(debt)
            elif policies.rule_of(debt.queue).indexes_keys and self.is_payable(debt):
                payable.append(debt.queue)
        return first_row, payable

    def payable_in(self, Route route not None, uint32_t shard, int64_t first, int64_t end):
        cdef Place* place
        cdef Debt* debt
        cdef int64_t partition
        cdef list payable = []
        for partition in range(max(first, 0), min(end, route.count)):
            place = place_of(route, partition)
            if place.shard == shard:
                debt = <Debt*>self.debts.find(place.queue, 0)
                if debt != NULL and self.is_payable(debt):
                    payable.append(place.queue)
        return payable

    def capture(self):
        return self.debts.start_capture()

    def load(self, rows):
        self.debts.load(rows)


@cython.final
cdef class Sieve:
    def __cinit__(self, Ledger ledger not None):
        self.floors = Table(sizeof(Floor))
        self.ledger = ledger

    def supersede(self, uint64_t queue, int64_t offset, uint32_t generation):
        (<Floor*>self.floors.insert(queue, 0))[0] = Floor(queue, 0, offset, generation)

    cdef bint is_outdated(self, const Queue* queue) noexcept:
        if queue == NULL or queue.clean_offset <= queue.first_offset:
            return False
        cdef Floor* floor = <Floor*>self.floors.find(queue.id, 0)
        return floor == NULL or floor.offset < queue.clean_offset

    def outdated(self, Policies policies not None, size_t end_row, size_t count):
        cdef Vector rows = self.ledger.queues.rows
        cdef Queue* queue
        cdef list found = []
        end_row = min(end_row, rows.count)
        cdef size_t first_row = end_row - min(end_row, count), index
        for index in range(first_row, end_row):
            queue = <Queue*>row_at(rows, index)
            if self.is_outdated(queue) and policies.rule_of(queue.id).indexes_keys:
                found.append(queue.id)
        return first_row, found

    def outdated_in(self, Route route not None, uint32_t shard, int64_t first, int64_t end):
        cdef Place* place
        cdef int64_t partition
        cdef list found = []
        for partition in range(max(first, 0), min(end, route.count)):
            place = place_of(route, partition)
            if place.shard == shard:
                if self.is_outdated(<Queue*>self.ledger.queues.find(place.queue, 0)):
                    found.append(place.queue)
        return found

    cdef const Queue* live_queue(self, const KeyEntry* entry) noexcept:
        """The entry's queue, or NULL if the entry is dead."""
        cdef Queue* queue = <Queue*>self.ledger.queues.find(entry.queue, 0)
        if queue == NULL or entry.offset < queue.first_offset:
            return NULL
        cdef Floor* floor = NULL
        if self.floors.rows.count:
            floor = <Floor*>self.floors.find(entry.queue, 0)
        if floor != NULL and entry.offset < floor.offset and entry.generation < floor.generation:
            return NULL
        return queue

    def keep(self, entries):
        cdef View view = View(entries)
        cdef const KeyEntry* given = <const KeyEntry*>view.data
        cdef size_t count = view.size // sizeof(KeyEntry), index, live = 0
        while live < count and self.live_queue(given + live) != NULL:
            live += 1
        if live == count:
            return entries
        cdef Vector kept = Vector(sizeof(KeyEntry))
        cdef KeyEntry* output = <KeyEntry*>kept.extend(count)
        memcpy(output, given, live * sizeof(KeyEntry))
        kept.count = live
        for index in range(live, count):
            if self.live_queue(given + index) != NULL:
                output[kept.count] = given[index]
                kept.count += 1
        return kept.to_bytes()

    def review(self, size_t end_row, size_t count):
        cdef Floor* floor
        cdef Queue* queue
        end_row = min(end_row, self.floors.rows.count)
        cdef size_t first_row = end_row - min(end_row, count), index
        for index in reversed(range(first_row, end_row)):
            floor = <Floor*>row_at(self.floors.rows, index)
            queue = <Queue*>self.ledger.queues.find(floor.queue, 0)
            if queue == NULL or queue.first_offset >= floor.offset:
                self.floors.remove(floor)
        return first_row

    def capture(self):
        return self.floors.start_capture()

    def load(self, rows):
        self.floors.load(rows)
