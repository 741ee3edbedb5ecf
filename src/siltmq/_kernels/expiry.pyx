"""Finds how much of each queue's front has outlived its policy."""

cimport cython
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memcpy

from .ledger cimport Ledger, Queue, Trim
from .memory cimport Key, Table, Vector, View, row_at
from .policies cimport Policies, Rule
from .spans cimport Span, batch_bytes, is_share, oldest_time_of, time_of


cdef struct Amount:
    Key queue
    int64_t value


# The trimming of one queue.
cdef struct Front:
    uint64_t queue
    int64_t offset  # all below it may go
    int64_t limit  # nothing from here on may
    int64_t before_ms
    int64_t keep_bytes
    int64_t later_bytes  # of the entries after the one at hand


# A share of which a part may have expired.
cdef struct Boundary:
    Front front
    int64_t last_offset
    uint64_t end_position


cdef inline bint has_expired(Front* front, const Span* entry, int64_t later_bytes) noexcept:
    return time_of(entry.newest_ms) < front.before_ms or later_bytes >= front.keep_bytes


@cython.final
cdef class Expiry:
    cdef Ledger ledger
    cdef Policies policies
    cdef Table sizes, consumed
    cdef Vector trims
    cdef int64_t now_ms, first_offset
    cdef Front front
    cdef bint is_open
    cdef readonly dict descents

    def __cinit__(self, Ledger ledger not None, Policies policies not None, int64_t now_ms):
        self.ledger = ledger
        self.policies = policies
        self.now_ms = now_ms
        self.sizes = Table(sizeof(Amount))
        self.consumed = Table(sizeof(Amount))
        self.trims = Vector(sizeof(Trim))
        self.descents = {}
        self.front.queue = <uint64_t>-1

    def note_consumed(self, rows):
        cdef View view = View(rows)
        cdef Trim row
        cdef Queue* queue
        cdef size_t index
        for index in range(view.size // sizeof(Trim)):
            memcpy(&row, view.data + index * sizeof(Trim), sizeof(Trim))
            queue = <Queue*>self.ledger.queues.find(row.queue, 0)
            # A group may commit any offset, but cannot have read what was never written.
            if queue and row.offset <= queue.next_offset:
                (<Amount*>self.consumed.insert(row.queue, 0)).value = row.offset

    def measure(self, entries):
        cdef View view = View(entries)
        cdef const Span* entry
        cdef size_t index
        for index in range(view.size // sizeof(Span)):
            entry = <const Span*>view.data + index
            if self.policies.rule_of(entry.queue).retention_bytes >= 0:
                (<Amount*>self.sizes.insert(entry.queue, 0)).value += batch_bytes(entry)

    def add(self, entries):
        cdef View view = View(entries)
        cdef const Span* entry
        cdef size_t index
        for index in range(view.size // sizeof(Span)):
            entry = <const Span*>view.data + index
            if entry.queue != self.front.queue:
                self.finish()
                self.begin(entry.queue)
            self.front.later_bytes -= batch_bytes(entry)
            if self.is_open and entry.last_offset >= self.front.offset:
                self.is_open = self.passes(entry)

    cdef void begin(self, uint64_t queue_id) noexcept:
        cdef Queue* queue = <Queue*>self.ledger.queues.find(queue_id, 0)
        cdef const Rule* rule = self.policies.rule_of(queue_id)
        cdef Amount* size = <Amount*>self.sizes.find(queue_id, 0)
        cdef Amount* consumed = <Amount*>self.consumed.find(queue_id, 0)
        cdef Front* front = &self.front
        front[0] = Front(queue_id, 0, 0, INT64_MIN, INT64_MAX, 0)
        self.is_open = queue != NULL
        self.first_offset = 0
        if queue == NULL:
            return
        self.first_offset = front.offset = queue.first_offset
        front.limit = queue.committed_offset
        if rule.retention_ms >= 0:
            front.before_ms = self.now_ms - rule.retention_ms
        if rule.retention_bytes >= 0 and size:
            front.keep_bytes, front.later_bytes = rule.retention_bytes, size.value
        if rule.keeps_unread:
            front.limit = min(front.limit, consumed.value if consumed else 0)
        if rule.frees_read and consumed:
            front.offset = max(front.offset, min(front.limit, consumed.value))

    cdef bint passes(self, const Span* entry) except -1:
        """Move the front past an entry if that has expired. A hole in the index stops it."""
        cdef Front* front = &self.front
        cdef Descent descent
        cdef Boundary* boundary
        if entry.base_offset > front.offset or front.offset >= front.limit:
            return False
        if has_expired(front, entry, front.later_bytes):
            front.offset = min(entry.last_offset + 1, front.limit)
            return True
        if is_share(entry) and (
            oldest_time_of(entry) < front.before_ms
            or front.later_bytes + entry.size > front.keep_bytes
        ):
            descent = self.descents.get(entry.position >> 32)
            if descent is None:
                descent = self.descents[entry.position >> 32] = Descent(self.trims)
            boundary = <Boundary*>descent.boundaries.add()
            boundary.front, boundary.last_offset = front[0], entry.last_offset
            boundary.end_position = entry.position + entry.size
        return False

    cpdef finish(self):
        if self.front.offset > self.first_offset:
            (<Trim*>self.trims.add())[0] = Trim(self.front.queue, self.front.offset)
            self.first_offset = self.front.offset

    def take_trims(self, size_t least):
        if self.trims.count < least:
            return b""
        rows = self.trims.to_bytes()
        self.trims.count = 0
        return rows


@cython.final
cdef class Descent:
    cdef Vector boundaries, trims
    cdef size_t done

    def __cinit__(self, Vector trims not None):
        self.boundaries = Vector(sizeof(Boundary))
        self.trims = trims

    def wanted(self):
        if self.done == self.boundaries.count:
            return None
        cdef Boundary* boundary = <Boundary*>row_at(self.boundaries, self.done)
        return boundary.front.queue, boundary.front.offset

    def add(self, spans):
        cdef View view = View(spans)
        cdef size_t index = 0
        cdef const Span* span
        cdef Boundary* boundary
        cdef Front* front
        while index < view.size // sizeof(Span) and self.done < self.boundaries.count:
            span = <const Span*>view.data + index
            boundary = <Boundary*>row_at(self.boundaries, self.done)
            front = &boundary.front
            if span.queue < front.queue or (
                span.queue == front.queue and span.last_offset < front.offset
            ):
                index += 1
            elif (
                span.queue == front.queue
                and span.last_offset <= boundary.last_offset
                and span.base_offset <= front.offset < front.limit
                and has_expired(
                    front,
                    span,
                    front.later_bytes + (boundary.end_position - span.position - span.size),
                )
            ):
                front.offset = min(span.last_offset + 1, front.limit)
                self.trim(front)
                self.done += span.last_offset == boundary.last_offset
            else:
                self.done += 1

    cdef int trim(self, Front* front) except -1:
        cdef size_t count = self.trims.count
        if count and (<Trim*>row_at(self.trims, count - 1)).queue == front.queue:
            self.trims.count -= 1
        (<Trim*>self.trims.add())[0] = Trim(front.queue, front.offset)
        return 0
