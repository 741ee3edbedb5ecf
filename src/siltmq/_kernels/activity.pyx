"""Tells what queues have taken lately, and sums and ranks them for an operator."""

from heapq import heappush, heappushpop

cimport cython
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from .ledger cimport Ledger, Queue
from .memory cimport Vector, row_at
from .route cimport Place, Route, place_of

cdef enum:
    KEPT_ROW_COST = 16
    # A mark has only the low half of a size, whose difference is in doubt well before it wraps.
    MAX_EXACT_BYTES = 1 << 30


cdef struct Level:
    uint32_t offset
    uint32_t size_bytes


# It has the same index as its queue's row in the ledger.
cdef struct Mark:
    uint32_t queue
    Level older
    Level newer


cdef struct Figures:
    int64_t partitions
    int64_t start_offset
    int64_t end_offset
    int64_t size_bytes
    int64_t new_messages
    int64_t new_bytes


@cython.final
cdef class Activity:
    cdef Ledger ledger
    cdef Vector marks
    cdef uint64_t older_cuts, newer_cuts

    def __cinit__(self, Ledger ledger not None):
        self.ledger, self.marks = ledger, Vector(sizeof(Mark))

    def begin(self):
        cdef size_t index, count = self.ledger.queues.rows.count
        cdef Queue* queue
        cdef Level level
        self.marks.count = 0
        cdef Mark* marks = <Mark*>self.marks.extend(count) if count else NULL
        for index in range(count):
            queue = <Queue*>row_at(self.ledger.queues.rows, index)
            level = Level(<uint32_t>queue.next_offset, <uint32_t>queue.size_bytes)
            marks[index] = Mark(<uint32_t>queue.id, level, level)
        self.older_cuts = self.newer_cuts = self.ledger.cuts

    def advance(self, size_t first, size_t count):
        cdef size_t index, end = min(first + count, self.ledger.queues.rows.count)
        cdef Queue* queue
        cdef Mark* mark
        if first == 0:
            self.older_cuts, self.newer_cuts = self.newer_cuts, self.ledger.cuts
        while self.marks.count < end:
            (<Mark*>self.marks.add()).queue = 0
        for index in range(first, end):
            queue = <Queue*>row_at(self.ledger.queues.rows, index)
            mark = <Mark*>row_at(self.marks, index)
            mark.older = mark.newer if mark.queue == queue.id else Level(0, 0)
            mark.newer = Level(<uint32_t>queue.next_offset, <uint32_t>queue.size_bytes)
            mark.queue = <uint32_t>queue.id

    def follow_drop(self):
        # A table fills a gap with its last row, so only those past its new end have moved.
        cdef size_t index, count = self.ledger.queues.rows.count
        cdef Mark* mark
        cdef Queue* queue
        for index in range(count, self.marks.count):
            mark = <Mark*>row_at(self.marks, index)
            queue = <Queue*>self.ledger.queues.find(mark.queue, 0)
            if queue:
                (<Mark*>row_at(self.marks, self.index_of(queue)))[0] = mark[0]
        self.marks.count = min(self.marks.count, count)

    cdef size_t index_of(self, const Queue* queue) noexcept:
        return queue - <const Queue*>self.ledger.queues.rows.data

    cdef Figures figures_of(self, uint32_t queue_id) noexcept:
        cdef Queue* queue = <Queue*>self.ledger.queues.find(queue_id, 0)
        if queue == NULL:
            return Figures(1, 0, 0, 0, 0, 0)
        cdef size_t index = self.index_of(queue)
        cdef Mark* mark = <Mark*>row_at(self.marks, index) if index < self.marks.count else NULL
        cdef Level old = mark.older if mark and mark.queue == queue_id else Level(0, 0)
        cdef uint32_t messages = <uint32_t>queue.next_offset - old.offset
        cdef int32_t growth = <int32_t>(<uint32_t>queue.size_bytes - old.size_bytes)
        cdef int64_t kept = max(1, queue.next_offset - queue.first_offset)
        cdef int64_t size = <int64_t>(<double>queue.size_bytes * messages / kept)
        # After a trim or a compaction the growth says too little, and the mean size stands in.
        if messages and growth > 0 and size < MAX_EXACT_BYTES:
            size = growth if self.older_cuts == self.ledger.cuts else max(size, growth)
        cdef int64_t end = max(queue.first_offset, queue.committed_offset)
        return Figures(1, queue.first_offset, end, queue.size_bytes, messages, size)


