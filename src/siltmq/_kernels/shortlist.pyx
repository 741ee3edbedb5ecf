"""Keeps the newest few of any number of candidates."""

cimport cython
from libc.stdint cimport SIZE_MAX
from libc.stdlib cimport qsort

from .key_coverage cimport Sieve
from .key_hash cimport KeyEntry
from .ledger cimport Ledger, Queue
from .memory cimport View
from .route cimport Place, Route, place_of
from .spans cimport Span


cdef inline bint below(const Rank* one, const Rank* other) noexcept nogil:
    if one.timestamp != other.timestamp:
        return one.timestamp < other.timestamp
    return one.queue < other.queue if one.queue != other.queue else one.offset < other.offset


cdef int compare(const void* one, const void* other) noexcept nogil:
    return below(<Rank*>other, <Rank*>one) - below(<Rank*>one, <Rank*>other)


@cython.final
cdef class Shortlist:
    """A heap with the lowest rank on top."""

    def __cinit__(self, size_t limit, int64_t oldest_ms, before, uint64_t only_queue=0):
        if not 0 < limit <= 1 << 24:
            raise ValueError("bad limit")
        self.storage = Vector(sizeof(Candidate))
        self.heap = <Candidate*>self.storage.extend(limit)
        self.limit = limit
        self.oldest_ms = oldest_ms
        self.before = Rank(before[0], before[1], before[2])
        self.only_queue = only_queue

    def __len__(self):
        return self.count

    @property
    def full(self):
        return self.count == self.limit

    @property
    def floor_ms(self):
        return self.heap[0].rank.timestamp if self.count == self.limit else self.oldest_ms

    def outranks(self, int64_t timestamp, uint64_t queue, int64_t offset):
        cdef Rank rank = Rank(timestamp, queue, offset)
        if self.count == self.limit:
            return not below(&self.heap[0].rank, &rank)
        return timestamp < self.oldest_ms

    cdef bint takes(self, const Rank* rank) noexcept nogil:
        if self.count == self.limit and not below(&self.heap[0].rank, rank):
            return False
        return (
            rank.timestamp >= self.oldest_ms
            and below(rank, &self.before)
            and (self.only_queue == 0 or self.only_queue == rank.queue)
        )

    cdef bint offer(self, Rank rank, int64_t first_offset) noexcept nogil:
        cdef Candidate* heap = self.heap
        cdef size_t place = 0, child
        if not self.takes(&rank):
            return False
        self.is_sorted = False
        if self.count < self.limit:
            place = self.count
            self.count += 1
            while place and below(&rank, &heap[(place - 1) // 2].rank):
                heap[place] = heap[(place - 1) // 2]
                place = (place - 1) // 2
        else:
            while 2 * place + 1 < self.count:
                child = 2 * place + 1
                if child + 1 < self.count and below(&heap[child + 1].rank, &heap[child].rank):
                    child += 1
                if not below(&heap[child].rank, &rank):
                    break
                heap[place] = heap[child]
                place = child
        heap[place] = Candidate(rank, first_offset)
        return True

    def offer_keys(self, entries, Sieve sieve not None):
        cdef View view = View(entries)
        cdef const KeyEntry* entry
        cdef const Queue* queue
        cdef Rank rank
        cdef size_t index, dead = 0
        for index in range(view.size // sizeof(KeyEntry)):
            entry = <const KeyEntry*>view.data + index
            rank = Rank(~entry.age, entry.queue, entry.offset)
            if self.takes(&rank):
                queue = sieve.live_queue(entry)
                if queue == NULL:
                    dead += 1
                elif entry.offset < queue.committed_offset:
                    self.offer(rank, entry.offset)
        return dead

    def offer_spans(self, entries, int64_t end_offset):
        cdef View view = View(entries)
        cdef const Span* span
        cdef size_t index
        cdef Rank rank
        cdef bint ended = False
        for index in reversed(range(view.size // sizeof(Span))):
            span = <const Span*>view.data + index
            ended |= span.last_offset >= end_offset - 1
            if span.base_offset < end_offset:
                # A negative stamp says only that its records have no timestamps.
                rank = Rank(max(span.newest_ms, -1), span.queue, span.last_offset)
                self.offer(rank, span.base_offset)
        return ended

    def offer_queues(
        self, Route route not None, int64_t first, int64_t end, dict ledgers, int64_t latest_ms
    ):
        cdef Ledger ledger = None
        cdef Place* place
        cdef Queue* queue
        cdef int64_t partition, shard = -1
        for partition in range(max(first, 0), min(end, route.count)):
            place = place_of(route, partition)
            if self.only_queue and place.queue != self.only_queue:
                continue
            if place.shard != shard:
                shard = place.shard
                ledger = ledgers[shard]
                if ledger is None:
                    raise TypeError("a shard has no ledger")
            queue = <Queue*>ledger.queues.find(place.queue, 0)
            if queue != NULL and queue.first_offset < queue.committed_offset:
                self.offer(Rank(min(queue.newest_ms, latest_ms), queue.id, 0), 0)

    def sort(self):
        if not self.is_sorted:
            with nogil:
                qsort(self.heap, self.count, sizeof(Candidate), compare)  # it stays a heap
            self.is_sorted = True

    def ranked(self, size_t start=0, size_t count=SIZE_MAX):
        cdef Candidate* each
        cdef Rank* rank
        cdef size_t index
        cdef list found = []
        self.sort()
        start = min(start, self.count)
        for index in range(start, start + min(count, self.count - start)):
            each = self.heap + self.count - 1 - index
            if index == 0 or below(&each.rank, &each[1].rank):
                rank = &each.rank
                found.append((rank.timestamp, rank.queue, rank.offset, each.first_offset))
        return found