cdef inline void add_to(Figures* total, const Figures* part) noexcept:
    total.partitions += part.partitions
    total.start_offset += part.start_offset
    total.end_offset += part.end_offset
    total.size_bytes += part.size_bytes
    total.new_messages += part.new_messages
    total.new_bytes += part.new_bytes


cdef tuple spelled(const Figures* row):
    return (
        row.partitions,
        row.start_offset,
        row.end_offset,
        row.size_bytes,
        row.new_messages,
        row.new_bytes,
    )


@cython.final
cdef class Survey:
    cdef list activities, routes, heap
    cdef bint by_partition, by_traffic
    cdef size_t keep, route_index
    cdef int64_t nodes, partition, offered
    cdef int64_t least_major, least_minor
    cdef Figures topic, sums
    cdef int64_t most_messages, most_bytes, busiest, largest
    cdef readonly int64_t visited

    def __cinit__(
        self, list activities not None, *, size_t keep, bint by_traffic, bint by_partition, int nodes
    ):
        self.activities, self.routes, self.heap = activities, [], []
        self.keep, self.nodes = keep, nodes
        self.by_traffic, self.by_partition = by_traffic, by_partition

    def feed(self, list routes not None):
        self.routes, self.route_index, self.partition = routes, 0, 0

    def step(self, int64_t budget):
        cdef Route route
        cdef Place* place
        cdef Figures row
        while budget > 0 and self.route_index < <size_t>len(self.routes):
            route = <Route?>self.routes[self.route_index]
            place = NULL if route.lens is not None else place_of(route, self.partition)
            budget -= 1
            if place == NULL:
                if not self.by_partition:
                    budget -= self.offer(route.first_queue, &self.topic, route.count)
                self.topic = Figures(0, 0, 0, 0, 0, 0)
                self.route_index, self.partition = self.route_index + 1, 0
                continue
            self.visited += 1
            row = self.figures_at(place)
            if row.partitions:
                self.note(&row)
                if self.by_partition:
                    budget -= self.offer(self.partition, &row, 1)
            self.partition += 1
        return self.route_index < <size_t>len(self.routes)

    def partitions(self, Route route not None, indexes):
        cdef Place* place
        cdef Figures row
        cdef list rows = []
        for index in indexes:
            place = place_of(route, index)
            if place:
                row = self.figures_at(place)
                if row.partitions:
                    rows.append((index, spelled(&row)))
        return rows

    cdef Figures figures_at(self, const Place* place):
        if place.shard < len(self.activities):
            activity = self.activities[place.shard]
            if activity is not None:
                return (<Activity?>activity).figures_of(place.queue)
        return Figures(0, 0, 0, 0, 0, 0)

    cdef void note(self, const Figures* row) noexcept:
        add_to(&self.topic, row)
        add_to(&self.sums, row)
        if row.new_messages > self.most_messages:
            self.most_messages, self.busiest = row.new_messages, self.partition
        if row.size_bytes > self.most_bytes:
            self.most_bytes, self.largest = row.size_bytes, self.partition

    cdef int offer(self, int64_t number, const Figures* row, int64_t partitions) except -1:
        """Returns what it has cost."""
        cdef int64_t weight = min(self.nodes, partitions)
        cdef int64_t major = weight * (row.new_messages if self.by_traffic else row.size_bytes)
        cdef int64_t minor = weight * row.size_bytes
        cdef bint is_full = <size_t>len(self.heap) >= self.keep
        self.offered += 1
        if not self.keep or is_full and (
            major < self.least_major or major == self.least_major and minor <= self.least_minor
        ):
            return 0
        (heappushpop if is_full else heappush)(
            self.heap, (major, minor, -self.offered, number, spelled(row))
        )
        self.least_major, self.least_minor = self.heap[0][0], self.heap[0][1]
        return KEPT_ROW_COST

    def kept(self):
        return [(entry[3], entry[4]) for entry in self.heap]

    @property
    def cutoff(self):
        return (self.least_major, self.least_minor) if self.offered > len(self.heap) else None

    @property
    def total(self):
        return spelled(&self.sums)

    @property
    def peaks(self):
        return (self.most_messages, self.busiest), (self.most_bytes, self.largest)
